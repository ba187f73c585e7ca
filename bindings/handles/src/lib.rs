//! The handles that Tickwire's C and Java bindings share.
//!
//! Those languages have no borrow checker, so these handles check at run time what Rust checks at
//! compile time. They also give inline and background endpoints one shape: the [`Loop`] that an
//! endpoint is opened on decides which it is.

#![forbid(unsafe_code)]

/// Evaluates an expression on whichever side an endpoint has. The enum must be in scope as `Side`.
macro_rules! either {
    ($side:expr, $it:ident => $action:expr) => {
        match $side {
            Side::Inline($it) => $action,
            Side::Background($it) => $action,
        }
    };
}

mod error;
mod event;
mod event_loop;
mod link;
mod publisher;
mod queue;
mod session;
mod slot;
mod subscriber;

pub use error::{Error, Kind, Result};
pub use event::{Event, Handler, Origin, What, c_text};
pub use event_loop::Loop;
pub use link::Link;
pub use publisher::{Publisher, Route};
pub use queue::Queue;
pub use session::{Get, Session, mqsc};
pub use subscriber::Subscriber;

use std::time::Duration;
use tickwire::{Counters, Idle, Notice};

/// What every endpoint tells of itself.
pub trait Monitored {
    /// The totals so far.
    fn counters(&self) -> Result<Counters>;

    /// The oldest notice that has not been taken.
    fn notice(&self) -> Result<Option<Notice>>;

    /// The total that is called `name`.
    fn counter(&self, name: &str) -> Result<u64> {
        let counters = self.counters()?;
        let found = counters.iter().find_map(|(each, _, value)| (each == name).then_some(value));
        found.ok_or_else(|| {
            let names = Vec::from_iter(counters.iter().map(|(each, ..)| each)).join(", ");
            Error::misuse(format!("no counter is called {name:?}: choose from {names}"))
        })
    }
}

/// A timeout as the bindings pass it: nanoseconds, with any negative number meaning for ever.
#[inline]
pub fn timeout(nanos: i64) -> Duration {
    u64::try_from(nanos).map_or(Duration::MAX, Duration::from_nanos)
}

/// A way of idling as the bindings pass it.
pub fn idle(number: i32) -> Result<Idle> {
    let idle = [Idle::Block, Idle::Backoff, Idle::Spin].get(number as usize).copied();
    idle.ok_or_else(|| Error::misuse(format_args!("{number} is not a way of idling")))
}
