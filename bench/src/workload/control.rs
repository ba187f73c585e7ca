//! All that the ends of a run tell each other outside the transport under test. Nothing here is
//! written while a measurement is under way, so reading it costs the loops no cache miss.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;

/// A point in a run that every receiver must reach before the sender goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Milestone {
    /// It has heard the sender.
    Connected,
    /// It has read to the end of the warm-up.
    Settled,
    /// It has every message, or has given up on the rest.
    Finished,
}

#[derive(Default)]
#[repr(align(128))]
pub(super) struct Control {
    reached: [AtomicUsize; 3],
    /// When message zero was due.
    pub(super) start: OnceLock<Instant>,
    /// How many messages were sent, once that is final.
    pub(super) total: OnceLock<u64>,
    abandoned: AtomicBool,
}

/// Another end failed, and has the real error.
#[derive(Debug, thiserror::Error)]
#[error("another end of the run failed")]
pub(super) struct Abandoned;

impl Control {
    pub(super) fn reach(&self, milestone: Milestone) {
        self.reached[milestone as usize].fetch_add(1, Release);
    }

    pub(super) fn receivers_at(&self, milestone: Milestone) -> usize {
        self.reached[milestone as usize].load(Acquire)
    }

    #[inline]
    pub(super) fn check(&self) -> Result<(), Abandoned> {
        if self.abandoned.load(Acquire) { Err(Abandoned) } else { Ok(()) }
    }

    pub(super) fn attend(&self) -> Presence<'_> {
        Presence(self)
    }
}

/// Ends the run for everyone if its holder leaves early, by an error or a panic.
pub(super) struct Presence<'a>(&'a Control);

impl Presence<'_> {
    pub(super) fn complete(self) {
        std::mem::forget(self);
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.0.abandoned.store(true, Release);
    }
}
