//! Timing the turns of an event loop, from the clock readings that it makes anyway.

use crate::PERIOD;
use crate::board::{Board, Sheet};
use crate::row::{Kind, Row};
use std::time::Duration;
use tickwire_protocol::Time;

/// A long turn counts as recent for at least this long, and at most twice as long.
const RECENT: Duration = Duration::from_secs(5);

/// Finds a loop's longest turn: the time from one poll to the next, less any sleep. It includes
/// what the application does in between, since that keeps packets waiting too.
#[derive(Debug)]
pub struct TurnMeter {
    /// When this turn began; never, while the loop sleeps.
    began: Time,
    due: Time,
    turns: u64,
    /// The longest turn in nanoseconds: in this span of [`RECENT`], in the one before, and ever.
    longest_now: u64,
    longest_before: u64,
    longest_ever: u64,
    span_ends: Time,
    thread: String,
    idle: String,
    sheet: Option<Sheet>,
}

impl TurnMeter {
    /// For a loop on this thread, whose policy is called `idle`.
    pub fn new(idle: &str) -> Self {
        Self::on(Board::shared().map(Sheet::new), idle)
    }

    pub(crate) fn on(sheet: Option<Sheet>, idle: &str) -> Self {
        Self {
            began: Time::NEVER,
            due: Time::ZERO,
            turns: 0,
            longest_now: 0,
            longest_before: 0,
            longest_ever: 0,
            span_ends: Time::ZERO,
            thread: std::thread::current().name().unwrap_or("unnamed").into(),
            idle: idle.into(),
            sheet,
        }
    }

    /// A turn begins, which ends the one before.
    #[inline]
    pub fn begin(&mut self, now: Time) {
        self.end(now);
        self.began = now;
        self.turns += 1;
        if now >= self.due {
            self.report(now);
        }
    }

    /// The loop is about to sleep.
    #[inline]
    pub fn end(&mut self, now: Time) {
        let began = std::mem::replace(&mut self.began, Time::NEVER);
        self.longest_now = self.longest_now.max(now.as_nanos().saturating_sub(began.as_nanos()));
    }

    #[cold]
    fn report(&mut self, now: Time) {
        self.due = now + PERIOD / 2;
        self.longest_ever = self.longest_ever.max(self.longest_now);
        if now >= self.span_ends {
            self.longest_before = std::mem::take(&mut self.longest_now);
            self.span_ends = now + RECENT;
        }
        let values = [self.turns, self.longest_now.max(self.longest_before), self.longest_ever];
        let Some(sheet) = &mut self.sheet else { return };
        if !sheet.put(0, &Row::new(Kind::Loop, &self.thread, &self.idle, &values)) {
            self.sheet = None;
        }
    }
}
