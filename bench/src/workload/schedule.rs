//! When each message of an open loop is due.

use std::time::Duration;

use crate::{Plan, Replay};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Times from a fixed start: evenly spaced, or spaced as in a capture. A late message never moves
/// the ones after it, so a stall shows in every message that it delayed.
#[derive(Clone, Copy)]
pub(super) struct Schedule<'a> {
    rate: u64,
    capture: Option<&'a Replay>,
}

impl<'a> Schedule<'a> {
    pub(super) fn of(plan: &'a Plan) -> Option<Self> {
        Some(Self { rate: plan.workload.rate()?, capture: plan.capture.as_deref() })
    }

    #[inline]
    pub(super) fn due(self, sequence: u64) -> Duration {
        if let Some(capture) = self.capture {
            let seconds = capture.beat(sequence) / self.rate as f64;
            return Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        }
        let nanos = sequence % self.rate * NANOS_PER_SECOND / self.rate;
        Duration::new(sequence / self.rate, nanos as u32)
    }

    /// How many messages fall due in that time from the start.
    pub(super) fn messages_within(self, duration: Duration) -> u64 {
        if let Some(capture) = self.capture {
            return capture.messages_before(duration.as_secs_f64() * self.rate as f64);
        }
        (duration.as_nanos() * u128::from(self.rate)).div_ceil(NANOS_PER_SECOND.into()) as u64
    }
}
