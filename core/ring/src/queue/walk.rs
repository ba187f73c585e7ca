//! Looking at messages without claiming them.

use std::io;

use super::memory::Memory;
use super::port::{Claim, Record};
use super::ring::Ring;
use super::word::{Locator, Place, Prefix, Range, Segment, State};

/// The state of a message that has not left its ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It begins a run of this many messages that is not committed.
    Pending(usize),
    /// It can be claimed.
    Ready,
    /// It is claimed, and may yet come back.
    Held,
}

impl Status {
    fn of(range: Range) -> Option<Self> {
        match range.state {
            State::Pending { .. } => Some(Self::Pending(range.count)),
            State::Ready { .. } => Some(Self::Ready),
            State::Held { .. } => Some(Self::Held),
            State::Empty | State::End | State::Done => None,
        }
    }
}

/// Goes through a ring in order, up to where its end was when the walk began.
#[derive(Debug)]
pub struct Walk<'a, M> {
    ring: &'a Ring<M>,
    place: Place,
    end: Place,
}

impl<M: Memory> Walk<'_, M> {
    /// Where a later walk would go on.
    pub fn place(&self) -> Place {
        self.place
    }

    /// The range that holds the next message, and where it begins. The walk goes on behind it.
    pub(super) fn next_range(&mut self) -> Option<(Place, Range)> {
        while self.place < self.end {
            let (first, range) = self.ring.range_around(self.place);
            match range.state {
                State::Empty => return None,
                State::End => self.place = self.ring.segment_after(first.segment)?.at(0),
                _ => {
                    self.place = first.plus(range.count);
                    return Some((first, range));
                }
            }
        }
        None
    }
}

impl<M: Memory> Iterator for Walk<'_, M> {
    type Item = (Place, Status);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let from = self.place;
            let (first, range) = self.next_range()?;
            let place = first.max(from);
            match Status::of(range) {
                Some(pending @ Status::Pending(_)) => return Some((place, pending)),
                Some(status) => {
                    self.place = place.plus(1);
                    return Some((place, status));
                }
                None => {}
            }
        }
    }
}

impl<M: Memory> Ring<M> {
    /// The place after the last message that has been put so far.
    pub fn end(&self) -> Place {
        let (segment, tail, _) = self.tail();
        segment.at(tail.slots)
    }

    /// Walks from [`Place::START`], or from where an earlier walk stopped.
    pub fn walk(&self, from: Place) -> Walk<'_, M> {
        Walk { ring: self, place: from, end: self.end() }
    }

    /// The state of a message that a walk has shown, or `None` once it has left.
    pub fn status(&self, place: Place) -> Option<Status> {
        Status::of(self.range_around(place).1)
    }

    /// The parts of a committed message, read at one moment.
    fn inspect(&self, place: Place) -> Option<(Locator, Prefix, u16)> {
        let (State::Ready { backouts } | State::Held { backouts, .. }) =
            self.range_around(place).1.state
        else {
            return None;
        };
        // Each value is checked before it is used as an offset, as the segment may be reused.
        let locator = Some(self.locator(place)).filter(|_| self.holds(place))?;
        self.will_read(place);
        let prefix = self.prefix(place.segment, locator);
        self.holds(place).then_some((locator, prefix, backouts))
    }

    /// Copies a committed message into `buffer`, without its body unless `with_body`.
    /// Gives `None` if the message has left, or its memory was reused while it was being copied.
    pub fn peek<'a>(
        &self,
        place: Place,
        with_body: bool,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<Option<Record<'a>>> {
        let Some((locator, prefix, backouts)) = self.inspect(place) else { return Ok(None) };
        let at = |offset| Self::byte_at(place.segment, offset);
        buffer.clear();
        self.memory.peek(at(locator.run_line() * M::LINE + 8), prefix.header_len, buffer);
        if with_body && locator.spilled() {
            match self.memory.fetch_spilled(place, buffer) {
                // Its getter has committed, and removes the file first.
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                fetched => fetched?,
            }
        } else if with_body {
            self.memory.peek(at(locator.offset()), locator.len(), buffer);
        }
        let (header, body) = buffer.split_at(prefix.header_len);
        let claim = Claim { deadline: prefix.deadline, backouts };
        Ok(self.holds(place).then_some(Record { claim, ordinal: locator.ordinal(), header, body }))
    }

    pub(super) fn note_deadline(&self, segment: Segment, deadline: u64) {
        self.update(Self::EXPIRING, |set| (set == 0).then_some(1));
        self.update(Self::earliest_at(segment.index()), |old| (deadline < old).then_some(deadline));
    }

    /// Whether any message with a deadline was ever put.
    #[inline]
    pub fn has_deadlines(&self) -> bool {
        self.memory.load(Self::EXPIRING) != 0
    }

    /// Offers each expired range to `take`, which says whether it got it. Only segments that
    /// hold one are looked into.
    pub(super) fn find_expired(&self, now: u64, mut take: impl FnMut(Place, Range) -> bool) {
        let current = self.current();
        for segment in self.live_segments() {
            let earliest = self.memory.load(Self::earliest_at(segment.index()));
            if earliest > now {
                continue;
            }
            // Where a put may still come or be under way, the old time has to stand.
            let mut next = if segment < current { u64::MAX } else { earliest };
            let mut walk = Walk { ring: self, place: segment.at(0), end: segment.at(M::SLOTS) };
            while let Some((place, range)) = walk.next_range() {
                if matches!(range.state, State::Pending { .. }) {
                    next = earliest;
                } else if let Some((_, Prefix { deadline, .. }, _)) = self.inspect(place)
                    && !(deadline <= now && take(place, range))
                {
                    next = next.min(deadline);
                }
            }
            if next > earliest {
                self.memory.replace(Self::earliest_at(segment.index()), earliest, next);
            }
        }
    }
}
