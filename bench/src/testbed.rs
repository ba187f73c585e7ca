//! Where the ends of a run live: their hosts, addresses and cores.

use std::net::SocketAddrV4;

use anyhow::{Result, ensure};
use serde::Serialize;
use tickwire_hosts::Network;

use crate::progress::Progress;
use crate::stage::{Ground, Stage};
use crate::{Idle, Machine, Plan, Reach, Setting, Transport, Workload};

/// Where runs take place.
#[derive(Debug)]
pub struct Testbed {
    /// Why there are no test hosts, if they were wanted and there are none.
    refusal: Option<String>,
    pub(crate) responders: Vec<SocketAddrV4>,
    /// Those that the process may use, in the order in which they are taken.
    pub(crate) cores: Vec<usize>,
    pub(crate) machine: Machine,
    pub(crate) progress: Progress,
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
    /// This host, and others that each run a responder.
    Responders,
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

    /// Uses real hosts, each running `tickwire bench respond`. A run takes as many as it has
    /// receivers, from the first on.
    pub fn with_responders(responders: Vec<SocketAddrV4>) -> Self {
        Self { responders, ..Self::new(None) }
    }

    fn new(refusal: Option<String>) -> Self {
        // Highest first, since the lowest cores tend to take the machine's interrupts.
        let allowed = core_affinity::get_core_ids().unwrap_or_default();
        let cores: Vec<_> = allowed.iter().rev().map(|core| core.id).collect();
        let machine = Machine::survey(cores.len());
        Self { refusal, responders: Vec::new(), cores, machine, progress: Progress::default() }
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
    ) -> Result<(Stage<'a>, Setting)> {
        let ends = plan.workload.receivers() + 1;
        let (hosts, network) = self.connect(plan, transport, ends)?;
        let threads = ends * transport.threads_per_end();
        let setting = self.setting(plan, hosts, threads, threads <= self.cores.len());
        let cores = if setting.pinned { &self.cores[..threads] } else { &[] };
        let cores = cores.chunks(transport.threads_per_end()).map(<[_]>::to_vec).collect();
        let ground = network.map_or(Ground::Local, Ground::Network);
        Ok((Stage { plan, ground, idle: setting.idle, cores, salt: fastrand::u32(..) }, setting))
    }

    /// The conditions of a run that has `threads` busy on this machine.
    pub(crate) fn setting(
        &self,
        plan: &Plan,
        hosts: Hosts,
        threads: usize,
        cores_suffice: bool,
    ) -> Setting {
        let idle = plan.idle.unwrap_or(if cores_suffice { Idle::Spin } else { Idle::Block });
        Setting {
            hosts,
            offload: match hosts {
                Hosts::VethPair | Hosts::Bridge => Some(plan.offload == Some(true)),
                Hosts::Loopback => Some(true),
                Hosts::SharedMemory | Hosts::Responders => None,
            },
            loss: plan.loss,
            idle,
            pinned: cores_suffice && idle == Idle::Spin,
            threads,
            capture: plan.capture.as_ref().map(|capture| capture.name().to_owned()),
            machine: self.machine.clone(),
            responders: Vec::new(),
        }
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
