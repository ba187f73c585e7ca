//! A ring of variable-length records from one thread to another.
//!
//! Positions count bytes and never wrap. A record is an eight-byte header and its bytes, rounded
//! up to eight. One that starts near the end of the ring runs on into a margin behind it, so every
//! record is contiguous and there is no padding record. The bytes of a record that is too long for
//! the margin lie in a side buffer, and only its header goes through the ring.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;

use crate::memory::{AtomicBool, AtomicU64, Buffer};

/// The longest record: 16 MiB, and 4 KiB more for whatever the caller puts in front.
pub const MAX_PIPE_RECORD: usize = (16 << 20) + 4096;

const HEADER: usize = 8;
const MIN_CAPACITY: usize = 64;
/// How far ahead of itself the writer fetches cache lines.
const PREFETCH_DISTANCE: u64 = 2048;

/// Makes a pipe that holds `capacity_bytes`, rounded up to a power of two.
///
/// It takes records of any length up to [`MAX_PIPE_RECORD`], but holds only one at a time of those
/// longer than a quarter of its capacity. Neither half ever blocks, allocates or wakes the other.
///
/// ```
/// let (mut writer, mut reader) = tickwire_ring::pipe(4096);
/// writer.claim(7, 5).expect("an empty pipe has room").copy_from_slice(b"hello");
/// writer.commit();
/// assert_eq!(reader.peek(), Some((7, &b"hello"[..])));
/// reader.release();
/// assert!(reader.is_empty());
/// ```
pub fn pipe(capacity_bytes: usize) -> (PipeWriter, PipeReader) {
    let layout = Layout { capacity: capacity_bytes.max(MIN_CAPACITY).next_power_of_two() };
    let shared = Arc::new(Shared {
        committed: CachePadded::new(AtomicU64::new(0)),
        released: CachePadded::new(AtomicU64::new(0)),
        abandoned: AtomicBool::new(false),
        buffer: Buffer::new(layout.side_buffer() + MAX_PIPE_RECORD),
    });
    let writer = PipeWriter {
        shared: Arc::clone(&shared),
        layout,
        committed: 0,
        claimed: 0,
        released: 0,
        side_buffer_busy_until: 0,
        claimed_side_buffer: false,
    };
    (writer, PipeReader { shared, layout, released: 0, committed: 0 })
}

#[derive(Debug)]
struct Shared {
    committed: CachePadded<AtomicU64>,
    released: CachePadded<AtomicU64>,
    abandoned: AtomicBool,
    buffer: Buffer,
}

/// Where things lie in the buffer: the ring, its margin, then the side buffer.
#[derive(Clone, Copy, Debug)]
struct Layout {
    capacity: usize,
}

impl Layout {
    #[inline]
    fn margin(self) -> usize {
        self.capacity / 4
    }

    #[inline]
    fn side_buffer(self) -> usize {
        self.capacity + self.margin()
    }

    #[inline]
    fn is_large(self, len: usize) -> bool {
        len > self.margin()
    }

    #[inline]
    fn offset(self, position: u64) -> usize {
        position as usize & (self.capacity - 1)
    }

    #[inline]
    fn body(self, position: u64, len: usize) -> usize {
        if self.is_large(len) { self.side_buffer() } else { self.offset(position) + HEADER }
    }

    /// How far a record moves the position.
    #[inline]
    fn stride(self, len: usize) -> u64 {
        (HEADER + if self.is_large(len) { 0 } else { len.next_multiple_of(8) }) as u64
    }
}

/// The writing half of a [`pipe`].
#[derive(Debug)]
pub struct PipeWriter {
    shared: Arc<Shared>,
    layout: Layout,
    committed: u64,
    /// The end of the open claim, or `committed` if there is none.
    claimed: u64,
    /// The reader's position when it was last looked at.
    released: u64,
    side_buffer_busy_until: u64,
    claimed_side_buffer: bool,
}

