//! Committing a unit of work that may hold persistent messages.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use tickwire_ring::queue::Outcome;

use super::{CHORES, Lane, Session};
use crate::area::note;
use crate::control::{State, Word};
use crate::error::{Error, Reason, Result};
use crate::journal::{Journal, queue_number, stored_len};
use crate::message::persistent_serial;

impl Lane {
    #[inline]
    fn had_persistent(&self) -> bool {
        self.ports[CHORES].ring().note(note::PERSISTENT).load(Acquire) != 0
    }
}

impl Session {
    /// After an error other than [`Reason::OutcomePending`], the unit is still open.
    #[inline]
    pub(super) fn commit(&mut self, role: usize) -> Result<()> {
        if self.seats[role].touched.iter().any(|&lane| self.lanes[lane].had_persistent()) {
            return self.commit_durably(role);
        }
        self.settle(role, Outcome::Commit);
        Ok(())
    }

    #[inline(never)]
    fn commit_durably(&mut self, role: usize) -> Result<()> {
        let refused = |why: Error| why.during("cannot commit");
        if !self.draft_record(role).map_err(refused)? {
            self.settle(role, Outcome::Commit);
            return Ok(());
        }
        let journal = match self.journal {
            Some(ref mut journal) => journal,
            None => self.journal.insert(Journal::open(&self.shared).map_err(refused)?),
        };
        let seat = &self.seats[role];
        journal.write(&self.draft, &seat.control, seat.number).map_err(refused)?;
        // The record cannot be taken back, so the rings follow it even if the disk fails now.
        let synced = journal.sync();
        seat.set(State::Decided(Outcome::Commit));
        seat.control.forget_record(seat.number);
        self.settle(role, Outcome::Commit);
        synced.map_err(|why| {
            why.during("the commit took effect, but may not outlast a power cut")
                .with_reason(Reason::OutcomePending)
        })?;
        self.journal.iter_mut().for_each(|journal| journal.tidy(&self.seats[role].control));
        Ok(())
    }

    /// Prepares the commit, so that a rescuer could finish it. False if it needs no record.
    fn draft_record(&mut self, role: usize) -> Result<bool> {
        let (seat, draft) = (&self.seats[role], &mut self.draft);
        draft.begin(seat.control.take_serials(1));
        for &lane in &seat.touched {
            let lane = &mut self.lanes[lane];
            lane.ports[role].prepare(Outcome::Commit);
            if let Some(queue) = queue_number(&lane.id).filter(|_| lane.had_persistent()) {
                lane.ports[role].read_put(&mut self.spare, |message| draft.put(queue, message))?;
                lane.ports[role]
                    .read_held(&mut self.spare, |message| draft.remove(queue, message))?;
            }
        }
        Ok(draft.finish())
    }

    /// Removes the expired messages that the chores' seat holds. That needs no record, since the
    /// journal has their deadlines.
    pub(super) fn commit_expiry(&mut self, lane: usize) {
        if self.lanes[lane].had_persistent() {
            let mut garbage = 0;
            // A miscount only puts the next compaction off.
            let _ = self.lanes[lane].ports[CHORES].read_held(&mut self.spare, |message| {
                garbage += persistent_serial(&message).map_or(0, |_| stored_len(&message));
            });
            self.shared.control.word(Word::Garbage).fetch_add(garbage, Relaxed);
        }
        self.settle(CHORES, Outcome::Commit);
    }
}
