//! The shared words of a broadcast ring, and its table of readers.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::writer::Progress;
use crate::MappedFile;
use crate::memory::{AtomicU64, fence};
use crate::records::Layout;

/// How many readers one ring can have at a time.
pub const MAX_READERS: usize = 256;

// Byte offsets. Words that change at different rates lie 128 bytes apart, because processors
// fetch cache lines in pairs.
pub(super) const FORMAT: usize = 0;
pub(super) const CAPACITY: usize = 8;
pub(super) const DESCRIPTION_LEN: usize = 16;
/// How many cursors have ever been in use, so that a scan can stop there.
const CURSORS_USED: usize = 24;
/// The writer's position and sequence number at some point in the current lap.
const RECENT_POSITION: usize = 32;
const RECENT_SEQUENCE: usize = 40;
pub(super) const WRITER_ASLEEP: usize = 48;
/// Non-zero if the writer may stop waiting for a reader, so that every reader must copy.
pub(super) const MAY_CUT_LOOSE: usize = 56;
/// The sequence numbers of the first record, and of the writer's mark.
pub(super) const FIRST_SEQUENCE: usize = 64;
pub(super) const MARK: usize = 72;
/// The oldest record that is intact, as a [`Packed`]. It moves before anything is overwritten.
pub(super) const FLOOR: usize = 80;
/// The end of the newest record, as a [`Packed`].
pub(super) const HEAD: usize = 128;
/// [`WAKE_WANTED`] and [`STREAMING`].
pub(super) const WAKE_STATE: usize = 256;
const CURSORS: usize = 384;
const CURSOR_SIZE: usize = 128;
pub(super) const DESCRIPTION: usize = CURSORS + MAX_READERS * CURSOR_SIZE;
pub(crate) const RECORDS: usize = DESCRIPTION.next_multiple_of(4096);

/// Some reader has marked its cursor as asleep.
pub(super) const WAKE_WANTED: u64 = 1;
/// The writer commits without a fence, and may overlook a request that races with a commit.
pub(super) const STREAMING: u64 = 2;
/// Marks the owner of a cursor whose positions are not set yet.
const JOINING: u64 = 1 << 63;
/// Marks the owner of a cursor that the writer does not wait for.
const LOOSE: u64 = 1 << 62;
const ID: u64 = LOOSE - 1;

pub(crate) fn layout(capacity: usize) -> Layout {
    Layout { start: RECORDS, capacity, margin: capacity / 8 }
}

/// A boundary between records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Point {
    pub(super) sequence: u64,
    pub(super) position: u64,
}

/// A [`Point`] in one word, so that it changes in one step: the low halves of its sequence number
/// and its position, and in the lowest bit whether the ring ends there.
#[derive(Clone, Copy)]
pub(super) struct Packed(pub(super) u64);

impl Packed {
    #[inline]
    pub(super) fn new(point: Point, has_ended: bool) -> Self {
        Self(point.sequence << 32 | u64::from(point.position as u32) | u64::from(has_ended))
    }

    /// The whole position, given one that is at most a lap from it.
    #[inline]
    pub(super) fn position(self, near: u64) -> u64 {
        widen(self.0 as u32 & !7, near)
    }

    /// The whole sequence number, given one that is at most a lap from it.
    fn sequence(self, near: u64) -> u64 {
        widen((self.0 >> 32) as u32, near)
    }

    #[inline]
    pub(super) fn has_ended(self) -> bool {
        self.0 & 1 != 0
    }
}

/// The number nearest to `near` whose low half is `low`.
#[inline]
fn widen(low: u32, near: u64) -> u64 {
    near.wrapping_add_signed((low.wrapping_sub(near as u32) as i32).into())
}

/// One reader's place in the table.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    file: &'a MappedFile,
    pub(super) index: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn word(self, offset: usize) -> &'a AtomicU64 {
        self.file.u64(CURSORS + self.index * CURSOR_SIZE + offset)
    }

    /// The reader's id, or zero if the cursor is free.
    fn owner(self) -> &'a AtomicU64 {
        self.word(0)
    }

    /// The writer may reuse everything before this position.
    #[inline]
    pub(super) fn released(self) -> &'a AtomicU64 {
        self.word(8)
    }

    pub(super) fn asleep(self) -> &'a AtomicU64 {
        self.word(16)
    }

    /// The reader has missed no record from this one on.
    pub(super) fn intact_from(self) -> &'a AtomicU64 {
        self.word(24)
    }

    /// The first record that the reader has not taken. It changes with each record, so it has a
    /// cache line to itself, which a writer that waits for room never touches.
    #[inline]
    pub(super) fn next_sequence(self) -> &'a AtomicU64 {
        self.word(64)
    }

    /// The records that the reader has taken since it started or last missed one.
    pub(super) fn run(self) -> Range<u64> {
        let end = self.next_sequence().load(Relaxed);
        fence(Acquire);
        self.intact_from().load(Relaxed)..end
    }

    /// The reader that has the cursor, even if it is still joining.
    pub(super) fn holder(self) -> Option<u64> {
        Some(self.owner().load(Acquire) & ID).filter(|&id| id != 0)
    }

    /// The reader that has the cursor, once its starting point is fixed.
    pub(super) fn reader(self) -> Option<u64> {
        let owner = self.owner().load(Acquire);
        (owner != 0 && owner & JOINING == 0).then_some(owner & ID)
    }

    /// Whether the cursor has a reader that the writer waits for.
    pub(super) fn paces(self) -> bool {
        let owner = self.owner().load(Acquire);
        owner != 0 && owner & LOOSE == 0
    }

    pub(super) fn cut_loose(self, id: u64) {
        let _ = self.owner().compare_exchange(id, id | LOOSE, Relaxed, Relaxed);
    }
}

