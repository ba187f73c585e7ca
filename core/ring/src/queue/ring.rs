//! A ring's layout, and what anybody may ask of it.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::memory::{Mapped, Memory};
use super::word::{Locator, Place, Prefix, Segment, Tail};
use crate::signal::{SLEEPING, Signal};

/// The shared state of one queue. Memory that is all zeros is an empty ring.
#[derive(Debug)]
pub struct Ring<M = Mapped> {
    pub(super) memory: M,
}

impl Ring {
    /// Opens a ring. Large messages are kept in files beside it, whose names begin like its own.
    pub fn open(path: &Path) -> io::Result<Self> {
        Mapped::open(path, false).map(|memory| Self { memory })
    }

    /// Opens a ring, making it if it is missing.
    pub fn open_or_create(path: &Path) -> io::Result<Self> {
        Mapped::open(path, true).map(|memory| Self { memory })
    }

    /// The ring's file.
    pub fn path(&self) -> &Path {
        self.memory.head.path()
    }

    /// One of 64 words that the ring keeps for its user.
    #[inline]
    pub fn note(&self, index: usize) -> &AtomicU64 {
        assert!(index < Mapped::NOTES, "no such note");
        self.memory.word(Self::NOTES + index * 8)
    }

    /// Notifies the [`signal`](Self::signal) after [`Port::apply`](super::Port::apply) has made
    /// a message ready. That ended in a full barrier, so this needs none unless somebody sleeps.
    #[inline]
    pub fn wake(&self) {
        if self.memory.head.u32(Self::SIGNAL).load(SeqCst) & SLEEPING != 0 {
            self.signal().notify();
        }
    }

    /// A signal for getters to sleep on.
    #[inline]
    pub fn signal(&self) -> Signal<'_> {
        Signal::new(self.memory.head.u32(Self::SIGNAL))
    }
}

impl<M: Memory> Ring<M> {
    /// The segment that putters fill. Zero before the first put.
    pub(super) const CURRENT: usize = 0;
    /// Counts the times that a message became ready where a getter may have passed already.
    pub(super) const REOPENED: usize = 8;
    /// One more than the seat that has sealed the ring, or zero.
    pub(super) const SEALED: usize = 16;
    /// One more than the highest seat that was ever used.
    pub(super) const SEATS_USED: usize = 24;
    /// Set once a message with a deadline has been put.
    pub(super) const EXPIRING: usize = 32;
    /// How many entries the table of segments has.
    pub(super) const SEGMENTS_USED: usize = 40 + 2 * M::LINE - 16;
    /// A hint: no lower entry of the table is free.
    pub(super) const FIRST_FREE: usize = Self::SEGMENTS_USED + 8;
    const SIGNAL: usize = (Self::FIRST_FREE + 8).next_multiple_of(2 * M::LINE);
    const NOTES: usize = Self::SIGNAL + 2 * M::LINE;
    /// For each seat: the messages that it has removed, and that figure after its current unit.
    const TALLIES: usize = Self::NOTES + M::NOTES * 8;
    /// For each stretch of memory: its use, and a time before which none of its messages expires.
    pub(super) const TABLE: usize = (Self::TALLIES + M::SEATS * 16).next_multiple_of(M::PAGE);
    const BODY: usize = Self::TABLE + M::SEGMENTS * 16;

    /// Within a segment: the tail, the number of messages in all earlier ones, slots and lines.
    const SLOTS: usize = 2 * M::LINE;
    pub(super) const LINES: usize = (Self::SLOTS + M::SLOTS * 16).next_multiple_of(M::PAGE);
    pub(super) const SEGMENT: usize = Self::LINES + M::LINES * M::LINE;
    pub(super) const SPAN: usize = Self::BODY + M::SEGMENTS * Self::SEGMENT;

    #[inline]
    pub(super) fn tally_at(seat: u16) -> usize {
        Self::TALLIES + usize::from(seat) * 16
    }

    #[inline]
    pub(super) fn use_at(index: usize) -> usize {
        Self::TABLE + index * 16
    }

    #[inline]
    pub(super) fn earliest_at(index: usize) -> usize {
        Self::use_at(index) + 8
    }

    #[inline]
    pub(super) fn tail_at(index: usize) -> usize {
        Self::BODY + index * Self::SEGMENT
    }

