//! The floor: the best that plain UDP sockets do, with no reliability and no flow control.

use std::io::{self, IoSliceMut};
use std::net::{SocketAddrV4, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{MsgFlags, MultiHeaders, recvmmsg, setsockopt, sockopt};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};

use super::packing::{DATAGRAM, Packer, Unpacker};
use crate::{End, Recipe, Route, Seat, Transport, Workload};

/// The kernel clamps this to what the machine allows.
const SOCKET_BUFFER: usize = 4 << 20;
/// Room for the largest run of datagrams that the kernel joins. The extra cache lines keep the
/// starts of the slots out of each other's cache sets.
const SLOT: usize = (64 << 10) + 1536;
const SLOTS: usize = 32;

/// Bare UDP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Udp {
    /// Connected sockets: the lowest floor. It reaches one receiver.
    Unicast,
    /// A multicast group for each direction.
    Multicast,
}

impl Transport for Udp {
    type End = UdpEnd;

    fn name(&self) -> String {
        "udp".to_owned()
    }

    fn variant(&self) -> Vec<String> {
        (*self == Self::Multicast).then(|| "multicast".to_owned()).into_iter().collect()
    }

    fn is_reliable(&self) -> bool {
        false
    }

    fn recipe(&self) -> Option<Recipe> {
        Some(Recipe::Udp(*self))
    }

    fn open(&self, seat: &Seat) -> Result<UdpEnd> {
        ensure!(
            seat.plan.capture.is_none(),
            "bare UDP carries only messages of one size, so it takes no --capture"
        );
        let one_receiver = seat.plan.workload.receivers() == 1;
        ensure!(one_receiver || *self == Self::Multicast, "unicast UDP reaches one receiver");
        let address =
            |route: &Route| if *self == Self::Multicast { route.group } else { route.unicast };
        let outlet = seat.outbound().map(|route| Outlet::open(seat, address(route)));
        let inlet = seat.inbound().map(|route| Inlet::open(seat, address(route)));
        Ok(UdpEnd {
            outlet: outlet.transpose().context("cannot open a UDP socket to send")?,
            inlet: inlet.transpose().context("cannot open a UDP socket to receive")?,
        })
    }
}

/// One end of bare UDP.
pub struct UdpEnd {
    outlet: Option<Outlet>,
    inlet: Option<Inlet>,
}

impl End for UdpEnd {
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        let Outlet { socket, packer } = self.outlet.as_mut().context("this end only receives")?;
        packer.push(message, |batch| transmit(socket, batch))?;
        Ok(true)
    }

    fn flush(&mut self) -> Result<()> {
        let Some(Outlet { socket, packer }) = &mut self.outlet else { return Ok(()) };
        Ok(packer.flush(|batch| transmit(socket, batch))?)
    }

    #[inline]
    fn poll(&mut self, wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        let Some(inlet) = &mut self.inlet else {
            std::thread::sleep(wait);
            return Ok(());
        };
        match inlet.receive(wait, &mut on_message) {
            Err(error) if is_transient(&error) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn io(&self) -> String {
        "sockets".to_owned()
    }
}

struct Outlet {
    socket: UdpSocket,
    packer: Packer,
}

impl Outlet {
    fn open(seat: &Seat, destination: SocketAddrV4) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
        socket.set_send_buffer_size(SOCKET_BUFFER)?;
        socket.set_multicast_if_v4(&seat.address)?;
        socket.set_multicast_ttl_v4(seat.ttl)?;
        socket.set_multicast_loop_v4(seat.address.is_loopback())?;
        setsockopt(&socket, sockopt::UdpGsoSegment, &(DATAGRAM as i32))?;
        socket.bind(&SocketAddrV4::new(seat.address, 0).into())?;
        socket.connect(&destination.into())?;
        Ok(Self { socket: socket.into(), packer: Packer::new() })
    }
}

fn transmit(socket: &UdpSocket, batch: &[u8]) -> io::Result<()> {
    loop {
        match socket.send(batch) {
            Err(error) if is_transient(&error) => {}
            outcome => return outcome.map(drop),
        }
    }
}

/// A refusal is about an earlier probe, which came before the receiver's socket was open.
fn is_transient(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionRefused, Interrupted, WouldBlock};
    matches!(error.kind(), WouldBlock | Interrupted | ConnectionRefused)
}

struct Inlet {
    socket: UdpSocket,
    unpacker: Unpacker,
    slots: Vec<u8>,
    /// Only for bulk traffic: a batched read looks for a second datagram before it returns the
    /// first, which would add to latency.
    batch: Option<MultiHeaders<()>>,
}

impl Inlet {
    fn open(seat: &Seat, address: SocketAddrV4) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
        socket.set_recv_buffer_size(SOCKET_BUFFER)?;
        socket.set_nonblocking(true)?;
        setsockopt(&socket, sockopt::UdpGroSegment, &true)?;
        if address.ip().is_multicast() {
            socket.set_reuse_address(true)?;
            socket.set_multicast_all_v4(false)?;
            socket.join_multicast_v4(address.ip(), &seat.address)?;
        }
        socket.bind(&address.into())?;
        let bulk = seat.plan.workload == Workload::Throughput;
        Ok(Self {
            socket: socket.into(),
            unpacker: Unpacker::new(seat.plan.size),
            slots: vec![0; SLOTS * SLOT],
            batch: bulk.then(|| MultiHeaders::preallocate(SLOTS, None)),
        })
    }

    #[inline]
    fn receive(&mut self, wait: Duration, on_message: &mut impl FnMut(&[u8])) -> io::Result<()> {
        if !wait.is_zero() {
            let timeout = Timespec::try_from(wait).map_err(io::Error::other)?;
            poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&timeout))?;
        }
        let Some(headers) = &mut self.batch else {
            let length = self.socket.recv(&mut self.slots[..SLOT])?;
            self.unpacker.unpack(&self.slots[..length], on_message);
            return Ok(());
        };
        let (slots, _) = self.slots.as_chunks_mut::<SLOT>();
        let slots: &mut [_; SLOTS] = slots.try_into().expect("allocated with this length");
        let mut slices = slots.each_mut().map(|slot| [IoSliceMut::new(slot)]);
        let descriptor = self.socket.as_raw_fd();
        for read in recvmmsg(descriptor, headers, &mut slices, MsgFlags::empty(), None)? {
            read.iovs().for_each(|datagrams| self.unpacker.unpack(datagrams, on_message));
        }
        Ok(())
    }
}
