//! The clock that every loop in the process shares.

use std::sync::LazyLock;
use std::time::Instant;
use tickwire_protocol::Time;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The time on a monotonic clock, which steps of the wall clock do not move.
#[inline]
pub fn now() -> Time {
    Time::from_nanos(1) + ORIGIN.elapsed()
}
