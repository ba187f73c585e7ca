//! The writing end of a broadcast ring.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::ring::{
    FIRST_SEQUENCE, FLOOR, HEAD, MARK, MAY_CUT_LOOSE, Packed, Point, Ring, STREAMING, WAKE_STATE,
    WAKE_WANTED, WRITER_ASLEEP,
};
use crate::memory::fence;
use crate::records::Producer;

/// After this many commits that nobody slept through, the writer stops paying for a fence.
///
/// A fence makes a wake-up certain, but waits for the record to reach the other cores, which would
/// cost a stream most of its rate. Sparse traffic, where readers sleep, keeps it.
pub(crate) const COMMITS_BEFORE_STREAMING: u32 = 64;

/// Old records are given up in this many steps a lap. The rest stay for readers that come late.
const STEPS_PER_LAP: usize = 8;

/// What a [`Writer`] is made with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    /// The ring's bytes, which are rounded up to a power of two within the allowed range.
    pub capacity: usize,
    /// The number of the first record.
    pub first_sequence: u64,
    /// Whether [`Writer::cut_loose`] may be used. Readers then copy each record out of the ring.
    pub may_cut_loose: bool,
}

/// The only writer of a ring.
#[derive(Debug)]
pub struct Writer {
    ring: Ring,
    producer: Producer,
    sequence: u64,
    /// The points to which the floor may rise, oldest first.
    steps: VecDeque<Point>,
    next_step_at: u64,
    fenced_commits_left: u32,
    side_buffer_reserved: usize,
}

/// How far one reader has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The reader's id.
    pub id: u64,
    /// It has missed no record from this one on.
    pub intact_from: u64,
    /// The sequence number of the first record that it has not taken.
    pub next_sequence: u64,
    /// Whether the writer waits for it.
    pub paces: bool,
}

impl Writer {
    pub(crate) fn new(ring: Ring, plan: Plan) -> Self {
        let start = Point { sequence: plan.first_sequence, position: 0 };
        ring.set_recent(start);
        for (word, value) in [
            (MAY_CUT_LOOSE, plan.may_cut_loose.into()),
            (FIRST_SEQUENCE, start.sequence),
            (MARK, start.sequence),
            (FLOOR, Packed::new(start, false).0),
            (HEAD, Packed::new(start, false).0),
        ] {
            ring.file.u64(word).store(value, Release);
        }
        ring.file.prefault(ring.layout.side_buffer());
        Self {
            producer: Producer::new(ring.layout),
            ring,
            sequence: start.sequence,
            steps: VecDeque::with_capacity(2 * STEPS_PER_LAP),
            next_step_at: 0,
            fenced_commits_left: COMMITS_BEFORE_STREAMING,
            side_buffer_reserved: 0,
        }
    }

    /// The ring's table of readers.
    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    /// The sequence number that the next record will have.
    #[inline]
    pub fn next_sequence(&self) -> u64 {
        self.sequence
    }

    /// Whether the readers have left room for a record. Panics if `len` is well over 16 MiB.
    #[inline(always)]
    pub fn has_room(&mut self, len: usize) -> bool {
        self.producer.fits(len, self.producer.released) || self.raise_floor(len)
    }

    /// Lends room for a record, or returns `None` while a reader is too far behind. A claim that is
    /// not committed is forgotten by the next.
    ///
    /// # Errors
    /// If the file system has no space for a record that needs the side buffer.
    #[inline(always)]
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
    #[inline(always)]
    pub fn commit(&mut self, wake: impl FnMut(u64)) {
        let Some(committed) = self.producer.commit() else { return };
        self.sequence += 1;
        self.ring.file.u64(HEAD).store(Packed::new(self.head(), false).0, Release);
        if committed >= self.next_step_at || committed == self.producer.side_buffer_busy_until {
            self.add_step();
        }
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
        self.ring.file.u64(HEAD).store(Packed::new(self.head(), true).0, Release);
        self.wake_sleepers(wake);
    }

    /// Sets the ring's [mark](Ring::mark) at the next record.
    pub fn mark(&self) {
        self.ring.file.u64(MARK).store(self.sequence, Relaxed);
    }

    /// Stops waiting for a reader. Panics unless the [`Plan`] allows it.
    pub fn cut_loose(&self, id: u64) {
        let may = self.ring.file.u64(MAY_CUT_LOOSE).load(Relaxed) != 0;
        assert!(may, "readers of this ring borrow its records");
        self.ring.cursors().for_each(|cursor| cursor.cut_loose(id));
    }

    /// Asks to be woken when a reader next frees room or catches up. Look once more for what you
    /// await before you sleep.
    pub fn request_wake(&self) {
        self.ring.file.u64(WRITER_ASLEEP).store(1, Relaxed);
        fence(SeqCst);
    }

    /// How far each enrolled reader has come.
    pub fn progress(&self) -> impl Iterator<Item = Progress> {
        self.ring.progress()
    }

    /// The unbroken runs that readers who have left had taken, until newer ones take their cursors.
    pub fn departed(&self) -> impl Iterator<Item = Range<u64>> {
        let free = self.ring.cursors().filter(|cursor| cursor.holder().is_none());
        free.map(|cursor| cursor.run())
    }

    /// The readers that leave no room for a record of `len` bytes.
    pub fn holders(&self, len: usize) -> impl Iterator<Item = u64> {
        let fits = self.producer.fits(len, self.producer.released);
        self.readers_before(if fits { 0 } else { self.floor_for(len).position })
    }

    fn readers_before(&self, position: u64) -> impl Iterator<Item = u64> {
        (self.ring.cursors())
            .filter(move |cursor| cursor.paces() && cursor.released().load(Acquire) < position)
            .filter_map(|cursor| cursor.holder())
    }

    #[inline]
    fn head(&self) -> Point {
        Point { sequence: self.sequence, position: self.producer.committed }
    }

    #[cold]
    fn add_step(&mut self) {
        let head = self.head();
        self.steps.push_back(head);
        self.next_step_at = head.position + (self.ring.layout.capacity / STEPS_PER_LAP) as u64;
        self.ring.set_recent(head);
    }

    /// The lowest floor that leaves room for a record.
    fn floor_for(&self, len: usize) -> Point {
        let step = self.steps.iter().find(|step| self.producer.fits(len, step.position));
        step.copied().unwrap_or(self.head())
    }

    /// Gives up old records to make room for a new one, unless a reader still needs them.
    #[cold]
    fn raise_floor(&mut self, len: usize) -> bool {
        let floor = self.floor_for(len);
        let is_needed = || self.readers_before(floor.position).next().is_some();
        if is_needed() {
            return false;
        }
        self.ring.file.u64(FLOOR).store(Packed::new(floor, false).0, Release);
        // Pairs with the fence in `Ring::enrol`, for a reader that is joining this instant, and
        // with the one by which a reader checks its copy.
        fence(SeqCst);
        if is_needed() {
            return false;
        }
        self.producer.released = floor.position;
        self.steps.retain(|step| step.position > floor.position);
        true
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
