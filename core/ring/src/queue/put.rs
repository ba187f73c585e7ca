//! Reserving room for a run of messages, and filling it.

use std::io;

use super::memory::Memory;
use super::port::{Port, Run};
use super::ring::Ring;
use super::word::{Locator, Place, Prefix, Tail};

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

impl<M: Memory> Port<M> {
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

        let (first, run_line) = self.begin_run(bodies.len(), lines, deadline, max_depth)?;
        let (ring, start) = (&*self.ring, run_line * M::LINE);
        let at = |offset| Ring::<M>::byte_at(first.segment, offset);
        ring.memory.store(at(start), Prefix { deadline, header_len: header.len() }.pack());
        // SAFETY: `lines` was reserved with room for the header.
        unsafe { ring.memory.write(at(start + 8), header) };

        let run = self.runs.last_mut().expect("it was just begun");
        let (mut offset, end) = (start + header_end, start + lines * M::LINE);
        for (ordinal, body) in bodies.iter().enumerate() {
            let mut body = body.as_ref();
            if spilled {
                ring.memory.spill(first, body).map_err(Refusal::NoSpace)?;
                body = &[];
            }
            assert!(body.len() <= end - offset, "a body grew while it was being put");
            ring.will_write_after(at(offset + body.len()));
            // SAFETY: the range lies within the reserved lines, as was just checked.
            unsafe { ring.memory.write(at(offset), body) };
            let locator = Locator::new(run_line, offset, body.len(), ordinal, spilled);
            match ordinal {
                0 => run.first_locator = Some(locator),
                _ => ring.set_locator(first.plus(ordinal), locator),
            }
            offset += body.len();
        }
        Ok(first.slot == 0)
    }

    /// Whether the run that was put last has `count` messages and can be duplicated.
    #[inline]
    pub fn can_duplicate(&self, count: usize) -> bool {
        let is_inline = |run: &Run| run.first_locator.is_some_and(|first| !first.spilled());
        self.runs.last().is_some_and(|run| run.count == count && is_inline(run))
    }

    /// Like [`put`](Self::put), with the header and bodies of the run that `original` put last.
    /// They are copied in one piece. Panics unless it [can be duplicated](Self::can_duplicate).
    #[inline]
    pub fn duplicate(
        &mut self,
        original: &Self,
        deadline: u64,
        max_depth: u64,
    ) -> Result<bool, Refusal> {
        let (model, source) = (original.runs.last().expect("there is a run"), &*original.ring);
        let from = model.first_locator.filter(|first| !first.spilled()).expect("the run is whole");
        let (first, run_line) = self.begin_run(model.count, model.lines, deadline, max_depth)?;
        let (ring, len) = (&*self.ring, model.lines * M::LINE);
        let start = Ring::<M>::byte_at(first.segment, run_line * M::LINE);
        let model_start = Ring::<M>::byte_at(model.first.segment, from.run_line() * M::LINE);
        ring.will_write_after(start + len);
        // SAFETY: both ranges are reserved and not committed, and `original` is borrowed.
        unsafe { ring.memory.copy(start, &source.memory, model_start, len) };
        ring.memory
            .store(start, Prefix { deadline, ..source.prefix(model.first.segment, from) }.pack());

        let run = self.runs.last_mut().expect("it was just begun");
        // Each locator moves by the same distance, and no field of it overflows.
        let origin = |line| Locator::new(line, line * M::LINE, 0, 0, false).0;
        let shift = origin(run_line).wrapping_sub(origin(from.run_line()));
        let (model_first, moved) =
            (model.first, |locator: Locator| Locator(locator.0.wrapping_add(shift)));
        run.first_locator = Some(moved(from));
        for ordinal in 1..model.count {
            ring.set_locator(first.plus(ordinal), moved(source.locator(model_first.plus(ordinal))));
        }
        Ok(first.slot == 0)
    }

    /// Adds a run with nothing in it yet to the unit, and returns its first slot and line.
    #[inline]
    fn begin_run(
        &mut self,
        count: usize,
        lines: usize,
        deadline: u64,
        max_depth: u64,
    ) -> Result<(Place, usize), Refusal> {
        let (first, run_line) = self.reserve(count, lines, max_depth)?;
        self.runs.push(Run { first, count, lines, first_locator: None });
        if deadline != u64::MAX {
            self.ring.note_deadline(first.segment, deadline);
        }
        self.ring.sealed_by().map_or(Ok((first, run_line)), |_| Err(Refusal::Sealed))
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
}

impl<M: Memory> Ring<M> {
    #[inline]
    pub(super) fn set_locator(&self, place: Place, locator: Locator) {
        self.memory.store(Self::slot_at(place) + 8, locator.0);
    }

    /// Takes the lines of a later message from the getter that last read them, so that the commit
    /// of that message does not wait for them.
    #[inline]
    fn will_write_after(&self, at: usize) {
        const AHEAD: usize = 1024;
        for line in 0..3 {
            self.memory.will_write(at + AHEAD + line * M::LINE);
        }
    }
}
