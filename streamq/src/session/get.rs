//! Getting: the next message or a chosen one, past those that have expired or keep failing.

use std::time::{Duration, Instant};

use tickwire_ring::queue::{Claim, Outcome};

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
        let port = &self.lanes[lane].ports[MAIN];
        let end = port.held();
        for index in end - count..end {
            match port.read(index, &mut self.spare) {
                Ok(record) => visit(MessageRef(record)),
                Err(cause) => {
                    // A later commit must not remove what the caller has never seen.
                    (index..end).for_each(|_| self.unclaim(lane));
                    return Err(cause.into());
                }
            }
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
            if select == Select::Any && max - count > 1 && self.lanes[source.lane].touched[MAIN] {
                match self.lanes[source.lane].ports[MAIN].claim_fresh(max - count, now) {
                    0 => {}
                    fresh => {
                        count += fresh;
                        continue;
                    }
                }
            }
            let claim = match select.key() {
                None => self.claim_next(source.lane),
                Some((key, id)) => self.claim_by_id(source.lane, key, id),
            };
            let Some(claim) = claim else { break };
            count += usize::from(self.admit(queue, source, claim, now));
        }
        let lane = &self.lanes[source.lane];
        if count == 0 && lane.ports[MAIN].ring().sealed_by().is_some() {
            return Err(deleted(&lane.name));
        }
        Ok((source.lane, count))
    }

    #[inline]
    fn claim_next(&mut self, lane: usize) -> Option<Claim> {
        // A getter that finds nothing stays idle, and nobody need ask whether it is alive.
        let entered = &mut self.lanes[lane];
        if entered.touched[MAIN] {
            return entered.ports[MAIN].claim();
        }
        entered.ports[MAIN].has_ready().then(|| self.enter(MAIN, lane).ports[MAIN].claim())?
    }

    /// Says whether the message that was just claimed is one to hand on, and disposes of it if not.
    #[inline]
    pub(super) fn admit(&mut self, queue: Queue, source: Source, claim: Claim, now: u64) -> bool {
        let expired = claim.deadline <= now;
        let poisonous = source.threshold.is_some_and(|threshold| claim.backouts >= threshold);
        !((expired || poisonous) && self.dispose(queue, source.lane, expired))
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
        self.settle(CHORES, Outcome::Commit);
        true
    }

    fn stage_for_backout_queue(&mut self, queue: Queue, lane: usize) -> Result<Id> {
        let Message { descriptor, body } = self.latest_claim(lane)?;
        let backout_queue = self.open_existing(&self.opened[queue.key].backout_queue.clone())?;
        self.stage(CHORES, backout_queue, &descriptor, &[body], Leave::default())
    }

    pub(super) fn latest_claim(&mut self, lane: usize) -> Result<Message> {
        let port = &self.lanes[lane].ports[MAIN];
        Ok(MessageRef(port.read(port.held() - 1, &mut self.spare)?).to_message())
    }
}
