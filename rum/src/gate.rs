//! What the application and the loop both know of one outgoing queue.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use tickwire_protocol::{Progress, QueueId, Refusal};

const SHUT: u64 = 1 << 63;
const PARKED: u64 = 1 << 62;
const COUNT: u64 = PARKED - 1;

/// Numbers a queue's messages, and lets the loop stop the numbering at an exact point. So every
/// send either fails or is listed in the `Disconnected` event, whatever the threads' timing.
#[derive(Debug)]
pub(crate) struct Gate {
    count: AtomicU64,
    /// Whether the present peer does not serve the queue.
    is_refused: AtomicBool,
    /// Where the queue stood at the end of the latest connection that it had messages for.
    ending: Mutex<Progress>,
    id: QueueId,
    alarm: mpsc::Sender<QueueId>,
}

impl Gate {
    pub fn new(id: QueueId, alarm: mpsc::Sender<QueueId>) -> Self {
        Self { count: 0.into(), is_refused: false.into(), ending: Mutex::default(), id, alarm }
    }

    /// Numbers the next message, unless the gate is shut.
    #[inline]
    pub fn pass(&self) -> Result<u64, Refusal> {
        let next = |count| (count & SHUT == 0).then_some((count & COUNT) + 1);
        let passed = self.count.fetch_update(Ordering::AcqRel, Ordering::Acquire, next);
        let count = passed.map_err(|_| Refusal::Disconnected)?;
        if count & PARKED != 0 {
            // It fails only once the end is gone, and closing shuts the gate before that.
            let _ = self.alarm.send(self.id);
        }
        Ok(count & COUNT)
    }

    /// Has the next message raise the alarm. False unless exactly `count` have passed.
    pub fn park(&self, count: u64) -> bool {
        let parked = |state| (state & COUNT == count).then_some(state | PARKED);
        self.count.fetch_update(Ordering::AcqRel, Ordering::Acquire, parked).is_ok()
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
        self.count.load(Ordering::Acquire) & COUNT
    }

    /// Turns messages away until the connection ends.
    pub fn refuse(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }

    /// Lets no more messages through, and returns the count.
    pub fn shut(&self) -> u64 {
        let count = self.count.fetch_or(SHUT, Ordering::AcqRel) & COUNT;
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
