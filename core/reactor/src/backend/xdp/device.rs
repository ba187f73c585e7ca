//! One interface as a loop holds it: the program, a socket on each queue, and who gets what.

use super::bpf::{self, Attachment, Map, MapKind};
use super::inbox::Inbox;
use super::packet::{Datagram, IPV4_HEADERS, Mac};
use super::program::{self, Key};
use super::queue::{self, CHUNK, LONGEST_PACKET, Queue};
use super::tables::Tables;
use crate::backend::socket::{check, interface_mtu, interface_request};
use crate::interface::Interface;
use crate::readiness::{Readiness, Turns};
use crate::{Watch, XdpMode};
use socket2::{Domain, Socket, Type};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::{fmt, io};
use tickwire_protocol::wire::FRAME_SIZES;

const MAX_ADDRESSES: u32 = 8192;
/// Chunks for arriving packets are shared out among the queues, within these bounds for each.
const ALL_CHUNKS: u32 = 8192;
const CHUNKS_PER_QUEUE: (u32, u32) = (512, 2048);

#[derive(Debug)]
pub(crate) struct Device {
    _attachment: Attachment,
    _watches: Vec<Watch>,
    queues: Vec<Queue>,
    ours: Map,
    turns: Turns,
    inboxes: Vec<Option<Inbox>>,
    /// Each inbox's address and index, in order. Subscribers may share an address.
    directory: Vec<(SocketAddr, usize)>,
    overflows: u64,
    chunks: u32,
    pub(super) tables: Tables,
    pub(super) link: Link,
    pub mode: XdpMode,
}

/// What is known of the interface itself.
#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub index: u32,
    pub mac: Mac,
    /// The longest packet that we send ourselves.
    pub longest: usize,
}

/// The addresses to redirect, and each queue's socket.
fn make_maps(queue_count: u32) -> io::Result<(Map, Map)> {
    let ours = Map::new(MapKind::Hash, size_of::<Key>(), MAX_ADDRESSES)?;
    Ok((ours, Map::new(MapKind::Sockets, size_of::<u32>(), queue_count)?))
}

/// Loads the program and makes one queue's socket, and attaches neither to anything.
pub(crate) fn rehearse() -> io::Result<()> {
    let (ours, sockets) = make_maps(1)?;
    bpf::load(&program::assemble(&ours, &sockets, LONGEST_PACKET))?;
    queue::register(CHUNKS_PER_QUEUE.1).map(drop)
}

impl Device {
    /// Takes `interface` in the `wanted` mode, or else the best that its driver has.
    pub fn open(
        interface: &Interface,
        wanted: Option<XdpMode>,
        readiness: &Rc<Readiness>,
    ) -> io::Result<Self> {
        let (link, queue_count) = inspect(interface)?;
        let (ours, sockets) = make_maps(queue_count)?;
        let attach = |mode| {
            let longest = match mode {
                XdpMode::Native => LONGEST_PACKET,
                // Here a longer packet may be a run that offload has not cut up, which only the
                // kernel can tell.
                XdpMode::Generic => IPV4_HEADERS + FRAME_SIZES.start(),
            };
            let code = program::assemble(&ours, &sockets, longest);
            Attachment::new(&code, link.index, mode).map(|attachment| (attachment, mode))
        };
        let (attachment, mode) = match wanted {
            Some(mode) => attach(mode)?,
            None => attach(XdpMode::Native).or_else(|_| attach(XdpMode::Generic))?,
        };
        let (least, most) = CHUNKS_PER_QUEUE;
        let chunks = (ALL_CHUNKS / queue_count.next_power_of_two()).clamp(least, most);
        let (mut queues, mut watches) = (Vec::new(), Vec::new());
        for index in 0..queue_count {
            let queue = Queue::open(link.index, index, chunks, mode)?;
            sockets.insert(&index.to_ne_bytes(), queue.as_fd().as_raw_fd() as u32)?;
            watches.extend(readiness.wake_on(queue.as_fd())?);
            queues.push(queue);
        }
        Ok(Self {
            _attachment: attachment,
            _watches: watches,
            queues,
            ours,
            turns: readiness.turns(),
            inboxes: Vec::new(),
            directory: Vec::new(),
            overflows: 0,
            chunks,
            tables: Tables::open()?,
            link,
            mode,
        })
    }

