//! The one file that all users of a queue manager share: who is there, and what each has decided.

use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use tickwire_ring::MappedFile;
use tickwire_ring::queue::{Outcome, SEATS};

use crate::error::{Error, Reason, Result};

/// Stands for the layout of everything in shared memory, rings and indexes included.
const FORMAT: u64 = 1;

const GENERATION: usize = 8;
const SEATS_USED: usize = 16;
const LAST_SWEEP: usize = 128;
const BELLS: usize = 4096;
const STATES: usize = BELLS + SEATS * 4;
const SIZE: usize = STATES + SEATS * 64;

/// What a seat is doing. Its owner is alive while it holds the kernel lock of the seat's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Free,
    /// Taken, with nothing unfinished in any ring.
    Idle,
    /// In a unit of work, which is backed out if the owner dies.
    Working,
    /// Storing this is the one step that ends a unit of work in all of its queues.
    Decided(Outcome),
}

#[derive(Debug)]
pub(crate) struct Control(pub MappedFile);

impl Control {
    pub fn open_or_create(path: &Path) -> Result<Self> {
        let file = MappedFile::open_or_create(path, SIZE, |file| {
            file.u64(0).store(FORMAT, Relaxed);
            Ok(())
        })?;
        let format = if file.size() < 8 { 0 } else { file.u64(0).load(Relaxed) };
        if format != FORMAT || file.size() != SIZE {
            return Err(Error::new(
                Reason::Unavailable,
                format_args!(
                    "{} has format {format}, and this version uses {FORMAT}; use the version of \
                     Tickwire that made it",
                    path.display()
                ),
            ));
        }
        Ok(Self(file))
    }

    /// Opens the file again, as a separate holder of locks.
    pub fn reopen(&self) -> Result<Self> {
        Ok(Self(MappedFile::open(self.0.path())?))
    }

    /// Changes after the definitions have.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.0.u64(GENERATION).load(Acquire)
    }

    pub fn announce_change(&self) {
        self.0.u64(GENERATION).fetch_add(1, SeqCst);
    }

    /// When somebody last looked for dead seats, in milliseconds.
    pub fn last_sweep(&self) -> &AtomicU64 {
        self.0.u64(LAST_SWEEP)
    }

    /// The seats that were ever taken.
    pub fn seats(&self) -> std::ops::Range<u16> {
        0..self.0.u64(SEATS_USED).load(Acquire) as u16
    }

    pub fn note_taken(&self, seat: u16) {
        self.0.u64(SEATS_USED).fetch_max(u64::from(seat) + 1, SeqCst);
    }

    pub fn state(&self, seat: u16) -> State {
        match self.0.u64(STATES + usize::from(seat) * 64).load(Acquire) {
            0 => State::Free,
            1 => State::Idle,
            2 => State::Working,
            3 => State::Decided(Outcome::Commit),
            _ => State::Decided(Outcome::BackOut),
        }
    }

    #[inline]
    pub fn set_state(&self, seat: u16, state: State) {
        let word = match state {
            State::Free => 0,
            State::Idle => 1,
            State::Working => 2,
            State::Decided(Outcome::Commit) => 3,
            State::Decided(Outcome::BackOut) => 4,
        };
        self.0.u64(STATES + usize::from(seat) * 64).store(word, Release);
    }

    /// Non-zero if the seat has made a temporary queue.
    pub fn has_temporaries(&self, seat: u16) -> &AtomicU64 {
        self.0.u64(STATES + usize::from(seat) * 64 + 8)
    }

    /// The word of the seat's doorbell.
    pub fn bell(&self, seat: u16) -> &AtomicU32 {
        self.0.u32(BELLS + usize::from(seat) * 4)
    }
}
