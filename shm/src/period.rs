//! Doing something now and then from a loop that may be spinning.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Comes due at most once in each interval, give or take a scheduler tick.
#[derive(Debug)]
pub(crate) struct Period {
    interval_nanos: i64,
    next_nanos: i64,
}

impl Period {
    /// A period that is due at once.
    pub(crate) fn new(interval: Duration) -> Self {
        Self { interval_nanos: interval.as_nanos() as i64, next_nanos: 0 }
    }

    #[inline]
    pub(crate) fn is_due(&mut self) -> bool {
        // The coarse clock is a plain load. The precise one would add a quarter to a round trip.
        let now = clock_gettime(ClockId::MonotonicCoarse);
        let now_nanos = now.tv_sec * 1_000_000_000 + now.tv_nsec;
        let is_due = now_nanos >= self.next_nanos;
        if is_due {
            self.next_nanos = now_nanos + self.interval_nanos;
        }
        is_due
    }
}