    #[inline]
    pub(super) fn base_at(index: usize) -> usize {
        Self::tail_at(index) + 8
    }

    #[inline]
    pub(super) fn slot_at(place: Place) -> usize {
        Self::tail_at(place.segment.index()) + Self::SLOTS + place.slot * 16
    }

    #[inline]
    pub(super) fn byte_at(segment: Segment, offset: usize) -> usize {
        Self::tail_at(segment.index()) + Self::LINES + offset
    }

    #[inline]
    pub(super) fn current(&self) -> Segment {
        Segment(self.memory.load(Self::CURRENT))
    }

    /// The current segment, its tail, and how many messages were ever reserved before that tail.
    #[inline]
    pub(super) fn tail(&self) -> (Segment, Tail, u64) {
        loop {
            let segment = self.current();
            if segment.number() == 0 {
                return (segment, Tail { closed: true, ..Tail::default() }, 0);
            }
            // A reused segment gets its tail before its base, so the tail vouches for the base.
            let base = self.memory.load(Self::base_at(segment.index()));
            if let Some(tail) = self.tail_of(segment) {
                return (segment, tail, base + tail.slots as u64);
            }
        }
    }

    #[inline]
    pub(super) fn tail_of(&self, segment: Segment) -> Option<Tail> {
        Tail::unpack(self.memory.load(Self::tail_at(segment.index())), segment)
    }

    #[inline]
    pub(super) fn locator(&self, place: Place) -> Locator {
        Locator(self.memory.load(Self::slot_at(place) + 8))
    }

    #[inline]
    pub(super) fn prefix(&self, segment: Segment, locator: Locator) -> Prefix {
        Prefix::unpack(self.memory.load(Self::byte_at(segment, locator.run_line() * M::LINE)))
    }

    /// Starts fetching a message's header and the start of its body, so that they travel while
    /// it is being claimed.
    #[inline]
    pub(super) fn will_read(&self, place: Place) {
        let locator = self.locator(place);
        let (run_line, offset, len) = (locator.run_line(), locator.offset(), locator.len());
        let last = len.saturating_sub(1).min(2 * M::LINE);
        for offset in [run_line * M::LINE, offset, offset + last / 2, offset + last] {
            self.memory.will_read(Self::byte_at(place.segment, offset));
        }
    }

    /// Changes a word until `change` has no more to say.
    #[inline]
    pub(super) fn update(&self, at: usize, change: impl Fn(u64) -> Option<u64>) {
        loop {
            let old = self.memory.load(at);
            if change(old).is_none_or(|new| self.memory.replace(at, old, new)) {
                return;
            }
        }
    }

    /// Sends getters back over what they have passed.
    pub(super) fn reopen(&self) {
        self.update(Self::REOPENED, |count| Some(count + 1));
    }

    /// Changes whenever a message that was pending or held has become ready.
    #[inline]
    pub fn reopened(&self) -> u64 {
        self.memory.load(Self::REOPENED)
    }

    /// How many messages have ever left. Each seat counts its own, so that a count can be redone.
    pub(super) fn removed(&self) -> u64 {
        let seats = self.memory.load(Self::SEATS_USED) as u16;
        (0..seats).map(|seat| self.memory.load(Self::tally_at(seat))).sum()
    }

    /// How many messages take up room: those that are ready, held or not yet committed.
    pub fn depth(&self) -> u64 {
        let removed = self.removed();
        self.tail().2.saturating_sub(removed)
    }

    /// How many messages were ever put, counting those that were backed out.
    pub fn total(&self) -> u64 {
        self.tail().2
    }

    /// Refuses all further puts, in the name of `seat`. A put that was not refused shows in any
    /// later [`depth`](Self::depth).
    pub fn seal(&self, seat: u16) {
        self.memory.swap(Self::SEALED, u64::from(seat) + 1);
    }

    /// Undoes [`seal`](Self::seal).
    pub fn unseal(&self) {
        self.memory.store(Self::SEALED, 0);
    }

    /// The seat that has sealed the ring.
    #[inline]
    pub fn sealed_by(&self) -> Option<u16> {
        self.memory.load(Self::SEALED).checked_sub(1).map(|seat| seat as u16)
    }
}
