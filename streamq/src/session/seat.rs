//! Taking a seat, and finishing the work of seats whose owners have died.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use slab::Slab;
use tickwire_ring::Doorbell;
use tickwire_ring::queue::{Outcome, Place, Port, Ring, SEATS};

use super::{Lane, index};
use crate::area::{note, owner};
use crate::control::{Control, State};
use crate::error::{Error, Reason, Result};
use crate::journal::Journal;
use crate::manager::Shared;

/// A message that has just come back: its ring's id, its place and its earlier backout count.
pub(super) type Returned = (String, Place, u16);

/// The right to run one unit of work at a time.
#[derive(Debug)]
pub(super) struct Seat {
    pub number: u16,
    /// Holds the kernel lock that shows the seat's owner to be alive.
    pub control: Control,
    /// The lanes that the current unit of work has used, in order.
    pub touched: Vec<usize>,
    shared: Arc<Shared>,
    bells: HashMap<u16, Doorbell>,
}

impl Seat {
    pub fn take(shared: &Arc<Shared>) -> Result<Self> {
        let control = shared.control.reopen()?;
        // A dead owner's seat is the second choice, as it has to be cleared first.
        let free = (0..SEATS as u16).filter(|&seat| control.state(seat) == State::Free);
        let mut numbers = free.chain(control.seats());
        let number = loop {
            let Some(number) = numbers.next() else {
                let limit = SEATS / 2;
                let why = format!("the queue manager has {limit} sessions already; end one first");
                return Err(Error::new(Reason::TooManySessions, why));
            };
            if control.0.try_lock(number.into())? {
                break number;
            }
        };
        drop(numbers);
        let (shared, bells) = (Arc::clone(shared), HashMap::new());
        let mut seat = Self { number, control, touched: Vec::new(), shared, bells };
        seat.control.note_taken(number);
        seat.clear(number, &mut Vec::new())?;
        seat.set(State::Idle);
        Ok(seat)
    }

    #[inline]
    pub fn set(&self, state: State) {
        self.control.set_state(self.number, state);
    }

    /// Brings a lane into the unit of work. This comes before any change to its ring.
    #[inline]
    pub fn enter<'a>(
        &mut self,
        role: usize,
        lanes: &'a mut Slab<Lane>,
        lane: usize,
    ) -> &'a mut Lane {
        let entered = &mut lanes[lane];
        if !entered.touched[role] {
            entered.touched[role] = true;
            self.set(State::Working);
            self.touched.push(lane);
        }
        entered
    }

    /// Clears the seats of the dead. Unless `thorough`, it asks the kernel only about those that
    /// hold something.
    pub fn sweep(&mut self, thorough: bool) -> Result<Vec<Returned>> {
        let mut returned = Vec::new();
        for seat in self.control.seats() {
            let suspect = match self.control.state(seat) {
                State::Free => false,
                State::Idle => thorough || self.control.has_temporaries(seat).load(Acquire) != 0,
                State::Working | State::Decided(_) => true,
            };
            // Holding the dead seat's lock keeps other rescuers and new owners away.
            if suspect && seat != self.number && self.control.0.try_lock(seat.into())? {
                let cleared = self.clear(seat, &mut returned);
                self.control.0.unlock(seat.into())?;
                cleared?;
            }
        }
        Ok(returned)
    }

    /// Makes a seat free whose lock is ours. If this is cut short, it can be done again.
    fn clear(&mut self, seat: u16, returned: &mut Vec<Returned>) -> Result<()> {
        if self.control.state(seat) == State::Working
            && let Some((position, unit)) = self.control.record_of(seat)
            && Journal::has_unit(&self.shared, position, unit)?
        {
            self.control.set_state(seat, State::Decided(Outcome::Commit));
        }
        self.control.forget_record(seat);
        if self.control.state(seat) == State::Working {
            self.each_ring(|_, _, ring| {
                Port::adopt(ring, seat).prepare(Outcome::BackOut);
                Ok(())
            })?;
            self.control.set_state(seat, State::Decided(Outcome::BackOut));
        }
        if let State::Decided(outcome) = self.control.state(seat) {
            // It may have saved new definitions and died before it said so.
            self.control.announce_change();
            self.each_ring(|this, id, ring| this.finish(seat, outcome, id, ring, returned))?;
            self.control.set_state(seat, State::Idle);
        }
        if self.control.has_temporaries(seat).load(Acquire) != 0 {
            for id in self.shared.area.ids()?.iter().filter(|id| owner(id) == Some(seat)) {
                self.shared.area.remove_ring(id, seat)?;
            }
            self.control.has_temporaries(seat).store(0, Release);
        }
        self.control.bell(seat).store(0, Relaxed);
        self.control.set_state(seat, State::Free);
        Ok(())
    }

    fn each_ring(
        &mut self,
        mut visit: impl FnMut(&mut Self, &str, Arc<Ring>) -> Result<()>,
    ) -> Result<()> {
        for id in self.shared.area.ids()? {
            if let Some(ring) = self.shared.area.existing_ring(&id)? {
                visit(self, &id, ring)?;
            }
        }
        Ok(())
    }

    fn finish(
        &mut self,
        dead: u16,
        outcome: Outcome,
        id: &str,
        ring: Arc<Ring>,
        returned: &mut Vec<Returned>,
    ) -> Result<()> {
        let mut port = Port::adopt(Arc::clone(&ring), dead);
        if outcome == Outcome::BackOut {
            returned.extend(port.held_places().map(|(place, count)| (id.to_owned(), place, count)));
        }
        port.apply(outcome);
        index::release_locks(&ring, dead);

        self.wake(&ring);
        if ring.sealed_by() == Some(dead) {
            match self.shared.catalog()?.1.queue_with_id(id) {
                Some(_) => ring.unseal(),
                None => self.shared.area.remove_ring(id, dead)?,
            }
        }
        Ok(())
    }

    /// Wakes whoever waits for a message on the ring.
    #[inline]
    pub fn wake(&mut self, ring: &Ring) {
        ring.wake();
        let watched = ring.note(note::WATCHED).load(Acquire);
        if watched != 0 {
            self.ring_bells(ring, watched);
        }
    }

    fn ring_bells(&mut self, ring: &Ring, watched: u64) {
        for word in set_bits(watched) {
            let watchers = ring.note(note::WATCHERS + word);
            let sleeping = if watchers.load(Acquire) == 0 { 0 } else { watchers.swap(0, SeqCst) };
            for bit in set_bits(sleeping) {
                let seat = (word * 64 + bit) as u16;
                if !self.bells.contains_key(&seat) {
                    // Without its bell, a watcher still looks again after a short while.
                    let bell = Doorbell::open(&self.shared.area.bell(seat));
                    self.bells.extend(bell.map(|bell| (seat, bell)));
                }
                if let Some(bell) = self.bells.get(&seat) {
                    bell.ring(self.control.bell(seat));
                }
            }
        }
    }
}

fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = word.trailing_zeros() as usize;
        word &= word.checked_sub(1)?;
        Some(lowest)
    })
}

impl Drop for Seat {
    fn drop(&mut self) {
        // What fails here is left for a rescuer. Closing the file would not release the lock
        // while a child that is being started still shares the descriptor.
        let _ = self.clear(self.number, &mut Vec::new());
        let _ = self.control.0.unlock(self.number.into());
    }
}
