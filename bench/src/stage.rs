//! The hosts, addresses and cores of one run.

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result, ensure};
use tickwire_hosts::{Host, Network};

use crate::{Idle, Plan, Role, Route, Seat, Transport};

/// What lies between the ends.
pub(crate) enum Ground {
    /// Test hosts. The sender has the first.
    Network(Network),
    /// This machine's `lo`, or its memory.
    Local,
    /// A real network, of which this process holds one end.
    Real {
        sender: Ipv4Addr,
        /// This process's own address if it receives, or else the first responder's.
        receiver: Ipv4Addr,
        /// The first of the [`PORTS`] that the run may use.
        port: u16,
    },
}

/// How many consecutive UDP ports a run uses.
pub(crate) const PORTS: u16 = 4;

pub(crate) struct Stage<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) ground: Ground,
    pub(crate) idle: Idle,
    /// For each end in this process, its own core and then its spare ones. Empty if the run does
    /// not pin.
    pub(crate) cores: Vec<Vec<usize>>,
    /// Keeps apart runs that share a network or memory.
    pub(crate) salt: u32,
}

impl Stage<'_> {
    /// Moves the calling thread to its host and core, and opens its end there.
    pub(crate) fn take_seat<T: Transport>(&self, role: Role, transport: &T) -> Result<T::End> {
        let place = match role {
            Role::Sender => 0,
            Role::Receiver(index) => index + 1,
        };
        self.host(place).inspect(|host| host.enter());
        let is_alone = matches!(self.ground, Ground::Real { .. });
        let cores =
            self.cores.get(if is_alone { 0 } else { place }).and_then(|cores| cores.split_first());
        let address = self.address(place);
        let interface = match self.ground {
            Ground::Network(_) => "eth0".to_owned(),
            Ground::Local => "lo".to_owned(),
            Ground::Real { .. } => address.to_string(),
        };
        let end = transport.open(&Seat {
            plan: self.plan,
            role,
            forward: self.route(0, 1),
            back: self.route(1, 0),
            interface: &interface,
            address,
            ttl: (!address.is_loopback()).into(),
            own_loss: if self.host(place).is_some() { 0.0 } else { self.plan.loss },
            idle: self.idle,
            spare_cores: cores.map(|(_, spare)| spare.to_vec()).unwrap_or_default(),
        })?;
        // Pinning comes last, or the transport's own threads would inherit this core.
        if let Some((&id, _)) = cores {
            let pinned = core_affinity::set_for_current(core_affinity::CoreId { id });
            ensure!(pinned, "cannot pin a thread to core {id}; try --idle block");
        }
        Ok(end)
    }

    /// The kernel's count of packets that have left the sender's interface.
    pub(crate) fn packets_from_sender(&self) -> Result<Option<u64>> {
        const TRANSMITTED_PACKETS: usize = 9;
        let Some(host) = self.host(0) else { return Ok(None) };
        let table = host.run(|| fs::read_to_string("/proc/thread-self/net/dev"))?;
        let columns = table.lines().find_map(|line| line.trim_start().strip_prefix("eth0:"));
        let count = columns.and_then(|columns| columns.split_whitespace().nth(TRANSMITTED_PACKETS));
        Ok(Some(count.context("the kernel lists no eth0 in the sender's host")?.parse()?))
    }

    fn host(&self, place: usize) -> Option<&Host> {
        match &self.ground {
            Ground::Network(network) => Some(&network[place]),
            Ground::Local | Ground::Real { .. } => None,
        }
    }

    fn address(&self, place: usize) -> Ipv4Addr {
        match self.ground {
            Ground::Real { sender, .. } if place == 0 => sender,
            Ground::Real { receiver, .. } => receiver,
            _ => self.host(place).map_or(Ipv4Addr::LOCALHOST, Host::ipv4),
        }
    }

    fn route(&self, direction: u8, destination: usize) -> Route {
        let first_port = match self.ground {
            Ground::Real { port, .. } => port,
            // Below the range from which the kernel hands out ports.
            _ => 20_000 + (self.salt % 3_000) as u16 * PORTS,
        };
        let port = first_port + u16::from(direction) * 2;
        let group = Ipv4Addr::new(239, 255, (self.salt >> 24) as u8, 1 + direction * 2);
        Route {
            group: SocketAddrV4::new(group, port),
            unicast: SocketAddrV4::new(self.address(destination), port + 1),
            name: format!("bench-{:08x}-{direction}", self.salt),
        }
    }
}
