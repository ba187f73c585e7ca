//! A publisher on either kind of loop.

use crate::event_loop::Driven;
use crate::slot::{Slot, no_claim};
use crate::{Error, Loop, Monitored, Result};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;
use tickwire::{Counters, Endpoint, Notice, Quorum, Topic, inline};

/// Publishes one topic, or several.
#[derive(Debug)]
pub struct Publisher {
    slot: Rc<Slot<Side>>,
    topics: RefCell<Vec<Topic>>,
    claim: Cell<Option<(tickwire::Route, usize)>>,
    event_loop: Loop,
}

#[derive(Debug)]
enum Side {
    Inline(inline::Publisher),
    Background(tickwire::Publisher),
}

/// Where a message goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Route {
    /// 0 for the first topic, or what [`Publisher::add_topic`] returned.
    pub topic: u32,
    /// What subscribers can choose the message by.
    pub label: Option<u64>,
}

impl Publisher {
    /// Opens a publisher of `topic` on `channel`.
    pub fn open(event_loop: &Loop, channel: &str, topic: &str) -> Result<Self> {
        let slot = event_loop.host(match event_loop {
            Loop::Inline(it) => {
                Side::Inline(inline::Publisher::open(&it.event_loop, channel, topic)?)
            }
            Loop::Background(it) => {
                Side::Background(tickwire::Publisher::open_on(it, channel, topic)?)
            }
        });
        let topics = RefCell::new(vec![Topic::FIRST]);
        Ok(Self { slot, topics, claim: Cell::new(None), event_loop: event_loop.clone() })
    }

    /// Opens another topic, and returns its number.
    pub fn add_topic(&self, name: &str) -> Result<u32> {
        let topic = either!(&mut *self.slot.get()?, it => it.add_topic(name))?;
        let mut topics = self.topics.borrow_mut();
        topics.push(topic);
        Ok(topics.len() as u32 - 1)
    }

    #[inline]
    fn topic(&self, number: u32) -> Result<Topic> {
        let unknown = || Error::misuse(format_args!("this publisher has no topic {number}"));
        self.topics.borrow().get(number as usize).copied().ok_or_else(unknown)
    }

    #[inline]
    fn resolve(&self, route: Route) -> Result<tickwire::Route> {
        let topic = if route.topic == 0 { Topic::FIRST } else { self.topic(route.topic)? };
        Ok(route.label.map_or(topic.into(), |label| topic.labelled(label)))
    }

    /// Sends a message, waiting at most `timeout` for room, and returns its sequence number.
    #[inline(always)]
    pub fn send(&self, route: Route, message: &[u8], timeout: Duration) -> Result<u64> {
        let route = self.resolve(route)?;
        self.event_loop.retry(
            timeout,
            #[inline(always)]
            move || match &mut *self.slot.get()? {
                Side::Inline(it) => Ok(it.try_send_to(route, message)?),
                Side::Background(it) => Ok(it.send_to(route, message, timeout)?),
            },
        )
    }

    /// The place for a message of `len` bytes, which is the caller's until the claim is committed
    /// or cancelled. Until then, nothing else touches the publisher.
    #[inline]
    pub fn claim(&self, route: Route, len: usize, timeout: Duration) -> Result<*mut u8> {
        let route = self.resolve(route)?;
        let place = self.event_loop.retry(timeout, || match &mut *self.slot.get()? {
            Side::Inline(it) => Ok(it.try_claim(route, len)?.bytes().as_mut_ptr()),
            Side::Background(it) => Ok(it.claim(route, len, timeout)?.bytes().as_mut_ptr()),
        })?;
        self.claim.set(Some((route, len)));
        self.slot.set_claimed(true);
        Ok(place)
    }

