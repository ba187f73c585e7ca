//! Where the ends of a run live: their hosts, addresses and cores.

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tickwire_hosts::{Host, Network};

use crate::{Idle, Plan, Reach, Role, Route, Seat, Setting, Transport, Workload};

/// What this machine offers to runs.
#[derive(Debug)]
pub struct Testbed {
    /// Why there are no test hosts, if there are none.
    refusal: Option<String>,
    cores: Vec<usize>,
}

/// The hosts that a run really used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Hosts {
    /// Two network namespaces joined by a veth pair.
    VethPair,
    /// A network namespace for each end, on a bridge.
    Bridge,
    /// The machine's `lo`, with TTL 0, because namespaces are forbidden.
    Loopback,
    /// One host and no network.
    SharedMemory,
}

impl Testbed {
    /// Gains the right to make test hosts if the system allows it, and settles for `lo` if not.
    /// Call it before the process starts any thread.
    pub fn detect() -> Self {
        let trial = tickwire_hosts::gain_privileges().and_then(|()| Network::pair());
        Self::new(trial.err().map(|error| error.to_string()))
    }

    /// Uses `lo` in the calling thread's network, whatever the system allows.
    pub fn loopback() -> Self {
        Self::new(Some("test hosts were not asked for".to_owned()))
    }

    fn new(refusal: Option<String>) -> Self {
        // Highest first, since the lowest cores tend to take the machine's interrupts.
        let allowed = core_affinity::get_core_ids().unwrap_or_default();
        Self { refusal, cores: allowed.iter().rev().map(|core| core.id).collect() }
    }

    /// Why runs fall back to `lo`, if they do.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// Makes fresh hosts for one run.
    pub(crate) fn stage<'a>(
        &self,
        plan: &'a Plan,
        transport: &impl Transport,
    ) -> Result<Stage<'a>> {
        let ends = plan.workload.receivers() + 1;
        let (hosts, network) = self.connect(plan, transport, ends)?;
        let threads = ends * transport.threads_per_end();
        let cores_suffice = threads <= self.cores.len();
        let idle = plan.idle.unwrap_or(if cores_suffice { Idle::Spin } else { Idle::Block });
        let pinned = cores_suffice && idle == Idle::Spin;
        let cores = if pinned { &self.cores[..threads] } else { &[] };

        let setting = Setting {
            hosts,
            offload: match hosts {
                Hosts::VethPair | Hosts::Bridge => Some(plan.offload == Some(true)),
                Hosts::Loopback => Some(true),
                Hosts::SharedMemory => None,
            },
            loss: plan.loss,
            idle,
            pinned,
            threads,
            cores: self.cores.len(),
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        };
        let cores = cores.chunks(transport.threads_per_end()).map(<[_]>::to_vec).collect();
        Ok(Stage { plan, network, cores, salt: fastrand::u32(..), setting })
    }

    fn connect(
        &self,
        plan: &Plan,
        transport: &impl Transport,
        ends: usize,
    ) -> Result<(Hosts, Option<Network>)> {
        if transport.reach() == Reach::Memory {
            ensure!(plan.loss == 0.0, "--loss needs a network, and shared memory has none");
            return Ok((Hosts::SharedMemory, None));
        }
        if let Some(refusal) = &self.refusal {
            let can_lose = transport.can_inject_loss();
            ensure!(plan.loss == 0.0 || can_lose, "--loss needs test hosts: {refusal}");
            ensure!(plan.offload != Some(false), "--offload off needs test hosts: {refusal}");
            return Ok((Hosts::Loopback, None));
        }
        let (hosts, network) = match plan.workload {
            Workload::Fanout { .. } => (Hosts::Bridge, Network::bridged(ends)?),
            _ => (Hosts::VethPair, Network::pair()?),
        };
        if plan.offload != Some(true) {
            network.set_segmentation_offload(false)?;
        }
        if plan.loss > 0.0 {
            network.set_udp_loss(plan.loss)?;
        }
        Ok((hosts, Some(network)))
    }
}

/// The hosts and cores of one run. The sender has the first of each.
pub(crate) struct Stage<'a> {
    plan: &'a Plan,
    network: Option<Network>,
    /// For each end, its own core and then its spare ones. Empty if the run does not pin.
    cores: Vec<Vec<usize>>,
    /// Keeps apart runs that share `lo` or shared memory.
    salt: u32,
    pub(crate) setting: Setting,
}

impl Stage<'_> {
    /// Moves the calling thread to its host and core, and opens its end there.
    pub(crate) fn take_seat<T: Transport>(&self, role: Role, transport: &T) -> Result<T::End> {
        let place = match role {
            Role::Sender => 0,
            Role::Receiver(index) => index + 1,
        };
        self.host(place).inspect(|host| host.enter());
        let cores = self.cores.get(place).and_then(|cores| cores.split_first());
        let end = transport.open(&Seat {
            plan: self.plan,
            role,
            forward: self.route(0, 1),
            back: self.route(1, 0),
            interface: if self.network.is_some() { "eth0" } else { "lo" },
            address: self.address(place),
            ttl: self.network.is_some().into(),
            own_loss: if self.network.is_some() { 0.0 } else { self.plan.loss },
            idle: self.setting.idle,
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
        self.network.as_ref().map(|network| &network[place])
    }

    fn address(&self, place: usize) -> Ipv4Addr {
        self.host(place).map_or(Ipv4Addr::LOCALHOST, Host::ipv4)
    }

    fn route(&self, direction: u8, destination: usize) -> Route {
        // Below the range from which the kernel hands out ports.
        let port = 20_000 + (self.salt % 3_000) as u16 * 4 + u16::from(direction) * 2;
        let group = Ipv4Addr::new(239, 255, (self.salt >> 24) as u8, 1 + direction * 2);
        Route {
            group: SocketAddrV4::new(group, port),
            unicast: SocketAddrV4::new(self.address(destination), port + 1),
            name: format!("bench-{:08x}-{direction}", self.salt),
        }
    }
}
