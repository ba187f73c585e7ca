//! A seeded, deterministic simulator over the real reliability engine.
//!
//! A [`World`] holds hosts on a faulty [`Network`], and a clock that jumps to the next deadline.
//! Each host runs a [`Publisher`], a [`Subscriber`] or an [`Endpoint`], and all that they send and
//! deliver is checked against a [`Ledger`]. A broken promise is a panic. [`run_seed`] builds a
//! whole world, with its faults, from one number.
//!
//! ```
//! use tickwire_sim::{Publisher, Subscriber, Workload, World, millis};
//!
//! let mut world = World::new(1);
//! let subscriber = world.add(Subscriber::default());
//! world.add(Publisher::new(1, Workload::flat_out(1000, 120)));
//! world.network.downlink(subscriber).loss = 0.3;
//! world.settle(millis(1000));
//! assert_eq!(world.ledger.delivered(subscriber), 1000);
//! ```

mod cipher;
mod endpoint;
mod failover;
mod filters;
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
