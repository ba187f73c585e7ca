//! What the application and the loop both know of one outgoing queue.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tickwire_protocol::{Progress, Refusal};

const SHUT: u64 = 1 << 63;

/// Numbers a queue's messages, and lets the loop stop the numbering at an exact point. So every
/// send either fails or is listed in the `Disconnected` event, whatever the threads' timing.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    count: AtomicU64,
    /// Whether the present peer does not serve the queue.
    is_refused: AtomicBool,
    /// Where the queue stood at the end of the latest connection that it had messages for.
    ending: Mutex<Progress>,
}

impl Gate {
    /// Numbers the next message, unless the gate is shut.
    #[inline]
    pub fn pass(&self) -> Result<u64, Refusal> {
        let next = |count| (count & SHUT == 0).then_some(count + 1);
        let passed = self.count.fetch_update(Ordering::AcqRel, Ordering::Acquire, next);
        passed.map_err(|_| Refusal::Disconnected)
    }

    /// Why no message should be written now.
    #[inline]
    pub fn check(&self) -> Result<(), Refusal> {
        if self.count.load(Ordering::Relaxed) & SHUT != 0 {
            Err(Refusal::Disconnected)
        } else if self.is_refused.load(Ordering::Relaxed) {
            Err(Refusal::NotServed)
        } else {
            Ok(())
        }
    }

    /// The number of the next message.
    pub fn count(&self) -> u64 {
        self.count.load(Ordering::Acquire) & !SHUT
    }

    /// Turns messages away until the connection ends.
    pub fn refuse(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }

    /// Lets no more messages through, and returns the count.
    pub fn shut(&self) -> u64 {
        let count = self.count.fetch_or(SHUT, Ordering::AcqRel) & !SHUT;
        self.is_refused.store(false, Ordering::Relaxed);
        count
    }

    pub fn reopen(&self) {
        self.count.fetch_and(!SHUT, Ordering::AcqRel);
    }

    pub fn record_ending(&self, progress: Progress) {
        let mut ending = self.ending();
        if progress.accepted > ending.accepted {
            *ending = progress;
        }
    }

    /// How the connection ended that took the last of the messages before `end`, if it has.
    pub fn ending_of(&self, end: u64) -> Option<Progress> {
        Some(*self.ending()).filter(|ending| (1..=ending.accepted).contains(&end))
    }

    fn ending(&self) -> MutexGuard<'_, Progress> {
        self.ending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
