//! The shared-memory side of both subscribers, which document the methods.

use super::relay::Relay;
use super::{Wait, failed};
use std::os::fd::{AsFd, BorrowedFd};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Event, Labels, Notice, Pattern, SourceStatus, Time};
use tickwire_reactor::{Backend, Background, Channel, Endpoint, Idle, Result};
use tickwire_shm::Location;

#[derive(Debug)]
pub struct Subscriber {
    subscriber: Box<tickwire_shm::Subscriber>,
    idle: Idle,
    relay: Relay,
}

impl Subscriber {
    pub fn open(
        channel: &Channel,
        name: &str,
        pattern: Pattern,
        idle: Idle,
        background: Option<&Background>,
    ) -> Result<Self> {
        let subscriber = Location::new(name)
            .and_then(|location| {
                tickwire_shm::Subscriber::open(&location, &[pattern], &channel.settings)
            })
            .map_err(failed(channel))?;
        Ok(Self { subscriber: subscriber.into(), idle, relay: Relay::new(background) })
    }

    #[inline(always)]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        self.subscriber.try_recv()
    }

    #[inline(always)]
    pub fn has_event(&mut self) -> bool {
        self.subscriber.poll()
    }

    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Event<'_>> {
        self.awaits_plain_event(timeout);
        self.take_event()
    }

    /// Waits for an event. False if it is a new source, which may belong to a failover group.
    ///
    /// Anything else can go from [`take_event`](Self::take_event) straight to the application.
    /// Looking into an event on its way costs a copy that stalls for longer than all the rest takes.
    #[inline(always)]
    pub fn awaits_plain_event(&mut self, timeout: Duration) -> bool {
        if !self.has_event() && !timeout.is_zero() {
            self.wait(timeout);
        }
        !self.subscriber.holds_source_up()
    }

    #[inline(always)]
    pub fn take_event(&mut self) -> Option<Event<'_>> {
        self.subscriber.take_event()
    }

    fn wait(&mut self, timeout: Duration) {
        let mut wait = Wait::new(self.idle, timeout);
        while wait.idle(|left| self.subscriber.sleep(left)) && !self.has_event() {}
    }

    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        if self.has_event() {
            return Poll::Ready(());
        }
        let limit = self.subscriber.prepare_to_sleep();
        self.relay.wake(context.waker(), self.subscriber.as_fd(), limit);
        Poll::Pending
    }

    pub fn set_labels(&mut self, labels: Labels) {
        self.subscriber.set_labels(labels);
    }

    pub fn sources(&self) -> Vec<SourceStatus> {
        self.subscriber.sources().collect()
    }

    pub fn notice(&self) -> Option<Notice> {
        self.subscriber.notice()
    }

    pub fn counters(&self) -> Counters {
        self.subscriber.counters()
    }

    pub fn backend(&self) -> Backend {
        Backend::Shm
    }

    pub fn backend_reason(&self) -> String {
        super::BACKEND_REASON.into()
    }
}

impl AsFd for Subscriber {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.subscriber.as_fd()
    }
}

impl Endpoint for Subscriber {
    #[inline]
    fn transmit(&mut self, _: Time) -> usize {
        0
    }

    /// An event that the application leaves unread is work only once, or the loop could not idle.
    #[inline]
    fn receive(&mut self, _: Time) -> usize {
        (!self.subscriber.holds_event() && self.has_event()).into()
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        if self.subscriber.holds_event() {
            return now + UNREAD_EVENT_SLEEP;
        }
        now + self.subscriber.prepare_to_sleep()
    }
}

/// Nobody rings for a subscriber that has an event unread, so its loop must not sleep for long.
const UNREAD_EVENT_SLEEP: Duration = Duration::from_millis(5);
