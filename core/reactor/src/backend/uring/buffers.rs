//! The buffers that one port lends the kernel, and the datagrams that have arrived in them.
//!
//! Ports do not share buffers, so one that is not being read cannot starve the others.

use crate::backend::sockets::receive::{BUFFER_LEN, Envelope};
use io_uring::Submitter;
use io_uring::types::BufRingEntry;
use memmap2::{MmapOptions, MmapRaw};
use std::net::SocketAddr;
use std::{io, mem, slice};

const COUNT: u16 = 32;
/// The list of free buffers has the first page to itself.
const LIST_LEN: usize = 4096;

/// What a multishot receive writes in front of each run.
#[repr(C)]
struct Preamble {
    name_len: u32,
    control_len: u32,
    payload_len: u32,
    flags: libc::c_int,
    envelope: Envelope,
}

#[derive(Debug)]
pub(super) struct Buffers {
    memory: MmapRaw,
    tail: u16,
    /// Each buffer that the kernel has filled, and how far.
    filled: Vec<(u16, usize)>,
}

impl Buffers {
    /// Lends new buffers as `group`.
    ///
    /// # Safety
    ///
    /// No receive may use the group once they are dropped.
    pub unsafe fn register(submitter: &Submitter<'_>, group: u16) -> io::Result<Self> {
        let memory =
            MmapOptions::new().len(LIST_LEN + usize::from(COUNT) * BUFFER_LEN).map_anon()?;
        let mut buffers =
            Self { memory: memory.into(), tail: 0, filled: Vec::with_capacity(COUNT.into()) };
        (0..COUNT).for_each(|id| buffers.lend(id));
        // SAFETY: the list is a page of its own, and the caller vouches for its lifetime.
        unsafe { submitter.register_buf_ring_with_flags(buffers.list() as u64, COUNT, group, 0) }?;
        Ok(buffers)
    }

    /// The header that makes a receive lay its buffers out as a [`Preamble`] and a run.
    pub fn layout() -> libc::msghdr {
        // SAFETY: this is a C struct of integers and pointers, for which all zeroes is valid.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        header.msg_namelen = Envelope::NAME_LEN as _;
        header.msg_controllen = Envelope::CONTROL_LEN as _;
        header
    }

    #[inline]
    pub fn note_filled(&mut self, id: u16, len: usize) {
        self.filled.push((id, len));
    }

    /// Passes what has arrived to `sink` and lends the buffers again. Returns how many there were.
    #[inline]
    pub fn drain(&mut self, sink: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        let count = self.filled.len();
        for index in 0..count {
            let (id, len) = self.filled[index];
            let start = self.buffer(id).cast::<Preamble>();
            // SAFETY: the kernel has written `len` bytes of this aligned buffer, a preamble first,
            // and leaves it alone until it is lent again.
            let (preamble, run) = unsafe {
                (&*start, slice::from_raw_parts(start.add(1).cast(), len - size_of::<Preamble>()))
            };
            preamble.envelope.deliver(preamble.control_len > 0, preamble.flags, run, sink);
            self.lend(id);
        }
        self.filled.clear();
        count
    }

    #[inline]
    fn lend(&mut self, id: u16) {
        // SAFETY: the entry is within the list, and past the tail, where the kernel does not read.
        let entry = unsafe { &mut *self.list().add((self.tail % COUNT).into()) };
        entry.set_addr(self.buffer(id) as u64);
        entry.set_len(BUFFER_LEN as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: this is the list's first entry, and all entries up to the tail are written.
        unsafe { BufRingEntry::publish_tail(self.list(), self.tail) };
    }

    fn list(&self) -> *mut BufRingEntry {
        self.memory.as_mut_ptr().cast()
    }

    fn buffer(&self, id: u16) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(LIST_LEN + usize::from(id) * BUFFER_LEN)
    }
}
