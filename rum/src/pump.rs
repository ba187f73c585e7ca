//! The background loop's side of a handle: moves messages between the rings and the inline end.

use crate::gate::Gate;
use crate::outgoing::Queues;
use crate::queue::{Line, Owner, Stage};
use crate::{Listening, inline};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;
use tickwire_protocol::{Disconnect, InDoubt, LinkEvent, Peer, Progress, QueueId, Refusal, Time};
use tickwire_reactor::background::{Drain, Feed, Remote};
use tickwire_reactor::{Endpoint, Error, Result};

pub(crate) type Events = Feed<Peer, LinkEvent<'static>>;

#[derive(Debug)]
pub(crate) struct Pump<Side> {
    pub end: inline::Rum<Side>,
    pub has_connected: bool,
    feed: Events,
    queues: Queues,
}

impl Pump<Listening> {
    /// Ends the connection to `peer` now.
    pub fn disconnect(&mut self, peer: &Peer) {
        self.take_last_messages();
        self.end.disconnect(peer);
    }
}

impl<Side> Pump<Side> {
    pub fn new(end: inline::Rum<Side>, feed: Events) -> Self {
        Self { end, has_connected: false, feed, queues: Queues::new() }
    }

    /// Opens a queue that `drain` feeds for as long as its peer, or a dialler, lasts.
    pub fn open_queue(
        &mut self,
        peer: Option<Peer>,
        name: String,
        drain: Drain,
    ) -> Result<(QueueId, Arc<Gate>)> {
        let id = self.end.open_queue(peer.as_ref(), &name)?;
        Ok((id, self.queues.add(id, name, peer, drain)))
    }

    /// Whether messages wait in a ring.
    pub fn has_backlog(&mut self) -> bool {
        self.queues.has_backlog()
    }

    /// A farewell says whether the peer has everything, so it must know of what is in the rings.
    fn take_last_messages(&mut self) {
        self.queues.pump(tickwire_reactor::now(), &mut self.end);
    }

    /// Disconnects at once, and returns how each connection ended.
    pub fn shut(&mut self) -> Vec<Disconnect> {
        self.take_last_messages();
        let mut over = self.end.shut();
        over.iter_mut().for_each(|disconnect| self.complete(disconnect));
        over
    }

    /// Like [`Self::shut`], but peers are not told that all is well.
    pub fn abort(&mut self) -> Vec<Disconnect> {
        self.end.links.give_up();
        self.shut()
    }

    /// Stops the peer's queues, and adds what is left in their rings to what is in doubt.
    fn complete(&mut self, disconnect: &mut Disconnect) {
        for queue in self.queues.to(&disconnect.peer) {
            queue.void_before = queue.gate.shut();
            let progress = self.end.progress(queue.id).unwrap_or_default();
            let progress = Progress { accepted: queue.void_before, ..progress };
            queue.gate.record_ending(progress);
            disconnect.in_doubt.retain(|known| known.queue != queue.name);
            disconnect.in_doubt.extend(InDoubt::of(&queue.name, progress));
        }
    }

    #[inline]
    fn forward(&mut self, now: Time) -> usize {
        while !self.end.is_closed
            && let Some(step) = self.end.links.peek()
        {
            let mut gone = None;
            let is_taken = match self.end.links.event(step) {
                LinkEvent::Message(peer, message) => self.feed.push_message(peer, &message),
                LinkEvent::Connected(peer) => {
                    self.has_connected = true;
                    self.feed.push_event(LinkEvent::Connected(peer))
                }
                LinkEvent::Refused(peer, name) => {
                    let refused = self.queues.to(&peer).filter(|queue| queue.name == name);
                    refused.for_each(|queue| queue.gate.refuse());
                    self.feed.push_event(LinkEvent::Refused(peer, name))
                }
                LinkEvent::Disconnected(mut disconnect) => {
                    self.complete(&mut disconnect);
                    gone = Some(disconnect.peer.clone());
                    self.feed.push_event(LinkEvent::Disconnected(disconnect))
                }
            };
            if !is_taken {
                break;
            }
            self.end.links.consume(now, step, &mut self.end.station.outputs.counters);
            if let Some(peer) = gone {
                self.queues.forget(&peer);
                for queue in self.queues.to(&peer) {
                    self.end.links.skip_to(now, queue.id, queue.void_before);
                }
            }
        }
        self.feed.announce().into()
    }
}

impl<Side> Endpoint for Pump<Side> {
    fn transmit(&mut self, now: Time) -> usize {
        let moved = self.queues.pump(now, &mut self.end);
        // Pumping may have taken long, and sent frames at later times than `now`.
        moved + self.end.transmit(if moved > 0 { tickwire_reactor::now() } else { now })
    }

    fn receive(&mut self, now: Time) -> usize {
        self.end.receive(now) + self.forward(now)
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        if self.end.has_event() {
            self.feed.await_room();
        }
        if self.forward(now) > 0 || self.queues.has_work() {
            return now;
        }
        self.end.prepare_to_sleep(now)
    }
}

impl<Side: Debug + 'static> Owner for Remote<Pump<Side>> {
    fn wait_for(&self, line: &Line, stage: Stage, end: u64, timeout: Duration) -> Result<Progress> {
        let (id, gate) = (line.id, line.gate.clone());
        let outcome = self.wait_for(timeout, move |pump| {
            // A new connection's progress says nothing of messages that an old one left in doubt.
            let ending = gate.ending_of(end);
            match ending.or_else(|| pump.end.progress(id)) {
                Some(progress) if stage(progress) >= end => Some(Ok(progress)),
                Some(_) if ending.is_none() => gate.check().err().map(Err),
                _ => Some(Err(Refusal::Disconnected)),
            }
        });
        let timed_out =
            || Error::TimedOut(format!("the peer to confirm the messages before {end}"));
        Ok(outcome.ok_or_else(timed_out)??)
    }
}
