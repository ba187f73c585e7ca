//! The background loop's side of a handle: moves messages between the rings and the inline end.

use crate::inline;
use crate::queue::{Gate, Owner};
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
    /// Messages before this one belong to a connection that is over, and are reported as unsent.
    void_before: u64,
}

impl Outgoing {
    fn goes_to(&self, peer: &Peer) -> bool {
        self.peer.as_ref().is_none_or(|own| own == peer)
    }
}

impl<Side> Pump<Side> {
    pub fn new(end: inline::Rum<Side>, feed: Events) -> Self {
        Self { end, has_connected: false, feed, queues: Vec::new() }
    }

    /// The queue's id, unless an earlier handle's messages have yet to leave their ring.
    pub fn reserve(&mut self, peer: Option<&Peer>, name: &str) -> Option<Result<QueueId>> {
        let id = self.end.open_queue(peer, name);
        match self.queues.iter().find(|queue| id.as_ref().is_ok_and(|&id| id == queue.id)) {
            Some(earlier) if earlier.drain.is_abandoned() => None,
            Some(_) => Some(Err(Error::AlreadyOpen(name.into()))),
            None => Some(id),
        }
    }

    pub fn attach(
        &mut self,
        id: QueueId,
        name: String,
        peer: Option<Peer>,
        drain: Drain,
    ) -> Result<Arc<Gate>> {
        let next = self.end.progress(id).ok_or(Refusal::Disconnected)?.accepted;
        let gate = Arc::new(Gate::new(next));
        self.queues.push(Outgoing {
            id,
            name,
            peer,
            drain,
            gate: gate.clone(),
            next,
            void_before: 0,
        });
        Ok(gate)
    }

    /// Whether messages wait in a ring for a peer that may still take them.
    pub fn has_backlog(&self) -> bool {
        self.queues
            .iter()
            .any(|queue| !queue.drain.is_empty() && !self.end.links.is_refused(queue.id))
    }

    /// Disconnects at once, and returns how each connection ended.
    pub fn shut(&mut self) -> Vec<Disconnect> {
        let mut over = self.end.shut();
        over.iter_mut().for_each(|disconnect| self.complete(disconnect));
        over
    }

    /// Stops the peer's queues, and adds what is left in their rings to what is in doubt.
    fn complete(&mut self, disconnect: &mut Disconnect) {
        for queue in self.queues.iter_mut().filter(|queue| queue.goes_to(&disconnect.peer)) {
            queue.void_before = queue.gate.shut();
            let progress = self.end.progress(queue.id).unwrap_or_default();
            let progress = Progress { accepted: queue.void_before, ..progress };
            queue.gate.record_last_progress(progress);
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
        let mut moved = 0;
        self.queues.retain_mut(|queue| {
            moved += queue.drain.pump(|_, message| {
                if queue.next >= queue.void_before {
                    match self.end.try_send(queue.id, message) {
                        // The event may wait behind unread messages; senders must not wait for it.
                        Err(Error::Refused(Refusal::Disconnected)) => {
                            queue.void_before = queue.gate.shut()
                        }
                        sent => drop(sent?),
                    }
                }
                queue.next += 1;
                Ok(())
            });
            // What was voided is reported from here, so the queue stays until that has been done.
            let is_reported =
                || self.end.progress(queue.id).is_none_or(|known| known.accepted == queue.next);
            !(queue.drain.is_finished() && is_reported())
        });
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
    fn wait_for_progress(
        &self,
        queue: QueueId,
        timeout: Duration,
        test: Box<dyn Fn(Progress) -> bool + Send>,
    ) -> Result<Option<Progress>> {
        let outcome = self.wait_for(timeout, move |pump| {
            // A new connection's progress says nothing of messages that the old one left in doubt.
            let is_shut = pump.queues.iter().any(|known| known.id == queue && known.gate.is_shut());
            match pump.end.progress(queue).filter(|_| !is_shut) {
                Some(progress) if test(progress) => Some(Ok(progress)),
                Some(_) if pump.end.links.is_refused(queue) => Some(Err(Refusal::NotServed)),
                Some(_) => None,
                None => Some(Err(Refusal::Disconnected)),
            }
        });
        Ok(outcome.transpose()?)
    }
}
