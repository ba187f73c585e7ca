//! A seeded, deterministic simulator over the real reliability engine.
//!
//! A [`World`] holds hosts on a faulty [`Network`], and a clock that jumps to the next deadline.
//! Each host runs a [`Publisher`], a [`Subscriber`] or an [`Endpoint`], and all that they send and
//! deliver is checked against a [`Ledger`]. A broken promise is a panic. [`run_seed`] builds a
//! whole world, with its faults, from one number.

mod endpoint;
mod ledger;
mod network;
mod publisher;
mod seed;
mod subscriber;
mod workload;
mod world;

pub use endpoint::Endpoint;
pub use ledger::{Ledger, Reading, Record, SourceState};
pub use network::{GROUP, Host, Link, Network};
pub use publisher::Publisher;
pub use seed::{Outcome, run_seed};
pub use subscriber::Subscriber;
pub use workload::{Appetite, Workload};
pub use world::{Node, Turn, World};

use std::time::Duration;

/// That many microseconds.
pub const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

/// That many milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}
