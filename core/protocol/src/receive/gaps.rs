//! The gap list: which frames are missing, and when to ask for each.

use crate::Time;
use crate::wire::{MAX_NACK_RANGES, Nack};
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

const LONGEST_RETRY: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
struct Gap {
    frames: Range<u64>,
    due: Time,
    asked: u32,
}

/// Sorted and disjoint. Between any two gaps lies a held frame or a window's edge, which bounds it.
#[derive(Debug, Default)]
pub(super) struct GapList {
    gaps: VecDeque<Gap>,
}

impl GapList {
    /// Adds frames that lie beyond all known gaps.
    pub fn open(&mut self, frames: Range<u64>, due: Time) {
        match self.gaps.back_mut() {
            Some(last) if last.frames.end == frames.start && last.asked == 0 => {
                last.frames.end = frames.end;
            }
            _ => self.gaps.push_back(Gap { frames, due, asked: 0 }),
        }
    }

    pub fn fill(&mut self, frame: u64) {
        let place = self.gaps.partition_point(|gap| gap.frames.end <= frame);
        let Some(gap) = self.gaps.get_mut(place).filter(|gap| gap.frames.start <= frame) else {
            return;
        };
        let after = Gap { frames: frame + 1..gap.frames.end, ..gap.clone() };
        gap.frames.end = frame;
        match (gap.frames.is_empty(), after.frames.is_empty()) {
            (true, true) => drop(self.gaps.remove(place)),
            (true, false) => *gap = after,
            (false, false) => self.gaps.insert(place + 1, after),
            (false, true) => {}
        }
    }

    /// Stops asking for frames before `frame`.
    pub fn abandon_before(&mut self, frame: u64) {
        self.gaps.drain(..self.gaps.partition_point(|gap| gap.frames.end <= frame));
        if let Some(first) = self.gaps.front_mut() {
            first.frames.start = first.frames.start.max(frame);
        }
    }

    /// When a gap below `limit` is next due to be asked for.
    #[inline]
    pub fn deadline(&self, limit: u64) -> Time {
        let askable = self.gaps.iter().take_while(|gap| gap.frames.start < limit);
        askable.map(|gap| gap.due).min().unwrap_or(Time::NEVER)
    }

    /// Fills `nacks` with the gaps below `limit` that are due, and says how many there are.
    pub fn poll_nacks(
        &mut self,
        now: Time,
        limit: u64,
        round_trip: Duration,
        nacks: &mut [Nack; MAX_NACK_RANGES],
    ) -> usize {
        let (mut count, mut place) = (0, 0);
        while count < nacks.len()
            && let Some(gap) = self.gaps.get_mut(place).filter(|gap| gap.frames.start < limit)
        {
            place += 1;
            if gap.due > now {
                continue;
            }
            let beyond = Gap { frames: limit..gap.frames.end, due: gap.due, asked: 0 };
            gap.frames.end = gap.frames.end.min(limit);
            let Range { start, end } = gap.frames;
            nacks[count] = Nack { first: start, count: (end - start) as u32 };
            count += 1;
            // The first retry falls just after the heartbeat that shows a repair to be lost.
            let wait = round_trip * (4 << (gap.asked / 2).min(12));
            gap.due = now + wait.min(LONGEST_RETRY.max(round_trip * 4));
            gap.asked = gap.asked.saturating_add(1);
            if !beyond.frames.is_empty() {
                self.gaps.insert(place, beyond);
            }
        }
        count
    }
}

/// How long to wait before asking for a new gap.
///
/// Drawn so that of a group that all lack a frame, a few ask early and the rest see the repair
/// before their turn: the density rises exponentially, over one round trip for each factor of e in
/// the group's size.
pub(super) fn nack_delay(
    random: &mut fastrand::Rng,
    audience: u32,
    round_trip: Duration,
) -> Duration {
    let others = f64::from(audience.saturating_sub(1));
    round_trip.mul_f64((random.f64() * others).ln_1p())
}
