//! The writing end of a broadcast ring.

use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::ring::{
    HEAD, Head, RECENT_POSITION, RECENT_SEQUENCE, Ring, STREAMING, WAKE_STATE, WAKE_WANTED,
    WRITER_ASLEEP,
};
use crate::memory::fence;
use crate::records::Producer;

/// After this many commits that nobody slept through, the writer stops paying for a fence.
///
/// A fence makes a wake-up certain, but waits for the record to reach the other cores, which would
/// cost a stream most of its rate. Sparse traffic, where readers sleep, keeps it.
pub(crate) const COMMITS_BEFORE_STREAMING: u32 = 64;

/// The only writer of a ring.
#[derive(Debug)]
pub struct Writer {
    ring: Ring,
    producer: Producer,
    sequence: u64,
    fenced_commits_left: u32,
    side_buffer_reserved: usize,
}

/// How far one reader has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The reader's id.
    pub id: u64,
    /// The sequence number of the first record that it has not taken.
    pub next_sequence: u64,
}

impl Writer {
    pub(crate) fn new(ring: Ring) -> Self {
        ring.file.prefault(ring.layout.side_buffer());
        Self {
            producer: Producer::new(ring.layout),
            ring,
            sequence: 0,
            fenced_commits_left: COMMITS_BEFORE_STREAMING,
            side_buffer_reserved: 0,
        }
    }

    /// The ring's table of readers.
    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    /// The sequence number that the next record will have. The first is zero.
    #[inline]
    pub fn next_sequence(&self) -> u64 {
        self.sequence
    }

    /// Whether the readers have left room for a record. Panics if `len` is well over 16 MiB.
    #[inline]
    pub fn has_room(&mut self, len: usize) -> bool {
        self.producer.fits(len, self.producer.released) || {
            self.scan_cursors();
            self.producer.fits(len, self.producer.released)
        }
    }

    /// Lends room for a record, or returns `None` while a reader is too far behind. A claim that is
    /// not committed is forgotten by the next.
    ///
    /// # Errors
    /// If the file system has no space for a record that needs the side buffer.
    #[inline]
    pub fn claim(&mut self, tag: u8, len: usize) -> io::Result<Option<&mut [u8]>> {
        self.abort();
        if !self.has_room(len) {
            return Ok(None);
        }
        if self.ring.layout.is_large(len) && len > self.side_buffer_reserved {
            self.ring.file.reserve(self.ring.layout.side_buffer(), len)?;
            self.side_buffer_reserved = len;
        }
        // SAFETY: only a ring's creator gets a writer, and the record fits.
        Ok(Some(unsafe { self.producer.claim(&self.ring.file.buffer, tag, len) }))
    }

    /// The bytes of the open claim again, or none if there is no claim.
    #[inline]
    pub fn claimed(&mut self) -> &mut [u8] {
        // SAFETY: every claim is made in this buffer.
        unsafe { self.producer.claimed(&self.ring.file.buffer) }
    }

    /// Forgets the open claim, if there is one.
    #[inline]
    pub fn abort(&mut self) {
        self.producer.forget_claim();
    }

    /// Makes the claimed record visible, and calls `wake` with the id of each sleeping reader.
    /// Without a claim it does nothing.
    #[inline]
    pub fn commit(&mut self, wake: impl FnMut(u64)) {
        let Some(committed) = self.producer.commit() else { return };
        self.sequence += 1;
        self.ring.file.u64(HEAD).store(Head::new(self.sequence, committed, false).0, Release);
        let state = self.ring.file.u64(WAKE_STATE);
        if self.fenced_commits_left > 0 {
            self.fenced_commits_left -= 1;
            if self.fenced_commits_left == 0 {
                state.fetch_or(STREAMING, Relaxed);
            }
            fence(SeqCst);
        }
        if state.load(Relaxed) & WAKE_WANTED != 0 {
            self.wake_sleepers(wake);
        }
    }

    /// Tells the readers that nothing more will come. Nothing may be committed afterwards.
    pub fn end(&mut self, wake: impl FnMut(u64)) {
        let head = Head::new(self.sequence, self.producer.committed, true);
        self.ring.file.u64(HEAD).store(head.0, Release);
        self.wake_sleepers(wake);
    }

    /// Asks to be woken when a reader next frees room or catches up. Look once more for what you
    /// await before you sleep.
    pub fn request_wake(&self) {
        self.ring.file.u64(WRITER_ASLEEP).store(1, Relaxed);
        fence(SeqCst);
    }

    /// How far each enrolled reader has come.
    pub fn progress(&self) -> impl Iterator<Item = Progress> {
        self.ring.cursors().filter_map(|cursor| {
            Some(Progress {
                id: cursor.reader()?,
                next_sequence: cursor.next_sequence().load(Relaxed),
            })
        })
    }

    /// How far readers that have left had come, until newer ones take their cursors.
    pub fn departed(&self) -> impl Iterator<Item = u64> {
        let free = self.ring.cursors().filter(|cursor| cursor.holder().is_none());
        free.map(|cursor| cursor.next_sequence().load(Relaxed))
    }

    /// The readers that leave no room for a record of `len` bytes.
    pub fn holders(&self, len: usize) -> impl Iterator<Item = u64> {
        self.ring.cursors().filter_map(move |cursor| {
            let id = cursor.holder()?;
            let released = cursor.released().load(Relaxed).max(self.producer.released);
            (!self.producer.fits(len, released)).then_some(id)
        })
    }

    #[cold]
    fn scan_cursors(&mut self) {
        self.ring.file.u64(RECENT_POSITION).store(self.producer.committed, Relaxed);
        self.ring.file.u64(RECENT_SEQUENCE).store(self.sequence, Relaxed);
        // Pairs with the fence in `Ring::enrol`.
        fence(SeqCst);
        let slowest = (self.ring.cursors())
            .filter(|cursor| cursor.holder().is_some())
            .map(|cursor| cursor.released().load(Acquire))
            .fold(self.producer.committed, u64::min);
        // A reader that is still joining shows an older position than the one it will start at.
        self.producer.released = self.producer.released.max(slowest);
    }

    #[cold]
    fn wake_sleepers(&mut self, mut wake: impl FnMut(u64)) {
        self.ring.file.u64(WAKE_STATE).swap(0, AcqRel);
        self.fenced_commits_left = COMMITS_BEFORE_STREAMING;
        (self.ring.cursors())
            .filter(|cursor| cursor.asleep().load(Relaxed) != 0)
            .filter(|cursor| cursor.asleep().swap(0, Relaxed) != 0)
            .filter_map(|cursor| cursor.reader())
            .for_each(&mut wake);
    }
}
