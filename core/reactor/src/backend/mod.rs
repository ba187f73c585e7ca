//! The I/O back ends, behind one small trait: send a run of frames, receive a batch.

#![allow(unsafe_code)]

mod choice;
mod lossy;
pub mod probe;
pub(crate) mod socket;
mod sockets;
mod uring;
mod xdp;

pub(crate) use choice::{Backends, Choice};

use socket2::Socket;
use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use tickwire_protocol::Wire;

/// One bound UDP port.
pub(crate) trait Port: Wire + Debug {
    /// Hands the kernel what [`Wire::send`] gathered. False if some of it must wait for room.
    fn flush(&mut self) -> bool;

    /// Passes one batch of datagrams to `sink`, and says how much work that was.
    fn receive(&mut self, sink: &mut dyn FnMut(SocketAddr, &[u8])) -> usize;

    /// From now on all traffic is with `peer`. This is only a hint.
    fn prefer(&mut self, peer: Option<SocketAddr>);

    /// Takes what has happened to sends since the last call.
    fn take_report(&mut self) -> SendReport;

    /// The kernel socket that holds the port.
    fn socket(&self) -> &Socket;
}

/// How sends have fared.
#[derive(Debug, Default)]
pub(crate) struct SendReport {
    pub succeeded: bool,
    pub failed: u64,
    pub last_error: Option<io::Error>,
    /// The error that made the port give up segmentation offload.
    pub offload_error: Option<io::Error>,
}

/// What a port carries, which decides how eagerly it is polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    Messages,
    /// A publisher's port, which sends messages and receives only statuses.
    Feedback,
    Control,
}
