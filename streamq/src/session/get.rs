//! Getting: the next message or a chosen one, past those that have expired or keep failing.

use std::time::{Duration, Instant};

use tickwire_ring::queue::{Claim, Outcome, Record};

use super::handle::Source;
use super::index::Key;
use super::put::Leave;
use super::upkeep::LONGEST_SLEEP;
use super::{CHORES, MAIN, Queue, Session};
use crate::area::deleted;
use crate::clock;
use crate::error::Result;
use crate::message::{Id, Message, MessageRef};

/// Which messages a get takes. Of several that qualify, the oldest comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Select {
    /// Any.
    #[default]
    Any,
    /// Those with this correlation id.
    CorrelationId(Id),
    /// Those with this message id.
    MessageId(Id),
}

impl Select {
    /// Whether it takes this message.
    pub fn matches(self, message: &MessageRef) -> bool {
        self.key().is_none_or(|(key, id)| key.of(message) == Some(id))
    }

    #[inline]
    fn key(self) -> Option<(Key, Id)> {
        match self {
            Self::Any => None,
            Self::CorrelationId(id) => Some((Key::Correlation, id)),
            Self::MessageId(id) => Some((Key::Message, id)),
        }
    }
}

impl Session {
    /// Claims up to `max` messages, waiting for the first, and then shows each to `visit`.
    #[inline]
    pub(super) fn fetch(
        &mut self,
        queue: Queue,
        select: Select,
        max: usize,
        wait: Duration,
        mut visit: impl FnMut(MessageRef),
    ) -> Result<usize> {
        self.latest_get.1 = 0;
        let (mut lane, mut count) = self.claim(queue, select, max)?;
        if count == 0 && max > 0 && !wait.is_zero() {
            (lane, count) = self.claim_waiting(queue, select, max, wait)?;
        }
        let mut shown = 0;
        let read = self.lanes[lane].ports[MAIN].read_latest(count, &mut self.spare, |record| {
            visit(MessageRef(record));
            shown += 1;
        });
        if let Err(cause) = read {
            // A later commit must not remove what the caller has never seen.
            self.unclaim(lane, count - shown);
            return Err(cause.into());
        }
        self.latest_get = (lane, count);
        Ok(count)
    }

    fn claim_waiting(
        &mut self,
        queue: Queue,
        select: Select,
        max: usize,
        wait: Duration,
    ) -> Result<(usize, usize)> {
        let started = Instant::now();
        loop {
            let lane = self.source(queue)?.lane;
            let ring = std::sync::Arc::clone(self.lanes[lane].ports[MAIN].ring());
            let ticket = ring.signal().prepare();
            let claimed = self.claim(queue, select, max)?;
            let left = wait.saturating_sub(started.elapsed());
            if claimed.1 > 0 || left.is_zero() {
                return Ok(claimed);
            }

            ring.signal().wait(ticket, Some(left.min(LONGEST_SLEEP)));
        }
    }

    /// Returns the lane, and how many of the messages that it holds are new.
    #[inline]
    fn claim(&mut self, queue: Queue, select: Select, max: usize) -> Result<(usize, usize)> {
        let now = clock::coarse_millis();
        self.keep_up(now)?;
        let source = self.source(queue)?;
        let mut count = 0;
        while count < max {
            let claimed = match select.key() {
                None => self.claim_next(source.lane, max - count),
                Some((key, id)) => self.claim_by_id(source.lane, key, id).map(|claim| (1, claim)),
            };
            let Some(claimed) = claimed else { break };
            count += self.admit(queue, source, claimed, now);
        }
        let lane = &self.lanes[source.lane];
        if count == 0 && lane.ports[MAIN].ring().sealed_by().is_some() {
            return Err(deleted(&lane.name));
        }
        Ok((source.lane, count))
    }

    #[inline]
    fn claim_next(&mut self, lane: usize, max: usize) -> Option<(usize, Claim)> {
        // A getter that finds nothing stays idle, and nobody need ask whether it is alive.
        let entered = &mut self.lanes[lane];
        if !entered.touched[MAIN] && !entered.ports[MAIN].has_ready() {
            return None;
        }
        self.enter(MAIN, lane).ports[MAIN].claim(max)
    }

    /// Says how many messages of the latest claim are to be handed on, and deals with the others.
    #[inline]
    pub(super) fn admit(
        &mut self,
        queue: Queue,
        source: Source,
        (count, claim): (usize, Claim),
        now: u64,
    ) -> usize {
        let expired = claim.deadline <= now;
        if !expired && source.threshold.is_none_or(|threshold| claim.backouts < threshold) {
            return count;
        }
        if !expired && count > 1 {
            self.unclaim(source.lane, count - 1);
        }
        usize::from(!self.dispose(queue, source.lane, expired))
    }

    /// Removes the latest claim in a unit of its own. One that has not expired goes to the backout
    /// queue, and stays claimed if that will not take it.
    #[cold]
    fn dispose(&mut self, queue: Queue, lane: usize, expired: bool) -> bool {
        if !expired && self.stage_for_backout_queue(queue, lane).is_err() {
            self.settle(CHORES, Outcome::BackOut);
            return false;
        }
        let [main, chores] = &mut self.enter(CHORES, lane).ports;
        main.hand_over_claim(chores);
        if expired {
            self.commit_expiry(lane);
        } else if self.commit(CHORES).is_err() && self.lanes[lane].touched[CHORES] {
            let [main, chores] = &mut self.lanes[lane].ports;
            chores.hand_over_claim(main);
            self.settle(CHORES, Outcome::BackOut);
            return false;
        }
        true
    }

    fn stage_for_backout_queue(&mut self, queue: Queue, lane: usize) -> Result<Id> {
        let mut message = Message::default();
        let copy = |record: Record| message = MessageRef(record).to_message();
        self.lanes[lane].ports[MAIN].read_latest(1, &mut self.spare, copy)?;
        let backout_queue = self.open_existing(&self.opened[queue.key].backout_queue.clone())?;
        self.stage(CHORES, backout_queue, &message.descriptor, &[message.body], Leave::default())
    }
}