impl PipeWriter {
    /// Lends room for a record, or returns `None` while there is none. The bytes are left over from
    /// earlier records. A claim that is not committed is forgotten by the next.
    ///
    /// # Panics
    /// If `len` is over [`MAX_PIPE_RECORD`].
    #[inline]
    pub fn claim(&mut self, tag: u8, len: usize) -> Option<&mut [u8]> {
        (self.claimed, self.claimed_side_buffer) = (self.committed, false);
        if !self.fits(len, self.released) {
            self.released = self.shared.released.load(Acquire);
            if !self.fits(len, self.released) {
                return None;
            }
        }
        let (layout, buffer, position) = (self.layout, &self.shared.buffer, self.committed);
        self.claimed += layout.stride(len);
        self.claimed_side_buffer = layout.is_large(len);
        buffer.prefetch_to_write(layout.offset(position + PREFETCH_DISTANCE));
        let header = (len as u64) << 8 | u64::from(tag);
        // SAFETY: `Layout` keeps both ranges in bounds. `fits` showed that the reader has released
        // them, and it will not look again before the commit, which ends this borrow.
        unsafe {
            let room = buffer.bytes_mut(layout.offset(position), HEADER);
            room.copy_from_slice(&header.to_ne_bytes());
            Some(buffer.bytes_mut(layout.body(position, len), len))
        }
    }

    /// Makes the claimed record visible. Without a claim it does nothing.
    #[inline]
    pub fn commit(&mut self) {
        if self.claimed_side_buffer {
            self.side_buffer_busy_until = self.claimed;
        }
        self.committed = self.claimed;
        self.shared.committed.store(self.committed, Release);
    }

    /// Whether a claim of `len` bytes would succeed.
    ///
    /// # Panics
    /// If `len` is over [`MAX_PIPE_RECORD`].
    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.fits(len, self.released) || self.fits(len, self.shared.released.load(Acquire))
    }

    /// Whether the reader was dropped.
    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.shared.abandoned.load(Acquire)
    }

    #[inline]
    fn fits(&self, len: usize, released: u64) -> bool {
        assert!(len <= MAX_PIPE_RECORD, "record too long for a pipe");
        self.committed + self.layout.stride(len) - released <= self.layout.capacity as u64
            && (!self.layout.is_large(len) || released >= self.side_buffer_busy_until)
    }
}

impl Drop for PipeWriter {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, Release);
    }
}

/// The reading half of a [`pipe`].
#[derive(Debug)]
pub struct PipeReader {
    shared: Arc<Shared>,
    layout: Layout,
    released: u64,
    /// The writer's position when it was last looked at.
    committed: u64,
}

impl PipeReader {
    /// The oldest record's tag and bytes: the same record until it is released.
    #[inline]
    pub fn peek(&mut self) -> Option<(u8, &[u8])> {
        let (tag, len) = self.header()?;
        // SAFETY: the writer claimed this very range and committed it, and leaves it alone until
        // the release, which ends this borrow.
        Some((tag, unsafe { self.shared.buffer.bytes(self.layout.body(self.released, len), len) }))
    }

    /// Gives the oldest record's room back to the writer. On an empty pipe it does nothing.
    #[inline]
    pub fn release(&mut self) {
        if let Some((_, len)) = self.header() {
            self.released += self.layout.stride(len);
            self.shared.released.store(self.released, Release);
        }
    }

    /// Whether there is no record to peek at.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.released == self.committed && self.released == self.shared.committed.load(Acquire)
    }

    /// Whether the writer was dropped. Its records can still be read, so ask this first and
    /// [`is_empty`](Self::is_empty) second to learn that nothing more will come.
    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.shared.abandoned.load(Acquire)
    }

    #[inline]
    fn header(&mut self) -> Option<(u8, usize)> {
        if self.released == self.committed {
            self.committed = self.shared.committed.load(Acquire);
            if self.released == self.committed {
                return None;
            }
        }
        // SAFETY: a committed record starts here, and it has not been released.
        let header = unsafe { self.shared.buffer.bytes(self.layout.offset(self.released), HEADER) };
        let header = u64::from_ne_bytes(header.try_into().expect("a header is eight bytes"));
        Some((header as u8, (header >> 8) as usize))
    }
}

impl Drop for PipeReader {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, Release);
    }
}
