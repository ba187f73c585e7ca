//! Deciding that a silent peer is gone.

use crate::Time;
use crate::time::nanos;
use std::time::Duration;

/// The timeout is cut into steps: some of silence, then one probe for each of the rest.
const QUIET_STEPS: u64 = 6;
const PROBES: u64 = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Alive,
    Probe,
    Dead,
}

/// Counts unanswered probes rather than time, so that our own pause never condemns a peer.
#[derive(Debug)]
pub(crate) struct Liveness {
    step: u64,
    last_heard: Time,
    due: Time,
    probes: u64,
    forgiven: bool,
}

impl Liveness {
    pub fn new(now: Time, timeout: Duration) -> Self {
        let step = nanos(timeout) / (QUIET_STEPS + PROBES);
        let mut liveness = Self { step, last_heard: now, due: now, probes: 0, forgiven: false };
        liveness.heard(now);
        liveness
    }

    #[inline]
    pub fn heard(&mut self, now: Time) {
        self.last_heard = now;
        self.due = self.steps_after(now, QUIET_STEPS);
        self.probes = 0;
        self.forgiven = false;
    }

    pub fn last_heard(&self) -> Time {
        self.last_heard
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn poll(&mut self, now: Time) -> Verdict {
        if now < self.due {
            return Verdict::Alive;
        }
        // Woken this late, we were paused, and the answers may be waiting unread.
        if now > self.steps_after(self.due, QUIET_STEPS) && !self.forgiven {
            self.forgiven = true;
            self.probes = 0;
        }
        if self.probes == PROBES {
            return Verdict::Dead;
        }
        self.probes += 1;
        self.due = self.steps_after(now, 1);
        Verdict::Probe
    }

    #[inline]
    fn steps_after(&self, time: Time, steps: u64) -> Time {
        Time::from_nanos(time.as_nanos().saturating_add(self.step * steps))
    }
}
