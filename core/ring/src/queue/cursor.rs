//! A getter's search for the oldest ready message.
//!
//! Getters share no head. Each remembers the unfinished messages that it has passed, and looks at
//! those again when the ring says that one of them may have become ready.

use super::memory::Memory;
use super::port::Held;
use super::ring::Ring;
use super::word::{Place, Range, State};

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

    /// Makes up to `max` messages of the oldest ready range `seat`'s.
    #[inline]
    pub fn claim<M: Memory>(&mut self, ring: &Ring<M>, seat: u16, max: usize) -> Option<Held> {
        loop {
            let (first, range) = self.seek(ring)?;
            if let Some(count) = ring.claim(first, range, max, seat) {
                self.remember(ring, first, count);
                return Some(Held::new(first, range, count));
            }
        }
    }

    /// Moves up to the oldest ready range.
    #[inline(always)]
    pub fn seek<M: Memory>(&mut self, ring: &Ring<M>) -> Option<(Place, Range)> {
        loop {
            let place = self.again.last().map_or(self.frontier, |span| span.from);
            let range = ring.range(place);
            // Read after the slot: if that holds a putter's later message, this shows its earlier.
            let reopened = ring.reopened();
            if reopened != self.reopened {
                self.rewind(reopened);
                continue;
            }
            match range.state {
                State::Ready { .. } => return Some((place, range)),
                State::Empty => return None,
                State::Done => self.step(range.count),
                State::Held { .. } | State::Pending { .. } => {
                    self.remember(ring, place, range.count)
                }
                State::End if self.again.pop().is_some() => {}
                State::End => self.frontier = ring.segment_after(place.segment)?.at(0),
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
                span.from = ring.skip_done(span.from, span.end);
                span.from.slot < span.end && ring.holds(span.from)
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