    pub fn is_zero_copy(&self) -> bool {
        self.queues.iter().all(Queue::is_zero_copy)
    }

    /// The bytes that a queue holds, counting a whole chunk for each packet.
    pub fn capacity(&self) -> usize {
        self.chunks as usize * CHUNK
    }

    /// Packets dropped for want of room, whichever port they were for.
    pub fn drops(&self) -> u64 {
        self.overflows + self.queues.iter().map(Queue::drops).sum::<u64>()
    }

    /// The queue that everything leaves by, so that it stays in order.
    #[inline]
    pub(super) fn exit(&mut self) -> &mut Queue {
        &mut self.queues[0]
    }

    /// Starts to redirect what comes for `address` into `inbox`, and returns its index.
    pub(super) fn add(&mut self, address: SocketAddr, inbox: Inbox) -> io::Result<usize> {
        self.ours.insert(&program::key(address), 0)?;
        let index = self.inboxes.iter().position(Option::is_none).unwrap_or(self.inboxes.len());
        self.inboxes.resize_with(self.inboxes.len().max(index + 1), || None);
        self.inboxes[index] = Some(inbox);
        self.directory.push((address, index));
        self.directory.sort_unstable();
        Ok(index)
    }

    pub(super) fn remove(&mut self, address: SocketAddr, index: usize) {
        self.inboxes[index] = None;
        self.directory.retain(|&entry| entry != (address, index));
        if self.directory.iter().all(|&(other, _)| other != address) {
            // It fails only for a key that is not there.
            let _ = self.ours.remove(&program::key(address));
        }
    }

    /// Passes an inbox's datagrams to `sink`. Returns how much work that was.
    #[inline]
    pub(super) fn receive(
        &mut self,
        index: usize,
        sink: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> usize {
        let sorted = if self.turns.is_new() { self.sort_arrivals() } else { 0 };
        sorted + self.inboxes[index].as_mut().map_or(0, |inbox| inbox.drain(sink))
    }

    #[inline]
    fn sort_arrivals(&mut self) -> usize {
        let mut sort = |packet: &[u8]| {
            let Some(Datagram { mut from, to, payload }) = Datagram::parse(packet) else { return };
            if let SocketAddr::V6(from) = &mut from
                && from.ip().is_unicast_link_local()
            {
                from.set_scope_id(self.link.index);
            }
            let first = self.directory.partition_point(|&(address, _)| address < to);
            for &(_, index) in self.directory[first..].iter().take_while(|entry| entry.0 == to) {
                let inbox = self.inboxes[index].as_mut().expect("the directory lists it");
                self.overflows += u64::from(!inbox.offer(from, payload));
            }
        };
        self.queues.iter_mut().map(|queue| queue.receive(&mut sort)).sum()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let copying = if self.is_zero_copy() { "zero-copy" } else { "copy" };
        let (mode, count) = (self.mode, self.queues.len());
        write!(
            f,
            "{mode} program, {copying} mode, {count} queue{}",
            if count > 1 { "s" } else { "" }
        )
    }
}

/// The interface's link, and how many queues it receives on.
fn inspect(interface: &Interface) -> io::Result<(Link, u32)> {
    let socket = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
    let mut request = interface_request(&interface.name);
    // SAFETY: the call reads the name, which ends in NUL, and sets this member of the union.
    let hardware = unsafe {
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFHWADDR, &raw mut request))?;
        request.ifr_ifru.ifru_hwaddr
    };
    if hardware.sa_family != libc::ARPHRD_ETHER {
        return Err(io::Error::other("it is not an Ethernet interface"));
    }
    let mac = std::array::from_fn(|at| hardware.sa_data[at] as u8);
    let longest = interface_mtu(&socket, &interface.name)? + libc::ETH_HLEN as usize;

    const ETHTOOL_GCHANNELS: u32 = 0x3c;
    let mut channels = [ETHTOOL_GCHANNELS, 0, 0, 0, 0, 0, 0, 0, 0];
    request.ifr_ifru.ifru_data = channels.as_mut_ptr().cast();
    // SAFETY: the request points at the nine words of an `ethtool_channels`. A driver that does
    // not answer leaves them as they are, and has one queue.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL, &raw mut request) };
    let [.., receiving, _sending, _other, combined] = channels;
    let link = Link { index: interface.index, mac, longest: longest.min(LONGEST_PACKET) };
    Ok((link, (receiving + combined).max(1)))
}
