//! Reading batches of datagrams, each of which may be a run that GRO joined.

use crate::backend::socket::check;
use socket2::Socket;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::AsRawFd;
use std::{fmt, io, mem, ptr};

pub(super) const BATCH: usize = 32;
/// Holds the largest run. The odd size keeps the buffers' first lines in different cache sets.
pub(crate) const BUFFER_LEN: usize = (64 << 10) + 1536 + 64;

/// Room for the one control message that a socket is set to deliver.
#[derive(Clone, Copy)]
#[repr(C)]
struct GroMessage {
    header: libc::cmsghdr,
    segment_size: libc::c_int,
}

/// What the kernel says about a run.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Envelope {
    /// Large enough for an IPv4 address too.
    from: libc::sockaddr_in6,
    control: GroMessage,
}

impl Envelope {
    pub const NAME_LEN: usize = mem::offset_of!(Self, control);
    pub const CONTROL_LEN: usize = size_of::<GroMessage>();

    /// Passes the datagrams of `run` to `sink`.
    #[inline]
    pub fn deliver(
        &self,
        has_control: bool,
        flags: libc::c_int,
        mut run: &[u8],
        sink: &mut dyn FnMut(SocketAddr, &[u8]),
    ) {
        let GroMessage { header, segment_size } = self.control;
        let is_joined =
            has_control && (header.cmsg_level, header.cmsg_type) == (libc::SOL_UDP, libc::UDP_GRO);
        let size = if is_joined { segment_size as usize } else { run.len() };
        if flags & libc::MSG_TRUNC != 0 {
            // A frame that was cut short would pass for a whole one.
            run = &run[..run.len() - run.len() % size];
        }
        let from = socket_address(&self.from);
        run.chunks(size.max(1)).for_each(|datagram| sink(from, datagram));
    }
}

#[derive(Clone, Copy)]
struct Slot {
    envelope: Envelope,
    buffer: libc::iovec,
}

pub(crate) struct ReceiveBuffers {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    /// These point into `slots`, and those into `bytes`; none of the three ever grows.
    headers: Vec<libc::mmsghdr>,
}

impl Default for ReceiveBuffers {
    fn default() -> Self {
        // SAFETY: these are C structs of integers and pointers, for which all zeroes is valid.
        let (slot, header) = unsafe { mem::zeroed::<(Slot, libc::mmsghdr)>() };
        let mut buffers = Self {
            bytes: vec![0; BATCH * BUFFER_LEN],
            slots: vec![slot; BATCH],
            headers: vec![header; BATCH],
        };
        (0..BATCH).for_each(|index| buffers.prepare(index));
        buffers
    }
}

impl ReceiveBuffers {
    #[inline]
    fn prepare(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        slot.buffer.iov_base = self.bytes.as_mut_ptr().wrapping_add(index * BUFFER_LEN).cast();
        slot.buffer.iov_len = BUFFER_LEN;
        let header = &mut self.headers[index].msg_hdr;
        header.msg_name = (&raw mut slot.envelope.from).cast();
        header.msg_namelen = Envelope::NAME_LEN as _;
        header.msg_iov = &raw mut slot.buffer;
        header.msg_iovlen = 1;
        header.msg_control = (&raw mut slot.envelope.control).cast();
        header.msg_controllen = Envelope::CONTROL_LEN as _;
    }

    /// Reads at most `most` runs and passes their datagrams to `sink`. Returns the runs read.
    #[inline]
    pub fn receive(
        &mut self,
        socket: &Socket,
        most: usize,
        sink: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> io::Result<usize> {
        let (fd, headers) = (socket.as_raw_fd(), &mut self.headers[..most]);
        let count = if let [only] = headers {
            // SAFETY: the header points at buffers that `self` owns, with their true lengths.
            only.msg_len = check(unsafe { libc::recvmsg(fd, &raw mut only.msg_hdr, 0) })? as u32;
            1
        } else {
            // SAFETY: as above, for each of the `most` headers.
            check(unsafe {
                libc::recvmmsg(fd, headers.as_mut_ptr(), most as _, 0, ptr::null_mut())
            })?
        };
        for index in 0..count {
            let (header, slot) = (&self.headers[index], &self.slots[index]);
            let run = &self.bytes[index * BUFFER_LEN..][..header.msg_len as usize];
            let libc::msghdr { msg_controllen, msg_flags, .. } = header.msg_hdr;
            slot.envelope.deliver(msg_controllen > 0, msg_flags, run, sink);
            self.prepare(index);
        }
        Ok(count)
    }
}

#[inline]
fn socket_address(raw: &libc::sockaddr_in6) -> SocketAddr {
    let port = u16::from_be(raw.sin6_port);
    if raw.sin6_family == libc::AF_INET as libc::sa_family_t {
        // An IPv4 address lies where the flow label of an IPv6 one does.
        return (Ipv4Addr::from(u32::from_be(raw.sin6_flowinfo)), port).into();
    }
    SocketAddrV6::new(Ipv6Addr::from(raw.sin6_addr.s6_addr), port, 0, raw.sin6_scope_id).into()
}

impl fmt::Debug for ReceiveBuffers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiveBuffers").finish_non_exhaustive()
    }
}
