//! Tickwire topics: publishers and subscribers.
//!
//! [`Publisher`] and [`Subscriber`] are handles on a background loop. Their namesakes in [`inline`]
//! are driven by the application's own thread. Each of the four has a network side and a
//! shared-memory side. Shared memory needs no repairs, so its handles use the ring directly.

#![forbid(unsafe_code)]

/// Evaluates an expression on whichever side an endpoint has. The enum must be in scope as `Side`.
macro_rules! either {
    ($side:expr, $it:ident => $action:expr) => {
        match $side {
            Side::Network($it) => $action,
            Side::Memory($it) => $action,
        }
    };
}

mod background;
pub mod inline;
mod memory;
mod merge;
mod network;
mod publisher;
mod route;
mod subscriber;

pub use publisher::{Claim, Publisher};
pub use route::{Route, Topic};
pub use subscriber::Subscriber;

use std::ops::Range;
use tickwire_reactor::{Channel, Error};

/// The channel for programs that name none. It stays on this host, and within this user.
pub const DEFAULT_CHANNEL: &str = "shm://default";

fn too_few_subscribers(channel: &Channel, wanted: usize, found: usize) -> Error {
    Error::TimedOut(format!("{wanted} subscribers on {channel}: {found} joined"))
}

fn covers(run: &Range<u64>, wanted: &Range<u64>) -> bool {
    wanted.is_empty() || (run.start <= wanted.start && wanted.end <= run.end)
}
