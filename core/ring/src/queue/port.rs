//! One seat's way into one ring, and its gets.

use std::io;
use std::sync::Arc;

use super::cursor::Cursor;
use super::memory::{Mapped, Memory};
use super::ring::Ring;
use super::word::{Locator, Place, Prefix, Range, State};

/// What a getter needs to know before it hands a message on.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// As given to [`Port::put`].
    pub deadline: u64,
    /// How often it has been backed out. The count stops at [`MAX_BACKOUTS`](super::MAX_BACKOUTS).
    pub backouts: u16,
}

/// A message as the ring keeps it.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Its deadline and backout count.
    pub claim: Claim,
    /// Its position in its run.
    pub ordinal: u8,
    /// What it shares with the rest of its run.
    pub header: &'a [u8],
    /// Its own bytes.
    pub body: &'a [u8],
}

/// Messages that were put together and are not yet committed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub first: Place,
    pub count: usize,
    pub lines: usize,
    /// Stored only at commit, as it shares the cache line that getters watch.
    pub first_locator: Option<Locator>,
}

/// Messages of one run that were claimed together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub first: Place,
    pub count: usize,
    pub backouts: u16,
}

impl Held {
    #[inline]
    pub fn new(first: Place, range: Range, count: usize) -> Self {
        match range.state {
            State::Ready { backouts } | State::Held { backouts, .. } => {
                Self { first, count, backouts }
            }
            _ => unreachable!("only a committed message can be held"),
        }
    }
}

/// A seat's way into a ring, and the seat's share of the current unit of work.
///
/// A seat may have one port on a ring at a time, across all processes.
#[derive(Debug)]
pub struct Port<M = Mapped> {
    pub(super) ring: Arc<Ring<M>>,
    pub(super) seat: u16,
    pub(super) runs: Vec<Run>,
    pub(super) held: Vec<Held>,
    cursor: Cursor,
    /// Never more than the ring's true count, so it need be read again only when room seems short.
    pub(super) removed: u64,
    /// Whether the seat's tally may differ from its figure for after the unit.
    pub(super) is_counting: bool,
}

impl<M: Memory> Port<M> {
    /// Opens a port for a seat whose last unit of work was applied in full.
    pub fn new(ring: Arc<Ring<M>>, seat: u16) -> Self {
        assert!(usize::from(seat) < M::SEATS, "no such seat");
        let wanted = u64::from(seat) + 1;
        ring.update(Ring::<M>::SEATS_USED, |used| (used < wanted).then_some(wanted));
        Self {
            ring,
            seat,
            runs: Vec::new(),
            held: Vec::new(),
            cursor: Cursor::new(),
            removed: 0,
            is_counting: false,
        }
    }

    /// The ring.
    #[inline]
    pub fn ring(&self) -> &Arc<Ring<M>> {
        &self.ring
    }

    /// Whether a message is ready to be claimed.
    #[inline]
    pub fn has_ready(&mut self) -> bool {
        self.cursor.seek(&self.ring).is_some()
    }

    /// Adds the oldest ready message to the unit of work, with those that follow it in its run and
    /// have its backout count, up to `max` in all. Returns how many, and what they share.
    #[inline]
    pub fn claim(&mut self, max: usize) -> Option<(usize, Claim)> {
        let held = self.cursor.claim(&self.ring, self.seat, max.max(1))?;
        Some((held.count, self.hold(held)))
    }

    /// Adds the message at `place` to the unit of work, if it is ready.
    pub fn claim_at(&mut self, place: Place) -> Option<Claim> {
        loop {
            let (first, range) = self.ring.range_around(place);
            if !matches!(range.state, State::Ready { .. }) {
                return None;
            } else if first < place {
                self.ring.split(first, range, place.slot - first.slot);
            } else if self.ring.claim(first, range, 1, self.seat).is_some() {
                return Some(self.hold(Held::new(first, range, 1)));
            }
        }
    }

    #[inline]
    fn hold(&mut self, held: Held) -> Claim {
        self.held.push(held);
        let Prefix { deadline, .. } =
            self.ring.prefix(held.first.segment, self.ring.locator(held.first));
        Claim { deadline, backouts: held.backouts }
    }

