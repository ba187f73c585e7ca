//! The AF_XDP back end, which bypasses the kernel's network stack.
//!
//! Each port keeps its ordinary socket. That holds the address and the group's membership, and
//! carries whatever AF_XDP cannot, or would carry more slowly.

mod bpf;
mod device;
mod inbox;
mod packet;
mod paths;
mod program;
mod queue;
mod rings;
mod tables;

pub(super) use device::{Device, rehearse};

use super::sockets::SocketPort;
use super::{Port, SendReport, socket};
use crate::Options;
use inbox::Inbox;
use paths::Paths;
use socket2::Socket;
use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::{io, mem};
use tickwire_protocol::Wire;

#[derive(Debug)]
pub(super) struct XdpPort {
    kernel: SocketPort,
    device: Rc<RefCell<Device>>,
    /// The address whose datagrams are redirected, and the inbox that they go to.
    address: SocketAddr,
    inbox: usize,
    paths: Paths,
    is_zero_copy: bool,
    /// Datagrams put in the device's ring since it was last flushed in full.
    unflushed: u64,
    /// Whether the kernel socket has been given datagrams that may not have left yet.
    is_kernel_sending: bool,
    report: SendReport,
}

impl XdpPort {
    /// Puts `device` in front of `kernel`. A socket that is bound to no address in particular has
    /// the interface's `own` redirected.
    pub fn new(
        kernel: SocketPort,
        device: &Rc<RefCell<Device>>,
        own: IpAddr,
        options: &Options,
    ) -> io::Result<Self> {
        let bound = kernel.socket().local_addr()?.as_socket().expect("it is an IP socket");
        let paths = Paths::new(kernel.socket(), bound, options.ttl)?;
        let ip = if bound.ip().is_unspecified() { own } else { bound.ip() };
        let sources = if ip.is_multicast() { options.sources.clone() } else { Vec::new() };
        let (address, mut held) = (SocketAddr::new(ip, bound.port()), device.borrow_mut());
        let inbox = Inbox::new(held.capacity(), sources);
        Ok(Self {
            kernel,
            device: device.clone(),
            address,
            inbox: held.add(address, inbox)?,
            paths,
            is_zero_copy: held.is_zero_copy(),
            unflushed: 0,
            is_kernel_sending: false,
            report: SendReport::default(),
        })
    }

    /// A datagram that overtook those in the kernel's queues would be taken for a sign of loss.
    #[inline]
    fn has_kernel_finished(&mut self) -> bool {
        if self.is_kernel_sending && self.kernel.flush() {
            let queued = socket::memory_figure(self.socket(), libc::SK_MEMINFO_WMEM_ALLOC);
            self.is_kernel_sending = queued.is_ok_and(|bytes| bytes > 0);
        }
        !self.is_kernel_sending
    }

    /// Sends by AF_XDP and says how many datagrams were taken, unless the kernel must send them.
    #[inline]
    fn bypass(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> Option<usize> {
        // Segmentation offload moves a run faster than copy mode does.
        if (run.len() > frame_size && !self.is_zero_copy) || !self.has_kernel_finished() {
            return None;
        }
        let (headers, mut device) = (self.paths.headers(to)?, self.device.borrow_mut());
        if headers.len() + frame_size.min(run.len()) > device.link.longest {
            return None;
        }
        let exit = device.exit();
        let put = |datagram: &&[u8]| exit.send(|packet| headers.write(datagram, packet));
        let taken = run.chunks(frame_size).take_while(put).count();
        if self.unflushed == 0 {
            // The first of a turn should not wait for the turn to end, which meets any error again.
            let _ = exit.flush();
        }
        // A full ring needs a flush too, even if another port filled it.
        self.unflushed += taken.max(1) as u64;
        Some(taken)
    }

    #[inline]
    fn flush_ring(&mut self) -> bool {
        if self.unflushed == 0 {
            return true;
        }
        match self.device.borrow_mut().exit().flush() {
            Ok(false) => return false,
            Ok(true) => self.report.succeeded = true,
            Err(error) => {
                self.report.failed += self.unflushed;
                self.report.last_error = Some(error);
            }
        }
        self.unflushed = 0;
        true
    }
}

impl Wire for XdpPort {
    fn send(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        self.bypass(to, run, frame_size).unwrap_or_else(|| {
            self.flush_ring();
            self.is_kernel_sending = true;
            self.kernel.send(to, run, frame_size)
        })
    }
}

impl Port for XdpPort {
    fn flush(&mut self) -> bool {
        let is_flushed = self.flush_ring() & self.kernel.flush();
        self.paths.renew(&mut self.device.borrow_mut());
        is_flushed
    }

    fn receive(&mut self, sink: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        self.kernel.receive(sink) + self.device.borrow_mut().receive(self.inbox, sink)
    }

    fn prefer(&mut self, peer: Option<SocketAddr>) {
        self.kernel.prefer(peer);
    }

    fn take_report(&mut self) -> SendReport {
        let (ours, kernel) = (mem::take(&mut self.report), self.kernel.take_report());
        SendReport {
            succeeded: ours.succeeded || kernel.succeeded,
            failed: ours.failed + kernel.failed,
            last_error: kernel.last_error.or(ours.last_error),
            ..kernel
        }
    }

    fn socket(&self) -> &Socket {
        self.kernel.socket()
    }
}

impl Drop for XdpPort {
    fn drop(&mut self) {
        self.device.borrow_mut().remove(self.address, self.inbox);
    }
}
