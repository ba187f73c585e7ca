//! The shared-memory side of both publishers, which document the methods.

use super::relay::Relay;
use super::{Wait, failed};
use crate::{Route, Topic, covers, too_few_subscribers};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Notice, Quorum, Refusal, SubscriberStatus, Time, check_name};
use tickwire_reactor::{Backend, Background, Channel, Endpoint, Error, Idle, Result};
use tickwire_shm::{DEFAULT_RING_SIZE, Location, Publisher as Source, RingOptions};

/// Each topic has a ring of its own. Rings outlive their publisher, so dropping waits for nothing.
#[derive(Debug)]
pub struct Publisher {
    topics: Vec<Source>,
    /// Whether the application awaits confirmations or the end, so that its loop must be woken.
    awaits_readers: bool,
    was_held: bool,
    has_ended: bool,
    location: Location,
    channel: Channel,
    idle: Idle,
    relay: Relay,
}

impl Publisher {
    pub fn open(
        channel: &Channel,
        name: &str,
        topic: &str,
        idle: Idle,
        background: Option<&Background>,
    ) -> Result<Self> {
        let mut publisher = Self {
            topics: Vec::new(),
            awaits_readers: false,
            was_held: false,
            has_ended: false,
            location: Location::new(name).map_err(failed(channel))?,
            channel: channel.clone(),
            idle,
            relay: Relay::new(background),
        };
        publisher.add_topic(topic)?;
        Ok(publisher)
    }

    pub fn add_topic(&mut self, topic: &str) -> Result<Topic> {
        check_name(topic)?;
        if self.has_ended {
            return Err(Refusal::Ended.into());
        }
        let Channel { options, settings, .. } = &self.channel;
        let ring = RingOptions {
            size: options.ring_size.unwrap_or(DEFAULT_RING_SIZE),
            history: settings.history,
            first_sequence: options.first_sequence,
        };
        let source = Source::open(&self.location, topic, ring, settings);
        self.topics.push(source.map_err(failed(&self.channel))?);
        Ok(Topic(self.topics.len() as u32 - 1))
    }