    /// Adds every ready message whose deadline is not after `now` to the unit of work.
    pub fn claim_expired(&mut self, now: u64) {
        self.ring.find_expired(now, |first, range| {
            let claimed = self.ring.claim(first, range, range.count, self.seat);
            claimed.map(|count| self.held.push(Held::new(first, range, count))).is_some()
        });
    }

    /// Whether the unit of work has claimed anything.
    #[inline]
    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// Where the claimed messages stand, each with its backout count.
    pub fn held_places(&self) -> impl Iterator<Item = (Place, u16)> {
        let each = |&Held { first, count, backouts }| {
            (0..count).map(move |nth| (first.plus(nth), backouts))
        };
        self.held.iter().flat_map(each)
    }

    /// How many runs the unit of work has put.
    #[inline]
    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    /// Gives the memory of up to `limit` free segments back to the system, and says of how many.
    pub fn trim(&self, limit: usize) -> usize {
        self.ring.trim(self.seat, limit)
    }
}

impl Port {
    /// Shows `visit` the messages of the latest claims, `count` in all, where they lie.
    /// `spare` takes a spilled body.
    #[inline]
    pub fn read_latest(
        &self,
        count: usize,
        spare: &mut Vec<u8>,
        mut visit: impl FnMut(Record),
    ) -> io::Result<()> {
        let (mut from, mut covered) = (self.held.len(), 0);
        while covered < count {
            from -= 1;
            covered += self.held[from].count;
        }
        self.held[from..].iter().try_for_each(|held| self.read(held, spare, &mut visit))
    }

    /// Shows `visit` all that the unit has claimed.
    pub fn read_held(&self, spare: &mut Vec<u8>, mut visit: impl FnMut(Record)) -> io::Result<()> {
        self.held.iter().try_for_each(|held| self.read(held, spare, &mut visit))
    }

    /// Shows `visit` all that the unit has put. Panics unless it is prepared to commit.
    pub fn read_put(&self, spare: &mut Vec<u8>, mut visit: impl FnMut(Record)) -> io::Result<()> {
        self.runs.iter().try_for_each(|&Run { first, count, first_locator, .. }| {
            let stored = self.ring.locator(first).0;
            assert!(first_locator.is_some_and(|locator| locator.0 == stored), "not prepared");
            self.read(&Held { first, count, backouts: 0 }, spare, &mut visit)
        })
    }

    #[inline]
    fn read(
        &self,
        held: &Held,
        spare: &mut Vec<u8>,
        visit: &mut impl FnMut(Record),
    ) -> io::Result<()> {
        /// How far ahead of the reader the bodies are fetched.
        const AHEAD: usize = 1024;
        let (ring, &Held { first, count, backouts }) = (&*self.ring, held);
        let at = |offset| Ring::<Mapped>::byte_at(first.segment, offset);
        // SAFETY: the messages stay in the unit while `self` is borrowed, as ending it takes `&mut`.
        let bytes = |offset, len| unsafe { ring.memory.bytes(at(offset), len) };
        let locator = ring.locator(first);
        let Prefix { deadline, header_len } = ring.prefix(first.segment, locator);
        let (claim, header) = (
            Claim { deadline, backouts },
            bytes(locator.run_line() * Mapped::LINE + 8, header_len),
        );
        if locator.spilled() {
            spare.clear();
            ring.memory.fetch_spilled(first, spare)?;
        }
        (4..count)
            .step_by(4)
            .for_each(|nth| ring.memory.will_read(Ring::<Mapped>::slot_at(first.plus(nth))));
        let (mut fetched, last) = (locator.offset(), ring.locator(first.plus(count - 1)).offset());
        for locator in (0..count).map(|nth| ring.locator(first.plus(nth))) {
            while fetched < last.min(locator.offset() + AHEAD) {
                fetched += Mapped::LINE;
                ring.memory.will_read(at(fetched));
            }
            let body =
                if locator.spilled() { &spare[..] } else { bytes(locator.offset(), locator.len()) };
            visit(Record { claim, ordinal: locator.ordinal(), header, body });
        }
        Ok(())
    }
}
