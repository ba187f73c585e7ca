//! The end of a unit of work, by its owner or by whoever finds the owner dead.

use std::sync::Arc;

use super::memory::Memory;
use super::port::{Held, Port, Run};
use super::ring::Ring;
use super::word::{Place, Slot};

/// How a unit of work ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// What it put becomes ready, and what it claimed is removed.
    Commit,
    /// What it put is removed, and what it claimed becomes ready, with its backout count raised.
    BackOut,
}

impl<M: Memory> Port<M> {
    /// Opens a port that holds all that a dead seat left unfinished, and repairs whatever else it
    /// was in the middle of. The caller makes sure that it is the only one to do so.
    pub fn adopt(ring: Arc<Ring<M>>, dead: u16) -> Self {
        let (segment, tail, _) = ring.tail();
        ring.mark_last_run(segment, tail);
        ring.free_abandoned(dead);
        ring.reopen();
        let mut port = Self::new(Arc::clone(&ring), dead);
        port.is_counting = true;
        let mut walk = ring.walk(Place::START);
        while let Some((place, slot)) = walk.next_slot() {
            match slot {
                Slot::Pending { seat, count } if seat == dead => {
                    port.runs.push(Run { first: place, count, lines: 0, first_locator: None });
                }
                Slot::Held { seat, backouts } if seat == dead => drop(port.hold(place, backouts)),
                _ => {}
            }
        }
        port
    }

    /// Writes down all that somebody else would need to apply `outcome`.
    #[inline]
    pub fn prepare(&mut self, outcome: Outcome) {
        let (ring, tally) = (&*self.ring, Ring::<M>::tally_at(self.seat));
        let removing = match outcome {
            Outcome::Commit => {
                for run in &self.runs {
                    if let Some(locator) = run.first_locator {
                        ring.set_locator(run.first, locator);
                    }
                }
                self.held.len() as u64
            }
            Outcome::BackOut => self.runs.iter().map(|run| u64::from(run.count)).sum(),
        };
        // A seat that only puts leaves its tally alone, since getters' tallies share the line.
        if removing > 0 || self.is_counting {
            self.is_counting = true;
            ring.memory.store(tally + 8, ring.memory.load(tally) + removing);
        }
    }

    /// Carries out the outcome that was prepared and stored. Says whether a message became ready.
    #[inline]
    pub fn apply(&mut self, outcome: Outcome) -> bool {
        let (ring, is_counting) = (&*self.ring, std::mem::take(&mut self.is_counting));
        let readied = match outcome {
            Outcome::Commit => {
                self.runs.iter().for_each(|run| ring.publish(run));
                self.held.iter().for_each(|held| ring.remove(held));
                if is_counting {
                    ring.count_and_free(self.seat, self.held.iter().map(|held| held.place));
                }
                !self.runs.is_empty()
            }
            Outcome::BackOut => {
                self.runs.iter().for_each(|run| ring.void(run));
                self.held.iter().for_each(|held| ring.give_back(held));
                ring.count_and_free(self.seat, self.runs.iter().map(|run| run.first));
                !self.held.is_empty()
            }
        };
        self.runs.clear();
        self.held.clear();
        readied
    }

    /// Moves all but the first `keep` runs into another seat's unit, which is to back them out.
    pub fn hand_over_runs(&mut self, keep: usize, to: &mut Self) {
        assert!(Arc::ptr_eq(&self.ring, &to.ring), "ports of different rings");
        for run in self.runs.drain(keep..) {
            self.ring.set_slot(run.first, Slot::Pending { seat: to.seat, count: run.count });
            to.runs.push(run);
        }
    }

    /// Moves the message that was claimed last into another seat's unit.
    pub fn hand_over_claim(&mut self, to: &mut Self) {
        assert!(Arc::ptr_eq(&self.ring, &to.ring), "ports of different rings");
        if let Some(held) = self.held.pop() {
            self.ring.set_slot(held.place, Slot::Held { seat: to.seat, backouts: held.backouts });
            to.held.push(held);
        }
    }

    /// Makes the message that was claimed last ready again, as if it had never been claimed.
    pub fn unclaim(&mut self) {
        if let Some(held) = self.held.pop() {
            self.ring.set_slot(held.place, Slot::Ready { backouts: held.backouts });
            self.ring.reopen();
        }
    }
}

impl<M: Memory> Ring<M> {
    /// The first slot hides the others, so one swap makes the whole run visible.
    #[inline]
    fn publish(&self, run: &Run) {
        let ready = Slot::Ready { backouts: 0 }.pack(run.first.segment);
        let was = self.memory.swap(Self::slot_at(run.first), ready);
        if was != Slot::Empty.pack(run.first.segment) {
            self.reopen();
        }
    }

    #[inline]
    fn remove(&self, held: &Held) {
        if held.locator.spilled() {
            self.memory.drop_spilled(held.place);
        }
        self.set_slot(held.place, Slot::Done);
    }

    fn void(&self, run: &Run) {
        if run.first_locator.is_none_or(|locator| locator.spilled()) {
            self.memory.drop_spilled(run.first);
        }
        for ordinal in (0..run.count.into()).rev() {
            self.set_slot(run.first.plus(ordinal), Slot::Done);
        }
    }

    fn give_back(&self, held: &Held) {
        self.set_slot(held.place, Slot::Ready { backouts: held.backouts.saturating_add(1) });
        self.reopen();
    }

    #[inline]
    fn count_and_free(&self, seat: u16, removed: impl Iterator<Item = Place>) {
        let tally = Self::tally_at(seat);
        self.memory.store(tally, self.memory.load(tally + 8));
        self.memory.fence();
        let mut checked = None;
        for place in removed {
            // A neighbour that is still there gives the answer from a line that is in the cache.
            if checked.replace(place.segment) != Some(place.segment)
                && self.status(place.segment.at(place.slot ^ 1)).is_none()
            {
                self.free_if_finished(place.segment);
            }
        }
    }
}
