//! The command line.

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Subcommand, ValueEnum};

use super::entrant::{Entrant, Io, Protocol};
use super::sweep::Sweep;
use super::values::{load_capture, parse_address, parse_percent, parse_rate, parse_speed};
use crate::{Api, Idle, Plan, Replay, Workload};

/// Measure latency, throughput and fan-out between test hosts or real ones. Alone, it gives a 20 s tour.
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
    #[arg(long, global = true, value_name = "PERCENT", value_parser = parse_percent)]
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
    /// Measure to a real host that runs `tickwire bench respond`; repeat it for a fan-out
    #[arg(long = "responder", global = true, value_name = "HOST[:PORT]")]
    #[arg(value_parser = parse_address)]
    pub(super) responders: Vec<SocketAddrV4>,
    /// Send the UDP payloads of a pcap or pcapng file, with their own sizes and bursts
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "size")]
    #[arg(value_parser = PathBufValueParser::new().try_map(load_capture))]
    pub(super) capture: Option<Arc<Replay>>,
    /// Take the rate from the capture, times this factor, such as 1x or 100x
    #[arg(long, global = true, value_name = "FACTOR", value_parser = parse_speed)]
    pub(super) speed: Option<f64>,
    /// Run once for each value, as in rate=10k,100k,1M. It varies rate, size, receivers, loss,
    /// io or transport; repeat it for every combination
    #[arg(long = "sweep", global = true, value_name = "WHAT=A,B,...")]
    pub(super) sweeps: Vec<Sweep>,
    /// Exit with status 4 if a p99 is above this, such as 50us
    #[arg(long, global = true, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(super) max_p99: Option<Duration>,
    /// Write a self-contained HTML page with charts
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
    /// Write the latencies as an HdrHistogram log
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) hdr_log: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long, global = true)]
    pub(super) json: bool,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Round trips of a ping-pong or, with --rate, one-way latency of an open loop
    Latency {
        /// Messages a second. Latency counts from each message's scheduled time
        #[arg(long, value_name = "N", value_parser = parse_rate)]
        rate: Option<u64>,
    },
    /// Messages a second from one sender running flat out
    Throughput,
    /// Latency, loss and repairs at each of several receivers
    Fanout {
        /// How many receivers, each on its own host [default: 4, or every --responder]
        #[arg(long, value_name = "N")]
        receivers: Option<usize>,
        /// Messages a second [default: 10k]
        #[arg(long, value_name = "N", value_parser = parse_rate)]
        rate: Option<u64>,
    },
    /// Find the highest rate at which every receiver keeps within --max-p99
    Capacity {
        /// How many receivers [default: 1, or every --responder]
        #[arg(long, value_name = "N")]
        receivers: Option<usize>,
    },
    /// The stalls of this host itself, with no messaging at all
    Jitter,
    /// Be the receiving end of runs that another host starts with --responder
    Respond {
        /// The IPv4 address of this host to listen on. The port is 7471 by default
        #[arg(long, value_name = "ADDRESS[:PORT]", value_parser = parse_address)]
        listen: SocketAddrV4,
        /// Refuse runs that are longer than this
        #[arg(long, value_name = "TIME", default_value = "10m")]
        #[arg(value_parser = humantime::parse_duration)]
        max_duration: Duration,
    },
    /// Compare two results that were saved with --json
    Compare {
        /// The earlier result
        before: PathBuf,
        /// The later result
        after: PathBuf,
        /// Exit with status 4 if a figure is worse by more than this, such as 10%
        #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
        threshold: Option<f64>,
    },
    /// Streaming queues between processes, beside crossbeam's queues and the shm transport
    Queue {
        /// Be the second process, on this queue manager
        #[arg(long, hide = true)]
        peer: Option<PathBuf>,
    },
    /// Persistent puts and the recorder beside plain writes, and seeking in a recording
    Storage(crate::storage::StorageArgs),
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
            size: self.capture.as_ref().map_or(self.size, |capture| capture.mean_size()),
            capture: self.capture.clone(),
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
