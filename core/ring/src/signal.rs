//! Sleeping on a shared word.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec, WakeOp, WakeOpCmp};

/// The low bit of a wake-up word: somebody sleeps, or is about to. The other bits count wake-ups.
pub(crate) const SLEEPING: u32 = 1;

/// Lets any number of threads, in any process, sleep until a condition may have changed.
///
/// A sleeper calls [`prepare`](Self::prepare), checks its condition once more, and then calls
/// [`wait`](Self::wait). The other side changes the condition and calls [`notify`](Self::notify),
/// which makes no system call unless somebody has prepared since the last one.
#[derive(Clone, Copy, Debug)]
pub struct Signal<'a>(&'a AtomicU32);

/// What [`Signal::prepare`] saw. A wait with it ends at once if a notification has come since.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(u32);

impl<'a> Signal<'a> {
    /// Uses `word`, which starts as zero and serves no other purpose.
    #[inline]
    pub fn new(word: &'a AtomicU32) -> Self {
        Self(word)
    }

    /// Announces the intent to sleep.
    pub fn prepare(self) -> Ticket {
        let seen = self.0.fetch_or(SLEEPING, Relaxed) | SLEEPING;
        fence(SeqCst);
        Ticket(seen)
    }

    /// Sleeps until a notification or the timeout. It may return early.
    pub fn wait(self, ticket: Ticket, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // Every failure (the word changed, a signal came, time ran out) means "look again".
        let _ = futex::wait(self.0, Flags::empty(), ticket.0, timeout.as_ref());
    }

    /// Wakes everyone who has prepared.
    #[inline]
    pub fn notify(self) {
        fence(SeqCst);
        if self.0.load(Relaxed) & SLEEPING != 0 {
            self.wake();
        }
    }

    /// The kernel advances the word and wakes the sleepers in one call, so a notifier that is
    /// killed cannot clear the bit and leave them asleep.
    #[cold]
    fn wake(self) {
        let (word, everyone) = (self.0, i32::MAX as u32);
        // It fails only for a bad address, which a reference is not.
        let _ = futex::wake_op(
            word,
            Flags::empty(),
            everyone,
            0,
            word,
            WakeOp::Add,
            WakeOpCmp::Eq,
            1,
            0,
        );
    }
}
