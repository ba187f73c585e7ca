//! What a run found. These types are also the JSON output.

use std::net::SocketAddrV4;

use serde::Serialize;

use crate::{Hosts, Idle, Latency, Machine, RepairCounts, Workload};

/// The result of one run. It covers the measured time only, not the warm-up.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The pattern of traffic.
    #[serde(flatten)]
    pub workload: Workload,
    /// The transport's name.
    pub transport: String,
    /// The back end that really ran.
    pub io: String,
    /// Why it did, and in what mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub io_reason: Option<String>,
    /// Whatever else set the contender apart.
    pub variant: Vec<String>,
    /// Whether the transport promises every message.
    pub reliable: bool,
    /// Bytes in each message.
    pub size: usize,
    /// The conditions that really applied.
    #[serde(flatten)]
    pub setting: Setting,
    /// From the first send to the last arrival.
    pub seconds: f64,
    /// Messages that the transport accepted.
    pub sent: u64,
    /// Messages that arrived in order, at the receiver that got fewest. In a ping-pong, echoes.
    pub received: u64,
    /// `sent` less `received`.
    pub lost: u64,
    /// Arrivals, at any receiver, that were repeated, out of order or of the wrong size.
    pub invalid: u64,
    /// `received` over `seconds`.
    pub msgs_per_sec: u64,
    /// All receivers' samples together. A throughput run takes none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ns: Option<Latency>,
    /// What the sender put on the link.
    pub sender: SenderReport,
    /// A row for each receiver. A ping-pong has none.
    pub receivers: Vec<ReceiverReport>,
}

impl Report {
    /// Whether a transport that promises every message, once and in order, failed to deliver that.
    pub fn broke_promise(&self) -> bool {
        self.reliable && self.lost + self.invalid > 0
    }

    /// Each receiver's latency, or that of the round trips.
    pub(crate) fn latencies(&self) -> impl Iterator<Item = &Latency> {
        let whole = self.latency_ns.iter().filter(|_| self.receivers.is_empty());
        whole.chain(self.receivers.iter().filter_map(|each| each.latency_ns.as_ref()))
    }

    /// What the receiver with that index is called: its address, or its number.
    pub(crate) fn receiver_name(&self, index: usize) -> String {
        let responder = self.setting.responders.get(index);
        responder.map_or(format!("receiver {}", index + 1), |each| each.address.ip().to_string())
    }

    /// The transport, back end and variant, in a few words.
    pub fn contender(&self) -> String {
        let io = (self.io != self.transport).then_some(&self.io);
        let words = [&self.transport].into_iter().chain(io).chain(&self.variant);
        words.map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}

/// The conditions of a run.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    /// Where the ends ran.
    pub hosts: Hosts,
    /// Whether segmented sends crossed the link whole. `None` without a link.
    pub offload: Option<bool>,
    /// The fraction of datagrams that each host dropped.
    pub loss: f64,
    /// How threads idled.
    pub idle: Idle,
    /// Whether each thread had a core to itself.
    pub pinned: bool,
    /// Busy threads, over all ends on this machine.
    pub threads: usize,
    /// The name of the capture that gave the messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capture: Option<String>,
    /// The sender's machine.
    #[serde(flatten)]
    pub machine: Machine,
    /// The real hosts that received, in the order of the receivers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub responders: Vec<ResponderReport>,
}

/// A real host that took part.
#[derive(Clone, Debug, Serialize)]
pub struct ResponderReport {
    /// Where it listens.
    pub address: SocketAddrV4,
    /// The back end that really ran there.
    pub io: String,
    /// Its machine.
    #[serde(flatten)]
    pub machine: Machine,
}

/// What the sender put on the link.
#[derive(Clone, Debug, Serialize)]
pub struct SenderReport {
    /// The transport's own counts.
    #[serde(flatten)]
    pub counts: Option<RepairCounts>,
    /// The kernel's count of all packets that left the sender's host, of whatever kind.
    pub packets: Option<u64>,
    /// Frames that at least one receiver lost, as expected from the loss that was injected.
    pub frames_anyone_lost: Option<u64>,
    /// Repairs sent for each of those.
    pub repairs_per_lost_frame: Option<f64>,
}

impl SenderReport {
    pub(crate) fn new(
        counts: Option<RepairCounts>,
        packets: Option<u64>,
        loss: f64,
        receivers: usize,
    ) -> Self {
        // Hosts drop independently. The transport's own idea of what was lost is not used, since
        // a needless NACK would then excuse a needless repair.
        let lost_by_anyone = 1.0 - (1.0 - loss).powi(receivers as i32);
        let frames_anyone_lost =
            counts.map(|counts| (counts.frames as f64 * lost_by_anyone).round() as u64);
        let repairs_per_lost_frame = counts
            .zip(frames_anyone_lost.filter(|&lost| lost > 0))
            .map(|(counts, lost)| counts.repairs as f64 / lost as f64);
        Self { counts, packets, frames_anyone_lost, repairs_per_lost_frame }
    }
}

/// What one receiver saw.
#[derive(Clone, Debug, Serialize)]
pub struct ReceiverReport {
    /// Messages that arrived in order.
    pub received: u64,
    /// Messages that were sent and did not.
    pub lost: u64,
    /// The transport's own counts.
    #[serde(flatten)]
    pub counts: Option<RepairCounts>,
    /// This receiver's samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ns: Option<Latency>,
}
