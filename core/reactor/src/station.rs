//! A network endpoint's sockets, and the chores that every such endpoint shares.

use crate::backend::{Choice, Port, Traffic, socket};
use crate::interface::Interface;
use crate::key_file::read_key_file;
use crate::{Address, Backend, Channel, Error, EventLoop, Idle, Result, random_secret};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use tickwire_protocol::wire::{FRAME_SIZES, Packet, SEAL_OVERHEAD};
use tickwire_protocol::{
    Counters, Notice, Opener, Outputs, Sealer, Sender, Settings, Survey, Time, Wire, seal,
};
use tickwire_stats::Reporter;

const DEFAULT_MTU: usize = 1500;
/// How soon to try again when the socket has no room.
const FLUSH_RETRY: Duration = Duration::from_micros(50);
/// Sends that fail for less than this are only counted.
const FAILURE_NOTICE_DELAY: Duration = Duration::from_millis(100);
const GROUP_TAKEN: &str = "another socket on this host holds the group's port and cannot share it. \
    Subscribers with io=xdp share a group only with each other, on one loop. Stop the other \
    program, or use the same io= for both";

/// The part that an endpoint plays at its channel's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Sends to the group, or listens at the unicast address.
    Serve,
    /// Joins the group, or dials the unicast address.
    Visit,
}

/// The sockets of one endpoint, on whichever back end, with its [`Outputs`].
#[derive(Debug)]
pub struct Station {
    /// The state machine's control packets, counters and notices.
    pub outputs: Outputs,
    /// The endpoint's own port. Everything leaves through it.
    port: Box<dyn Port>,
    /// A subscriber's group.
    group: Option<Box<dyn Port>>,
    sealer: Option<Sealer>,
    opener: Option<Opener>,
    address: SocketAddr,
    settings: Settings,
    choice: Choice,
    reporter: Reporter,
    has_unflushed: bool,
    failure: Option<Failure>,
    is_failure_lasting: bool,
}

/// A spell in which every send has failed.
#[derive(Debug)]
struct Failure {
    since: Time,
    is_announced: bool,
    error: Error,
}

impl Station {
    /// Opens the sockets for playing `role` on a network channel.
    pub fn open(event_loop: &EventLoop, channel: &Channel, role: Role) -> Result<Self> {
        let (Address::Group(address) | Address::Unicast(address)) = channel.address else {
            return Err(channel.error("this needs a network channel, such as rum://10.0.0.2:5001"));
        };
        if role == Role::Visit && address.port() == 0 {
            return Err(channel.error("port 0 cannot be dialled: give the listener's port"));
        }
        let failed =
            |action: &'static str| move |cause| Error::io(format!("{action} {channel}"), cause);
        let (options, is_group) = (&channel.options, address.ip().is_multicast());
        let key = options.key_file.as_deref().map(read_key_file).transpose()?;
        let salt = random_secret()?;
        let (sealer, opener) = key.map(|key| seal(key, is_group.then_some(address), salt)).unzip();
        let interfaces = Interface::all(address.ip()).map_err(failed("list the interfaces for"))?;
        let interface = (is_group || options.interface.is_some())
            .then(|| Interface::choose(&interfaces, options.interface.as_deref()))
            .transpose()
            .map_err(|problem| channel.error(problem))?;
        if is_group && interface.as_ref().is_some_and(|named| named.address == Ipv6Addr::LOCALHOST)
        {
            return Err(channel.error("Linux has no IPv6 multicast on lo: use an IPv4 group"));
        }
        let scope = |address| interface.as_ref().map_or(address, |named| named.scope(address));
        let bind = |address| socket::bind(scope(address), interface.as_ref(), options);
        let link = interface.as_ref().or_else(|| routed(&interfaces, address));
        let backends = event_loop.backends();
        let choice = backends.choose(options, link).map_err(|problem| channel.error(problem))?;
        let open = |socket, traffic| backends.open(&choice, socket, traffic, options);

        let own_address = match &interface {
            _ if !is_group && role == Role::Serve => address,
            Some(interface) => SocketAddr::new(interface.address, 0),
            None => SocketAddr::new(unspecified(address), 0),
        };
        let socket = bind(own_address).map_err(failed("bind a socket for"))?;
        let mut group = None;
        match (&interface, role) {
            (Some(interface), Role::Serve) if is_group => {
                socket::send_multicast(&socket, interface, options.ttl)
                    .map_err(failed("send to"))?;
            }
            (Some(interface), Role::Visit) if is_group => {
                let joined = bind(address).map_err(|cause| match cause.kind() {
                    io::ErrorKind::AddrInUse => channel.error(GROUP_TAKEN),
                    _ => failed("bind a socket for")(cause),
                })?;
                socket::join(&joined, address.ip(), interface, &options.sources)
                    .map_err(failed("join"))?;
                group = Some(open(joined, Traffic::Messages).map_err(failed("open"))?);
            }
            _ => {}
        }
        let link_mtu = least_mtu(&socket, link.map_or(&interfaces, std::slice::from_ref))
            .map_err(failed("read the MTU for"))?;
        let in_socket = socket.recv_buffer_size().map_err(failed("read the buffer size for"))?;
        let settings = Settings {
            frame_size: frame_size(channel, address, link_mtu)?,
            socket_buffer: choice.capacity(in_socket),
            ..channel.settings.clone()
        };
        let traffic = match role {
            Role::Serve if is_group => Traffic::Feedback,
            Role::Visit if is_group => Traffic::Control,
            _ => Traffic::Messages,
        };
        let port = open(socket, traffic).map_err(failed("open"))?;
        let own = port.socket().local_addr().ok().and_then(|own| own.as_socket());
        let reporter =
            Reporter::new(channel, choice.backend(), own, event_loop.idle() == Idle::Spin);
        Ok(Self {
            outputs: Outputs::default(),
            port,
            group,
            sealer,
            opener,
            address: scope(address),
            settings,
            choice,
            reporter,
            has_unflushed: false,
            failure: None,
            is_failure_lasting: false,
        })
    }

