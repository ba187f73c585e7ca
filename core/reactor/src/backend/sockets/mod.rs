//! The sockets back end. It makes plain libc calls, so preloaded stacks can accelerate it.

pub(super) mod receive;
pub(super) mod send;

use super::{Port, SendReport, Traffic};
use crate::Watch;
use crate::readiness::Readiness;
use receive::ReceiveBuffers;
use send::Transmitter;
use socket2::Socket;
use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::rc::Rc;
use tickwire_protocol::Wire;

/// Datagrams are consumed as they are read, so all the ports of a loop use the same buffers.
pub(super) type SharedBuffers = Rc<RefCell<ReceiveBuffers>>;

#[derive(Debug)]
pub(super) struct SocketPort {
    watch: Watch,
    socket: Socket,
    buffers: SharedBuffers,
    transmitter: Transmitter,
    /// Whether the latest read found datagrams.
    is_busy: bool,
}

impl SocketPort {
    pub fn new(
        socket: Socket,
        traffic: Traffic,
        readiness: &Rc<Readiness>,
        buffers: SharedBuffers,
    ) -> io::Result<Self> {
        let watch = readiness.watch(socket.as_fd(), traffic)?;
        Ok(Self { watch, socket, buffers, transmitter: Transmitter::default(), is_busy: false })
    }
}

impl Wire for SocketPort {
    fn send(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        self.transmitter.send(&self.socket, to, run, frame_size)
    }
}

impl Port for SocketPort {
    fn flush(&mut self) -> bool {
        self.transmitter.flush(&self.socket)
    }

    fn receive(&mut self, sink: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        if !self.watch.is_ready() {
            return 0;
        }
        // A batch ends with a read that fails, which a lone message should not wait for.
        let most = if self.is_busy { receive::BATCH } else { 1 };
        match self.buffers.borrow_mut().receive(&self.socket, most, sink) {
            Ok(count) => {
                self.is_busy = true;
                count
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.watch.drained();
                self.is_busy = false;
                0
            }
            // Any other error is about an earlier send, and datagrams may wait behind it.
            Err(_) => 1,
        }
    }

    fn prefer(&mut self, peer: Option<SocketAddr>) {
        self.transmitter.prefer(&self.socket, peer);
    }

    fn take_report(&mut self) -> SendReport {
        std::mem::take(&mut self.transmitter.report)
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }
}
