//! A reading end of a broadcast ring.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release, SeqCst};

use super::ring::{Ring, STREAMING, WAKE_STATE, WAKE_WANTED, WRITER_ASLEEP};
use crate::memory::fence;
use crate::records::Consumer;

/// A reader that is behind gives room back in this many steps a lap. Smaller steps would have a
/// waiting writer tread on its heels, and wake it for next to nothing.
const RELEASES_PER_LAP: usize = 8;

/// What [`Reader::poll`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// There is a record to [take](Reader::take).
    Ready,
    /// There is none yet.
    Empty,
    /// Every record has been taken, and the writer has ended the ring.
    Ended,
}

/// How a reader may sleep after [`Reader::request_wake`], from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sleep {
    /// There is something to poll for already.
    No,
    /// The writer is streaming and may overlook the request if it is committing at this instant.
    /// Such a record shows within microseconds, so poll again after a short while, whatever later
    /// requests answer.
    Briefly,
    /// The next commit is certain to wake the reader.
    Soundly,
}

/// A record, borrowed from the ring until the next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Its number. The writer counts from zero.
    pub sequence: u64,
    /// The tag that the writer claimed it with.
    pub tag: u8,
    /// What the writer wrote.
    pub bytes: &'a [u8],
}

/// One reader of a ring. Dropping it frees its cursor.
#[derive(Debug)]
pub struct Reader {
    ring: Ring,
    id: u64,
    cursor: usize,
    consumer: Consumer,
    released: u64,
    next_sequence: u64,
}

impl Reader {
    /// Starts reading as `id`, which nobody else may do. Returns `None` unless it is
    /// [enrolled](Ring::enrol).
    pub fn attach(ring: Ring, id: u64) -> Option<Self> {
        let cursor = ring.cursors().find(|cursor| cursor.reader() == Some(id))?;
        let released = cursor.released().load(Relaxed);
        ring.file.prefault(ring.layout.side_buffer());
        Some(Self {
            id,
            cursor: cursor.index,
            consumer: Consumer::new(ring.layout, released),
            released,
            next_sequence: cursor.next_sequence().load(Relaxed),
            ring,
        })
    }

    /// The ring's table of readers.
    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    /// The sequence number of the next record.
    pub fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    /// Gives back the records taken so far, and looks for another. It calls `wake_writer` if the
    /// writer is asleep and has reason to wake.
    #[inline]
    pub fn poll(&mut self, wake_writer: impl FnOnce()) -> Status {
        let unreleased = self.consumer.position - self.released;
        if self.consumer.has_record() {
            if unreleased >= (self.consumer.layout.capacity / RELEASES_PER_LAP) as u64 {
                self.release(wake_writer);
            }
            return Status::Ready;
        }
        if unreleased > 0 {
            self.release(wake_writer);
        }
        let mut has_ended = false;
        self.consumer.refresh(&self.ring.file.buffer, || {
            let head = self.ring.head();
            has_ended = head.has_ended();
            head.position(self.released)
        });
        match (self.consumer.has_record(), has_ended) {
            (true, _) => Status::Ready,
            (false, true) => Status::Ended,
            (false, false) => Status::Empty,
        }
    }

    /// The tag and bytes of the record that [`take`](Self::take) would return.
    #[inline]
    pub fn peek(&self) -> Option<(u8, &[u8])> {
        // SAFETY: there is a record, and only a poll releases it, which ends this borrow.
        self.consumer.has_record().then(|| unsafe { self.consumer.record(&self.ring.file.buffer) })
    }

    /// The next record. Panics unless the last poll found one.
    #[inline]
    pub fn take(&mut self) -> Record<'_> {
        assert!(self.consumer.has_record(), "no record is ready");
        // SAFETY: there is a record, and only a poll releases it, which ends this borrow.
        let (tag, bytes) = unsafe { self.consumer.record(&self.ring.file.buffer) };
        self.consumer.advance(bytes.len());
        let sequence = self.next_sequence;
        self.next_sequence += 1;
        self.ring.cursor(self.cursor).next_sequence().store(self.next_sequence, Relaxed);
        Record { sequence, tag, bytes }
    }

    /// Asks the writer for a wake-up at its next commit, after a poll that found nothing.
    pub fn request_wake(&self) -> Sleep {
        let is_new = self.ring.cursor(self.cursor).asleep().swap(1, Relaxed) == 0;
        let state = self.ring.file.u64(WAKE_STATE).fetch_or(WAKE_WANTED, AcqRel);
        // Pairs with the fence in `Writer::commit`.
        fence(SeqCst);
        let head = self.ring.head();
        if head.has_ended() || head.position(self.released) != self.consumer.position {
            Sleep::No
        } else if is_new && state & STREAMING != 0 {
            Sleep::Briefly
        } else {
            Sleep::Soundly
        }
    }

    fn release(&mut self, wake_writer: impl FnOnce()) {
        self.released = self.consumer.position;
        self.ring.cursor(self.cursor).released().store(self.released, Release);
        // Pairs with the fence in `Writer::request_wake`.
        fence(SeqCst);
        let asleep = self.ring.file.u64(WRITER_ASLEEP);
        if asleep.load(Relaxed) != 0 && asleep.swap(0, Relaxed) != 0 {
            wake_writer();
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.ring.remove_reader(self.id);
    }
}
