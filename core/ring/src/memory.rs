//! All that the rings ask of memory.
//!
//! The model tests compile the rings against a version of this module that loom can watch.

use std::arch::asm;
use std::slice;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64, fence};

use memmap2::{MmapOptions, MmapRaw};

/// Mapped bytes that several threads or processes use, each in its turn.
#[derive(Debug)]
pub(crate) struct Buffer(pub(crate) MmapRaw);

impl Buffer {
    /// Zeroed bytes of this process, which take up no memory until they are touched.
    pub(crate) fn new(len: usize) -> Self {
        let map = MmapOptions::new().len(len).no_reserve_swap().map_anon();
        Self(map.expect("out of address space").into())
    }

    /// # Safety
    /// The range is in bounds, and nobody writes to it while the slice lives.
    #[inline]
    pub(crate) unsafe fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        debug_assert!(offset + len <= self.0.len());
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.0.as_ptr().add(offset), len) }
    }

    /// # Safety
    /// The range is in bounds, and nobody else touches it while the slice lives.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the ring's positions grant exclusive access")]
    pub(crate) unsafe fn bytes_mut(&self, offset: usize, len: usize) -> &mut [u8] {
        debug_assert!(offset + len <= self.0.len());
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.0.as_mut_ptr().add(offset), len) }
    }

    /// Starts taking two cache lines from other cores, so that a later store does not wait.
    #[inline]
    pub(crate) fn prefetch_to_write(&self, offset: usize) {
        let address = self.0.as_ptr().wrapping_add(offset);
        // SAFETY: a prefetch changes no memory and cannot fault.
        unsafe {
            asm!("prefetchw [{0}]", "prefetchw [{0} + 64]", in(reg) address,
                options(nostack, readonly, preserves_flags));
        }
    }

    /// Starts copying two cache lines from other cores, so that a later load does not wait.
    #[inline]
    pub(crate) fn prefetch_to_read(&self, offset: usize) {
        let address = self.0.as_ptr().wrapping_add(offset);
        // SAFETY: a prefetch changes no memory and cannot fault.
        unsafe {
            asm!("prefetcht0 [{0}]", "prefetcht0 [{0} + 64]", in(reg) address,
                options(nostack, readonly, preserves_flags));
        }
    }
}
