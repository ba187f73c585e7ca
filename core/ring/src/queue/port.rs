//! One seat's puts and gets on one ring.

use std::io;
use std::sync::Arc;

use super::cursor::Cursor;
use super::memory::{Mapped, Memory};
use super::ring::Ring;
use super::word::{Locator, Place, Prefix, Slot, Tail};

/// The longest header of a run.
pub const MAX_HEADER: usize = 48 * 1024;
/// The most bytes of bodies in a run. A larger body is spilled into a file of its own.
const MAX_BODIES: usize = 32 * 1024;
const MAX_RUN: usize = 256;

/// How many of these bodies, from the first on, go into one [`Port::put`].
#[inline]
pub fn run_length<B: AsRef<[u8]>>(bodies: &[B]) -> usize {
    let mut bytes = 0;
    let fitting = bodies.iter().take(MAX_RUN).take_while(|body| {
        bytes += body.as_ref().len();
        bytes <= MAX_BODIES
    });
    fitting.count().max(bodies.len().min(1))
}

/// Why a put failed.
#[derive(Debug)]
pub enum Refusal {
    /// The ring would grow deeper than allowed.
    Full {
        /// How many messages would still fit.
        room: u64,
    },
    /// The ring is [sealed](Ring::seal).
    Sealed,
    /// There is no memory for it.
    NoSpace(io::Error),
}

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
    removed: u64,
}

impl<M: Memory> Port<M> {
    /// Opens a port for a seat whose last unit of work was applied in full.
    pub fn new(ring: Arc<Ring<M>>, seat: u16) -> Self {
        assert!(usize::from(seat) < M::SEATS, "no such seat");
        let wanted = u64::from(seat) + 1;
        ring.update(Ring::<M>::SEATS_USED, |used| (used < wanted).then_some(wanted));
        Self { ring, seat, runs: Vec::new(), held: Vec::new(), cursor: Cursor::new(), removed: 0 }
    }

    /// The ring.
    #[inline]
    pub fn ring(&self) -> &Arc<Ring<M>> {
        &self.ring
    }

    /// Checks that `count` more messages would be accepted just now.
    #[inline]
    pub fn check_room(&mut self, count: usize, max_depth: u64) -> Result<(), Refusal> {
        if self.ring.sealed_by().is_some() {
            return Err(Refusal::Sealed);
        }
        self.admit(self.ring.tail().2, count, max_depth)
    }

    #[inline]
    fn admit(&mut self, reserved: u64, count: usize, max_depth: u64) -> Result<(), Refusal> {
        let room = |removed| max_depth.saturating_sub(reserved.saturating_sub(removed));
        if room(self.removed) < count as u64 {
            self.removed = self.ring.removed();
            if room(self.removed) < count as u64 {
                return Err(Refusal::Full { room: room(self.removed) });
            }
        }
        Ok(())
    }

    /// Adds a run of messages to the unit of work: at least one, at most [`run_length`].
    ///
    /// Says whether the run began a new segment, which is a good moment for occasional work.
    ///
    /// `deadline` is in the caller's units, below 2^48, or `u64::MAX` for none. After a refusal
    /// other than [`Refusal::Full`] the run may be in the unit, unfinished: back it out.
    #[inline]
    pub fn put<B: AsRef<[u8]>>(
        &mut self,
        header: &[u8],
        bodies: &[B],
        deadline: u64,
        max_depth: u64,
    ) -> Result<bool, Refusal> {
        let bytes: usize = bodies.iter().map(|body| body.as_ref().len()).sum();
        let spilled = bytes > MAX_BODIES;
        let most = if spilled { 1 } else { MAX_RUN.min(M::SLOTS) };
        assert!((1..=most).contains(&bodies.len()) && header.len() <= MAX_HEADER, "not a run");
        let header_end = 8 + header.len().next_multiple_of(8);
        let lines = (header_end + if spilled { 0 } else { bytes }).div_ceil(M::LINE);

        let (first, run_line) = self.reserve(bodies.len(), lines, max_depth)?;
        let (ring, segment) = (&*self.ring, first.segment);
        let run =
            self.runs.push_mut(Run { first, count: bodies.len() as u16, first_locator: None });
        if ring.sealed_by().is_some() {
            return Err(Refusal::Sealed);
        }
        let (start, end) = (run_line * M::LINE, (run_line + lines) * M::LINE);
        let at = |offset| Ring::<M>::byte_at(segment, offset);
        ring.memory.store(at(start), Prefix { deadline, header_len: header.len() }.pack());
        // SAFETY: `lines` was reserved with room for the header.
        unsafe { ring.memory.write(at(start + 8), header) };

        let mut offset = start + header_end;
        for (ordinal, body) in bodies.iter().enumerate() {
            let mut body = body.as_ref();
            if spilled {
                ring.memory.spill(first, body).map_err(Refusal::NoSpace)?;
                body = &[];
            }
            assert!(body.len() <= end - offset, "a body grew while it was being put");
            ring.will_write_after(at(offset), body.len());
            // SAFETY: the range lies within the reserved lines, as was just checked.
            unsafe { ring.memory.write(at(offset), body) };
            let locator =
                Locator { run_line, offset, len: body.len(), ordinal: ordinal as u8, spilled };
            if ordinal == 0 {
                run.first_locator = Some(locator);
            } else {
                ring.set_locator(first.plus(ordinal), locator);
                ring.set_slot(first.plus(ordinal), Slot::Ready { backouts: 0 });
            }
            offset += body.len();
        }
        if deadline != u64::MAX {
            ring.note_deadline(segment, deadline);
        }
        Ok(first.slot == 0)
    }

