//! A getter's search for the oldest ready message.
//!
//! Getters share no head. Each remembers the unfinished messages that it has passed, and looks at
//! those again when the ring says that one of them may have become ready.

use super::memory::Memory;
use super::ring::Ring;
use super::word::{Place, Slot};

/// Neighbouring slots of one segment.
#[derive(Clone, Copy, Debug)]
struct Span {
    from: Place,
    end: usize,
}

#[derive(Debug)]
pub(super) struct Cursor {
    /// The first slot never looked at.
    frontier: Place,
    /// Slots that were pending or held when last seen, oldest first.
    passed: Vec<Span>,
    /// Slots to look at again before the frontier, oldest last.
    again: Vec<Span>,
    reopened: u64,
    prune_at: usize,
}

impl Cursor {
    const FEW: usize = 8;

    pub fn new() -> Self {
        let (passed, again) = (Vec::with_capacity(Self::FEW), Vec::new());
        Self { frontier: Place::START, passed, again, reopened: 0, prune_at: Self::FEW }
    }

    /// Makes the oldest ready message `seat`'s, and returns it with its backout count.
    #[inline]
    pub fn claim<M: Memory>(&mut self, ring: &Ring<M>, seat: u16) -> Option<(Place, u16)> {
        loop {
            let (place, backouts) = self.seek(ring)?;
            ring.will_read(place);
            let won =
                ring.replace_slot(place, Slot::Ready { backouts }, Slot::Held { seat, backouts });
            self.remember(ring, place, 1);
            if won {
                return Some((place, backouts));
            }
        }
    }

    /// Makes the oldest ready message `seat`'s together with those that follow it in its segment,
    /// up to `max` and for as long as they were never backed out and `is_wanted`.
    #[inline]
    pub fn claim_many<M: Memory>(
        &mut self,
        ring: &Ring<M>,
        seat: u16,
        max: usize,
        mut is_wanted: impl FnMut(Place) -> bool,
    ) -> Option<(Place, usize)> {
        let (first, _) = self.seek(ring)?;
        let end = self.again.last().map_or(M::SLOTS, |span| span.end);
        let (ready, held) = (Slot::Ready { backouts: 0 }, Slot::Held { seat, backouts: 0 });
        let places = |count| (0..count).map(|ordinal| first.plus(ordinal));
        // Looking first lets all of the cache lines travel at once, which a swap would not.
        let seen = places(max.min(end - first.slot))
            .take_while(|&place| ring.is(place, ready) && is_wanted(place))
            .count();
        if ring.reopened() != self.reopened {
            return None;
        }
        let won = places(seen).take_while(|&place| ring.replace_slot(place, ready, held)).count();
        (won > 0).then(|| self.remember(ring, first, won)).map(|()| (first, won))
    }

    /// Moves up to the oldest ready message.
    #[inline(always)]
    pub fn seek<M: Memory>(&mut self, ring: &Ring<M>) -> Option<(Place, u16)> {
        loop {
            let place = self.again.last().map_or(self.frontier, |span| span.from);
            let slot = ring.slot(place);
            // Read after the slot: if that holds a putter's later message, this shows its earlier.
            let reopened = ring.reopened();
            if reopened != self.reopened {
                self.rewind(reopened);
                continue;
            }
            match slot {
                Slot::Ready { backouts } => return Some((place, backouts)),
                Slot::Empty => return None,
                Slot::Done => self.step(1),
                Slot::Held { .. } => self.remember(ring, place, 1),
                Slot::Pending { count, .. } => self.remember(ring, place, count.into()),
                Slot::End if self.again.pop().is_some() => {}
                Slot::End => self.frontier = ring.segment_after(place.segment)?.at(0),
            }
        }
    }

    #[inline]
    fn step(&mut self, count: usize) {
        let Some(span) = self.again.last_mut() else {
            self.frontier.slot += count;
            return;
        };
        span.from.slot += count;
        if span.from.slot >= span.end {
            self.again.pop();
        }
    }

    #[inline]
    fn remember<M: Memory>(&mut self, ring: &Ring<M>, place: Place, count: usize) {
        self.step(count);
        match self.passed.last_mut() {
            Some(last) if last.from.segment.at(last.end) == place => last.end += count,
            _ => self.begin_span(ring, Span { from: place, end: place.slot + count }),
        }
    }

    fn begin_span<M: Memory>(&mut self, ring: &Ring<M>, span: Span) {
        if self.passed.len() >= self.prune_at {
            self.passed.retain_mut(|span| {
                while span.from.slot < span.end && ring.slot(span.from) == Slot::Done {
                    span.from.slot += 1;
                }
                span.from.slot < span.end && ring.slot(span.from) != Slot::End
            });
            self.prune_at = (2 * self.passed.len()).max(Self::FEW);
        }
        self.passed.push(span);
    }

    #[cold]
    fn rewind(&mut self, reopened: u64) {
        self.reopened = reopened;
        self.again.extend(self.passed.drain(..).rev());
    }
}
