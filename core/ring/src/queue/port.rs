//! One seat's way into one ring, and its gets.

use std::io;
use std::sync::Arc;

use super::cursor::Cursor;
use super::memory::{Mapped, Memory};
use super::ring::Ring;
use super::word::{Locator, Place, Prefix, Slot};

/// What a getter needs to know before it hands a message on.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// As given to [`Port::put`].
    pub deadline: u64,
    /// How often it has been backed out. The count stops at its largest value.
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
    pub count: u16,
    pub lines: usize,
    /// Stored only at commit, as it shares the cache line that getters watch.
    pub first_locator: Option<Locator>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub place: Place,
    pub locator: Locator,
    pub backouts: u16,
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

    /// Adds the oldest ready message to the unit of work.
    #[inline]
    pub fn claim(&mut self) -> Option<Claim> {
        let (place, backouts) = self.cursor.claim(&self.ring, self.seat)?;
        Some(self.hold(place, backouts))
    }

    /// Adds up to `max` of the oldest ready messages to the unit of work, and returns how many.
    /// It stops short of any that was backed out or whose deadline is not after `now`, and may
    /// stop sooner: only [`claim`](Self::claim) tells that there is none.
    #[inline]
    pub fn claim_fresh(&mut self, max: usize, now: u64) -> usize {
        let ring = &*self.ring;
        let is_fresh = |place: Place| {
            ring.memory.will_write(Ring::<M>::slot_at(place));
            ring.will_read(place);
            !ring.has_deadlines() || ring.prefix(place.segment, ring.locator(place)).deadline > now
        };
        let Some((first, count)) = self.cursor.claim_many(ring, self.seat, max, is_fresh) else {
            return 0;
        };
        let places = (0..count).map(|ordinal| first.plus(ordinal));
        self.held.extend(places.map(|place| Held {
            place,
            locator: ring.locator(place),
            backouts: 0,
        }));
        count
    }

    /// Adds the message at `place` to the unit of work, if it is ready.
    pub fn claim_at(&mut self, place: Place) -> Option<Claim> {
        let ready @ Slot::Ready { backouts } = self.ring.slot(place) else { return None };
        let won = self.ring.replace_slot(place, ready, Slot::Held { seat: self.seat, backouts });
        won.then(|| self.hold(place, backouts))
    }

    #[inline]
    pub(super) fn hold(&mut self, place: Place, backouts: u16) -> Claim {
        let locator = self.ring.locator(place);

        self.held.push(Held { place, locator, backouts });
        Claim { deadline: self.ring.prefix(place.segment, locator).deadline, backouts }
    }

    /// Adds every ready message whose deadline is not after `now` to the unit of work.
    pub fn claim_expired(&mut self, now: u64) {
        Arc::clone(&self.ring).find_expired(now, |place| self.claim_at(place).is_some());
    }

    /// How many messages the unit of work has claimed.
    #[inline]
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Where the claimed messages stand, each with its backout count.
    pub fn held_places(&self) -> impl Iterator<Item = (Place, u16)> {
        self.held.iter().map(|held| (held.place, held.backouts))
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
    /// The `index`th message that the unit claimed, in place. `spare` takes a spilled body.
    #[inline]
    pub fn read<'a>(&'a self, index: usize, spare: &'a mut Vec<u8>) -> io::Result<Record<'a>> {
        let Held { place, locator, backouts } = self.held[index];
        let Prefix { deadline, header_len } = self.ring.prefix(place.segment, locator);
        // SAFETY: the message stays held while `self` is borrowed, as letting go takes `&mut`.
        let bytes = |offset, len| unsafe {
            self.ring.memory.bytes(Ring::<Mapped>::byte_at(place.segment, offset), len)
        };
        let header = bytes(locator.run_line() * Mapped::LINE + 8, header_len);
        let mut body = bytes(locator.offset(), locator.len());
        if locator.spilled() {
            spare.clear();
            self.ring.memory.fetch_spilled(place, spare)?;
            body = spare;
        }
        Ok(Record { claim: Claim { deadline, backouts }, ordinal: locator.ordinal(), header, body })
    }
}