    /// Takes slots and lines by one compare-and-swap, and returns the first of each.
    #[inline]
    fn reserve(
        &mut self,
        count: usize,
        lines: usize,
        max_depth: u64,
    ) -> Result<(Place, usize), Refusal> {
        loop {
            let (segment, tail, reserved) = self.ring.tail();
            self.admit(reserved, count, max_depth)?;
            if tail.closed {
                self.ring.advance(segment, tail, reserved, self.seat).map_err(Refusal::NoSpace)?;
                continue;
            }
            if tail.last_seat != self.seat || !self.runs.is_empty() {
                self.ring.mark_last_run(segment, tail);
            }
            let mut next = Tail {
                slots: tail.slots + count,
                lines: tail.lines + lines,
                last_seat: self.seat,
                last_count: count as u16,
                closed: false,
            };
            if next.slots > M::SLOTS || next.lines > M::LINES {
                next = Tail { closed: true, ..tail };
            }
            let at = Ring::<M>::tail_at(segment.index());
            if self.ring.memory.replace(at, tail.pack(segment), next.pack(segment)) && !next.closed
            {
                return Ok((segment.at(tail.slots), tail.lines));
            }
        }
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

    /// Adds the message at `place` to the unit of work, if it is ready.
    pub fn claim_at(&mut self, place: Place) -> Option<Claim> {
        let ready @ Slot::Ready { backouts } = self.ring.slot(place) else { return None };
        let won = self.ring.replace_slot(place, ready, Slot::Held { seat: self.seat, backouts });
        won.then(|| self.hold(place, backouts))
    }

    #[inline]
    pub(super) fn hold(&mut self, place: Place, backouts: u16) -> Claim {
        let locator = self.ring.locator(place);
        let body = Ring::<M>::byte_at(place.segment, locator.offset);
        self.ring.memory.will_read(body);
        self.ring.memory.will_read(body + M::LINE);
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
        let header = bytes(locator.run_line * Mapped::LINE + 8, header_len);
        let mut body = bytes(locator.offset, locator.len);
        if locator.spilled {
            spare.clear();
            self.ring.memory.fetch_spilled(place, spare)?;
            body = spare;
        }
        Ok(Record { claim: Claim { deadline, backouts }, ordinal: locator.ordinal, header, body })
    }
}

impl<M: Memory> Ring<M> {
    #[inline]
    pub(super) fn set_locator(&self, place: Place, locator: Locator) {
        self.memory.store(Self::slot_at(place) + 8, locator.pack());
    }

    /// Takes the lines of the next few messages from the getter that last read them, so that the
    /// commit of those does not wait for it.
    #[inline]
    fn will_write_after(&self, at: usize, len: usize) {
        const AHEAD: usize = 1024;
        for line in 0..3 {
            self.memory.will_write(at + len + AHEAD + line * M::LINE);
        }
    }
}