    /// The channel's address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address of the endpoint's own port.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.port.socket().local_addr().ok()?.as_socket()
    }

    /// The channel's settings, with the frame size and socket buffer that this host gives.
    pub fn settings(&self) -> Settings {
        self.settings.clone()
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        self.choice.backend()
    }

    /// Why that back end runs, and in what mode.
    pub fn backend_reason(&self) -> String {
        self.choice.reason.clone()
    }

    /// From now on all traffic is with `peer`, or with anybody again.
    pub fn prefer(&mut self, peer: Option<SocketAddr>) {
        self.port.prefer(peer);
    }

    /// The totals so far, but for messages sent, which the state machine counts.
    pub fn counters(&self) -> Counters {
        let mut counters = self.outputs.counters;
        let ports = self.group.iter().chain([&self.port]);
        counters.socket_drops = ports.filter_map(|port| socket::drops(port.socket()).ok()).sum();
        counters.socket_drops += self.choice.drops();
        counters
    }

    /// Renews the statistics that other processes can read, if that is due.
    #[inline]
    pub fn report(&mut self, now: Time, engine: &dyn Survey) {
        if now >= self.reporter.due() {
            let mut counters = self.outputs.counters;
            counters.socket_drops = self.reporter.socket_drops(|| self.counters().socket_drops);
            self.reporter.report(now, engine, &counters);
        }
    }

    /// An error while every send has failed for as long as the peer timeout.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_failure_lasting { self.check_latest() } else { Ok(()) }
    }

    /// An error if the latest sends have failed, for however short a time.
    pub fn check_latest(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| Err(failure.error.clone()))
    }

    /// When to transmit next, given the state machine's own `deadline`.
    #[inline]
    pub fn deadline(&self, now: Time, deadline: Time) -> Time {
        let deadline = deadline.min(self.reporter.due());
        match (self.outputs.has_control(), self.has_unflushed) {
            (true, _) => now,
            (_, true) => deadline.min(now + FLUSH_RETRY),
            _ => deadline,
        }
    }

    /// If the state machine's `deadline` has come, or anything waits, lets `produce` send, and
    /// then sends the control packets. Returns how much work that was.
    #[inline]
    pub fn transmit(
        &mut self,
        now: Time,
        deadline: Time,
        produce: impl FnOnce(&mut Outputs, &mut dyn Wire),
    ) -> usize {
        let is_due = deadline <= now || self.outputs.has_control();
        if is_due || self.has_unflushed {
            self.with_wire(produce);
            self.flush(now);
        }
        is_due.into()
    }

    /// Sends the runs that a message has just filled, while they are still in the cache.
    #[inline]
    pub fn send_full_runs(&mut self, sender: &mut Sender) {
        if sender.has_full_run() {
            let now = crate::now();
            self.with_wire(|outputs, wire| sender.poll_full_runs(now, outputs, wire));
            self.flush(now);
        }
    }

    #[inline]
    fn with_wire<T>(&mut self, send: impl FnOnce(&mut Outputs, &mut dyn Wire) -> T) -> T {
        match &mut self.sealer {
            Some(sealer) => send(&mut self.outputs, &mut sealer.around(&mut *self.port)),
            None => send(&mut self.outputs, &mut *self.port),
        }
    }

    fn flush(&mut self, now: Time) {
        if self.outputs.has_control() {
            self.with_wire(|outputs, wire| outputs.poll_control(wire));
        }
        self.has_unflushed = !self.port.flush();
        let report = self.port.take_report();
        self.outputs.counters.send_errors += report.failed;
        if let Some(error) = report.offload_error {
            self.outputs.notify(Notice::OffloadDisabled { cause: error.to_string() });
        }
        if report.succeeded {
            self.note_success();
        } else if let Some(error) = report.last_error {
            self.note_failure(now, error);
        }
    }

    fn note_success(&mut self) {
        if let Some(failure) = self.failure.take() {
            self.is_failure_lasting = false;
            if failure.is_announced {
                self.outputs.notify(Notice::SendsRecovered);
            }
        }
    }

    #[cold]
    fn note_failure(&mut self, now: Time, error: io::Error) {
        let (since, was_announced) =
            self.failure.as_ref().map_or((now, false), |known| (known.since, known.is_announced));
        let is_announced = now - since >= FAILURE_NOTICE_DELAY;
        if is_announced && !was_announced {
            self.outputs.notify(Notice::SendsFailing { cause: error.to_string() });
        }
        let error = Error::io(format!("send on {}", self.address), error);
        self.failure = Some(Failure { since, is_announced, error });
        self.is_failure_lasting = now - since >= self.settings.peer_timeout;
    }

    /// Passes the valid packets that have arrived to `handle`. Returns how much work that was.
    #[inline]
    pub fn receive(
        &mut self,
        mut handle: impl FnMut(SocketAddr, &Packet<'_>, &mut Outputs),
    ) -> usize {
        let mut sink = |from, datagram: &[u8]| {
            let plain = match &mut self.opener {
                Some(opener) => opener.open(datagram, &mut self.outputs.counters),
                None => Some(datagram),
            };
            if let Some(packet) = plain.and_then(|plain| self.outputs.decode(plain)) {
                handle(from, &packet, &mut self.outputs);
            }
        };
        // A welcome is read before the frames that follow it.
        self.port.receive(&mut sink)
            + self.group.as_mut().map_or(0, |group| group.receive(&mut sink))
    }
}

