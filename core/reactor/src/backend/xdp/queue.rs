//! The AF_XDP socket of one of a device's queues, with the memory that its packets lie in.

use super::rings::Ring;
use crate::XdpMode;
use crate::backend::socket::{check, option, set_option};
use libc::{SOL_XDP, xdp_desc};
use memmap2::{MmapOptions, MmapRaw};
use socket2::{Domain, Socket, Type};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, mem, slice, thread};

/// The room for one packet.
pub(super) const CHUNK: usize = 2048;
/// The kernel keeps the start of each chunk for itself.
const HEADROOM: u64 = 256;
/// Some drivers round the rest down.
pub(super) const LONGEST_PACKET: usize = 1536;
const SEND_CHUNKS: u32 = 256;
/// How many packets are read before the rest of the loop gets its turn.
const BATCH: usize = 64;
/// The kernel frees a queue a little after its last socket was closed.
const BIND_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Queue {
    socket: Socket,
    fill: Ring<u64>,
    received: Ring<xdp_desc>,
    outgoing: Ring<xdp_desc>,
    completed: Ring<u64>,
    /// The chunks that are free to send from. The last is the likeliest to be in the cache.
    free: Vec<u64>,
    memory: MmapRaw,
    is_zero_copy: bool,
}

/// A socket that is bound to no interface yet, and the locked memory for its packets.
pub(super) fn register(chunks: u32) -> io::Result<(Socket, MmapRaw)> {
    let socket = Socket::new(Domain::from(libc::AF_XDP), Type::from(libc::SOCK_RAW), None)?;
    let len = (chunks + SEND_CHUNKS) as usize * CHUNK;
    let memory = MmapRaw::from(MmapOptions::new().len(len).map_anon()?);
    // SAFETY: this is a C struct of integers, for which all zeroes is valid.
    let mut region: libc::xdp_umem_reg = unsafe { mem::zeroed() };
    (region.addr, region.len, region.chunk_size) = (memory.as_ptr() as _, len as _, CHUNK as _);
    set_option(&socket, SOL_XDP, libc::XDP_UMEM_REG, &region)?;
    Ok((socket, memory))
}

impl Queue {
    /// Takes queue `index` of an interface, with room for `chunks` arriving packets.
    pub fn open(interface: u32, index: u32, chunks: u32, mode: XdpMode) -> io::Result<Self> {
        let (socket, memory) = register(chunks)?;
        set_option(&socket, SOL_XDP, libc::XDP_UMEM_FILL_RING, &chunks)?;
        set_option(&socket, SOL_XDP, libc::XDP_RX_RING, &chunks)?;
        set_option(&socket, SOL_XDP, libc::XDP_TX_RING, &SEND_CHUNKS)?;
        set_option(&socket, SOL_XDP, libc::XDP_UMEM_COMPLETION_RING, &SEND_CHUNKS)?;

        let address = |chunk: u32| u64::from(chunk) * CHUNK as u64;
        // SAFETY: the offsets are integers, and describe the rings that were just made.
        let mut queue = unsafe {
            let at: libc::xdp_mmap_offsets = option(&socket, SOL_XDP, libc::XDP_MMAP_OFFSETS)?;
            let completions = libc::XDP_UMEM_PGOFF_COMPLETION_RING;
            Self {
                fill: Ring::map(&socket, libc::XDP_UMEM_PGOFF_FILL_RING, at.fr, chunks)?,
                received: Ring::map(&socket, libc::XDP_PGOFF_RX_RING as u64, at.rx, chunks)?,
                outgoing: Ring::map(&socket, libc::XDP_PGOFF_TX_RING as u64, at.tx, SEND_CHUNKS)?,
                completed: Ring::map(&socket, completions, at.cr, SEND_CHUNKS)?,
                free: (chunks..chunks + SEND_CHUNKS).map(address).collect(),
                socket,
                memory,
                is_zero_copy: false,
            }
        };
        (0..chunks).for_each(|chunk| queue.fill.push(address(chunk)));
        queue.bind(interface, index, mode)?;
        Ok(queue)
    }

