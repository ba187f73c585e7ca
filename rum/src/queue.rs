//! The application's handle on one outgoing queue.

use crate::gate::Gate;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Progress, QueueId, Refusal};
use tickwire_reactor::background::Outlet;
use tickwire_reactor::{Error, Result};

/// Which of a [`Progress`]'s positions is waited for.
pub(crate) type Stage = fn(Progress) -> u64;

/// The end that a queue belongs to, whichever side that is.
pub(crate) trait Owner: Debug + Send + Sync {
    /// Waits until `stage` reaches `end`, it no longer can, or `timeout` passes.
    fn wait_for(&self, line: &Line, stage: Stage, end: u64, timeout: Duration) -> Result<Progress>;
}

/// An outgoing queue, which outlives its handles: each takes up the ring where the last left it.
#[derive(Debug)]
pub(crate) struct Line {
    pub id: QueueId,
    pub gate: Arc<Gate>,
    pub owner: Weak<dyn Owner>,
    /// The ring's end, while no handle has it.
    pub spare: Mutex<Option<Outlet>>,
}

impl Line {
    /// The handle, unless the application has it already.
    pub fn lend(self: &Arc<Self>) -> Option<Queue> {
        self.spare().take().map(|outlet| Queue { outlet: Some(outlet), line: self.clone() })
    }

    fn spare(&self) -> MutexGuard<'_, Option<Outlet>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn explain(&self, refusal: Refusal) -> Error {
        if self.owner.strong_count() == 0 { Refusal::Ended } else { refusal }.into()
    }
}

/// Sends on one named queue of one connection. It can be moved to another thread.
///
/// When the connection is lost, sends fail until its `Disconnected` event has been read. A
/// dialler's queue then carries on over the next connection. Dropping the handle leaves the queue
/// and its messages as they are.
#[derive(Debug)]
pub struct Queue {
    /// Present until the handle is dropped.
    outlet: Option<Outlet>,
    line: Arc<Line>,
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
        let claimed = self.outlet().claim(0, &[], len, timeout);
        self.line.gate.check().map_err(|refusal| self.line.explain(refusal))?;
        claimed.map(|()| QueueClaim(self))
    }

    /// For async runtimes: ready once a message of `len` bytes would not have to wait.
    pub fn poll_ready(&mut self, context: &Context<'_>, len: usize) -> Poll<()> {
        self.outlet().poll_ready(context, len)
    }

    /// How many of the messages the peer has received and processed.
    pub fn progress(&self) -> Result<Progress> {
        self.wait_for(|_| u64::MAX, Duration::ZERO)
    }

    /// Waits until the peer has received all that was sent so far. It fails if the connection
    /// that took the latest message ends first; earlier connections' events speak for theirs.
    pub fn wait_until_received(&self, timeout: Duration) -> Result<Progress> {
        self.wait_for(|progress| progress.received, timeout)
    }

    /// Like [`wait_until_received`](Self::wait_until_received), until the peer's application has
    /// processed it all.
    pub fn wait_until_processed(&self, timeout: Duration) -> Result<Progress> {
        self.wait_for(|progress| progress.processed, timeout)
    }

    fn wait_for(&self, stage: Stage, timeout: Duration) -> Result<Progress> {
        let (owner, accepted) =
            (self.line.owner.upgrade().ok_or(Refusal::Ended)?, self.line.gate.count());
        let progress = owner.wait_for(&self.line, stage, accepted, timeout)?;
        Ok(Progress { accepted, ..progress })
    }

    #[inline]
    fn outlet(&mut self) -> &mut Outlet {
        self.outlet.as_mut().expect("only dropping the handle takes its outlet")
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        *self.line.spare() = self.outlet.take();
    }
}

impl QueueClaim<'_> {
    /// The message's bytes.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        self.0.outlet().claimed()
    }

    /// Accepts the message and returns its sequence number, unless the connection was just lost.
    #[inline]
    pub fn commit(self) -> Result<u64> {
        let sequence = self.0.line.gate.pass()?;
        self.0.outlet().commit();
        Ok(sequence)
    }
}
