//! Runs between real hosts.
//!
//! The sender holds a TCP connection to a responder on each receiving host. It carries the order
//! for the run, the cues that ends in one process share through memory, and the results. It is
//! silent while a measurement is under way.

mod clock;
mod line;
mod responder;
mod sender;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::responder::Responder;
pub(crate) use self::sender::measure;
use crate::latency::Samples;
use crate::workload::{Milestone, Totals};
use crate::{Idle, Machine, Plan, RepairCounts, Tickwire, Udp};

pub(crate) const DEFAULT_PORT: u16 = 7471;
/// Changes with any message below, or with what the workloads put on the wire.
const VERSION: u32 = 1;
/// What a run may take beyond its duration: connecting, warming up, repairing and closing.
const OVERTIME: Duration = Duration::from_secs(90);

/// A transport that a responder can open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Recipe {
    /// The floor.
    Udp(Udp),
    /// The library.
    Tickwire(Tickwire),
}

/// It names no address: a responder takes both ends' from the connection.
#[derive(Debug, Serialize, Deserialize)]
struct Order {
    recipe: Recipe,
    plan: Plan,
    idle: Idle,
    /// If the run pins, which of the cores in its greeting the responder takes.
    cores: Option<Vec<usize>>,
    salt: u32,
}

/// From the sender. Times are nanoseconds on the responder's clock.
#[derive(Debug, Serialize, Deserialize)]
enum Request {
    Order(Box<Order>),
    Time,
    /// Open your end.
    Go,
    Start(u64),
    Total(u64),
    /// Every receiver has finished.
    Dismiss,
}

/// From a responder.
#[derive(Debug, Serialize, Deserialize)]
enum Reply {
    Version(u32),
    Greeting { machine: Box<Machine>, boot_id: Option<String>, cores: Vec<usize> },
    Accepted,
    Time(u64),
    Reached(Milestone),
    Done { io: String, reception: Option<Reception> },
    Failed(String),
}

/// What a responder received. An echoing one reports none.
#[derive(Debug, Serialize, Deserialize)]
struct Reception {
    totals: Totals,
    samples: Option<Samples>,
    counts: Option<RepairCounts>,
    last_arrival: u64,
}
