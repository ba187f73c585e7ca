//! The io_uring back end: one ring for a loop, and a multishot receive for each port.

mod buffers;
mod ring;

pub(super) use ring::{Ring, Setup};

use super::sockets::send::{Courier, Transmitter};
use super::{Port, SendReport};
use socket2::Socket;
use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use tickwire_protocol::Wire;

#[derive(Debug)]
pub(super) struct UringPort {
    seat: Seat,
    transmitter: Transmitter,
}

/// A socket's place in a ring.
#[derive(Debug)]
struct Seat {
    ring: Rc<RefCell<Ring>>,
    index: u16,
    socket: Socket,
}

impl UringPort {
    pub fn new(socket: Socket, ring: &Rc<RefCell<Ring>>) -> io::Result<Self> {
        let index = ring.borrow_mut().add(&socket)?;
        let seat = Seat { ring: ring.clone(), index, socket };
        Ok(Self { seat, transmitter: Transmitter::default() })
    }
}

impl Wire for UringPort {
    fn send(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        self.transmitter.send(&self.seat, to, run, frame_size)
    }
}

impl Port for UringPort {
    fn flush(&mut self) -> bool {
        self.transmitter.flush(&self.seat)
    }

    fn receive(&mut self, sink: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        self.seat.ring.borrow_mut().receive(self.seat.index, sink)
    }

    fn prefer(&mut self, peer: Option<SocketAddr>) {
        self.transmitter.prefer(&self.seat, peer);
    }

    fn take_report(&mut self) -> SendReport {
        std::mem::take(&mut self.transmitter.report)
    }

    fn socket(&self) -> &Socket {
        &self.seat.socket
    }
}

impl Courier for Seat {
    fn socket(&self) -> &Socket {
        &self.socket
    }

    unsafe fn send_messages(&self, headers: &mut [libc::mmsghdr]) -> io::Result<usize> {
        // SAFETY: the caller vouches for the headers.
        unsafe { self.ring.borrow_mut().send(self.index, headers) }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.ring.borrow_mut().remove(self.index);
    }
}
