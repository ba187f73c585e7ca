//! Reading and changing the states of messages.
//!
//! A run of messages starts as one range, whose first slot holds the state of them all. So a whole
//! batch is published, claimed or removed by one write. To treat some of its messages differently,
//! a range is split. Ranges are never joined, and a slot that begins one always will.

use super::memory::Memory;
use super::ring::Ring;
use super::word::{Place, Range, Segment, State, Tail, Use};

impl<M: Memory> Ring<M> {
    /// Whether the segment is still in use, and so was when anything earlier was read from it.
    #[inline]
    pub(super) fn holds(&self, place: Place) -> bool {
        self.range(place).state != State::End
    }

    /// The range that begins at `first`. If that was being split, the split is now complete.
    #[inline(always)]
    pub(super) fn range(&self, first: Place) -> Range {
        if first.slot >= M::SLOTS || first.segment.number() == 0 {
            return Range::END;
        }
        let range = Range::unpack(self.memory.load(Self::slot_at(first)), first.segment);
        // A getter may sleep for so long that the few bits of the number in the slot come round.
        if !Use::holds(self.memory.load(Self::use_at(first.segment.index())), first.segment) {
            return Range::END;
        }
        if range.rest > 0 {
            self.complete_split(first, range);
        }
        range
    }

    /// The range that holds `place`, and where it begins.
    #[inline]
    pub(super) fn range_around(&self, place: Place) -> (Place, Range) {
        let (mut first, mut range) = (place, self.range(place));
        while range.state == State::Empty && first.slot > 0 {
            first.slot -= 1;
            range = self.range(first);
        }
        // It may have been split meanwhile, or `place` may lie beyond all that can be seen.
        while first.plus(range.count) <= place && !matches!(range.state, State::Empty | State::End)
        {
            first = first.plus(range.count);
            range = self.range(first);
        }
        (first, range)
    }

    /// Only for a range's owner.
    #[inline]
    pub(super) fn set_range(&self, first: Place, range: Range) {
        self.memory.store(Self::slot_at(first), range.pack(first.segment));
    }

    #[inline]
    pub(super) fn replace_range(&self, first: Place, old: Range, new: Range) -> bool {
        self.memory.replace(Self::slot_at(first), old.pack(first.segment), new.pack(first.segment))
    }

    /// Begins a range in a slot that never began one. Anybody may, as all would write the same.
    #[inline]
    pub(super) fn begin_range(&self, first: Place, range: Range) {
        if self.memory.load(Self::slot_at(first)) == Range::EMPTY.pack(first.segment) {
            self.replace_range(first, Range::EMPTY, range);
        }
    }

    /// Shortens a range to `count` messages, unless it has changed. The others keep their state.
    #[inline]
    pub(super) fn split(&self, first: Place, range: Range, count: usize) -> Option<Range> {
        let front = Range { count, rest: range.count - count, ..range };
        self.replace_range(first, range, front).then(|| self.complete_split(first, front))?;
        Some(front)
    }

    fn complete_split(&self, first: Place, front: Range) {
        self.begin_range(first.plus(front.count), Range::of(front.state, front.rest));
    }

    /// Makes up to `max` messages from the front of a ready range `seat`'s, and returns how many.
    #[inline]
    pub(super) fn claim(&self, first: Place, range: Range, max: usize, seat: u16) -> Option<usize> {
        let State::Ready { backouts } = range.state else { return None };
        self.will_read(first);
        let front = if range.count > max { self.split(first, range, max)? } else { range };
        let held = Range::of(State::Held { seat, backouts }, front.count);
        self.replace_range(first, front, held).then_some(front.count)
    }

    /// Marks the run that ends at `tail` as pending, unless its putter has dealt with it.
    #[inline]
    pub(super) fn mark_last_run(&self, segment: Segment, tail: Tail) {
        if let Some(first) = tail.slots.checked_sub(tail.last_count.max(1).into()) {
            let pending = State::Pending { seat: tail.last_seat };
            self.begin_range(segment.at(first), Range::of(pending, tail.last_count.into()));
        }
    }
}
