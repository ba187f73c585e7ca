//! How variable-length records lie in a ring, for the pipe and the broadcast ring alike.
//!
//! Positions count bytes and never wrap. A record is an eight-byte header and its bytes, rounded
//! up to eight. One that starts near the end of the ring runs on into a margin behind it, so every
//! record is contiguous and there is no padding record. The bytes of a record that is too long for
//! the margin lie in a side buffer, and only its header goes through the ring.
//!
//! Nothing here is shared: the ring that owns a [`Producer`] or a [`Consumer`] passes the
//! positions between them.

use std::hint::spin_loop;
use std::time::{Duration, Instant};

use crate::memory::Buffer;

pub(crate) const MAX_RECORD: usize = (16 << 20) + 4096;

/// A header is a tag in the low byte and a length above it.
const HEADER: usize = 8;

/// How far ahead each side fetches cache lines. It triples throughput between cores.
const PREFETCH_DISTANCE: u64 = 2048;

/// A look that finds new records, but fewer bytes than this, after a batch of several is a close
/// call: the consumer may be on the heels of a streaming producer.
const GOOD_BATCH: usize = 64 << 10;
/// How long it then hangs back.
const HANG_BACK: Duration = Duration::from_nanos(2500);
/// A producer that adds less than this meanwhile was not streaming, and the wait was wasted.
const STREAMED: u64 = 1024;
/// Each wasted wait has the consumer let more close calls pass before the next, up to this many.
const MAX_PATIENCE: u32 = 4096;

/// The tag and length in a header.
#[inline]
pub(crate) fn decode(header: [u8; HEADER]) -> (u8, usize) {
    let header = u64::from_ne_bytes(header);
    // The limit keeps even a damaged file from leading a reader out of bounds.
    (header as u8, ((header >> 8) as usize).min(MAX_RECORD))
}

/// Where things lie in a buffer: from `start`, the ring, its margin, then the side buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) start: usize,
    /// A power of two, well above `margin`.
    pub(crate) capacity: usize,
    /// The longest record that lies in the ring itself: a multiple of eight.
    pub(crate) margin: usize,
}

impl Layout {
    #[inline]
    pub(crate) fn side_buffer(self) -> usize {
        self.start + self.capacity + self.margin
    }

    /// The length that the buffer must have.
    pub(crate) fn end(self) -> usize {
        self.side_buffer() + MAX_RECORD
    }

    #[inline]
    pub(crate) fn is_large(self, len: usize) -> bool {
        len > self.margin
    }

    #[inline]
    pub(crate) fn offset(self, position: u64) -> usize {
        self.start + (position as usize & (self.capacity - 8))
    }

    #[inline]
    pub(crate) fn body(self, position: u64, len: usize) -> usize {
        if self.is_large(len) { self.side_buffer() } else { self.offset(position) + HEADER }
    }

    /// How far a record moves the position.
    #[inline]
    fn stride(self, len: usize) -> u64 {
        (HEADER + if self.is_large(len) { 0 } else { len.next_multiple_of(8) }) as u64
    }
}

/// The writing side's view of a ring.
#[derive(Debug)]
pub(crate) struct Producer {
    pub(crate) layout: Layout,
    pub(crate) committed: u64,
    /// Everything before this is known to have been released.
    pub(crate) released: u64,
    /// The length of the open claim.
    claim: Option<usize>,
    pub(crate) side_buffer_busy_until: u64,
}

impl Producer {
    pub(crate) fn new(layout: Layout) -> Self {
        Self { layout, committed: 0, released: 0, claim: None, side_buffer_busy_until: 0 }
    }

    /// Whether a record fits once everything before `released` is free.
    #[inline]
    pub(crate) fn fits(&self, len: usize, released: u64) -> bool {
        let layout = self.layout;
        assert!(len <= MAX_RECORD, "record too long for a ring");
        self.committed + layout.stride(len) <= released + layout.capacity as u64
            && (!layout.is_large(len) || released >= self.side_buffer_busy_until)
    }

    #[inline]
    pub(crate) fn forget_claim(&mut self) {
        self.claim = None;
    }