    /// Accepts the claimed message, and returns its sequence number.
    #[inline]
    pub fn commit(&self) -> Result<u64> {
        let (route, len) = self.claim.get().ok_or_else(no_claim)?;
        self.cancel();
        // An untouched endpoint grants the same claim the same place, and leaves its bytes alone.
        Ok(match &mut *self.slot.get()? {
            Side::Inline(it) => it.try_claim(route, len)?.commit(),
            Side::Background(it) => it.claim(route, len, Duration::ZERO)?.commit(),
        })
    }

    /// Gives the claim up, if there is one.
    #[inline]
    pub fn cancel(&self) {
        self.claim.set(None);
        self.slot.set_claimed(false);
    }

    /// Sends what has been accepted now. A background loop does so by itself.
    #[inline]
    pub fn flush(&self) -> Result<()> {
        if let Side::Inline(it) = &mut *self.slot.get()? {
            it.flush();
        }
        Ok(())
    }

    /// Makes the topic's next message the start for subscribers that open with `from=mark`.
    pub fn mark(&self, topic: u32) -> Result<()> {
        match &mut *self.slot.get()? {
            Side::Inline(it) => it.mark(self.topic(topic)?),
            Side::Background(it) => it.mark(self.topic(topic)?)?,
        }
        Ok(())
    }

    /// Waits until every topic has `count` subscribers.
    pub fn wait_for_subscribers(&self, count: usize, timeout: Duration) -> Result<()> {
        self.wait(timeout, &format!("{count} subscribers"), |side| match side {
            Side::Inline(it) => {
                it.want_subscribers(count);
                Ok(it.has_subscribers(count))
            }
            Side::Background(it) => it.wait_for_subscribers(count, timeout).map(|()| true),
        })
    }

    /// Waits until `count` subscribers, or all if it is 0, have received these messages.
    pub fn wait_until_confirmed(
        &self,
        topic: u32,
        sequences: Range<u64>,
        count: usize,
        timeout: Duration,
    ) -> Result<()> {
        if sequences.is_empty() {
            return Err(Error::misuse("the range of messages to confirm is empty"));
        }
        let topic = self.topic(topic)?;
        let quorum = if count == 0 { Quorum::All } else { Quorum::AtLeast(count) };
        if let Side::Inline(it) = &mut *self.slot.get()? {
            it.want_confirmation(topic);
        }
        self.wait(timeout, "subscribers to confirm", |side| match side {
            Side::Inline(it) => {
                let confirmed = it.confirmed(topic, quorum);
                Ok(confirmed.start <= sequences.start && sequences.end <= confirmed.end)
            }
            Side::Background(it) => {
                it.wait_until_confirmed(topic, sequences.clone(), quorum, timeout).map(|()| true)
            }
        })
    }

    /// Accepts no more messages, and waits until closing would wait for nothing. Unlike closing,
    /// it keeps the loop's other endpoints running meanwhile.
    pub fn end(&self, timeout: Duration) -> Result<()> {
        either!(&mut *self.slot.get()?, it => it.end());
        self.wait(timeout, "subscribers to confirm the end", |side| match side {
            Side::Inline(it) => Ok(it.is_finished()),
            Side::Background(it) => Ok(it.wait_until_finished(timeout)),
        })
    }

    fn wait(
        &self,
        timeout: Duration,
        what: &str,
        is_done: impl Fn(&mut Side) -> tickwire::Result<bool>,
    ) -> Result<()> {
        let is_done = || Ok(is_done(&mut *self.slot.get()?)?);
        let timed_out = || tickwire::Error::TimedOut(what.into()).into();
        self.event_loop.wait_until(timeout, is_done)?.then_some(()).ok_or_else(timed_out)
    }

    /// Ends, and repairs until subscribers have confirmed everything or `close-timeout` passes.
    pub fn close(&self) -> Result<()> {
        self.cancel();
        Ok(either!(self.slot.take()?, it => it.close())?)
    }

    /// Stops at once, so that subscribers see the source vanish rather than take it for whole.
    pub fn abort(&self) -> Result<()> {
        self.cancel();
        Ok(either!(self.slot.take()?, it => it.abort())?)
    }
}

impl Monitored for Publisher {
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
