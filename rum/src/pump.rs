//! The background loop's side of a handle: moves messages between the rings and the inline end.

use crate::gate::Gate;
use crate::inline;
use crate::queue::{Line, Owner, Stage};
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
    queues: Vec<Outgoing>,
}

#[derive(Debug)]
struct Outgoing {
    id: QueueId,
    name: String,
    /// Nothing for a dialler, whose queues outlive its connections.
    peer: Option<Peer>,
    drain: Drain,
    gate: Arc<Gate>,
    /// The number of the first message in the ring.
    next: u64,
    /// Messages before this one can no longer be delivered, and are reported as unsent.
    void_before: u64,
}

impl Outgoing {
    fn goes_to(&self, peer: &Peer) -> bool {
        self.peer.as_ref().is_none_or(|own| own == peer)
    }

    /// Moves messages from the ring into the send log, and returns how many.
    #[inline]
    fn pump<Side>(&mut self, end: &mut inline::Rum<Side>) -> usize {
        self.drain.pump(|_, message| {
            if self.next >= self.void_before {
                // Events may wait behind unread messages, and senders must not wait for them.
                match end.try_send(self.id, message) {
                    Err(Error::Refused(Refusal::Disconnected)) => {
                        self.void_before = self.gate.shut()
                    }
                    Err(Error::Refused(Refusal::NotServed)) => self.gate.refuse(),
                    sent => drop(sent?),
                }
            }
            self.next += 1;
            Ok(())
        })
    }
}

impl<Side> Pump<Side> {
    pub fn new(end: inline::Rum<Side>, feed: Events) -> Self {
        Self { end, has_connected: false, feed, queues: Vec::new() }
    }

    /// Opens a queue that `drain` feeds for as long as its peer, or a dialler, lasts.
    pub fn open_queue(
        &mut self,
        peer: Option<Peer>,
        name: String,
        drain: Drain,
    ) -> Result<(QueueId, Arc<Gate>)> {
        let (id, gate) = (self.end.open_queue(peer.as_ref(), &name)?, Arc::<Gate>::default());
        let queue = Outgoing { id, name, peer, drain, gate: gate.clone(), next: 0, void_before: 0 };
        self.queues.push(queue);
        Ok((id, gate))
    }

    /// Whether messages wait in a ring.
    pub fn has_backlog(&self) -> bool {
        self.queues.iter().any(|queue| !queue.drain.is_empty())
    }

    /// Disconnects at once, and returns how each connection ended.
    pub fn shut(&mut self) -> Vec<Disconnect> {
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
        for queue in self.queues.iter_mut().filter(|queue| queue.goes_to(&disconnect.peer)) {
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
                    let is_it = |queue: &&Outgoing| queue.goes_to(&peer) && queue.name == name;
                    self.queues.iter().filter(is_it).for_each(|queue| queue.gate.refuse());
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
                self.queues.retain(|queue| queue.peer.as_ref() != Some(&peer));
                for queue in self.queues.iter().filter(|queue| queue.peer.is_none()) {
                    self.end.links.skip_to(now, queue.id, queue.void_before);
                }
            }
        }
        self.feed.announce().into()
    }
}

impl<Side> Endpoint for Pump<Side> {
    fn transmit(&mut self, now: Time) -> usize {
        let moved: usize = self.queues.iter_mut().map(|queue| queue.pump(&mut self.end)).sum();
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
        if self.forward(now) > 0 || self.queues.iter().any(|queue| queue.drain.has_work()) {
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
