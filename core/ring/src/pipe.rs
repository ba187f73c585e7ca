//! A ring of variable-length records from one thread to another.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;

use crate::memory::{AtomicBool, AtomicU64, Buffer};
use crate::records::{Consumer, Layout, MAX_RECORD, Producer};

/// The longest record: 16 MiB, and 4 KiB more for whatever the caller puts in front.
pub const MAX_PIPE_RECORD: usize = MAX_RECORD;

const MIN_CAPACITY: usize = 64;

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
    let capacity = capacity_bytes.max(MIN_CAPACITY).next_power_of_two();
    let layout = Layout { start: 0, capacity, margin: capacity / 4 };
    let shared = Arc::new(Shared {
        committed: CachePadded::new(AtomicU64::new(0)),
        released: CachePadded::new(AtomicU64::new(0)),
        abandoned: AtomicBool::new(false),
        buffer: Buffer::new(layout.end()),
    });
    let writer = PipeWriter { shared: Arc::clone(&shared), producer: Producer::new(layout) };
    (writer, PipeReader { shared, consumer: Consumer::new(layout, 0) })
}

#[derive(Debug)]
struct Shared {
    committed: CachePadded<AtomicU64>,
    released: CachePadded<AtomicU64>,
    abandoned: AtomicBool,
    buffer: Buffer,
}

/// The writing half of a [`pipe`].
#[derive(Debug)]
pub struct PipeWriter {
    shared: Arc<Shared>,
    producer: Producer,
}

impl PipeWriter {
    /// Lends room for a record, or returns `None` while there is none. The bytes are left over from
    /// earlier records. A claim that is not committed is forgotten by the next.
    ///
    /// # Panics
    /// If `len` is over [`MAX_PIPE_RECORD`].
    #[inline]
    pub fn claim(&mut self, tag: u8, len: usize) -> Option<&mut [u8]> {
        let producer = &mut self.producer;
        if !producer.fits(len, producer.released) {
            producer.released = self.shared.released.load(Acquire);
            if !producer.fits(len, producer.released) {
                producer.forget_claim();
                return None;
            }
        }
        // SAFETY: a pipe has one writer, and the record fits.
        Some(unsafe { producer.claim(&self.shared.buffer, tag, len) })
    }

    /// Makes the claimed record visible. Without a claim it does nothing.
    #[inline]
    pub fn commit(&mut self) {
        if let Some(committed) = self.producer.commit() {
            self.shared.committed.store(committed, Release);
        }
    }

    /// Whether a claim of `len` bytes would succeed.
    ///
    /// # Panics
    /// If `len` is over [`MAX_PIPE_RECORD`].
    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.producer.fits(len, self.producer.released)
            || self.producer.fits(len, self.shared.released.load(Acquire))
    }

    /// Whether the reader was dropped.
    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.shared.abandoned.load(Acquire)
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
    consumer: Consumer,
}

impl PipeReader {
    /// The oldest record's tag and bytes: the same record until it is released.
    #[inline]
    pub fn peek(&mut self) -> Option<(u8, &[u8])> {
        if !self.consumer.has_record() {
            self.consumer.refresh(&self.shared.buffer, || self.shared.committed.load(Acquire));
            if !self.consumer.has_record() {
                return None;
            }
        }
        // SAFETY: there is a record, and its release would end this borrow.
        Some(unsafe { self.consumer.record(&self.shared.buffer) })
    }

    /// Gives the oldest record's room back to the writer. On an empty pipe it does nothing.
    #[inline]
    pub fn release(&mut self) {
        if let Some(len) = self.peek().map(|(_, bytes)| bytes.len()) {
            self.consumer.advance(len);
            self.shared.released.store(self.consumer.position, Release);
        }
    }

    /// Whether there is no record to peek at.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.consumer.has_record() && self.consumer.position == self.shared.committed.load(Acquire)
    }

    /// Whether the writer was dropped. Its records can still be read, so ask this first and
    /// [`is_empty`](Self::is_empty) second to learn that nothing more will come.
    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.shared.abandoned.load(Acquire)
    }
}

impl Drop for PipeReader {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, Release);
    }
}
