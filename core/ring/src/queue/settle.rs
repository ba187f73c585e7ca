//! The end of a unit of work, by its owner or by whoever finds the owner dead.

use std::sync::Arc;

use super::memory::Memory;
use super::port::{Held, Port, Run};
use super::ring::Ring;
use super::word::{MAX_BACKOUTS, Place, Range, State};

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
        while let Some((first, range)) = walk.next_range() {
            let count = range.count;
            match range.state {
                State::Pending { seat } if seat == dead => {
                    port.runs.push(Run { first, count, lines: 0, first_locator: None })
                }
                State::Held { seat, .. } if seat == dead => {
                    port.held.push(Held::new(first, range, count))
                }
                _ => {}
            }
        }
        port
    }

    /// Writes down all that somebody else would need to apply `outcome`.
    #[inline]
    pub fn prepare(&mut self, outcome: Outcome) {
        let (ring, tally) = (&*self.ring, Ring::<M>::tally_at(self.seat));
        let removing: u64 = match outcome {
            Outcome::Commit => {
                for run in &self.runs {
                    if let Some(locator) = run.first_locator {
                        ring.set_locator(run.first, locator);
                    }
                }
                self.held.iter().map(|held| held.count as u64).sum()
            }
            Outcome::BackOut => self.runs.iter().map(|run| run.count as u64).sum(),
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
                    ring.count_and_free(
                        self.seat,
                        self.held.iter().map(|held| held.first.plus(held.count)),
                    );
                }
                !self.runs.is_empty()
            }
            Outcome::BackOut => {
                self.runs.iter().for_each(|run| ring.void(run));
                self.held.iter().for_each(|held| ring.give_back(held, 1));
                ring.count_and_free(
                    self.seat,
                    self.runs.iter().map(|run| run.first.plus(run.count)),
                );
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
            self.ring.set_range(run.first, Range::of(State::Pending { seat: to.seat }, run.count));
            to.runs.push(run);
        }
    }

    /// Moves the messages of the latest claim into another seat's unit.
    pub fn hand_over_claim(&mut self, to: &mut Self) {
        assert!(Arc::ptr_eq(&self.ring, &to.ring), "ports of different rings");
        if let Some(held) = self.held.pop() {
            let state = State::Held { seat: to.seat, backouts: held.backouts };
            self.ring.set_range(held.first, Range::of(state, held.count));
            to.held.push(held);
        }
    }

    /// Makes the last `count` claimed messages ready again, as if they had never been claimed.
    pub fn unclaim(&mut self, mut count: usize) {
        let mut released = Vec::new();
        while count > 0
            && let Some(mut held) = self.held.pop()
        {
            if let Some(kept @ 1..) = held.count.checked_sub(count) {
                self.ring.split(held.first, self.ring.range(held.first), kept);
                self.held.push(Held { count: kept, ..held });
                held = Held { first: held.first.plus(kept), count, ..held };
            }
            count -= held.count;
            released.push(held);
        }
        released.iter().rev().for_each(|held| self.ring.give_back(held, 0));
    }
}

impl<M: Memory> Ring<M> {
    #[inline]
    fn publish(&self, run: &Run) {
        let ready = Range::of(State::Ready { backouts: 0 }, run.count).pack(run.first.segment);
        if self.memory.swap(Self::slot_at(run.first), ready) != Range::EMPTY.pack(run.first.segment)
        {
            self.reopen();
        }
    }

    #[inline]
    fn remove(&self, held: &Held) {
        if self.locator(held.first).spilled() {
            self.memory.drop_spilled(held.first);
        }
        self.set_range(held.first, Range::of(State::Done, held.count));
    }

    fn void(&self, run: &Run) {
        if run.first_locator.is_none_or(|locator| locator.spilled()) {
            self.memory.drop_spilled(run.first);
        }
        self.set_range(run.first, Range::of(State::Done, run.count));
    }

    fn give_back(&self, held: &Held, raise: u16) {
        let backouts = (held.backouts + raise).min(MAX_BACKOUTS);
        self.set_range(held.first, Range::of(State::Ready { backouts }, held.count));
        self.reopen();
    }

    /// `ends` are the places that follow the ranges that were removed.
    #[inline]
    fn count_and_free(&self, seat: u16, ends: impl DoubleEndedIterator<Item = Place>) {
        let tally = Self::tally_at(seat);
        self.memory.store(tally, self.memory.load(tally + 8));
        self.memory.fence();
        let (current, mut checked) = (self.current(), None);
        for end in ends.rev().filter(|end| end.segment != current) {
            // The next range mostly shows that the segment is not finished, and is in the cache.
            if checked.replace(end.segment) != Some(end.segment)
                && matches!(self.range(end).state, State::Done | State::End)
            {
                self.free_if_finished(end.segment);
            }
        }
    }
}
