//! The rings that an AF_XDP socket shares with the kernel.

use memmap2::{MmapOptions, MmapRaw};
use socket2::Socket;
use std::io;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, Ordering};

/// Our end of a ring: we either only push or only pop.
#[derive(Debug)]
pub(super) struct Ring<T> {
    memory: MmapRaw,
    producer: usize,
    consumer: usize,
    flags: usize,
    entries: usize,
    mask: u32,
    /// How many entries we have pushed or popped.
    position: u32,
    entry: PhantomData<T>,
}

impl<T: Copy> Ring<T> {
    /// # Safety
    ///
    /// `socket` must have a ring of `len` entries of `T` at `page`, laid out as `layout` says.
    pub unsafe fn map(
        socket: &Socket,
        page: u64,
        layout: libc::xdp_ring_offset,
        len: u32,
    ) -> io::Result<Self> {
        let [producer, consumer, flags, entries] =
            [layout.producer, layout.consumer, layout.flags, layout.desc].map(|at| at as usize);
        let size = entries + len as usize * size_of::<T>();
        let memory = MmapOptions::new().offset(page).len(size).populate().map_raw(socket)?;
        let (mask, entry) = (len - 1, PhantomData);
        Ok(Self { memory, producer, consumer, flags, entries, mask, position: 0, entry })
    }

    /// There is always room, since a ring has as many entries as there are chunks to go in it.
    #[inline]
    pub fn push(&mut self, entry: T) {
        // SAFETY: the entry is within the mapping, and the kernel has finished with it.
        unsafe { self.next_entry().write(entry) };
        self.advance(self.producer);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.word(self.producer).load(Ordering::Acquire) == self.position {
            return None;
        }
        // SAFETY: the entry is within the mapping, and the kernel has published it.
        let entry = unsafe { self.next_entry().read() };
        self.advance(self.consumer);
        Some(entry)
    }

    /// The entry that was pushed a whole ring ago.
    #[inline]
    pub fn oldest_entry(&self) -> T {
        // SAFETY: the entry is within the mapping, and only we write to a ring that we push to.
        unsafe { self.next_entry().read() }
    }

    /// How many of the entries that we pushed the kernel has yet to take.
    #[inline]
    pub fn untaken(&self) -> u32 {
        self.position.wrapping_sub(self.word(self.consumer).load(Ordering::Acquire))
    }

    /// Whether the kernel will look at the ring only after a system call.
    #[inline]
    pub fn needs_wake_up(&self) -> bool {
        self.word(self.flags).load(Ordering::Relaxed) & libc::XDP_RING_NEED_WAKEUP != 0
    }

    #[inline]
    fn advance(&mut self, ours: usize) {
        self.position = self.position.wrapping_add(1);
        self.word(ours).store(self.position, Ordering::Release);
    }

    #[inline]
    pub fn next_entry(&self) -> *mut T {
        let entries = self.memory.as_mut_ptr().wrapping_add(self.entries).cast::<T>();
        entries.wrapping_add((self.position & self.mask) as usize)
    }

    #[inline]
    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: the kernel gave this offset of an aligned word, which it too uses atomically.
        unsafe { AtomicU32::from_ptr(self.memory.as_mut_ptr().add(offset).cast()) }
    }
}