    /// Writes a header and lends the bytes behind it.
    ///
    /// # Safety
    /// `buffer` is the ring's, this is its only producer, and the record [`fits`](Self::fits).
    #[inline]
    pub(crate) unsafe fn claim<'a>(
        &'a mut self,
        buffer: &'a Buffer,
        tag: u8,
        len: usize,
    ) -> &'a mut [u8] {
        let (layout, position) = (self.layout, self.committed);
        self.claim = Some(len);
        buffer.prefetch_to_write(layout.offset(position + PREFETCH_DISTANCE));
        let header = (len as u64) << 8 | u64::from(tag);
        // SAFETY: the layout keeps both ranges in bounds. The consumers have released them, and
        // will not look again before the commit, which ends this borrow.
        unsafe {
            let room = buffer.bytes_mut(layout.offset(position), HEADER);
            room.copy_from_slice(&header.to_ne_bytes());
            buffer.bytes_mut(layout.body(position, len), len)
        }
    }

    /// The bytes of the open claim again, or none if there is no claim.
    ///
    /// # Safety
    /// `buffer` is the one that the claim was made in.
    #[inline]
    pub(crate) unsafe fn claimed<'a>(&'a mut self, buffer: &'a Buffer) -> &'a mut [u8] {
        let Some(len) = self.claim else { return &mut [] };
        // SAFETY: as in `claim`, which lent this very range.
        unsafe { buffer.bytes_mut(self.layout.body(self.committed, len), len) }
    }

    /// Closes the open claim, if there is one, and returns the position to publish.
    #[inline]
    pub(crate) fn commit(&mut self) -> Option<u64> {
        let len = self.claim.take()?;
        self.committed += self.layout.stride(len);
        if self.layout.is_large(len) {
            self.side_buffer_busy_until = self.committed;
        }
        Some(self.committed)
    }
}

/// One reading side's view of a ring.
#[derive(Debug)]
pub(crate) struct Consumer {
    pub(crate) layout: Layout,
    /// Where the next record starts.
    pub(crate) position: u64,
    /// Everything before this is known to have been committed.
    pub(crate) committed: u64,
    /// Records passed since the last look that found any.
    batch: u32,
    close_calls: u32,
    patience: u32,
}

impl Consumer {
    pub(crate) fn new(layout: Layout, position: u64) -> Self {
        Self { layout, position, committed: position, batch: 0, close_calls: 0, patience: 16 }
    }

    #[inline]
    pub(crate) fn has_record(&self) -> bool {
        self.position < self.committed
    }

    /// Looks for more records once the known ones are used up. `committed` reads the producer's
    /// position with acquire ordering.
    #[inline]
    pub(crate) fn refresh(&mut self, buffer: &Buffer, mut committed: impl FnMut() -> u64) {
        // The next record then arrives together with the news of it, and not one miss later.
        buffer.prefetch_to_read(self.layout.offset(self.position));
        self.committed = committed();
        if self.has_record()
            && std::mem::take(&mut self.batch) > 1
            && self.committed - self.position < GOOD_BATCH.min(self.layout.margin) as u64
        {
            self.close_calls += 1;
            if self.close_calls > self.patience {
                self.hang_back(committed);
            }
        }
    }

    /// Lets the producer get ahead. A consumer on its heels takes each cache line away while it
    /// is still being written, which slows both to a fifth of their rate.
    #[cold]
    fn hang_back(&mut self, mut committed: impl FnMut() -> u64) {
        let start = Instant::now();
        while start.elapsed() < HANG_BACK {
            spin_loop();
        }
        let before = std::mem::replace(&mut self.committed, committed());
        let was_wasted = self.committed < before + STREAMED;
        self.patience = if was_wasted { (self.patience * 4 + 16).min(MAX_PATIENCE) } else { 0 };
        self.close_calls = 0;
    }

    /// The next record's tag and bytes.
    ///
    /// # Safety
    /// `buffer` is the ring's, [`has_record`](Self::has_record) is true, and the record is not
    /// released while the slice lives.
    #[inline]
    pub(crate) unsafe fn record<'a>(&self, buffer: &'a Buffer) -> (u8, &'a [u8]) {
        // Fetching beyond what is committed would take lines away from the producer.
        if self.position + PREFETCH_DISTANCE < self.committed {
            buffer.prefetch_to_read(self.layout.offset(self.position + PREFETCH_DISTANCE));
        }
        // SAFETY: the producer claimed this very range, and leaves it alone until its release.
        unsafe {
            let (tag, len) = self.header(buffer);
            (tag, buffer.bytes(self.layout.body(self.position, len), len))
        }
    }

    /// The next record's tag and length.
    ///
    /// # Safety
    /// `buffer` is the ring's, and [`has_record`](Self::has_record) is true.
    #[inline]
    pub(crate) unsafe fn header(&self, buffer: &Buffer) -> (u8, usize) {
        // SAFETY: the header lies in the ring, and the producer leaves it alone until its release.
        let header = unsafe { buffer.bytes(self.layout.offset(self.position), HEADER) };
        decode(header.try_into().expect("a header is eight bytes"))
    }

    /// Moves past a record of `len` bytes.
    #[inline]
    pub(crate) fn advance(&mut self, len: usize) {
        self.position += self.layout.stride(len);
        self.batch += 1;
    }
}