/// How a reader takes part in a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// Whether it starts at the oldest record that is kept, rather than at the next one committed.
    pub from_oldest: bool,
    /// Whether the writer waits for it. If not, it skips what is overwritten before it is read.
    pub paces: bool,
}

impl Terms {
    /// Every record from now on.
    pub const LOSSLESS: Self = Self { from_oldest: false, paces: true };
}

/// A broadcast ring as anyone may see it: who reads it, and whether it has ended.
#[derive(Debug)]
pub struct Ring {
    pub(crate) file: MappedFile,
    pub(crate) layout: Layout,
}

impl Ring {
    /// Fixes a reader's starting point. It need not be running: anyone may enrol it, and it can
    /// [attach](super::Reader::attach) later. Returns false if the table is full.
    pub fn enrol(&self, id: u64, terms: Terms) -> bool {
        assert!((1..=ID).contains(&id), "reader id out of range");
        let owner = if terms.paces { id } else { id | LOOSE };
        let take = |cursor: &Cursor<'_>| {
            cursor.owner().compare_exchange(0, owner | JOINING, SeqCst, Relaxed).is_ok()
        };
        let Some(cursor) = (0..MAX_READERS).map(|index| self.cursor(index)).find(take) else {
            return false;
        };
        self.file.u64(CURSORS_USED).fetch_max(cursor.index as u64 + 1, Relaxed);
        cursor.released().store(0, Release);
        // Pairs with the fence in `Writer::raise_floor`. Either the writer sees this cursor and
        // holds back, or this sees the floor below which it will overwrite.
        fence(SeqCst);
        let start = self.point(if terms.from_oldest { FLOOR } else { HEAD });
        cursor.intact_from().store(start.sequence, Relaxed);
        cursor.next_sequence().store(start.sequence, Relaxed);
        cursor.released().store(start.position, Release);
        cursor.owner().store(owner, Release);
        true
    }

    /// Frees the cursor of a reader that is dead or has finished.
    pub fn remove_reader(&self, id: u64) {
        for cursor in self.cursors() {
            let free = |owner| (owner & ID == id).then_some(0);
            let _ = cursor.owner().fetch_update(SeqCst, Relaxed, free);
        }
    }

    /// The ids of all who hold a cursor.
    pub fn readers(&self) -> impl Iterator<Item = u64> {
        // Of two readers that leave at once, one at least must see that the other has gone.
        fence(SeqCst);
        self.cursors().filter_map(Cursor::holder)
    }

    /// How far each reader has come.
    pub fn progress(&self) -> impl Iterator<Item = Progress> {
        self.cursors().filter_map(|cursor| {
            let (id, Range { start, end }) = (cursor.reader()?, cursor.run());
            Some(Progress { id, intact_from: start, next_sequence: end, paces: cursor.paces() })
        })
    }

    /// The sequence number of the writer's next record.
    pub fn next_sequence(&self) -> u64 {
        self.point(HEAD).sequence
    }

    /// Whether the writer has said that nothing more will come.
    pub fn has_ended(&self) -> bool {
        self.head().has_ended()
    }

    /// The sequence number of the writer's first record.
    pub fn first_sequence(&self) -> u64 {
        self.file.u64(FIRST_SEQUENCE).load(Relaxed)
    }

    /// The sequence number at the writer's mark, which is the first until it sets one.
    pub fn mark(&self) -> u64 {
        self.file.u64(MARK).load(Relaxed)
    }

    /// Reads a [`Packed`] word in full, however far the writer has come since the last look.
    pub(super) fn point(&self, word: usize) -> Point {
        let load = |offset| self.file.u64(offset).load(Acquire);
        loop {
            let (position, sequence) = (load(RECENT_POSITION), load(RECENT_SEQUENCE));
            let packed = Packed(load(word));
            if load(RECENT_POSITION) == position {
                return Point {
                    sequence: packed.sequence(sequence),
                    position: packed.position(position),
                };
            }
        }
    }

    /// Gives [`point`](Self::point) something to go by. The writer does so several times a lap.
    pub(super) fn set_recent(&self, point: Point) {
        self.file.u64(RECENT_SEQUENCE).store(point.sequence, Release);
        self.file.u64(RECENT_POSITION).store(point.position, Release);
    }

    #[inline]
    pub(super) fn head(&self) -> Packed {
        Packed(self.file.u64(HEAD).load(Acquire))
    }

    #[inline]
    pub(super) fn cursor(&self, index: usize) -> Cursor<'_> {
        Cursor { file: &self.file, index }
    }

    pub(super) fn cursors(&self) -> impl Iterator<Item = Cursor<'_>> {
        let used = self.file.u64(CURSORS_USED).load(Relaxed) as usize;
        (0..used.min(MAX_READERS)).map(|index| self.cursor(index))
    }
}

#[cfg(test)]
mod tests {
    use super::{Packed, Point};

    #[test]
    fn a_point_is_widened_across_the_wrap_of_its_halves() {
        for boundary in [1 << 31, 1 << 32, 5 << 32] {
            for (exact, near) in [(boundary + 8, boundary - 4096), (boundary - 8, boundary + 4096)]
            {
                let head = Packed::new(Point { sequence: exact + 1, position: exact }, true);
                assert_eq!((head.sequence(near), head.position(near)), (exact + 1, exact));
                assert!(head.has_ended());
            }
        }
    }
}