fn unspecified(like: SocketAddr) -> IpAddr {
    if like.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

/// The interface that leads to `address`, or that has it.
fn routed(all: &[Interface], address: SocketAddr) -> Option<&Interface> {
    // Connecting sends nothing, but makes the kernel pick a route and an address of ours.
    let probe = std::net::UdpSocket::bind((unspecified(address), 0)).ok()?;
    probe.connect(address).ok()?;
    let own = probe.local_addr().ok().filter(|_| !address.ip().is_unspecified())?;
    all.iter().find(|interface| interface.address == own.ip())
}

fn least_mtu(socket: &socket2::Socket, interfaces: &[Interface]) -> io::Result<usize> {
    interfaces.iter().try_fold(usize::MAX, |least, interface| {
        Ok(least.min(socket::interface_mtu(socket, &interface.name)?))
    })
}

fn frame_size(channel: &Channel, address: SocketAddr, link_mtu: usize) -> Result<usize> {
    let mtu = channel.options.mtu.unwrap_or(link_mtu.min(DEFAULT_MTU));
    if mtu > link_mtu {
        return Err(channel.error(format!("mtu={mtu} is above the interface's MTU of {link_mtu}")));
    }
    let seal = if channel.options.key_file.is_some() { SEAL_OVERHEAD } else { 0 };
    let headers = seal + if address.is_ipv4() { 28 } else { 48 };
    let least = FRAME_SIZES.start() + headers;
    if mtu < least {
        return Err(channel.error(format!(
            "the interface's MTU of {mtu} is too small: it must be {least} or more"
        )));
    }
    Ok(mtu - headers)
}
