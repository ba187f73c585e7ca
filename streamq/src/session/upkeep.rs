//! What a broker would do in the background. Here every session does it in passing.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tickwire_ring::queue::{Outcome, Place};

use super::{CHORES, MAIN, Queue, Session, index};
use crate::clock;
use crate::error::Result;

/// How often a busy session looks for dead seats and expired messages, in milliseconds.
const INTERVAL: u64 = 10;
/// How many segments of a quiet queue it gives back each time, so as never to stall for long.
const TRIM_STEP: usize = 8;
/// How often a waiting session does its upkeep.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_millis(100);

impl Session {
    #[inline]
    pub(super) fn keep_up(&mut self, now: u64) -> Result<()> {
        // The distance counts either way, as the clock may be set back.
        if now.abs_diff(self.upkept) < INTERVAL {
            return Ok(());
        }
        self.do_upkeep(now)
    }

    #[cold]
    fn do_upkeep(&mut self, now: u64) -> Result<()> {
        self.upkept = now;
        let last_sweep = self.seats[MAIN].control.last_sweep();
        if now.abs_diff(last_sweep.load(Relaxed)) >= INTERVAL {
            last_sweep.store(now, Relaxed);
            self.sweep(false)?;
        }
        self.forget_what_is_stale();
        for lane in 0..self.lanes.capacity() {
            let Some(entered) = self.lanes.get_mut(lane) else { continue };
            let end = entered.ports[CHORES].ring().end();
            if std::mem::replace(&mut entered.end_at_upkeep, end) == end {
                self.trim(lane, TRIM_STEP);
            }
            self.drop_expired(lane, now);
        }
        Ok(())
    }

    pub(super) fn drop_expired(&mut self, lane: usize, now: u64) {
        if self.lanes[lane].ports[CHORES].ring().has_deadlines() {
            self.enter(CHORES, lane).ports[CHORES].claim_expired(now);
            self.commit_expiry(lane);
        }
    }

    /// Gives up to `limit` segments that a lane's queue no longer needs back to the system.
    pub(super) fn trim(&mut self, lane: usize, limit: usize) {
        let seat = self.seats[CHORES].number;
        let port = &self.enter(CHORES, lane).ports[CHORES];
        if port.trim(limit) > 0 {
            index::discard_if_shallow(port.ring(), seat);
        }
        self.settle(CHORES, Outcome::Commit);
    }

    /// Finishes the work of the dead.
    pub(super) fn sweep(&mut self, thorough: bool) -> Result<()> {
        let mut by_ring = HashMap::<_, Vec<_>>::new();
        for (id, place, backouts) in self.seats[MAIN].sweep(thorough)? {
            by_ring.entry(id).or_default().push((place, backouts));
        }
        for (id, returned) in by_ring {
            let catalog = self.shared.catalog()?.1;
            // A temporary queue's name is its id.
            let name = catalog.queue_with_id(&id).map_or(&id, |queue| &queue.name);
            if let Ok(queue) = self.open_existing(name) {
                self.retire(queue, &returned);
            }
        }
        Ok(())
    }

    #[cold]
    pub(super) fn back_out(&mut self) {
        let mut returned = Vec::new();
        for &lane in &self.seats[MAIN].touched {
            let places = || Vec::from_iter(self.lanes[lane].ports[MAIN].held_places());
            returned.extend(self.guarded_reader(lane).map(|queue| (queue, places())));
        }
        self.settle(MAIN, Outcome::BackOut);
        returned.iter().for_each(|(queue, places)| self.retire(*queue, places));
    }

    /// Moves messages that have just been backed out to the backout queue, if their counts, given
    /// as they were before, have reached the threshold. If that fails, their next getter tries.
    fn retire(&mut self, queue: Queue, returned: &[(Place, u16)]) {
        let was_idle = self.seats[MAIN].touched.is_empty();
        let _ = self.retire_from(queue, returned);
        if was_idle {
            self.settle(MAIN, Outcome::Commit);
        }
    }

    fn retire_from(&mut self, queue: Queue, returned: &[(Place, u16)]) -> Result<()> {
        let source = self.source(queue)?;
        let Some(threshold) = source.threshold else { return Ok(()) };
        for &(place, _) in returned.iter().filter(|(_, backouts)| backouts + 1 >= threshold) {
            if let Some(claim) = self.enter(MAIN, source.lane).ports[MAIN].claim_at(place)
                && self.admit(queue, source, (1, claim), clock::coarse_millis()) > 0
            {
                self.unclaim(source.lane, 1);
            }
        }
        Ok(())
    }
}
