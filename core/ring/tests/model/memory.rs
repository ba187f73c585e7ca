//! Memory that reports each access to loom, which fails the test if two of them race.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::{io, slice};

pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64, fence};

use crate::broadcast::ring::RECORDS;

/// The models use rings so small that they stay within this many eight-byte words.
const WORDS: usize = 32;

/// It leaves out the control words that come before a broadcast ring's records.
#[derive(Debug)]
pub(crate) struct Buffer {
    bytes: UnsafeCell<[u8; WORDS * 8]>,
    watchers: [loom::cell::UnsafeCell<()>; WORDS],
}

// SAFETY: loom runs one thread at a time, and the watchers catch what would be a race.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(crate) fn new(_len: usize) -> Self {
        Self { bytes: UnsafeCell::new([0; WORDS * 8]), watchers: Default::default() }
    }

    fn watchers(&self, offset: usize, len: usize) -> &[loom::cell::UnsafeCell<()>] {
        &self.watchers[offset / 8..(offset + len).div_ceil(8)]
    }

    pub(crate) unsafe fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        let offset = offset % RECORDS;
        self.watchers(offset, len).iter().for_each(|word| word.with(|_| ()));
        // SAFETY: the watchers have checked the bounds and that no write races with this.
        unsafe { slice::from_raw_parts(self.bytes.get().cast::<u8>().add(offset), len) }
    }

    #[expect(clippy::mut_from_ref, reason = "it mirrors the real buffer")]
    pub(crate) unsafe fn bytes_mut(&self, offset: usize, len: usize) -> &mut [u8] {
        let offset = offset % RECORDS;
        self.watchers(offset, len).iter().for_each(|word| word.with_mut(|_| ()));
        // SAFETY: the watchers have checked the bounds and that no access races with this.
        unsafe { slice::from_raw_parts_mut(self.bytes.get().cast::<u8>().add(offset), len) }
    }

    pub(crate) fn prefetch_to_write(&self, _offset: usize) {}

    pub(crate) fn prefetch_to_read(&self, _offset: usize) {}
}

/// A file with room for the control words and two cursors. A clone is another mapping of it.
#[derive(Clone, Debug)]
pub(crate) struct MappedFile {
    words: Arc<[AtomicU64; 80]>,
    pub(crate) buffer: Arc<Buffer>,
}

impl MappedFile {
    pub(crate) fn new() -> Self {
        let words = Arc::new(std::array::from_fn(|_| AtomicU64::new(0)));
        Self { words, buffer: Arc::new(Buffer::new(0)) }
    }

    pub(crate) fn u64(&self, offset: usize) -> &AtomicU64 {
        &self.words[offset / 8]
    }

    /// A read that is allowed to race. Other threads may run between its words.
    pub(crate) fn read(&self, offset: usize, bytes: &mut [u8]) {
        for (chunk, offset) in bytes.chunks_mut(8).zip((offset % RECORDS..).step_by(8)) {
            loom::thread::yield_now();
            // SAFETY: loom runs one thread at a time, and none is in the middle of a write.
            chunk.copy_from_slice(&unsafe { *self.buffer.bytes.get() }[offset..][..chunk.len()]);
        }
    }

    pub(crate) fn reserve(&self, _offset: usize, _len: usize) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn prefault(&self, _len: usize) {}
}
