//! The application's handle on one outgoing queue.

use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Progress, QueueId, Refusal};
use tickwire_reactor::background::Outlet;
use tickwire_reactor::{Error, Result};

/// Numbers a queue's messages, and lets the loop stop the numbering at an exact point. So every
/// send either fails or is listed in the `Disconnected` event, whatever the threads' timing.
#[derive(Debug)]
pub(crate) struct Gate {
    count: AtomicU64,
    /// Where the queue stood when its latest connection ended.
    last_progress: Mutex<Option<Progress>>,
}

impl Gate {
    const SHUT: u64 = 1 << 63;

    pub fn new(next_sequence: u64) -> Self {
        Self { count: AtomicU64::new(next_sequence), last_progress: Mutex::new(None) }
    }

    #[inline]
    fn pass(&self) -> Option<u64> {
        let next = |count| (count & Self::SHUT == 0).then_some(count + 1);
        self.count.fetch_update(Ordering::AcqRel, Ordering::Acquire, next).ok()
    }

    #[inline]
    pub fn is_shut(&self) -> bool {
        self.count.load(Ordering::Relaxed) & Self::SHUT != 0
    }

    /// The number of the next message.
    pub fn count(&self) -> u64 {
        self.count.load(Ordering::Acquire) & !Self::SHUT
    }

    /// Lets no more messages through, and returns the count.
    pub fn shut(&self) -> u64 {
        self.count.fetch_or(Self::SHUT, Ordering::AcqRel) & !Self::SHUT
    }

    pub fn record_last_progress(&self, progress: Progress) {
        *self.last_progress.lock().unwrap_or_else(PoisonError::into_inner) = Some(progress);
    }

    fn last_progress(&self) -> Option<Progress> {
        *self.last_progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reopen(&self) {
        self.count.fetch_and(!Self::SHUT, Ordering::AcqRel);
    }
}

/// The end that a queue belongs to, whichever side that is.
pub(crate) trait Owner: Debug + Send + Sync {
    /// Waits until the queue's progress passes `test`, its connection ends, or `timeout` passes.
    fn wait_for_progress(
        &self,
        queue: QueueId,
        timeout: Duration,
        test: Box<dyn Fn(Progress) -> bool + Send>,
    ) -> Result<Option<Progress>>;
}

/// Sends on one named queue of one connection. It can be moved to another thread.
///
/// When the connection is lost, sends fail until its `Disconnected` event has been read. A
/// dialler's queue then carries on over the next connection.
#[derive(Debug)]
pub struct Queue {
    pub(crate) id: QueueId,
    pub(crate) outlet: Outlet,
    pub(crate) gate: Arc<Gate>,
    pub(crate) owner: Weak<dyn Owner>,
}

/// The place for one message. Fill all of it, since it may hold bytes of earlier messages, then
/// [`commit`](Self::commit). Dropping it sends nothing.
#[derive(Debug)]
#[must_use = "nothing is sent until the claim is committed"]
pub struct QueueClaim<'a>(&'a mut Queue);

impl Queue {
    /// Sends a message and returns its sequence number. It waits while the peer is behind.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Result<u64> {
        self.send_timeout(message, Duration::MAX)
    }

    /// Like [`send`](Self::send), but gives [`Error::WouldBlock`] rather than wait.
    #[inline]
    pub fn try_send(&mut self, message: &[u8]) -> Result<u64> {
        self.send_timeout(message, Duration::ZERO)
    }

    /// Like [`send`](Self::send), but gives [`Error::WouldBlock`] after `timeout`.
    #[inline]
    pub fn send_timeout(&mut self, message: &[u8], timeout: Duration) -> Result<u64> {
        let mut claim = self.claim(message.len(), timeout)?;
        claim.bytes().copy_from_slice(message);
        claim.commit()
    }

    /// Lends the place for a message of `len` bytes. After `timeout` it gives [`Error::WouldBlock`].
    #[inline]
    pub fn claim(&mut self, len: usize, timeout: Duration) -> Result<QueueClaim<'_>> {
        let claimed = self.outlet.claim(0, &[], len, timeout);
        if self.gate.is_shut() {
            return Err(Refusal::Disconnected.into());
        }
        claimed.map(|()| QueueClaim(self))
    }

    /// For async runtimes: ready once a message of `len` bytes would not have to wait.
    pub fn poll_ready(&mut self, context: &Context<'_>, len: usize) -> Poll<()> {
        self.outlet.poll_ready(context, len)
    }

    /// How many of the messages the peer has received and processed.
    pub fn progress(&self) -> Result<Progress> {
        self.wait_for(Duration::ZERO, |_, _| true)
    }

    /// Waits until the peer has received all that was sent so far.
    pub fn wait_until_received(&self, timeout: Duration) -> Result<Progress> {
        self.wait_for(timeout, |progress, end| progress.received >= end)
    }

    /// Waits until the peer's application has processed all that was sent so far.
    pub fn wait_until_processed(&self, timeout: Duration) -> Result<Progress> {
        self.wait_for(timeout, |progress, end| progress.processed >= end)
    }

    fn wait_for(&self, timeout: Duration, test: fn(Progress, u64) -> bool) -> Result<Progress> {
        let (owner, accepted) = (self.owner.upgrade().ok_or(Refusal::Ended)?, self.gate.count());
        let test = move |progress| test(progress, accepted);
        // A peer may confirm everything and close in one breath.
        let progress =
            owner.wait_for_progress(self.id, timeout, Box::new(test)).or_else(|error| {
                self.gate.last_progress().filter(|&last| test(last)).map(Some).ok_or(error)
            })?;
        let timed_out =
            || Error::TimedOut(format!("the peer to confirm the messages before {accepted}"));
        progress.map(|progress| Progress { accepted, ..progress }).ok_or_else(timed_out)
    }
}

impl QueueClaim<'_> {
    /// The message's bytes.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        self.0.outlet.claimed()
    }

    /// Accepts the message and returns its sequence number, unless the connection was just lost.
    #[inline]
    pub fn commit(self) -> Result<u64> {
        let sequence = self.0.gate.pass().ok_or(Refusal::Disconnected)?;
        self.0.outlet.commit();
        Ok(sequence)
    }
}
