//! One outgoing queue of a link.

use crate::link::{self, End, either_end};
use crate::slot::{Slot, no_claim};
use crate::{Error, Loop, Result};
use std::cell::{Cell, RefMut};
use std::rc::Rc;
use std::time::Duration;
use tickwire::inline::{self, QueueId};
use tickwire::{Progress, Refusal};

/// Sends on one named queue of one connection.
#[derive(Debug)]
pub struct Queue {
    side: Side,
    /// The length of the open claim.
    claim: Cell<Option<usize>>,
}

#[derive(Debug)]
enum Side {
    Inline(Inline),
    Background(Slot<tickwire::Queue>),
}

#[derive(Debug)]
struct Inline {
    link: Rc<Slot<link::Side>>,
    id: QueueId,
    event_loop: Loop,
}

type InlineEnd = End<inline::Listener, inline::Connection>;

impl Inline {
    #[inline]
    fn end(&self) -> Result<RefMut<'_, InlineEnd>> {
        Ok(RefMut::map(self.link.get()?, |side| match side {
            link::Side::Inline(end) => end,
            link::Side::Background(_) => unreachable!("a queue is of its link's kind"),
        }))
    }

    fn progress(&self) -> Result<Progress> {
        let progress = either_end!(&*self.end()?, it => it.progress(self.id));
        Ok(progress.ok_or(tickwire::Error::from(Refusal::Disconnected))?)
    }
}

impl From<tickwire::Queue> for Queue {
    fn from(queue: tickwire::Queue) -> Self {
        Self { side: Side::Background(Slot::new(queue)), claim: Cell::new(None) }
    }
}

impl Queue {
    pub(crate) fn inline(event_loop: &Loop, link: Rc<Slot<link::Side>>, id: QueueId) -> Self {
        let side = Side::Inline(Inline { link, id, event_loop: event_loop.clone() });
        Self { side, claim: Cell::new(None) }
    }

    /// Sends a message, waiting at most `timeout` for room, and returns its sequence number.
    #[inline]
    pub fn send(&self, message: &[u8], timeout: Duration) -> Result<u64> {
        match &self.side {
            Side::Inline(queue) => queue.event_loop.retry(timeout, || {
                Ok(either_end!(&mut *queue.end()?, it => it.try_send(queue.id, message))?)
            }),
            Side::Background(queue) => Ok(queue.get()?.send_timeout(message, timeout)?),
        }
    }

    /// Like [`Publisher::claim`](crate::Publisher::claim). Inline, it reserves the whole link.
    #[inline]
    pub fn claim(&self, len: usize, timeout: Duration) -> Result<*mut u8> {
        let place = match &self.side {
            Side::Inline(queue) => queue.event_loop.retry(timeout, || {
                let end = &mut *queue.end()?;
                Ok(either_end!(end, it => it.try_claim(queue.id, len))?.bytes().as_mut_ptr())
            })?,
            Side::Background(queue) => queue.get()?.claim(len, timeout)?.bytes().as_mut_ptr(),
        };
        self.set_claim(Some(len));
        Ok(place)
    }

    /// Accepts the claimed message, and returns its sequence number.
    #[inline]
    pub fn commit(&self) -> Result<u64> {
        let len = self.claim.get().ok_or_else(no_claim)?;
        self.set_claim(None);
        Ok(match &self.side {
            Side::Inline(queue) => {
                either_end!(&mut *queue.end()?, it => it.try_claim(queue.id, len))?.commit()
            }
            Side::Background(queue) => queue.get()?.claim(len, Duration::ZERO)?.commit()?,
        })
    }

    /// Gives the claim up, if there is one.
    pub fn cancel(&self) {
        if self.claim.get().is_some() {
            self.set_claim(None);
        }
    }

    #[inline]
    fn set_claim(&self, len: Option<usize>) {
        self.claim.set(len);
        match &self.side {
            Side::Inline(queue) => queue.link.set_claimed(len.is_some()),
            Side::Background(queue) => queue.set_claimed(len.is_some()),
        }
    }

    /// Sends what the link has accepted now. A background loop does so by itself.
    #[inline]
    pub fn flush(&self) -> Result<()> {
        if let Side::Inline(queue) = &self.side {
            either_end!(&mut *queue.end()?, it => it.flush());
        }
        Ok(())
    }

    /// How many of the messages the peer has received and processed.
    pub fn progress(&self) -> Result<Progress> {
        match &self.side {
            Side::Inline(queue) => queue.progress(),
            Side::Background(queue) => Ok(queue.get()?.progress()?),
        }
    }

    /// Waits until the peer's application has processed all that was sent so far.
    pub fn wait_until_processed(&self, timeout: Duration) -> Result<()> {
        let queue = match &self.side {
            Side::Inline(queue) => queue,
            Side::Background(queue) => {
                return Ok(queue.get()?.wait_until_processed(timeout).map(drop)?);
            }
        };
        let is_done = || queue.progress().map(|progress| progress.processed >= progress.accepted);
        let timed_out = || Error::from(tickwire::Error::TimedOut("the peer to confirm".into()));
        queue.event_loop.wait_until(timeout, is_done)?.then_some(()).ok_or_else(timed_out)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.cancel();
    }
}
