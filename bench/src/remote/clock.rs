//! Relating another host's clock to ours, with a bound on the error.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// The quickest of these exchanges counts.
const EXCHANGES: usize = 200;
/// Cuts the exchanges short on a long path.
const TIME_ALLOWED: Duration = Duration::from_millis(200);

/// The other clock showed `theirs` within half a round trip of `ours`, however unequal the two
/// directions were.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fix {
    ours: Instant,
    theirs: u64,
    pub(super) round_trip: Duration,
}

impl Fix {
    pub(super) fn take(mut ask: impl FnMut() -> Result<u64>) -> Result<Self> {
        let mut exchange = || {
            let asked = Instant::now();
            let theirs = ask()?;
            let round_trip = asked.elapsed();
            anyhow::Ok(Self { ours: asked + round_trip / 2, theirs, round_trip })
        };
        let mut best = exchange()?;
        let deadline = Instant::now() + TIME_ALLOWED;
        for _ in (1..EXCHANGES).take_while(|_| Instant::now() < deadline) {
            best = std::cmp::min_by_key(best, exchange()?, |fix| fix.round_trip);
        }
        Ok(best)
    }

    /// What the other clock shows at a time after the fix.
    pub(super) fn theirs_at(&self, ours: Instant) -> u64 {
        self.theirs.saturating_add((ours - self.ours).as_nanos() as u64)
    }

    /// The reverse of [`theirs_at`](Self::theirs_at).
    pub(super) fn ours_at(&self, theirs: u64) -> Result<Instant> {
        let since = Duration::from_nanos(theirs.saturating_sub(self.theirs));
        self.ours.checked_add(since).context("its clock is out of range")
    }

    /// The most nanoseconds by which this fix was wrong at any time up to a `later` one, if the
    /// clocks drifted steadily.
    pub(super) fn error_until(&self, later: &Self) -> u64 {
        let [first, last] = [self, later].map(|fix| (fix.round_trip.as_nanos() as u64).div_ceil(2));
        let drift = self.theirs_at(later.ours).abs_diff(later.theirs);
        first.max(drift.saturating_add(last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_covers_a_lopsided_path() {
        const AHEAD: u64 = 5_000_000_000;
        let epoch = Instant::now();
        let their_clock = |at: Instant| AHEAD + (at - epoch).as_nanos() as u64;
        let slow_to_answer = || {
            let time = their_clock(Instant::now());
            std::thread::sleep(Duration::from_millis(50));
            Ok(time)
        };
        let [first, last] = [(); 2].map(|()| Fix::take(slow_to_answer).unwrap());
        let now = Instant::now();
        let wrong_by = first.theirs_at(now).abs_diff(their_clock(now));
        assert!((1..=first.error_until(&last)).contains(&wrong_by));
        assert_eq!(first.ours_at(first.theirs_at(now)).unwrap(), now);
    }

    #[test]
    fn the_error_covers_drift() {
        let first = Fix { ours: Instant::now(), theirs: 0, round_trip: Duration::from_micros(10) };
        let last = Fix { ours: first.ours + Duration::from_secs(1), theirs: 999_980_000, ..first };
        assert_eq!(first.error_until(&last), 25_000);
    }
}
