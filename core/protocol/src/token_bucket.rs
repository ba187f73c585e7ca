//! A rate with a bounded burst.

use crate::Time;

/// Kept as the time at which the bucket would be full again, so refilling needs no work.
#[derive(Debug)]
pub(crate) struct TokenBucket {
    per_second: u64,
    burst_nanos: u64,
    full_at: u64,
}

impl TokenBucket {
    pub fn new(per_second: u64, burst: u64) -> Self {
        let mut bucket = Self { per_second: per_second.max(1), burst_nanos: 0, full_at: 0 };
        bucket.burst_nanos = bucket.nanos_for(burst);
        bucket
    }

    /// When spending is next allowed. A spend may overdraw; the next then waits for longer.
    pub fn ready_at(&self) -> Time {
        Time::from_nanos(self.full_at.saturating_sub(self.burst_nanos))
    }

    pub fn spend(&mut self, now: Time, tokens: u64) {
        self.full_at = self.full_at.max(now.as_nanos()).saturating_add(self.nanos_for(tokens));
    }

    /// Spends one token if the rate allows it now.
    pub fn take(&mut self, now: Time) -> bool {
        let allowed = self.ready_at() <= now;
        if allowed {
            self.spend(now, 1);
        }
        allowed
    }

    /// Books tokens and says when they may be used. Those who book are served in turn.
    pub fn book(&mut self, now: Time, tokens: u64) -> Time {
        let turn = self.ready_at().max(now);
        self.spend(now, tokens);
        turn
    }

    /// Adds tokens, up to a full bucket.
    pub fn grant(&mut self, tokens: u64) {
        self.full_at = self.full_at.saturating_sub(self.nanos_for(tokens));
    }

    fn nanos_for(&self, tokens: u64) -> u64 {
        tokens.saturating_mul(1_000_000_000) / self.per_second
    }
}
