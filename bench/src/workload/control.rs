//! All that the ends of a run tell each other outside the transport under test. Nothing here is
//! written while a measurement is under way, so reading it costs the loops no cache miss.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// A point in a run that every receiver must reach before the sender goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Milestone {
    /// It has heard the sender.
    Connected,
    /// It has read to the end of the warm-up.
    Settled,
    /// It knows when message zero is due. Only a receiver on another host needs to say so.
    Informed,
    /// It has every message, or has given up on the rest.
    Finished,
}

/// A change that the ends on other hosts must hear of.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cue {
    Reached(Milestone),
    Start(Instant),
    Total(u64),
}

/// The way to the ends on other hosts.
pub(crate) trait Relay: Sync {
    fn pass_on(&self, cue: Cue) -> Result<()>;

    /// Ample time for a cue to get there and be answered.
    fn lead(&self) -> Duration {
        Duration::ZERO
    }
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Control<'a> {
    relay: Option<&'a dyn Relay>,
    reached: [AtomicUsize; 4],
    /// When message zero was due.
    pub(super) start: OnceLock<Instant>,
    /// How many messages were sent, once that is final.
    pub(super) total: OnceLock<u64>,
    abandoned: AtomicBool,
}

/// Another end failed, and has the real error.
#[derive(Debug, thiserror::Error)]
#[error("another end of the run failed")]
pub(crate) struct Abandoned;

impl<'a> Control<'a> {
    pub(crate) fn relayed_by(relay: &'a dyn Relay) -> Self {
        Self { relay: Some(relay), ..Self::default() }
    }

    /// Tells the other ends, wherever they are.
    pub(super) fn announce(&self, cue: Cue) -> Result<()> {
        match self.relay {
            Some(relay) => relay.pass_on(cue)?,
            None => self.note(cue),
        }
        Ok(())
    }

    /// Tells the ends in this process.
    pub(crate) fn note(&self, cue: Cue) {
        match cue {
            Cue::Reached(milestone) => _ = self.reached[milestone as usize].fetch_add(1, Release),
            Cue::Start(start) => _ = self.start.set(start),
            Cue::Total(total) => _ = self.total.set(total),
        }
    }

    /// How far ahead a start must be announced, if some ends are on other hosts.
    pub(super) fn lead(&self) -> Option<Duration> {
        self.relay.map(Relay::lead)
    }

    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, Release);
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
pub(super) struct Presence<'a>(&'a Control<'a>);

impl Presence<'_> {
    pub(super) fn complete(self) {
        std::mem::forget(self);
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.0.abandon();
    }
}
