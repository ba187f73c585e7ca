//! What applications send, and how fast they read.

use crate::{Record, Turn};
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::Duration;
use tickwire_protocol::{MAX_MESSAGE_LEN, Refusal, Sender, StreamId, Time};

const OFFSETS: usize = 1 << 16;

/// Every payload is a slice of this, so that none has to be kept in order to be checked.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; MAX_MESSAGE_LEN + OFFSETS];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    noise
});

/// The messages that a sender offers, to its topics or queues in turn.
#[derive(Clone, Debug)]
pub struct Workload {
    /// How many in all.
    pub messages: u64,
    /// Their lengths. Short ones are the likelier.
    pub lengths: RangeInclusive<usize>,
    /// How many are offered together.
    pub burst: u64,
    /// The pause after each burst.
    pub gap: Duration,
    /// Whether most of them carry a label.
    pub is_labelled: bool,
}

impl Workload {
    /// Messages of one length, as fast as they are accepted.
    pub fn flat_out(messages: u64, len: usize) -> Self {
        Self { messages, lengths: len..=len, burst: 256, gap: Duration::ZERO, is_labelled: false }
    }

    /// Messages of one length, one at a time.
    pub fn paced(messages: u64, len: usize, gap: Duration) -> Self {
        Self { burst: 1, gap, ..Self::flat_out(messages, len) }
    }

    /// No messages.
    pub fn none() -> Self {
        Self::flat_out(0, 0)
    }

    /// Allocates what all workloads share, so that a measurement of memory does not count it.
    pub fn prepare() {
        LazyLock::force(&NOISE);
    }

    /// The label and payload that `key` stands for.
    pub(crate) fn message(&self, key: u64) -> (Option<u64>, &'static [u8]) {
        let mut random = fastrand::Rng::with_seed(key);
        let (least, most) = (*self.lengths.start(), *self.lengths.end());
        let len = least + (random.usize(..=most - least) >> random.usize(..8).saturating_sub(3));
        let label = Some(random.u64(..10)).filter(|&label| self.is_labelled && label < 8);
        (label, &NOISE[random.usize(..OFFSETS)..][..len])
    }
}

/// A sender's place in its workload.
#[derive(Debug, Default)]
pub(crate) struct Feed {
    pub offered: u64,
    pub is_blocked: bool,
    due: Time,
}

impl Feed {
    /// Offers what is due. `offer` is given the message's place in the workload.
    pub fn pump(&mut self, now: Time, workload: &Workload, mut offer: impl FnMut(u64) -> bool) {
        while self.offered < workload.messages && self.due <= now {
            self.is_blocked = !offer(self.offered);
            if self.is_blocked {
                return;
            }
            self.offered += 1;
            if self.offered.is_multiple_of(workload.burst) {
                self.due = now + workload.gap.max(Duration::from_nanos(1));
            }
        }
    }

    pub fn deadline(&self, workload: &Workload) -> Time {
        if self.is_blocked || self.offered >= workload.messages { Time::NEVER } else { self.due }
    }
}

/// Sends the next message of a record, by either way of sending, and enters it if it is accepted.
pub(crate) fn send_next(
    turn: &mut Turn<'_>,
    sender: &mut Sender,
    stream: StreamId,
    record: usize,
) -> Result<(), Refusal> {
    let record: &mut Record = &mut turn.ledger.records[record];
    let (label, payload) = record.message(record.end());
    let way = turn.random.u8(..16);
    if way == 0 {
        // A claim that is never committed must leave no trace.
        sender.claim(stream, None, turn.random.usize(..2000))?.fill(0xEE);
    }
    let sequence = if way < 8 {
        sender.send(stream, label, payload)?
    } else {
        sender.claim(stream, label, payload.len())?.copy_from_slice(payload);
        sender.commit(stream, label, payload.len())
    };
    assert_eq!(sequence, record.end(), "messages are numbered in order");
    record.accepted_at.push(turn.now);
    turn.outputs.counters.messages_sent += 1;
    if sender.has_full_run() {
        sender.poll_full_runs(turn.now, turn.outputs, &mut turn.wire);
    }
    Ok(())
}

/// How fast an application reads.
#[derive(Clone, Debug, Default)]
pub struct Appetite {
    /// The time that each event takes.
    pub per_event: Duration,
    /// It reads nothing before this time, though its engine runs.
    pub busy_until: Time,
}

impl Appetite {
    /// Calls `read` until it finds nothing or the application is busy. Says when to try again.
    pub(crate) fn read(&mut self, now: Time, mut read: impl FnMut() -> bool) -> Time {
        while self.busy_until <= now {
            if !read() {
                return Time::NEVER;
            }
            self.busy_until = now + self.per_event;
        }
        self.busy_until
    }
}
