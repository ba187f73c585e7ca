//! Sending: runs by segmentation offload, straight from the send log; lone datagrams in batches.

use crate::backend::SendReport;
use crate::backend::socket::{check, disconnect};
use socket2::{SockAddr, Socket};
use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::{io, mem};

pub(crate) const BATCH: usize = 64;

/// The control message that has the kernel cut a run into datagrams.
#[repr(C)]
struct SegmentMessage {
    header: libc::cmsghdr,
    segment_size: u16,
}

/// A way to hand the kernel messages for one socket.
pub(crate) trait Courier {
    fn socket(&self) -> &Socket;

    /// Does what `sendmmsg` does, without waiting for room.
    ///
    /// # Safety
    ///
    /// Whatever the headers point at must be valid until the call returns.
    unsafe fn send_messages(&self, headers: &mut [libc::mmsghdr]) -> io::Result<usize>;
}

impl Courier for Socket {
    fn socket(&self) -> &Socket {
        self
    }

    unsafe fn send_messages(&self, headers: &mut [libc::mmsghdr]) -> io::Result<usize> {
        let (fd, count) = (self.as_raw_fd(), headers.len() as _);
        // SAFETY: the caller vouches for the headers.
        check(unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), count, 0) })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Transmitter {
    /// Lone datagrams are copied here, which costs far less than a system call for each.
    bytes: Vec<u8>,
    gathered: Vec<(Option<SockAddr>, Range<usize>)>,
    /// A connected socket skips the route look-up.
    connected: Option<SocketAddr>,
    is_offload_broken: bool,
    /// Whether a lone datagram has left since the last flush.
    has_sent_first: bool,
    pub report: SendReport,
}

impl Transmitter {
    pub fn prefer(&mut self, courier: &impl Courier, peer: Option<SocketAddr>) {
        self.flush(courier);
        // On failure datagrams go on naming their destinations.
        self.connected = peer.filter(|&peer| courier.socket().connect(&peer.into()).is_ok());
        if peer.is_none() {
            self.report.last_error = disconnect(courier.socket()).err();
        }
    }

    #[inline]
    fn name(&self, to: SocketAddr) -> Option<SockAddr> {
        (self.connected != Some(to)).then(|| to.into())
    }

    #[inline]
    pub fn send(
        &mut self,
        courier: &impl Courier,
        to: SocketAddr,
        run: &[u8],
        frame_size: usize,
    ) -> usize {
        if run.len() > frame_size && !self.is_offload_broken {
            if !self.flush(courier) {
                return 0;
            }
            let count = run.len().div_ceil(frame_size);
            match retry(|| send_segmented(courier, self.name(to).as_ref(), run, frame_size)) {
                Err(error) if is_about_offload(&error) => {
                    self.is_offload_broken = true;
                    self.report.offload_error = Some(error);
                }
                result => return self.settle(result.map(|_| count), count),
            }
        }
        // The first of a turn is usually the only one, and should not wait for the turn to end.
        let is_lone = run.len() <= frame_size && self.gathered.is_empty();
        if is_lone && !mem::replace(&mut self.has_sent_first, true) {
            let result = retry(|| send_one(courier.socket(), self.name(to).as_ref(), run));
            if self.settle(result, 1) == 1 {
                return 1;
            }
        }
        run.chunks(frame_size).take_while(|datagram| self.gather(courier, to, datagram)).count()
    }

    #[inline]
    fn gather(&mut self, courier: &impl Courier, to: SocketAddr, datagram: &[u8]) -> bool {
        if self.gathered.len() == BATCH && !self.flush(courier) {
            return false;
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(datagram);
        self.gathered.push((self.name(to), start..self.bytes.len()));
        true
    }

    /// Sends what was gathered. False if the socket has no room for all of it.
    #[inline]
    pub fn flush(&mut self, courier: &impl Courier) -> bool {
        while !self.gathered.is_empty() {
            // A batch that stops early hides its error, which the next attempt meets first.
            let result = retry(|| self.send_gathered(courier));
            match self.settle(result, 1) {
                0 => return false,
                done => drop(self.gathered.drain(..done)),
            }
        }
        self.bytes.clear();
        self.has_sent_first = false;
        true
    }

    /// Records an attempt, and says how many datagrams are done with: sent, or `failing` as lost.
    #[inline]
    fn settle(&mut self, result: io::Result<usize>, failing: usize) -> usize {
        match result {
            Ok(count) => {
                self.report.succeeded = true;
                count
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            Err(error) => {
                self.report.failed += failing as u64;
                self.report.last_error = Some(error);
                failing
            }
        }
    }

    #[inline]
    fn send_gathered(&self, courier: &impl Courier) -> io::Result<usize> {
        match &self.gathered[..] {
            [(to, bytes)] => send_one(courier.socket(), to.as_ref(), &self.bytes[bytes.clone()]),
            _ => self.send_batch(courier),
        }
    }

    fn send_batch(&self, courier: &impl Courier) -> io::Result<usize> {
        // SAFETY: these are C structs of integers and pointers, for which all zeroes is valid.
        let (mut buffers, mut headers): ([libc::iovec; BATCH], [libc::mmsghdr; BATCH]) =
            unsafe { mem::zeroed() };
        for (((to, bytes), buffer), header) in
            self.gathered.iter().zip(&mut buffers).zip(&mut headers)
        {
            header.msg_hdr = message(to.as_ref(), &self.bytes[bytes.clone()], buffer);
        }
        // SAFETY: these headers point at addresses and bytes that outlive the call.
        unsafe { courier.send_messages(&mut headers[..self.gathered.len()]) }
    }
}

#[inline]
fn send_one(socket: &Socket, to: Option<&SockAddr>, datagram: &[u8]) -> io::Result<usize> {
    to.map_or_else(|| socket.send(datagram), |to| socket.send_to(datagram, to)).map(|_| 1)
}

fn send_segmented(
    courier: &impl Courier,
    to: Option<&SockAddr>,
    run: &[u8],
    frame_size: usize,
) -> io::Result<usize> {
    // SAFETY: these are C structs of integers and pointers, for which all zeroes is valid.
    let (mut buffer, mut control): (libc::iovec, SegmentMessage) = unsafe { mem::zeroed() };
    control.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u16>()) as _;
    (control.header.cmsg_level, control.header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
    control.segment_size = frame_size as u16;
    let mut header = message(to, run, &mut buffer);
    header.msg_control = (&raw mut control).cast();
    header.msg_controllen = size_of::<SegmentMessage>() as _;
    // SAFETY: the header points at an address, bytes and a control message that outlive the call.
    unsafe { courier.send_messages(&mut [libc::mmsghdr { msg_hdr: header, msg_len: 0 }]) }
}

fn message(to: Option<&SockAddr>, bytes: &[u8], buffer: &mut libc::iovec) -> libc::msghdr {
    *buffer = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: this is a C struct of integers and pointers, for which all zeroes is valid.
    let mut header: libc::msghdr = unsafe { mem::zeroed() };
    (header.msg_iov, header.msg_iovlen) = (buffer, 1);
    if let Some(to) = to {
        (header.msg_name, header.msg_namelen) = (to.as_ptr().cast_mut().cast(), to.len());
    }
    header
}

/// Tries once more after an error that is not about this datagram: a connected socket reports
/// here what became of an earlier one.
#[inline]
fn retry(mut send: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    send().or_else(|error| match error.raw_os_error() {
        Some(libc::ECONNREFUSED | libc::EHOSTUNREACH | libc::EMSGSIZE | libc::EINTR) => send(),
        _ => Err(error),
    })
}

fn is_about_offload(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE))
}
