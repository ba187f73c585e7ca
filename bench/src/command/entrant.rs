//! A contender as the command line describes it.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use crate::{Api, Contender, Plan, Scheme, Tickwire, Udp, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Protocol {
    /// Reliable multicast
    Rmm,
    /// Reliable unicast
    Rum,
    /// Shared memory
    Shm,
    /// The floor: bare UDP with no reliability, unicast except in a fan-out
    Udp,
    /// The floor, always multicast
    UdpMulticast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Io {
    Sockets,
    Uring,
    Xdp,
    Auto,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entrant {
    pub(super) protocol: Protocol,
    pub(super) io: Option<Io>,
    pub(super) api: Api,
    pub(super) idle_groups: u16,
    pub(super) options: Vec<String>,
}

impl Entrant {
    /// The same entrant on another protocol, without the settings that mean nothing there.
    pub(super) fn on(&self, protocol: Protocol) -> Self {
        let mut other = Self { protocol, ..self.clone() };
        if protocol != Protocol::Rmm {
            other.idle_groups = 0;
        }
        if !matches!(protocol, Protocol::Rmm | Protocol::Rum) {
            other.io = None;
        }
        if matches!(protocol, Protocol::Udp | Protocol::UdpMulticast) {
            other.api = Api::Inline;
            other.options.clear();
        }
        other
    }

    /// The entrant that differs from this one by words such as `rum+uring`.
    pub(super) fn rival(&self, differences: &str) -> Result<Self> {
        let mut rival = self.clone();
        for word in differences.split('+') {
            if let Ok(protocol) = Protocol::from_str(word, true) {
                rival = rival.on(protocol);
            } else if let Ok(io) = Io::from_str(word, true) {
                rival.io = Some(io);
            } else if let Ok(api) = Api::from_str(word, true) {
                rival.api = api;
            } else {
                bail!("--against: {word:?} is no value of --transport, --io or --api");
            }
        }
        Ok(rival)
    }

    /// Refuses settings that the protocol would have to ignore.
    pub(super) fn contender(&self, plan: &Plan) -> Result<Box<dyn Contender>> {
        let usable = self.on(self.protocol);
        let is_floor = matches!(self.protocol, Protocol::Udp | Protocol::UdpMulticast);
        let floor_on_sockets = is_floor && matches!(self.io, Some(Io::Sockets | Io::Auto));
        ensure!(usable.io == self.io || floor_on_sockets, "--io applies only to rmm and rum");
        ensure!(usable.idle_groups == self.idle_groups, "--idle-groups applies only to rmm");
        ensure!(usable.api == self.api, "--api does not apply to bare UDP");
        ensure!(usable.options == self.options, "--option does not apply to bare UDP");
        ensure!(
            !is_floor || plan.capture.is_none(),
            "--capture does not apply to bare UDP, which carries messages of one size"
        );
        ensure!(
            self.protocol != Protocol::Shm || (plan.loss == 0.0 && plan.offload.is_none()),
            "--loss and --offload need a network, and shm has none"
        );

        let is_fanout = matches!(plan.workload, Workload::Fanout { .. });
        Ok(match self.protocol {
            Protocol::Udp if !is_fanout => Box::new(Udp::Unicast),
            Protocol::Udp | Protocol::UdpMulticast => Box::new(Udp::Multicast),
            Protocol::Rmm => Box::new(self.library(Scheme::Rmm)?),
            Protocol::Rum => Box::new(self.library(Scheme::Rum)?),
            Protocol::Shm => Box::new(self.library(Scheme::Shm)?),
        })
    }

    pub(super) fn channel_options(&self) -> Vec<String> {
        let io = self.io.map(|io| format!("io={io:?}").to_lowercase());
        io.into_iter().chain(self.options.clone()).collect()
    }

    fn library(&self, scheme: Scheme) -> Result<Tickwire> {
        let options = self.channel_options();
        let library = Tickwire { scheme, api: self.api, options, idle_groups: self.idle_groups };
        library.check()?;
        Ok(library)
    }
}
