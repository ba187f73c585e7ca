//! A subscriber on either kind of loop.

use crate::event::Origins;
use crate::event_loop::Driven;
use crate::slot::Slot;
use crate::{Handler, Loop, Monitored, Result, What};
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;
use tickwire::{Counters, Endpoint, Event, Labels, Message, Notice, inline};

/// Receives the topics that a pattern selects.
#[derive(Debug)]
pub struct Subscriber {
    slot: Rc<Slot<Side>>,
    origins: RefCell<Origins>,
    event_loop: Loop,
}

#[derive(Debug)]
enum Side {
    Inline(inline::Subscriber),
    Background(tickwire::Subscriber),
}

impl Subscriber {
    /// Subscribes to the topics on `channel` that `pattern` selects.
    pub fn open(event_loop: &Loop, channel: &str, pattern: &str) -> Result<Self> {
        let slot = event_loop.host(match event_loop {
            Loop::Inline(it) => {
                Side::Inline(inline::Subscriber::open(&it.event_loop, channel, pattern)?)
            }
            Loop::Background(it) => {
                Side::Background(tickwire::Subscriber::open_on(it, channel, pattern)?)
            }
        });
        Ok(Self { slot, origins: RefCell::default(), event_loop: event_loop.clone() })
    }

    /// Subscribes to the same topics on another channel too.
    pub fn add_channel(&self, channel: &str) -> Result<()> {
        Ok(either!(&mut *self.slot.get()?, it => it.add_channel(channel))?)
    }

    /// Chooses among the labelled messages that arrive from now on.
    pub fn set_labels(&self, labels: Labels) -> Result<()> {
        either!(&mut *self.slot.get()?, it => it.set_labels(labels));
        Ok(())
    }

    /// Lends up to `limit` events to `handler`, waiting at most `timeout` for the first. Returns
    /// how many there were.
    #[inline]
    pub fn receive(
        &self,
        limit: usize,
        timeout: Duration,
        mut handler: impl Handler,
    ) -> Result<usize> {
        let mut count = 0;
        self.event_loop.wait_until(timeout, || {
            let (side, origins) = (&mut *self.slot.get()?, &mut *self.origins.borrow_mut());
            while count < limit {
                let event = match side {
                    Side::Inline(it) => it.try_recv(),
                    Side::Background(it) if count == 0 => it.recv_timeout(timeout),
                    Side::Background(it) => it.try_recv(),
                };
                let Some(event) = event else { break };
                count += 1;
                if !deliver(&event, origins, &mut handler) {
                    break;
                }
            }
            Ok(count > 0 || limit == 0)
        })?;
        Ok(count)
    }

    /// Tells the publishers, so that they stop waiting for this subscriber.
    pub fn close(&self) -> Result<()> {
        self.slot.take().map(drop)
    }
}

#[inline]
fn deliver(event: &Event<'_>, origins: &mut Origins, handler: &mut impl Handler) -> bool {
    let (what, is_last) = match event {
        &Event::Message(Message { payload, sequence, label, source }) => {
            let is_first = origins.turn_to_source(source, None);
            return handler(origins.event(is_first, What::Message { payload, sequence, label }));
        }
        Event::Lost(loss) => (What::Lost(loss.sequences.clone()), false),
        Event::SourceUp(_) => (What::SourceUp, false),
        Event::SourceEnded(_) => (What::SourceEnded, true),
        Event::SourceVanished(_) => (What::SourceVanished, true),
    };
    let is_first = origins.turn_to_source(event.source(), None);
    let wants_more = handler(origins.event(is_first, what));
    if is_last {
        origins.forget_latest();
    }
    wants_more
}

impl Monitored for Subscriber {
    fn counters(&self) -> Result<Counters> {
        Ok(either!(&*self.slot.get()?, it => it.counters()))
    }

    fn notice(&self) -> Result<Option<Notice>> {
        Ok(either!(&mut *self.slot.get()?, it => it.notice()))
    }
}

impl Driven for Side {
    #[inline]
    fn endpoint(&mut self) -> Option<&mut dyn Endpoint> {
        if let Self::Inline(it) = self { Some(it) } else { None }
    }
}