    fn bind(&mut self, interface: u32, index: u32, mode: XdpMode) -> io::Result<()> {
        // With neither flag the kernel tries zero-copy first, and falls back without a word.
        let copy = if mode == XdpMode::Generic { libc::XDP_COPY } else { 0 };
        let address = libc::sockaddr_xdp {
            sxdp_family: libc::AF_XDP as u16,
            sxdp_flags: libc::XDP_USE_NEED_WAKEUP | copy,
            sxdp_ifindex: interface,
            sxdp_queue_id: index,
            sxdp_shared_umem_fd: 0,
        };
        let (fd, len) = (self.socket.as_raw_fd(), size_of_val(&address) as _);
        let deadline = crate::now() + BIND_PATIENCE;
        // SAFETY: the kernel reads `len` bytes, which is the size of the address.
        while let Err(error) = check(unsafe { libc::bind(fd, (&raw const address).cast(), len) }) {
            if error.raw_os_error() != Some(libc::EBUSY) || crate::now() > deadline {
                return Err(error);
            }
            thread::sleep(Duration::from_millis(2));
        }
        // SAFETY: the options are an integer.
        let options: u32 = unsafe { option(&self.socket, SOL_XDP, libc::XDP_OPTIONS) }?;
        self.is_zero_copy = options & libc::XDP_OPTIONS_ZEROCOPY != 0;
        Ok(())
    }

    pub fn is_zero_copy(&self) -> bool {
        self.is_zero_copy
    }

    /// Packets dropped for want of room.
    pub fn drops(&self) -> u64 {
        // SAFETY: the statistics are integers.
        let figures = unsafe { option(&self.socket, SOL_XDP, libc::XDP_STATISTICS) };
        figures.map_or(0, |all: libc::xdp_statistics| all.rx_dropped + all.rx_ring_full)
    }

    /// Passes a batch of packets to `sink`, and says how many there were.
    #[inline]
    pub fn receive(&mut self, mut sink: impl FnMut(&[u8])) -> usize {
        self.prefetch_next_packet();
        let mut count = 0;
        while count < BATCH
            && let Some(xdp_desc { addr, len, .. }) = self.received.pop()
        {
            // SAFETY: the kernel has put a packet there, and leaves it alone until it is refilled.
            sink(unsafe { slice::from_raw_parts(self.at(addr), len as usize) });
            self.fill.push(addr - addr % CHUNK as u64);
            count += 1;
        }
        if self.is_zero_copy && self.fill.needs_wake_up() {
            // This reads nothing. It tells the driver that there are chunks again.
            let _ = self.socket.recv_with_flags(&mut [], libc::MSG_DONTWAIT);
        }
        count
    }

    /// A packet is written on another core, and reading it would take three cache misses in a row:
    /// the ring's position, its entry, and the bytes. But chunks are used in the order in which
    /// they were filled in, so the last two are fetched on every turn, while the packet is
    /// still on its way.
    #[inline]
    fn prefetch_next_packet(&self) {
        let packet = self.at(self.fill.oldest_entry() + HEADROOM);
        (0..4).for_each(|line| prefetch(packet.wrapping_add(64 * line)));
        prefetch(self.received.next_entry().cast());
    }

    /// Has `write` put a packet in a chunk and say its length. False if no chunk is free.
    #[inline]
    pub fn send(&mut self, write: impl FnOnce(&mut [u8]) -> usize) -> bool {
        if self.free.is_empty() {
            self.reclaim();
        }
        let Some(addr) = self.free.pop() else { return false };
        // SAFETY: the chunk is within the mapping, and the kernel has handed it back.
        let len = write(unsafe { slice::from_raw_parts_mut(self.at(addr), CHUNK) });
        self.outgoing.push(xdp_desc { addr, len: len as u32, options: 0 });
        true
    }

    /// Has the kernel send what is in the ring. False if it must be asked again.
    #[inline]
    pub fn flush(&mut self) -> io::Result<bool> {
        let mut untaken = self.outgoing.untaken();
        while untaken > 0 && (!self.is_zero_copy || self.outgoing.needs_wake_up()) {
            match self.socket.send_with_flags(&[], libc::MSG_DONTWAIT) {
                // In copy mode these mean that a batch is done, and that the device dropped one.
                Err(error) if !matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EBUSY)) => {
                    return Err(error);
                }
                _ => self.reclaim(),
            }
            if mem::replace(&mut untaken, self.outgoing.untaken()) == untaken {
                break;
            }
        }
        Ok(untaken == 0)
    }

    #[inline]
    fn reclaim(&mut self) {
        while let Some(addr) = self.completed.pop() {
            self.free.push(addr);
        }
    }

    #[inline]
    fn at(&self, addr: u64) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(addr as usize)
    }
}

#[inline]
fn prefetch(address: *const u8) {
    // SAFETY: a prefetch is only a hint, which never faults, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
}

impl AsFd for Queue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
