//! What to measure.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tickwire_hosts::Network;

use crate::Replay;

/// The pattern of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "workload")]
pub enum Workload {
    /// One message at a time, there and back.
    PingPong,
    /// Messages leave on a fixed schedule, whatever became of the earlier ones.
    OpenLoop {
        /// Messages a second.
        rate: u64,
    },
    /// One sender, as fast as the transport accepts.
    Throughput,
    /// An open loop to several receivers, across a bridge.
    Fanout {
        /// How many receivers, each on a host of its own. A report lists them instead.
        #[serde(skip)]
        receivers: usize,
        /// Messages a second.
        rate: u64,
    },
}

impl Workload {
    /// How many ends receive.
    pub fn receivers(self) -> usize {
        match self {
            Self::Fanout { receivers, .. } => receivers,
            _ => 1,
        }
    }

    /// Messages a second, if the workload keeps to a schedule.
    pub fn rate(self) -> Option<u64> {
        match self {
            Self::OpenLoop { rate } | Self::Fanout { rate, .. } => Some(rate),
            Self::PingPong | Self::Throughput => None,
        }
    }
}

/// What a thread does when it has no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Idle {
    /// Poll without pause.
    Spin,
    /// Sleep until there is work.
    Block,
}

/// One run's workload and conditions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The pattern of traffic.
    pub workload: Workload,
    /// Bytes in each message or, with a capture, in the mean one.
    pub size: usize,
    /// Messages to send in a cycle, with their own sizes and spacing.
    pub capture: Option<Arc<Replay>>,
    /// How long to measure, after the warm-up.
    pub duration: Duration,
    /// The fraction of datagrams that each host drops on arrival.
    pub loss: f64,
    /// Whether a segmented send crosses the link whole. `None` is off, wherever it can be set.
    pub offload: Option<bool>,
    /// `None` spins if every thread can have a core, and blocks otherwise.
    pub idle: Option<Idle>,
}

impl Plan {
    /// A message holds at least its sequence number.
    pub(crate) const MIN_SIZE: usize = size_of::<u64>();
    const MAX_SIZE: usize = 16 << 20;
    pub(crate) const MAX_RATE: u64 = 1_000_000_000;
    const MAX_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);

    /// Two seconds of 120-byte messages on a link without loss.
    pub fn new(workload: Workload) -> Self {
        let duration = Duration::from_secs(2);
        Self { workload, size: 120, capture: None, duration, loss: 0.0, offload: None, idle: None }
    }

    /// Refuses a plan that cannot be run, naming the option at fault.
    pub fn check(&self) -> Result<()> {
        let (min_size, max_size) = (Self::MIN_SIZE, Self::MAX_SIZE);
        ensure!(
            (min_size..=max_size).contains(&self.size),
            "--size must be from {min_size} bytes (the sequence number) to {max_size}"
        );
        ensure!(
            !self.duration.is_zero() && self.duration <= Self::MAX_DURATION,
            "--duration must be above zero and at most a week"
        );
        ensure!((0.0..1.0).contains(&self.loss), "--loss must be at least 0% and below 100%");
        ensure!(
            self.workload.rate().is_none_or(|rate| (1..=Self::MAX_RATE).contains(&rate)),
            "--rate must be from 1 to {} messages a second",
            Self::MAX_RATE
        );
        ensure!(
            (1..Network::MAX_HOSTS).contains(&self.workload.receivers()),
            "--receivers must be from 1 to {}",
            Network::MAX_HOSTS - 1
        );
        self.capture.as_deref().map_or(Ok(()), Replay::check)
    }

    /// Long enough to touch the buffers, open the windows and measure the round trip.
    pub(crate) fn warm_up(&self) -> Duration {
        (self.duration / 4).min(Duration::from_millis(200))
    }
}
