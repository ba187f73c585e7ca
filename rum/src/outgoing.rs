//! The loop's side of the outgoing queues.

use crate::gate::Gate;
use crate::inline;
use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tickwire_protocol::{Peer, QueueId, Refusal, Time};
use tickwire_reactor::Error;
use tickwire_reactor::background::Drain;

/// This many queues are looked at on every turn, however quiet they are.
const ALWAYS_AWAKE: usize = 16;
/// Past that, a queue is parked once it has been quiet from one sweep to the next.
const SWEEP_PERIOD: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Outgoing {
    pub id: QueueId,
    pub name: String,
    /// Nothing for a dialler, whose queues outlive its connections.
    pub peer: Option<Peer>,
    pub gate: Arc<Gate>,
    /// Messages before this one can no longer be delivered, and are reported as unsent.
    pub void_before: u64,
    drain: Drain,
    /// The number of the first message in the ring, now and at the latest sweep.
    next: u64,
    next_at_sweep: u64,
}

impl Outgoing {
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

    fn try_park(&mut self) -> bool {
        std::mem::replace(&mut self.next_at_sweep, self.next) == self.next
            && self.gate.park(self.next)
    }
}

/// All of an end's outgoing queues. Quiet ones are parked, so that they cost a turn nothing.
#[derive(Debug)]
pub(crate) struct Queues {
    awake: Vec<Outgoing>,
    parked: HashMap<QueueId, Outgoing>,
    /// A parked queue's next message names it here.
    alarm: mpsc::Sender<QueueId>,
    woken: mpsc::Receiver<QueueId>,
    sweep_due: Time,
}

impl Queues {
    pub fn new() -> Self {
        let (alarm, woken) = mpsc::channel();
        Self { awake: Vec::new(), parked: HashMap::new(), alarm, woken, sweep_due: Time::ZERO }
    }

    pub fn add(
        &mut self,
        id: QueueId,
        name: String,
        peer: Option<Peer>,
        drain: Drain,
    ) -> Arc<Gate> {
        let gate = Arc::new(Gate::new(id, self.alarm.clone()));
        let (void_before, next, next_at_sweep) = (0, 0, 0);
        let queue = Outgoing {
            id,
            name,
            peer,
            gate: gate.clone(),
            void_before,
            drain,
            next,
            next_at_sweep,
        };
        self.awake.push(queue);
        gate
    }

    /// The queues that go to `peer`.
    pub fn to<'a>(&'a mut self, peer: &'a Peer) -> impl Iterator<Item = &'a mut Outgoing> {
        let all = self.awake.iter_mut().chain(self.parked.values_mut());
        all.filter(move |queue| queue.peer.as_ref().is_none_or(|own| own == peer))
    }

    /// Drops the queues that do not outlive `peer`.
    pub fn forget(&mut self, peer: &Peer) {
        self.awake.retain(|queue| queue.peer.as_ref() != Some(peer));
        self.parked.retain(|_, queue| queue.peer.as_ref() != Some(peer));
    }

    /// Moves messages from the rings into the send logs, and returns how many.
    #[inline]
    pub fn pump<Side>(&mut self, now: Time, end: &mut inline::Rum<Side>) -> usize {
        if self.awake.len() > ALWAYS_AWAKE && now >= self.sweep_due {
            self.sweep_due = now + SWEEP_PERIOD;
            let quiet = self.awake.extract_if(.., Outgoing::try_park);
            self.parked.extend(quiet.map(|queue| (queue.id, queue)));
        }
        self.awake().iter_mut().map(|queue| queue.pump(end)).sum()
    }

    /// Whether messages wait in a ring.
    pub fn has_backlog(&mut self) -> bool {
        self.awake().iter().any(|queue| !queue.drain.is_empty())
    }

    /// Whether pumping now could get a message through.
    pub fn has_work(&mut self) -> bool {
        self.awake().iter().any(|queue| queue.drain.has_work())
    }

    #[inline]
    fn awake(&mut self) -> &mut [Outgoing] {
        if !self.parked.is_empty() {
            self.awake.extend(self.woken.try_iter().filter_map(|id| self.parked.remove(&id)));
        }
        &mut self.awake
    }
}
