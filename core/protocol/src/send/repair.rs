//! The repair queue: which frames to send again, to whom, and how fast.

use super::log::SendLog;
use crate::token_bucket::TokenBucket;
use crate::{Counters, Time, Wire};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::ops::Range;

/// Past this, requests are ignored; receivers ask again.
const MAX_QUEUED_RUNS: usize = 1024;

/// Where a repair goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub address: SocketAddr,
    /// The one receiver at that address, or nothing for the whole audience.
    pub receiver: Option<NonZeroU64>,
}

/// A session's allowance for one kind of repair.
#[derive(Debug)]
pub(super) struct RepairBudget {
    pub bucket: TokenBucket,
    /// Tokens charged for a send, on top of one for each frame.
    pub per_send: u64,
    pub longest_run: u64,
}

#[derive(Debug, Default)]
pub(super) struct RepairQueue {
    runs: VecDeque<(Target, Range<u64>)>,
    /// When the first run may leave. It is booked, so that no stream can starve another.
    turn: Option<Time>,
}

impl RepairQueue {
    /// Queues those of `frames` whose latest repair is not already on its way to `target`.
    ///
    /// `evidence` is when the newest packet that the asker has seen was sent. A repair sent before
    /// then was lost; a later one may yet arrive. So the hold-off is always exactly a round trip.
    pub fn request(
        &mut self,
        log: &mut SendLog,
        mut frames: Range<u64>,
        target: Target,
        evidence: Time,
        counters: &mut Counters,
    ) {
        if target.receiver.is_none() {
            return self.push(log, frames, target, evidence, counters);
        }
        // A frame remembers only its latest asker, so two who lack it would queue it without end.
        while let run = self.first_unqueued(frames.clone(), target)
            && !run.is_empty()
        {
            frames.start = run.end;
            self.push(log, run, target, evidence, counters);
        }
    }

    fn push(
        &mut self,
        log: &mut SendLog,
        frames: Range<u64>,
        target: Target,
        evidence: Time,
        counters: &mut Counters,
    ) {
        for (frame, entry) in frames.clone().zip(log.entries_mut(frames)) {
            let is_first = entry.repaired_at == Time::ZERO;
            let reaches_asker =
                entry.repaired_for.is_none() || entry.repaired_for == target.receiver;
            if !is_first && reaches_asker && entry.repaired_at >= evidence {
                continue;
            }
            let is_full = self.runs.len() == MAX_QUEUED_RUNS;
            match self.runs.back_mut() {
                Some((last, run)) if *last == target && run.end == frame => run.end += 1,
                _ if is_full => return,
                _ => self.runs.push_back((target, frame..frame + 1)),
            }
            counters.frames_nacked += u64::from(is_first);
            entry.repaired_at = Time::NEVER;
            entry.repaired_for = target.receiver;
        }
    }

    /// The first run of `frames` that is not queued for `target`.
    fn first_unqueued(&self, mut frames: Range<u64>, target: Target) -> Range<u64> {
        let queued = self.runs.iter().filter(|(to, _)| *to == target).map(|(_, run)| run);
        while let Some(run) = queued.clone().find(|run| run.contains(&frames.start)) {
            frames.start = run.end;
        }
        let next = queued.map(|run| run.start).filter(|&start| start > frames.start).min();
        frames.start..frames.end.min(next.unwrap_or(u64::MAX))
    }

    /// When the next repair may leave.
    pub fn deadline(&self) -> Time {
        if self.runs.is_empty() { Time::NEVER } else { self.turn.unwrap_or(Time::ZERO) }
    }

    /// Sends what the budget and the wire allow, up to `most` frames, and says how many that was.
    pub fn poll_transmit(
        &mut self,
        now: Time,
        log: &mut SendLog,
        budget: &mut RepairBudget,
        most: u64,
        wire: &mut dyn Wire,
    ) -> u64 {
        let mut total = 0;
        while total < most
            && let Some((target, frames)) = self.runs.front_mut()
        {
            frames.start = frames.start.max(log.frames().start);
            if frames.is_empty() {
                self.runs.pop_front();
                continue;
            }
            let longest = budget.longest_run.min(most - total);
            let (bytes, count) = log.run(frames.start..frames.end.min(frames.start + longest));
            let book = || budget.bucket.book(now, budget.per_send + count);
            if *self.turn.get_or_insert_with(book) > now {
                break;
            }
            let taken = wire.send(target.address, bytes, log.frame_size()) as u64;
            for entry in log.entries_mut(frames.start..frames.start + taken) {
                entry.repaired_at = now;
            }
            frames.start += taken;
            total += taken;
            if taken < count {
                break;
            }
            self.turn = None;
        }
        total
    }
}
