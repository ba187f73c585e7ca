//! Deciding when subscribers have held a publisher up for too long.

use std::time::{Duration, Instant};

/// The time that a publisher has spent held up, less the time that it has since run freely. So one
/// long stall adds up to the limit, and so does a subscriber that is always a little too slow.
#[derive(Debug)]
pub(crate) struct Lag {
    limit: Duration,
    total: Duration,
    last_change: Instant,
}

impl Lag {
    pub(crate) fn new(limit: Duration, now: Instant) -> Self {
        Self { limit, total: Duration::ZERO, last_change: now }
    }

    /// There was no room. `was_held` says whether there was none at the last look either.
    /// Returns true, and starts afresh, when the limit is reached.
    pub(crate) fn held(&mut self, now: Instant, was_held: bool) -> bool {
        let spell = now - std::mem::replace(&mut self.last_change, now);
        self.total = if was_held { self.total + spell } else { self.total.saturating_sub(spell) };
        let is_too_long = self.total >= self.limit;
        if is_too_long {
            self.total = Duration::ZERO;
        }
        is_too_long
    }

    /// There is room again. An application that was busy elsewhere learns of it late, so no more
    /// than `longest_sleep` is put down to the subscribers.
    pub(crate) fn released(&mut self, now: Instant, longest_sleep: Duration) {
        self.total += longest_sleep.min(now - std::mem::replace(&mut self.last_change, now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many rounds of being held and running freely a limit of 100 ms is reached.
    fn rounds_until_limit(held_ms: u64, free_ms: u64) -> Option<usize> {
        let mut now = Instant::now();
        let mut lag = Lag::new(Duration::from_millis(100), now);
        (0..1000).position(|_| {
            let is_too_long = lag.held(now, false);
            now += Duration::from_millis(held_ms);
            lag.released(now, Duration::from_millis(20));
            now += Duration::from_millis(free_ms);
            is_too_long
        })
    }

    #[test]
    fn only_being_held_for_most_of_the_time_adds_up() {
        assert_eq!(rounds_until_limit(11, 1), Some(10));
        assert_eq!(rounds_until_limit(10, 10), None);
        assert_eq!(rounds_until_limit(5000, 20), None, "it looked again only after five seconds");
    }
}
