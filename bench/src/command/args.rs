//! The command line.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Subcommand, ValueEnum};

use super::entrant::{Entrant, Io, Protocol};
use crate::{Api, Idle, Plan, Workload};

/// Measure latency, throughput and fan-out between test hosts. Alone, it gives a 20 s tour.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    pub(super) command: Option<Command>,

    /// What carries the messages [default: rmm; the tour tries each]
    #[arg(long, global = true, value_enum)]
    pub(super) transport: Option<Protocol>,
    /// The I/O back end of rmm and rum [default: the library's]
    #[arg(long, global = true, value_enum)]
    io: Option<Io>,
    /// Poll the library from the measuring thread, or use its background thread
    #[arg(long, global = true, value_enum, default_value = "inline")]
    api: Api,
    /// Bytes in each message
    #[arg(long, global = true, value_name = "BYTES", default_value_t = 120)]
    size: usize,
    /// Datagrams that each host drops at random, such as 1%
    #[arg(long, global = true, value_name = "PERCENT", value_parser = parse_loss)]
    pub(super) loss: Option<f64>,
    /// How long to measure each run [default: 2s]
    #[arg(long, global = true, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(super) duration: Option<Duration>,
    /// Whether a batch crosses the test link whole, or as real datagrams [default: off]
    #[arg(long, global = true, value_enum)]
    pub(super) offload: Option<Switch>,
    /// How threads wait [default: spin if each can have a core, else block]
    #[arg(long, global = true, value_enum)]
    idle: Option<Idle>,
    /// Hold this many silent multicast groups open at each end (rmm only)
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    idle_groups: u16,
    /// Add an option to the channel string; may be repeated
    #[arg(long = "option", global = true, value_name = "KEY=VALUE")]
    options: Vec<String>,
    /// Run in turn with a rival and print ratios. Name what differs: a transport, a back end or
    /// an API, or several joined by +, such as udp or rum+uring; may be repeated
    #[arg(long, global = true, value_name = "RIVAL")]
    pub(super) against: Vec<String>,
    /// How many times to run each rival
    #[arg(long, global = true, value_name = "N", default_value_t = 5, requires = "against")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) pairs: u16,
    /// Print one JSON object
    #[arg(long, global = true)]
    pub(super) json: bool,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Round trips of a ping-pong or, with --rate, one-way latency of an open loop
    Latency {
        /// Messages a second. Latency counts from each message's scheduled time
        #[arg(long, value_name = "N")]
        rate: Option<u64>,
    },
    /// Messages a second from one sender running flat out
    Throughput,
    /// Latency, loss and repairs at each of several receivers
    Fanout {
        /// How many receivers, each on its own test host
        #[arg(long, value_name = "N", default_value_t = 4)]
        receivers: usize,
        /// Messages a second
        #[arg(long, value_name = "N", default_value_t = 10_000)]
        rate: u64,
    },
    /// Streaming queues between processes, beside crossbeam's queues and the shm transport
    Queue {
        /// Be the second process, on this queue manager
        #[arg(long, hide = true)]
        peer: Option<std::path::PathBuf>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Switch {
    On,
    Off,
}

impl Args {
    pub(super) fn plan(&self, workload: Workload) -> Plan {
        let default = Plan::new(workload);
        Plan {
            size: self.size,
            duration: self.duration.unwrap_or(default.duration),
            loss: self.loss.unwrap_or(default.loss),
            offload: self.offload.map(|switch| switch == Switch::On),
            idle: self.idle,
            ..default
        }
    }

    pub(super) fn entrant(&self) -> Entrant {
        Entrant {
            protocol: self.transport.unwrap_or(Protocol::Rmm),
            io: self.io,
            api: self.api,
            idle_groups: self.idle_groups,
            options: self.options.clone(),
        }
    }
}

/// A bare number is refused unless it is zero, since 0.5 could mean 0.5% or 50%.
fn parse_loss(text: &str) -> Result<f64> {
    let number = text.trim_end_matches('%').trim();
    let percent: f64 = number.parse().ok().context("write a percentage, such as 1% or 0.1%")?;
    if percent != 0.0 && !text.ends_with('%') {
        bail!("write a percentage with its sign, such as 1% or 0.1%");
    }
    Ok(percent / 100.0)
}
