//! The sender's estimate of the round trip, which scales every repair timer.

use std::time::Duration;

const FIRST_GUESS: Duration = Duration::from_micros(200);
const LEAST: Duration = Duration::from_micros(10);
const MOST: Duration = Duration::from_secs(1);

/// Leans low. Too low costs a few small packets, since a frame is repaired again only on evidence
/// that its repair was lost. Too high delays every repair.
#[derive(Debug)]
pub(super) struct RoundTrip(Duration);

impl Default for RoundTrip {
    fn default() -> Self {
        Self(FIRST_GUESS)
    }
}

impl RoundTrip {
    pub fn get(&self) -> Duration {
        self.0
    }

    pub fn sample(&mut self, sample: Duration) {
        let estimate = if sample < self.0 {
            (self.0 + sample * 3) / 4
        } else {
            (self.0 * 7 + sample.min(self.0 * 4)) / 8
        };
        self.0 = estimate.clamp(LEAST, MOST);
    }
}
