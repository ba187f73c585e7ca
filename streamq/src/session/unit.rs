//! Several puts and gets that happen together or not at all.

use std::time::Duration;

use super::put::{Leave, PLAIN};
use super::{MAIN, Queue, Select, Session};
use crate::error::Result;
use crate::message::{Descriptor, Id, Message, MessageRef};

/// A unit of work over any number of queues.
///
/// What it puts stays hidden, and what it gets stays in its queue, hidden too, until
/// [`commit`](Self::commit). If it is dropped, or its process dies, it is backed out. It may stay
/// open for any time, and holds up no other message.
///
/// A step that fails changes nothing, and the unit goes on.
#[derive(Debug)]
#[must_use = "a unit of work is backed out unless it is committed"]
pub struct Unit<'a> {
    pub(super) session: &'a mut Session,
}

impl Unit<'_> {
    /// Opens a queue, such as the one that a request names, like [`Session::open_existing`].
    pub fn open(&mut self, name: &str) -> Result<Queue> {
        self.session.open_existing(name)
    }

    /// Puts a message, and returns its id.
    #[inline]
    pub fn put(&mut self, queue: Queue, body: &[u8]) -> Result<Id> {
        self.put_with(queue, &PLAIN, body)
    }

    /// Puts a message with a descriptor, and returns its id.
    #[inline]
    pub fn put_with(&mut self, queue: Queue, descriptor: &Descriptor, body: &[u8]) -> Result<Id> {
        self.session.stage(MAIN, queue, descriptor, &[body], Leave::default())
    }

    /// Puts all of the messages or none. They share the descriptor, but each gets its own message
    /// id unless the descriptor gives one.
    #[inline]
    pub fn put_batch<B: AsRef<[u8]>>(
        &mut self,
        queue: Queue,
        descriptor: &Descriptor,
        bodies: &[B],
    ) -> Result<()> {
        self.session.stage(MAIN, queue, descriptor, bodies, Leave::default()).map(drop)
    }

    /// Puts a message in the place of one that the unit has got, even if their queue is full.
    pub(crate) fn put_in_place(
        &mut self,
        queue: Queue,
        descriptor: &Descriptor,
        body: &[u8],
    ) -> Result<()> {
        let leave = Leave { replaces_held: true, ..Leave::default() };
        self.session.stage(MAIN, queue, descriptor, &[body], leave).map(drop)
    }

    pub(crate) fn has_backout_queue(&mut self, queue: Queue) -> Result<bool> {
        self.session.source(queue).map(|source| source.threshold.is_some())
    }

    /// Gets the oldest message, waiting up to `wait` for one. `Duration::MAX` waits for ever.
    pub fn get(&mut self, queue: Queue, wait: Duration) -> Result<Option<Message>> {
        self.get_selected(queue, Select::Any, wait)
    }

    /// Gets the oldest message that has the given id, waiting up to `wait` for one.
    pub fn get_selected(
        &mut self,
        queue: Queue,
        select: Select,
        wait: Duration,
    ) -> Result<Option<Message>> {
        let mut got = None;
        self.get_batch(queue, select, 1, wait, |message| got = Some(message.to_message()))?;
        Ok(got)
    }

    /// Gets up to `max` messages and shows each to `visit`, with no copy and no allocation.
    /// It waits only for the first, and returns how many there were.
    ///
    /// With a `wait` of zero it never sleeps, so it can be called in a spinning loop.
    #[inline]
    pub fn get_batch(
        &mut self,
        queue: Queue,
        select: Select,
        max: usize,
        wait: Duration,
        visit: impl FnMut(MessageRef),
    ) -> Result<usize> {
        self.session.fetch(queue, select, max, wait, visit)
    }

    /// Returns the last `count` messages of the latest get to their places, as if they had never
    /// been got. It is for those of a batch that the application did not come to.
    pub fn put_back(&mut self, count: usize) {
        let (lane, got) = self.session.latest_get;
        self.session.latest_get.1 = got.saturating_sub(count);
        if count.min(got) > 0 {
            self.session.unclaim(lane, count.min(got));
        }
    }

    /// Makes the puts visible and removes the messages that were got, in one atomic step. If any
    /// of them is persistent, that is on the disk when this returns.
    ///
    /// # Errors
    /// Only with persistent messages, as when the disk is full. The unit is then backed out, unless
    /// the reason is [`OutcomePending`](crate::Reason::OutcomePending).
    #[inline]
    pub fn commit(self) -> Result<()> {
        self.session.commit(MAIN)
    }

    /// Undoes the puts, and returns the messages that were got to their places with their backout
    /// counts raised. One that reaches its queue's `BOTHRESH` goes to `BOQNAME`.
    pub fn back_out(self) {}
}

impl Drop for Unit<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.session.seats[MAIN].touched.is_empty() {
            self.session.back_out();
        }
    }
}
