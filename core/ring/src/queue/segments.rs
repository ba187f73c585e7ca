//! The life of a segment: taken, installed, finished, used again.
//!
//! Segments are not linked. A table says which number each stretch of memory holds, so one can
//! leave from the middle of the queue by a single compare-and-swap.

use std::io;

use super::memory::Memory;
use super::ring::Ring;
use super::word::{Place, Range, Segment, State, Tail, Use};

/// How many stretches keep their memory when the queue is trimmed.
const KEPT: usize = 8;

impl<M: Memory> Ring<M> {
    fn segments_used(&self) -> usize {
        self.memory.load(Self::SEGMENTS_USED) as usize
    }

    fn use_of(&self, index: usize) -> Use {
        Use::unpack(self.memory.load(Self::use_at(index)))
    }

    fn replace_use(&self, index: usize, old: Use, new: Use) -> bool {
        self.memory.replace(Self::use_at(index), old.pack(), new.pack())
    }

    /// The segments in use, in no order.
    pub(super) fn live_segments(&self) -> impl Iterator<Item = Segment> {
        self.confirm(self.current());
        (0..self.segments_used()).filter_map(|index| match self.use_of(index) {
            Use::Live { number } => Some(Segment::new(number, index)),
            _ => None,
        })
    }

    /// The next segment that is still in use.
    pub(super) fn segment_after(&self, segment: Segment) -> Option<Segment> {
        let mut next = self.current();
        if next == segment {
            return None;
        }
        // Memory is mostly taken in order, so this seldom goes far.
        let after = segment.index() + 1;
        for index in (after..self.segments_used()).chain(0..after) {
            if next.number() == segment.number() + 1 {
                break;
            }
            if let Use::Live { number } = self.use_of(index)
                && (segment.number() + 1..next.number()).contains(&number)
            {
                next = Segment::new(number, index);
            }
        }
        Some(next)
    }

    /// Installs a successor to the closed segment, unless somebody else does so first.
    #[cold]
    pub(super) fn advance(
        &self,
        closed: Segment,
        tail: Tail,
        base: u64,
        seat: u16,
    ) -> io::Result<()> {
        self.confirm(closed);
        if closed.number() != 0 && tail.slots < M::SLOTS {
            self.begin_range(closed.at(tail.slots), Range::END);
        }
        let number = closed.number() + 1;
        let next = Segment::new(number, self.take_free(Use::Taken { seat, number })?);
        // Without this check, a late putter could revive a number that has come and gone here.
        if self.current() == closed {
            self.clear(next, base);
            if self.memory.replace(Self::CURRENT, closed.0, next.0) {
                self.confirm(next);
                self.free_if_finished(closed);
                return Ok(());
            }
        }
        self.give_up(next.index(), Use::Spare);
        Ok(())
    }

    fn clear(&self, segment: Segment, base: u64) {
        self.memory.store(Self::tail_at(segment.index()), Tail::default().pack(segment));
        self.memory.store(Self::base_at(segment.index()), base);
        self.memory.store(Self::earliest_at(segment.index()), u64::MAX);
        for slot in 0..M::SLOTS {
            self.set_range(segment.at(slot), Range::EMPTY);
        }
    }

    /// Enters an installed segment in the table, which its installer may not have lived to do.
    fn confirm(&self, segment: Segment) {
        if segment.number() != 0
            && let taken @ Use::Taken { number, .. } = self.use_of(segment.index())
            && number == segment.number()
        {
            self.replace_use(segment.index(), taken, Use::Live { number });
        }
    }

    fn take_free(&self, taken: Use) -> io::Result<usize> {
        let hint = self.memory.load(Self::FIRST_FREE);
        for index in hint as usize..M::SEGMENTS {
            if index >= self.segments_used() {
                self.memory.provide(Self::use_at(index) / M::PAGE * M::PAGE, M::PAGE)?;
                self.update(Self::SEGMENTS_USED, |used| {
                    (used <= index as u64).then_some(index as u64 + 1)
                });
            }
            let free = self.use_of(index);
            if !matches!(free, Use::Vacant | Use::Spare) || !self.replace_use(index, free, taken) {
                continue;
            }
            self.memory.replace(Self::FIRST_FREE, hint, index as u64 + 1);
            if free == Use::Vacant {
                let provided = self.memory.provide(Self::tail_at(index), Self::SEGMENT);
                provided.inspect_err(|_| self.give_up(index, Use::Vacant))?;
            }
            return Ok(index);
        }
        let message = format!("the queue has reached its limit of {} bytes", Self::SPAN);
        Err(io::Error::new(io::ErrorKind::StorageFull, message))
    }

    fn give_up(&self, index: usize, free: Use) {
        self.memory.store(Self::use_at(index), free.pack());
        self.point_at_free(index);
    }

    fn point_at_free(&self, index: usize) {
        self.update(Self::FIRST_FREE, |hint| (hint > index as u64).then_some(index as u64));
    }

    /// Frees a segment that has a successor and no message left. The caller has passed a full
    /// barrier since its own part in that, so of two who finish together one sees it all.
    #[inline]
    pub(super) fn free_if_finished(&self, segment: Segment) {
        if segment.number() == 0 || self.current() == segment {
            return;
        }
        let place = self.skip_done(segment.at(0), M::SLOTS);
        if self.range(place).state == State::End
            && self.replace_use(segment.index(), Use::Live { number: segment.number() }, Use::Spare)
        {
            self.point_at_free(segment.index());
        }
    }

    /// The first range from `place` on that is not done, looking no further than slot `end`.
    pub(super) fn skip_done(&self, mut place: Place, end: usize) -> Place {
        while place.slot < end
            && let Range { state: State::Done, count, .. } = self.range(place)
        {
            place = place.plus(count);
        }
        place
    }

    pub(super) fn trim(&self, seat: u16, limit: usize) -> usize {
        let take = |&index: &usize| {
            self.use_of(index) == Use::Spare
                && self.replace_use(index, Use::Spare, Use::Taken { seat, number: 0 })
        };
        let mut trimmed = 0;
        for index in (KEPT..self.segments_used()).rev().filter(take).take(limit) {
            // The slots stay, because a getter that fell behind may still look at them.
            self.memory.discard(Self::tail_at(index) + Self::LINES, M::LINES * M::LINE);
            self.give_up(index, Use::Vacant);
            trimmed += 1;
        }
        trimmed
    }

    /// Frees the segments that a dead seat had taken, or had finished and not freed.
    pub(super) fn free_abandoned(&self, dead: u16) {
        for segment in self.live_segments() {
            self.free_if_finished(segment);
        }
        for index in 0..self.segments_used() {
            if matches!(self.use_of(index), Use::Taken { seat, .. } if seat == dead) {
                self.give_up(index, Use::Vacant);
            }
        }
        self.point_at_free(0);
    }
}
