//! How much of what has been delivered a session's streams keep for late joiners.

use super::log::SendLog;

/// All of a session's streams together keep about this many full histories.
const FULL_HISTORIES: usize = 16;

/// Lets busy streams keep more than quiet ones, and thousands no more than a few.
#[derive(Debug)]
pub(super) struct History {
    pub streams: usize,
    per_stream: usize,
    /// What the logs held when each was last trimmed.
    total: usize,
}

impl History {
    pub fn new(per_stream: usize) -> Self {
        Self { streams: 0, per_stream, total: 0 }
    }

    /// Whether the logs together hold `excess` bytes more than their histories.
    pub fn is_over_by(&self, excess: usize) -> bool {
        self.total >= FULL_HISTORIES * self.per_stream + excess
    }

    /// Forgets what `log` may not keep of the frames before `frame`.
    #[inline]
    pub fn trim(&mut self, log: &mut SendLog, frame: u64) {
        let budget = FULL_HISTORIES * self.per_stream;
        let others = self.total - log.counted;
        let mut keep = self.per_stream;
        if self.streams > FULL_HISTORIES {
            keep = keep.min(budget.saturating_sub(others).max(budget / self.streams));
            log.longest_block = keep / 2;
        }
        log.release(frame, keep);
        log.counted = log.memory();
        self.total = others + log.counted;
    }

    /// `log` is about to be cleared.
    pub fn forget(&mut self, log: &SendLog) {
        self.total -= log.counted;
    }
}