    pub fn doorbell(&self, topic: Topic) -> BorrowedFd<'_> {
        self.topics[topic.index()].as_fd()
    }

    #[inline(always)]
    pub fn claim(&mut self, route: Route, len: usize, timeout: Duration) -> Result<&mut [u8]> {
        let source = &mut self.topics[route.topic.index()];
        if !timeout.is_zero() && source.check_room(route.label, len) == Err(Refusal::WouldBlock) {
            wait_for_room(source, Wait::new(self.idle, timeout));
        }
        let claim = source.claim(route.label, len).map_err(failed(&self.channel))?;
        self.was_held |= claim.is_err();
        Ok(claim?)
    }

    #[inline]
    pub fn claimed(&mut self, topic: Topic) -> &mut [u8] {
        self.topics[topic.index()].claimed()
    }

    #[inline(always)]
    pub fn commit(&mut self, topic: Topic) -> u64 {
        self.topics[topic.index()].commit()
    }

    #[inline(always)]
    pub fn try_send_to(&mut self, route: Route, message: &[u8]) -> Result<u64> {
        self.claim(route, message.len(), Duration::ZERO)?.copy_from_slice(message);
        Ok(self.commit(route.topic))
    }

    /// It cannot know the next message's topic or label, so it waits until any would fit.
    pub fn poll_ready(&mut self, context: &Context<'_>, len: usize) -> Poll<()> {
        for source in &mut self.topics {
            if source.check_room(Some(0), len) == Err(Refusal::WouldBlock) {
                let limit = source.prepare_to_sleep();
                if source.is_held() {
                    self.relay.wake(context.waker(), source.as_fd(), limit);
                    return Poll::Pending;
                }
            }
        }
        Poll::Ready(())
    }

    pub fn next_sequence(&self, topic: Topic) -> u64 {
        self.topics[topic.index()].next_sequence()
    }

    pub fn mark(&mut self, topic: Topic) {
        self.topics[topic.index()].mark();
    }

    pub fn subscribers(&self, topic: Topic) -> Vec<SubscriberStatus> {
        self.topics[topic.index()].subscribers().collect()
    }

    pub fn has_subscribers(&self, count: usize) -> bool {
        self.topics.iter().all(|source| source.subscribers().count() >= count)
    }

    pub fn wait_for_subscribers(&self, count: usize, timeout: Duration) -> Result<()> {
        if self.wait_until(&self.topics, timeout, |source| source.subscribers().count() >= count) {
            return Ok(());
        }
        let found = self.topics.iter().map(|source| source.subscribers().count()).min();
        Err(too_few_subscribers(&self.channel, count, found.unwrap_or(0)))
    }

    pub fn want_confirmation(&mut self, _: Topic) {
        self.awaits_readers = true;
    }

    pub fn confirmed(&self, topic: Topic, quorum: Quorum) -> Range<u64> {
        self.topics[topic.index()].confirmed(quorum)
    }

    pub fn wait_until_confirmed(
        &self,
        topic: Topic,
        wanted: Range<u64>,
        quorum: Quorum,
        timeout: Duration,
    ) -> bool {
        let is_confirmed = |source: &Source| covers(&source.confirmed(quorum), &wanted);
        self.wait_until(&self.topics[topic.index()..=topic.index()], timeout, is_confirmed)
    }

    pub fn end(&mut self) {
        (self.has_ended, self.awaits_readers) = (true, true);
        self.topics.iter_mut().for_each(Source::end);
    }

    pub fn is_finished(&self) -> bool {
        self.has_ended && self.topics.iter().all(Source::is_settled)
    }

    pub fn wait_until_finished(&mut self, timeout: Duration) -> bool {
        self.end();
        self.wait_until(&self.topics, timeout, Source::is_settled)
    }

    pub fn finish(&mut self) -> Result<()> {
        self.wait_until_finished(self.channel.options.close_timeout);
        self.report()
    }

    pub fn abort(&mut self) -> Result<()> {
        self.topics.iter_mut().for_each(Source::abort);
        self.report()
    }

    fn report(&self) -> Result<()> {
        let unconfirmed: Vec<_> = self.topics.iter().flat_map(Source::unconfirmed).collect();
        if unconfirmed.is_empty() { Ok(()) } else { Err(Error::Unconfirmed(unconfirmed)) }
    }

    pub fn notice(&self) -> Option<Notice> {
        None
    }

    pub fn counters(&self) -> Counters {
        let mut total = Counters::default();
        self.topics.iter().for_each(|source| total += source.counters());
        total
    }

    pub fn backend(&self) -> Backend {
        Backend::Shm
    }

    pub fn backend_reason(&self) -> String {
        super::BACKEND_REASON.into()
    }

    /// Waits until each of `sources` in turn is done. False if `timeout` passes first.
    fn wait_until(
        &self,
        sources: &[Source],
        timeout: Duration,
        is_done: impl Fn(&Source) -> bool,
    ) -> bool {
        let mut wait = Wait::new(self.idle, timeout);
        sources.iter().all(|source| {
            let sleep = |left: Duration| {
                let limit = source.prepare_to_sleep().min(left);
                if !is_done(source) {
                    source.sleep(limit);
                }
            };
            while !is_done(source) {
                if !wait.idle(sleep) {
                    return false;
                }
            }
            true
        })
    }
}

#[cold]
fn wait_for_room(source: &mut Source, mut wait: Wait) {
    let sleep = |source: &mut Source, left: Duration| {
        let limit = source.prepare_to_sleep().min(left);
        if source.is_held() {
            source.sleep(limit);
        }
    };
    while wait.idle(|left| sleep(source, left)) && source.is_held() {}
}

impl Endpoint for Publisher {
    #[inline]
    fn transmit(&mut self, _: Time) -> usize {
        0
    }

    /// Room for a message that was refused is work, so that the loop returns to the application.
    #[inline]
    fn receive(&mut self, _: Time) -> usize {
        if !self.was_held {
            return 0;
        }
        let was_waiting = self.topics.iter().filter(|source| source.was_refused()).count();
        let is_waiting = self.topics.iter_mut().map(Source::is_held).filter(|&held| held).count();
        self.was_held = is_waiting > 0;
        was_waiting - is_waiting
    }

    /// A wake-up costs subscribers system calls, so it is asked for only when something is awaited.
    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        let awaiting =
            self.topics.iter().filter(|source| self.awaits_readers || source.was_refused());
        let Some(limit) = awaiting.map(Source::prepare_to_sleep).min() else { return Time::NEVER };
        let has_settled = self.awaits_readers && self.topics.iter().all(Source::is_settled);
        self.awaits_readers &= !has_settled;
        if has_settled || self.receive(now) > 0 { now } else { now + limit }
    }
}
