//! When each message of an open loop is due.

use std::time::{Duration, Instant};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Even spacing from a fixed start. A late message never moves the ones after it, so a stall
/// shows in every message that it delayed.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub(super) start: Instant,
    pub(super) rate: u64,
}

impl Schedule {
    #[inline]
    pub(super) fn due(self, sequence: u64) -> Instant {
        let nanos = sequence % self.rate * NANOS_PER_SECOND / self.rate;
        self.start + Duration::new(sequence / self.rate, nanos as u32)
    }

    /// How many messages fall due in that time from the start.
    pub(super) fn messages_within(self, duration: Duration) -> u64 {
        (duration.as_nanos() * u128::from(self.rate)).div_ceil(NANOS_PER_SECOND.into()) as u64
    }
}
