//! A reading end of a broadcast ring.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::ring::{FLOOR, MAY_CUT_LOOSE, Ring, STREAMING, WAKE_STATE, WAKE_WANTED, WRITER_ASLEEP};
use crate::memory::fence;
use crate::records::{Consumer, decode};

/// A reader gives room back in this many steps a lap. Smaller steps would have a
/// waiting writer tread on its heels, and wake it for next to nothing.
const RELEASES_PER_LAP: usize = 8;

/// What [`Reader::poll`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// There is a record to [take](Reader::take).
    Ready,
    /// There is none yet.
    Empty,
    /// The writer has overwritten records, and the reader has moved past them. Poll again.
    Overrun,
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

/// A record, borrowed until the next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Its number. Only a reader that the writer does not wait for sees gaps.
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
    /// Up to here records are committed and safe to borrow, and no release is due.
    lends_until: u64,
    /// Whether the writer may overwrite records that this reader has not released.
    is_exposed: bool,
    /// The tag of the next record, if that is in `copy` and already passed in the ring.
    copied: Option<u8>,
    copy: Vec<u8>,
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
            is_exposed: !cursor.paces() || ring.file.u64(MAY_CUT_LOOSE).load(Relaxed) != 0,
            lends_until: 0,
            copied: None,
            copy: Vec::new(),
            next_sequence: cursor.next_sequence().load(Relaxed),
            ring,
        })
    }

    /// The ring's table of readers.
    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    /// Tells the writer that this reader does not vouch for the records before `sequence`.
    pub fn disown_before(&self, sequence: u64) {
        self.ring.cursor(self.cursor).intact_from().store(sequence, Relaxed);
        // Whoever sees later progress must see this too. Pairs with the fence in `Cursor::run`.
        fence(Release);
    }

    /// The sequence number of the next record.
    #[inline]
    pub fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    /// Whether [`take`](Self::take) can lend the next record with no poll. In a stream it mostly can.
    #[inline(always)]
    pub fn can_lend(&self) -> bool {
        self.consumer.position < self.lends_until && {
            // SAFETY: there is a record, which the writer leaves alone until it is released.
            let (_, len) = unsafe { self.consumer.header(&self.ring.file.buffer) };
            !self.consumer.layout.is_large(len)
        }
    }

    /// Looks for another record, and now and then gives back those taken. It calls `wake_writer` if the
    /// writer is asleep and has reason to wake.
    #[inline]
    pub fn poll(&mut self, mut wake_writer: impl FnMut()) -> Status {
        if self.copied.is_some() {
            return Status::Ready;
        }
        if self.is_exposed {
            return self.poll_exposed(wake_writer);
        }
        let status = self.look(&mut wake_writer);
        let step = (self.consumer.layout.capacity / RELEASES_PER_LAP) as u64;
        self.lends_until = self.consumer.committed.min(self.released + step);
        if status == Status::Ready && !self.can_lend() {
            self.vacate_side_buffer(wake_writer);
        }
        status
    }

    /// The tag and bytes of the record that [`take`](Self::take) would return.
    #[inline]
    pub fn peek(&self) -> Option<(u8, &[u8])> {
        if self.copied.is_some() || self.is_exposed {
            return self.copied.map(|tag| (tag, &self.copy[..]));
        }
        // SAFETY: there is a record, which the writer leaves alone until a poll ends this borrow.
        self.consumer.has_record().then(|| unsafe { self.consumer.record(&self.ring.file.buffer) })
    }

    /// The next record. Panics unless the last poll found one.
    #[inline(always)]
    pub fn take(&mut self) -> Record<'_> {
        let (tag, bytes) = if let Some(tag) = self.copied.take() {
            (tag, &self.copy[..])
        } else {
            assert!(self.consumer.has_record() && !self.is_exposed, "no record is ready");
            // SAFETY: as in `peek`.
            let (tag, bytes) = unsafe { self.consumer.record(&self.ring.file.buffer) };
            self.consumer.advance(bytes.len());
            (tag, bytes)
        };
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
        if self.copied.is_some()
            || head.has_ended()
            || head.position(self.released) != self.consumer.position
        {
            Sleep::No
        } else if is_new && state & STREAMING != 0 {
            Sleep::Briefly
        } else {
            Sleep::Soundly
        }
    }

    #[inline]
    fn look(&mut self, wake_writer: impl FnOnce()) -> Status {
        let unreleased = self.consumer.position - self.released;
        let is_worth_releasing =
            unreleased >= (self.consumer.layout.capacity / RELEASES_PER_LAP) as u64;
        if self.consumer.has_record() {
            if is_worth_releasing {
                self.release(wake_writer);
            }
            return Status::Ready;
        }
        // Less than a step never keeps the writer short of room, but it may be waiting to hear
        // that this reader has caught up.
        if is_worth_releasing || (unreleased > 0 && self.is_writer_asleep()) {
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

    /// Lending the side buffer would stop the writer's next long record until the next poll, and
    /// for ever if one thread does both jobs.
    #[cold]
    fn vacate_side_buffer(&mut self, wake_writer: impl FnOnce()) {
        // SAFETY: the caller has found a record, and the borrow ends before its release.
        let (tag, bytes) = unsafe { self.consumer.record(&self.ring.file.buffer) };
        bytes.clone_into(&mut self.copy);
        self.pass_copied(tag, wake_writer);
    }

    /// Copies a record, and believes what it read only if the floor is still below it afterwards.
    #[inline(never)]
    fn poll_exposed(&mut self, mut wake_writer: impl FnMut()) -> Status {
        let status = self.look(&mut wake_writer);
        if status != Status::Ready {
            return if self.skip_overwritten() { Status::Overrun } else { status };
        }
        let (layout, position) = (self.consumer.layout, self.consumer.position);
        let mut header = [0; 8];
        self.ring.file.read(layout.offset(position), &mut header);
        // A false length could lead into a part of the side buffer that has no space behind it.
        if self.skip_overwritten() {
            return Status::Overrun;
        }
        let (tag, len) = decode(header);
        self.copy.resize(len, 0);
        self.ring.file.read(layout.body(position, len), &mut self.copy);
        if self.skip_overwritten() {
            return Status::Overrun;
        }
        self.pass_copied(tag, wake_writer);
        Status::Ready
    }

    /// Moves up to the floor, and says whether that had passed this reader.
    fn skip_overwritten(&mut self) -> bool {
        fence(Acquire);
        let floor = self.ring.point(FLOOR);
        let is_passed = floor.position > self.consumer.position;
        if is_passed {
            self.consumer = Consumer::new(self.consumer.layout, floor.position);
            (self.released, self.next_sequence) = (floor.position, floor.sequence);
        }
        is_passed
    }

    fn pass_copied(&mut self, tag: u8, wake_writer: impl FnOnce()) {
        (self.copied, self.lends_until) = (Some(tag), 0);
        self.consumer.advance(self.copy.len());
        if self.consumer.layout.is_large(self.copy.len()) {
            self.release(wake_writer);
        }
    }

    #[inline]
    fn is_writer_asleep(&self) -> bool {
        self.ring.file.u64(WRITER_ASLEEP).load(Relaxed) != 0
    }

    #[cold]
    fn release(&mut self, wake_writer: impl FnOnce()) {
        self.released = self.consumer.position;
        self.ring.cursor(self.cursor).released().store(self.released, Release);
        // Pairs with the fence in `Writer::request_wake`.
        fence(SeqCst);
        if self.is_writer_asleep() && self.ring.file.u64(WRITER_ASLEEP).swap(0, Relaxed) != 0 {
            wake_writer();
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.ring.remove_reader(self.id);
    }
}
