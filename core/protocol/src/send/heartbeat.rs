//! When to send a heartbeat: soon after the last frame, then less and less often.

use crate::Time;
use crate::time::nanos;
use std::time::Duration;

/// Frames closer together than this are steady traffic, whose next frame reveals a loss by itself.
const STEADY_GAP_NANOS: u64 = 1_500_000;
/// On a path that loses frames, a heartbeat is worth its cost at shorter gaps.
const LOSSY_STEADY_GAP_NANOS: u64 = 500_000;
/// How long after a repair the path counts as losing frames.
const LOSSY_TIME: Duration = Duration::from_secs(10);
/// Traffic is steady only after this many short gaps in a row.
const STEADY_STREAK: u32 = 3;
/// A send that starts this long before a frame is due may still be in its way.
const IMMINENT_NANOS: u64 = 30_000;
/// The longest pause while anything is unconfirmed or awaited.
const UNSETTLED_PERIOD: Duration = Duration::from_millis(20);
/// Steady traffic still announces itself this often, which keeps the round trip measured.
const ANNOUNCE_PERIOD: Duration = Duration::from_millis(100);
/// Receivers cannot make a sender send heartbeats more often than this.
const LEAST_ANSWER_GAP: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct HeartbeatTimer {
    due: Time,
    /// The pause that follows the next heartbeat.
    backoff: Duration,
    last_sent: Time,
    last_frame: Time,
    usual_gap_nanos: u64,
    short_gaps: u32,
    lossy_until: Time,
    /// Whether `due` is a turn booked with the session's heartbeat budget.
    booked: bool,
    /// Whether nothing was outstanding at the latest heartbeat, and nothing has been since.
    is_resting: bool,
}

impl HeartbeatTimer {
    pub fn new(now: Time, round_trip: Duration) -> Self {
        Self {
            due: now,
            backoff: round_trip * 2,
            last_sent: now,
            last_frame: Time::ZERO,
            usual_gap_nanos: 0,
            short_gaps: 0,
            lossy_until: Time::ZERO,
            booked: false,
            is_resting: false,
        }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    /// New frames left. If `more_expected`, the usual gap is allowed to pass first.
    pub fn frames_sent(&mut self, now: Time, round_trip: Duration, more_expected: bool) {
        let is_steady = self.note_gap(now);
        self.is_resting = false;
        self.backoff = round_trip * 4;
        let mut wait = round_trip * 2;
        if more_expected && is_steady {
            wait = wait.max(Duration::from_nanos(2 * self.usual_gap_nanos));
        }
        if !self.booked {
            self.due = (now + wait).min((self.last_sent + ANNOUNCE_PERIOD).max(now));
        }
    }

    /// Says whether traffic is steady. The first frame after a pause never is.
    fn note_gap(&mut self, now: Time) -> bool {
        let gap = nanos(now - std::mem::replace(&mut self.last_frame, now));
        if gap >= STEADY_GAP_NANOS {
            self.short_gaps = 0;
            return false;
        }
        let usual = if self.short_gaps == 0 { gap } else { self.usual_gap_nanos };
        self.usual_gap_nanos = (3 * usual + gap) / 4;
        self.short_gaps = (self.short_gaps + 1).min(STEADY_STREAK);
        self.short_gaps == STEADY_STREAK
            && (now >= self.lossy_until || self.usual_gap_nanos < LOSSY_STEADY_GAP_NANOS)
    }

    /// Whether steady traffic's next frame is about to be sent, or a little late.
    pub fn expects_frame(&self, now: Time) -> bool {
        let (usual, waited) = (self.usual_gap_nanos, nanos(now - self.last_frame));
        self.short_gaps == STEADY_STREAK
            && (usual.saturating_sub(IMMINENT_NANOS)..2 * usual).contains(&waited)
    }

    /// Repairs left, and the next heartbeat shows whether they arrived.
    pub fn repairs_sent(&mut self, now: Time, round_trip: Duration) {
        self.lossy_until = now + LOSSY_TIME;
        self.restart(now + round_trip * 2, round_trip);
    }

    /// Something happened that receivers must hear of, or answer: start the back-off again.
    pub fn restart(&mut self, first: Time, round_trip: Duration) {
        self.backoff = round_trip * 4;
        self.bring_forward(first);
    }

    /// Ends a rest: the sender waits for its receivers again.
    pub fn rouse(&mut self, now: Time, round_trip: Duration) {
        if std::mem::take(&mut self.is_resting) {
            self.restart(now, round_trip);
        }
    }

    /// Somebody asked for a heartbeat.
    pub fn answer(&mut self, now: Time) {
        self.bring_forward(now.max(self.last_sent + LEAST_ANSWER_GAP));
    }

    fn bring_forward(&mut self, time: Time) {
        if !self.booked {
            self.due = self.due.min(time);
        }
    }

    /// Whether to send one now. `book` gives the session's next free turn, and is asked only once.
    pub fn poll(&mut self, now: Time, book: impl FnOnce() -> Time) -> bool {
        if self.due <= now && !self.booked {
            self.due = book();
            self.booked = true;
        }
        self.due <= now
    }

    /// One was sent. `rest_until` is when the next is due, if nothing is outstanding.
    pub fn sent(&mut self, now: Time, rest_until: Option<Time>) {
        self.booked = false;
        self.is_resting = rest_until.is_some();
        self.last_sent = now;
        self.backoff = self.backoff.min(UNSETTLED_PERIOD);
        self.due = rest_until.unwrap_or(now + self.backoff);
        self.backoff *= 4;
    }
}
