//! What a ring is made of: shared memory in use, and a model of it in tests.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::FallocateFlags;
use rustix::io::retry_on_intr;

use super::ring::Ring;
use super::word::{Place, Segment};
use crate::mapped::{MappedFile, failed};

/// Words and bytes at byte offsets. It is a trait so that tests can interleave and cut short
/// every access; [`Mapped`] is the one to use.
pub trait Memory {
    /// The unit in which room is reserved, in bytes.
    const LINE: usize;
    /// Lines in a segment.
    const LINES: usize;
    /// Slots in a segment.
    const SLOTS: usize;
    /// The most segments in a ring.
    const SEGMENTS: usize;
    /// Seats in a ring.
    const SEATS: usize;
    /// Words that the ring keeps for its user.
    const NOTES: usize;
    /// The unit in which memory is provided, in bytes.
    const PAGE: usize;

    /// Loads with at least acquire ordering.
    fn load(&self, at: usize) -> u64;
    /// Stores with release ordering.
    fn store(&self, at: usize, value: u64);
    /// Compares and swaps, as a full barrier.
    fn replace(&self, at: usize, old: u64, new: u64) -> bool;
    /// Swaps, as a full barrier.
    fn swap(&self, at: usize, value: u64) -> u64;
    /// A full barrier.
    fn fence(&self);
    /// Copies bytes in.
    ///
    /// # Safety
    /// The caller has reserved the range and has not yet committed it.
    unsafe fn write(&self, at: usize, bytes: &[u8]);
    /// Copies bytes in from another memory, or from elsewhere in this one.
    ///
    /// # Safety
    /// The caller has reserved both ranges and has not yet committed them.
    unsafe fn copy(&self, at: usize, source: &Self, from: usize, len: usize);
    /// Appends bytes that may be overwritten meanwhile; the caller checks for that afterwards.
    fn peek(&self, at: usize, len: usize, into: &mut Vec<u8>);
    /// Hints that a line will soon be read.
    fn will_read(&self, _at: usize) {}
    /// Hints that a line will soon be written.
    fn will_write(&self, _at: usize) {}
    /// Makes sure that a range can be touched.
    fn provide(&self, _at: usize, _len: usize) -> io::Result<()> {
        Ok(())
    }
    /// Gives a range's memory back.
    fn discard(&self, _at: usize, _len: usize) {}
    /// Keeps a body that is too large for a segment.
    fn spill(&self, _place: Place, _body: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Appends a spilled body.
    fn fetch_spilled(&self, _place: Place, _into: &mut Vec<u8>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Drops a spilled body, if there is one.
    fn drop_spilled(&self, _place: Place) {}
}

/// A file that grows inside one mapping of the largest size, so that nothing ever moves.
#[derive(Debug)]
pub struct Mapped {
    map: MmapRaw,
    pub(super) head: MappedFile,
}

impl Mapped {
    const SPAN: usize = Ring::<Self>::SPAN;

    pub(super) fn open(path: &Path, create: bool) -> io::Result<Self> {
        let head = match create {
            true => MappedFile::open_or_create(path, Ring::<Self>::TABLE, |_| Ok(()))?,
            false => MappedFile::open(path)?,
        };
        let map = MmapOptions::new().len(Self::SPAN).map_raw(&head.file);
        Ok(Self { map: map.map_err(failed("map", path))?, head })
    }

    #[inline]
    fn pointer(&self, at: usize, len: usize) -> *mut u8 {
        assert!(len <= Self::SPAN && at <= Self::SPAN - len, "range outside the ring");
        self.map.as_mut_ptr().wrapping_add(at)
    }

    #[inline]
    pub(super) fn word(&self, at: usize) -> &AtomicU64 {
        // SAFETY: the word is aligned and lies in the mapping, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.pointer(at & !7, 8).cast()) }
    }

    /// # Safety
    /// The caller has reserved the range, or holds its message, for as long as it uses the slice.
    #[inline]
    pub(super) unsafe fn bytes(&self, at: usize, len: usize) -> &[u8] {
        // SAFETY: the range is mapped, and a segment is not written to again while it holds a
        // message that is not done.
        unsafe { std::slice::from_raw_parts(self.pointer(at, len), len) }
    }

    fn spill_path(&self, place: Place) -> PathBuf {
        self.head.path().with_extension(format!("{}.{}", place.segment.number(), place.slot))
    }

    fn allocate(&self, flags: FallocateFlags, at: usize, len: usize) -> io::Result<()> {
        Ok(retry_on_intr(|| rustix::fs::fallocate(&self.head.file, flags, at as u64, len as u64))?)
    }
}

impl Memory for Mapped {
    const LINE: usize = 64;
    const LINES: usize = 1856;
    const SLOTS: usize = 512;
    const SEGMENTS: usize = 1 << Segment::INDEX_BITS;
    const SEATS: usize = 2048;
    const NOTES: usize = 64;
    const PAGE: usize = 4096;

    #[inline]
    fn load(&self, at: usize) -> u64 {
        self.word(at).load(SeqCst)
    }

    #[inline]
    fn store(&self, at: usize, value: u64) {
        self.word(at).store(value, Release);
    }

    #[inline]
    fn replace(&self, at: usize, old: u64, new: u64) -> bool {
        self.word(at).compare_exchange(old, new, SeqCst, SeqCst).is_ok()
    }

    #[inline]
    fn swap(&self, at: usize, value: u64) -> u64 {
        self.word(at).swap(value, SeqCst)
    }

    #[inline]
    fn fence(&self) {
        fence(SeqCst);
    }

    #[inline]
    unsafe fn write(&self, at: usize, bytes: &[u8]) {
        // SAFETY: the range is mapped, and the caller's reservation keeps other writers and every
        // borrower of it away.
        unsafe {
            self.pointer(at, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    #[inline]
    unsafe fn copy(&self, at: usize, source: &Self, from: usize, len: usize) {
        // SAFETY: nobody else writes to what the caller has reserved, and reservations never overlap.
        unsafe { self.write(at, source.bytes(from, len)) }
    }

    fn peek(&self, at: usize, len: usize, into: &mut Vec<u8>) {
        let (start, skip) = (into.len(), at % 8);
        into.resize(start + (skip + len).next_multiple_of(8), 0);
        for (index, chunk) in into[start..].chunks_exact_mut(8).enumerate() {
            chunk.copy_from_slice(&self.word(at + index * 8).load(Relaxed).to_ne_bytes());
        }
        into.copy_within(start + skip..start + skip + len, start);
        into.truncate(start + len);
        fence(std::sync::atomic::Ordering::Acquire);
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    fn will_read(&self, at: usize) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch changes nothing and never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(self.map.as_ptr().wrapping_add(at).cast()) }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    fn will_write(&self, at: usize) {
        let line = self.map.as_ptr().wrapping_add(at);
        // SAFETY: a prefetch changes nothing and never faults.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
        }
    }

    fn provide(&self, at: usize, len: usize) -> io::Result<()> {
        self.allocate(FallocateFlags::empty(), at, len)
            .map_err(failed(&format!("reserve {len} more bytes for"), self.head.path()))?;
        // Only saves page faults, so an old kernel's refusal does no harm.
        let _ = self.map.advise_range(Advice::PopulateWrite, at, len);
        Ok(())
    }

    fn discard(&self, at: usize, len: usize) {
        // If this fails the memory just stays, and is used again later.
        let _ = self.allocate(FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, at, len);
    }

    fn spill(&self, place: Place, body: &[u8]) -> io::Result<()> {
        let path = self.spill_path(place);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(body))
            .map_err(failed(&format!("write {} bytes to", body.len()), &path))
    }

    fn fetch_spilled(&self, place: Place, into: &mut Vec<u8>) -> io::Result<()> {
        let path = self.spill_path(place);
        let read = fs::File::open(&path).and_then(|mut file| file.read_to_end(into));
        read.map(drop).map_err(failed("read", &path))
    }

    fn drop_spilled(&self, place: Place) {
        // It is missing if a killed predecessor got this far, or never wrote it.
        let _ = fs::remove_file(self.spill_path(place));
    }
}
