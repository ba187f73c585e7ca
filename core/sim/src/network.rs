//! Hosts around one switch. Each has a link to it and a link from it, and each link has faults.

use crate::micros;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;
use tickwire_protocol::Time;
use tickwire_protocol::wire::{Body, Packet};

/// The multicast group that every subscriber joins.
pub const GROUP: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(239, 1, 1, 1)), 5000);
const FIRST_ADDRESS: u32 = Ipv4Addr::new(10, 0, 0, 1).to_bits();
/// What UDP, IP and Ethernet add to a datagram on the wire.
const WIRE_OVERHEAD: usize = 66;
/// The recording holds a sample of this many datagrams, from all times alike.
const RECORDED: usize = 64;

/// One machine. It keeps its address when its process restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(pub(crate) usize);

impl Host {
    /// Its unicast address.
    pub fn address(self) -> SocketAddr {
        (Ipv4Addr::from_bits(FIRST_ADDRESS + self.0 as u32), 5001).into()
    }

    fn at(address: SocketAddr) -> Option<Self> {
        let IpAddr::V4(ip) = address.ip() else { return None };
        Some(Self(ip.to_bits().checked_sub(FIRST_ADDRESS)? as usize))
    }
}

/// One direction between a host and the switch.
#[derive(Clone, Debug)]
pub struct Link {
    /// The chance that a datagram starts a burst of loss.
    pub loss: f64,
    /// How long a burst lasts; zero for one datagram.
    pub burst: Duration,
    /// The chance that a datagram arrives twice.
    pub duplication: f64,
    /// The chance that a datagram is held back, and so overtaken.
    pub reordering: f64,
    /// The longest that a datagram, or its duplicate, is held back.
    pub jitter: Duration,
    /// The time to cross.
    pub delay: Duration,
    /// The speed.
    pub megabits: u64,
    /// Bytes that may wait. Past this an uplink has no room, and a downlink drops.
    pub queue: usize,
    /// Longer datagrams vanish.
    pub longest_datagram: usize,
    /// Nothing crosses before this time.
    pub down_until: Time,
    free_at: Time,
}

impl Default for Link {
    fn default() -> Self {
        Self {
            loss: 0.0,
            burst: Duration::ZERO,
            duplication: 0.0,
            reordering: 0.0,
            jitter: Duration::ZERO,
            delay: micros(10),
            megabits: 10_000,
            queue: 512 << 10,
            longest_datagram: usize::MAX,
            down_until: Time::ZERO,
            free_at: Time::ZERO,
        }
    }
}

impl Link {
    /// Ends the random faults.
    pub fn heal(&mut self) {
        (self.loss, self.duplication, self.reordering) = (0.0, 0.0, 0.0);
    }

    fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_nanos(bytes as u64 * 8000 / self.megabits)
    }

    fn has_room(&self, now: Time) -> bool {
        self.free_at <= now + self.time_for(self.queue)
    }

    /// When the datagram, and its duplicate, reach the far end.
    fn carry(&mut self, now: Time, len: usize, random: &mut fastrand::Rng) -> [Option<Time>; 2] {
        self.free_at = self.free_at.max(now) + self.time_for(len + WIRE_OVERHEAD);
        if now < self.down_until || len > self.longest_datagram {
            return [None; 2];
        }
        if random.f64() < self.loss {
            self.down_until = self.down_until.max(now + self.burst);
            return [None; 2];
        }
        let arrival = self.free_at + self.delay;
        let mut held_back =
            |chance| (random.f64() < chance).then(|| arrival + self.jitter.mul_f64(random.f64()));
        [held_back(self.reordering).or(Some(arrival)), held_back(self.duplication)]
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Datagram {
    pub from: SocketAddr,
    pub to: Host,
    pub bytes: Rc<[u8]>,
}

type Rule = Box<dyn FnMut(Host, &[u8]) -> bool>;

/// The links, and the datagrams that are on their way.
pub struct Network {
    uplinks: Vec<Link>,
    downlinks: Vec<Link>,
    members: Vec<Host>,
    random: fastrand::Rng,
    in_flight: BTreeMap<(Time, u64), Datagram>,
    rule: Option<Rule>,
    arrivals: u64,
    recording: Vec<Datagram>,
    recorded: usize,
    sampler: fastrand::Rng,
    /// Datagrams that hosts have sent.
    pub datagrams: u64,
}

impl Network {
    pub(crate) fn new(random: fastrand::Rng) -> Self {
        Self {
            uplinks: Vec::new(),
            downlinks: Vec::new(),
            members: Vec::new(),
            random,
            in_flight: BTreeMap::new(),
            rule: None,
            arrivals: 0,
            recording: Vec::new(),
            recorded: 0,
            sampler: fastrand::Rng::with_seed(0),
            datagrams: 0,
        }
    }

    pub(crate) fn add_host(&mut self) -> Host {
        self.uplinks.push(Link::default());
        self.downlinks.push(Link::default());
        Host(self.uplinks.len() - 1)
    }

    pub(crate) fn join_group(&mut self, host: Host) {
        if !self.members.contains(&host) {
            self.members.push(host);
        }
    }

    /// The link from `host`. What it loses, every receiver lacks.
    pub fn uplink(&mut self, host: Host) -> &mut Link {
        &mut self.uplinks[host.0]
    }

    /// The link to `host`.
    pub fn downlink(&mut self, host: Host) -> &mut Link {
        &mut self.downlinks[host.0]
    }

    /// Every link.
    pub fn links(&mut self) -> impl Iterator<Item = &mut Link> {
        self.uplinks.iter_mut().chain(&mut self.downlinks)
    }

    /// Shows `rule` each datagram with its sender, and drops those for which it says so.
    pub fn drop_datagrams(&mut self, rule: impl FnMut(Host, &[u8]) -> bool + 'static) {
        self.rule = Some(Box::new(rule));
    }

    /// Like [`Self::drop_datagrams`], for a rule that needs only what a packet says.
    pub fn drop_packets(&mut self, mut rule: impl FnMut(Body<'_>) -> bool + 'static) {
        self.drop_datagrams(move |_, bytes| Packet::decode(bytes).is_ok_and(|p| rule(p.body)));
    }

    /// Makes `bytes` arrive at `to`, past all faults.
    pub fn inject(&mut self, at: Time, from: SocketAddr, to: Host, bytes: Rc<[u8]>) {
        self.arrivals += 1;
        self.in_flight.insert((at, self.arrivals), Datagram { from, to, bytes });
    }

    /// Makes a sample of all that has ever arrived anywhere arrive there again.
    pub fn play_back(&mut self, at: Time) {
        for Datagram { from, to, bytes } in self.recording.clone() {
            self.inject(at, from, to, bytes);
        }
    }

    /// Takes a datagram, unless the host's uplink has no room.
    pub(crate) fn send(&mut self, now: Time, from: Host, to: SocketAddr, bytes: &[u8]) -> bool {
        if !self.uplinks[from.0].has_room(now) {
            return false;
        }
        self.datagrams += 1;
        if self.rule.as_mut().is_some_and(|drops| drops(from, bytes)) {
            return true;
        }
        let bytes = Rc::from(bytes);
        let at_switch = self.uplinks[from.0].carry(now, <[u8]>::len(&bytes), &mut self.random);
        for time in at_switch.into_iter().flatten() {
            if to == GROUP {
                for member in 0..self.members.len() {
                    self.forward(now, time - now, from, self.members[member], &bytes);
                }
            } else if let Some(to) = Host::at(to).filter(|to| to.0 < self.downlinks.len()) {
                self.forward(now, time - now, from, to, &bytes);
            }
        }
        true
    }

    /// The downlink is booked as of `now`, so that a datagram which was held back on its way to
    /// the switch does not hold back those that overtook it.
    fn forward(&mut self, now: Time, so_far: Duration, from: Host, to: Host, bytes: &Rc<[u8]>) {
        let link = &mut self.downlinks[to.0];
        if link.has_room(now) {
            let queued = self.uplinks[from.0].free_at - now;
            for time in link.carry(now, bytes.len(), &mut self.random).into_iter().flatten() {
                // Both queues drain at once, so only the longer of them counts.
                let overlap = queued.min(self.downlinks[to.0].free_at - now);
                self.inject(time + so_far - overlap, from.address(), to, bytes.clone());
            }
        }
    }

    pub(crate) fn next_arrival(&self) -> Time {
        self.in_flight.first_key_value().map_or(Time::NEVER, |(&(time, _), _)| time)
    }

    pub(crate) fn pop_arrival(&mut self) -> Option<Datagram> {
        let (_, datagram) = self.in_flight.pop_first()?;
        self.recorded += 1;
        if self.recording.len() < RECORDED {
            self.recording.push(datagram.clone());
        } else if let Some(place) = self.recording.get_mut(self.sampler.usize(..self.recorded)) {
            *place = datagram.clone();
        }
        Some(datagram)
    }
}
