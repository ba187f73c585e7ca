//! The one file that all users of a queue manager share: who is there, and what each has decided.

use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use tickwire_ring::MappedFile;
use tickwire_ring::queue::{Outcome, SEATS};

use crate::error::{Error, Reason, Result};

/// Stands for the layout of everything in shared memory, rings and indexes included.
const FORMAT: u64 = 2;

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

/// The words that concern the journal, by offset.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Word {
    /// Set once the rings hold all that the journal does.
    Restored = 256,
    /// Where its records that still matter begin.
    JournalStart = 264,
    /// Set while the last compaction has found it damaged.
    Damaged = 272,
    /// About how many of its bytes have become useless since the last compaction.
    Garbage = 384,
    /// About how many messages it holds. Expired and purged ones count until the next survey.
    Messages = 392,
    /// The next number for a message or a unit of work.
    NextSerial = 512,
}

/// Jobs that one process does at a time. Their kernel locks follow those of the seats.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lock {
    Restoration,
    Compaction,
    Server,
}

impl Lock {
    pub fn number(self) -> u64 {
        SEATS as u64 + self as u64
    }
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
        self.check_current()?;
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

    #[inline]
    pub fn word(&self, word: Word) -> &AtomicU64 {
        self.0.u64(word as usize)
    }

    /// The first of `count` numbers that nobody else gets.
    #[inline]
    pub fn take_serials(&self, count: usize) -> u64 {
        self.word(Word::NextSerial).fetch_add(count as u64, Relaxed)
    }

    fn record_words(&self, seat: u16) -> [&AtomicU64; 2] {
        [16, 24].map(|offset| self.0.u64(STATES + usize::from(seat) * 64 + offset))
    }

    /// Says where in the journal the seat is about to write the unit of that number.
    pub fn note_record(&self, seat: u16, position: u64, unit: u64) {
        let words = self.record_words(seat);
        words[1].store(unit, Release);
        words[0].store(position, SeqCst);
    }

    pub fn forget_record(&self, seat: u16) {
        self.record_words(seat)[0].store(0, Release);
    }

    /// The position and the unit that the seat has noted.
    pub fn record_of(&self, seat: u16) -> Option<(u64, u64)> {
        let [position, unit] = self.record_words(seat).map(|word| word.load(Acquire));
        (position != 0).then_some((position, unit))
    }

    pub fn try_lock(&self, lock: Lock) -> Result<bool> {
        Ok(self.0.try_lock(lock.number())?)
    }

    pub fn unlock(&self, lock: Lock) -> Result<()> {
        Ok(self.0.unlock(lock.number())?)
    }

    /// Fails once this file has been removed. Others may then have filled new rings from the
    /// journal, and would never see what is added to it from these.
    pub fn check_current(&self) -> Result<()> {
        if !self.0.is_removed()? {
            return Ok(());
        }
        let why = "the queue manager's shared memory has been removed; open it again";
        Err(Error::new(Reason::ConnectionBroken, why))
    }

    /// The word of the seat's doorbell.
    pub fn bell(&self, seat: u16) -> &AtomicU32 {
        self.0.u32(BELLS + usize::from(seat) * 4)
    }
}
