//! Congestion control, which the receiver runs: it is the one that sees the loss.

use crate::{INITIAL_WINDOW, MAX_WINDOW, Time};
use std::time::Duration;

/// Enough to keep a LAN busy, so that heavy random loss slows a stream but cannot stall it.
const LEAST_WINDOW: u64 = 16;
/// Fewer frames than this say too little about the rate of loss.
const LEAST_ROUND: u64 = 64;
/// Losing up to one frame in this many is taken for noise rather than for a full queue.
const TOLERATED_LOSS: u64 = 16;

/// How many frames may be on their way, adjusted once for each window's worth.
#[derive(Debug)]
pub(super) struct CongestionWindow {
    frames: u64,
    has_met_congestion: bool,
    arrived: u64,
    missed: u64,
}

impl Default for CongestionWindow {
    fn default() -> Self {
        Self { frames: INITIAL_WINDOW, has_met_congestion: false, arrived: 0, missed: 0 }
    }
}

impl CongestionWindow {
    #[inline]
    pub fn frames(&self, most: u64) -> u64 {
        self.frames.min(most)
    }

    #[inline]
    pub fn record(&mut self, arrived: u64, missed: u64, most: u64) {
        self.arrived += arrived;
        self.missed += missed;
        if self.arrived + self.missed >= self.frames.max(LEAST_ROUND) {
            self.end_round(most);
        }
    }

    fn end_round(&mut self, most: u64) {
        let total = self.arrived + self.missed;
        let tolerated = total / TOLERATED_LOSS;
        // Random loss scatters about its mean, and a round that is merely unlucky is no full queue.
        let frames = if self.missed > tolerated + total.isqrt() / 2 {
            self.has_met_congestion = true;
            // What got through is what the path holds; a little less lets its queue drain.
            self.frames * self.arrived / total * 7 / 8
        } else if self.missed > tolerated {
            self.frames - 1
        } else if self.has_met_congestion && self.missed * TOLERATED_LOSS * 2 > total {
            self.frames
        } else if self.has_met_congestion {
            self.frames + self.frames / 16
        } else {
            self.frames * 2
        };
        self.frames = frames.min(most).max(LEAST_WINDOW);
        (self.arrived, self.missed) = (0, 0);
    }
}

/// One source's part of the socket buffer and of the receiver's memory, in frames.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub in_flight: u64,
    pub buffered: u64,
}

impl Share {
    pub fn new(socket_buffer: usize, frame_size: usize, sharers: usize) -> Self {
        // The kernel charges a datagram its allocation and its descriptor, and is up to a quarter
        // of the buffer late in crediting those that have been read.
        let charge = (frame_size + 384).next_power_of_two() + 320;
        let in_socket = (socket_buffer / 4 * 3 / charge) as u64;
        let in_memory = ((6 << 20) / frame_size as u64).min(MAX_WINDOW);
        let sharers = sharers.max(1) as u64;
        Self {
            in_flight: (in_socket.min(in_memory / 2) / sharers).max(2),
            buffered: (in_memory / sharers).max(LEAST_WINDOW),
        }
    }
}

/// Counts the senders that have sent lately, so that idle ones take no share.
#[derive(Debug, Default)]
pub(crate) struct Activity {
    epoch_end: Time,
    in_this_epoch: usize,
    in_last_epoch: usize,
}

impl Activity {
    const EPOCH: Duration = Duration::from_millis(100);

    /// Notes a sender, whose own `stamp` keeps it from being counted twice. Returns the count.
    #[inline]
    pub fn note(&mut self, now: Time, stamp: &mut Time) -> usize {
        if now >= self.epoch_end {
            self.in_last_epoch = std::mem::take(&mut self.in_this_epoch);
            self.epoch_end = now + Self::EPOCH;
        }
        if std::mem::replace(stamp, self.epoch_end) != self.epoch_end {
            self.in_this_epoch += 1;
        }
        self.in_this_epoch.max(self.in_last_epoch)
    }
}
