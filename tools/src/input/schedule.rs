//! Spacing messages out for `--rate`.

use crate::stop::TICK;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

/// Oversleeping is made up for, but a longer stall is not: it would come out as a burst.
const MOST_CATCH_UP: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct Schedule {
    rate: f64,
    start: Option<Instant>,
    turns: u64,
}

impl Schedule {
    pub fn new(rate: NonZeroU64) -> Self {
        Self { rate: rate.get() as f64, start: None, turns: 0 }
    }

    /// Takes the next turn. False if it is still to come after a [`TICK`].
    pub fn wait_for_turn(&mut self) -> bool {
        let now = Instant::now();
        let start = self.start.get_or_insert(now);
        let due = *start + Duration::from_secs_f64(self.turns as f64 / self.rate);
        *start += now.duration_since(due).saturating_sub(MOST_CATCH_UP);
        let wait = due.duration_since(now);
        std::thread::sleep(wait.min(TICK));
        self.turns += u64::from(wait <= TICK);
        wait <= TICK
    }
}
