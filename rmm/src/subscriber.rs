//! The subscriber whose loop runs in the background.

use crate::inline;
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Event, Labels, Notice, SourceStatus, Time};
use tickwire_reactor::background::{Arrival, Feed, Inlet, Remote, inlet};
use tickwire_reactor::{Backend, Background, Endpoint, Error, Result};

/// Receives the topics that a pattern selects.
///
/// By default a subscriber that stops reading holds its publishers up, and loses nothing.
#[derive(Debug)]
pub struct Subscriber {
    remote: Remote<Pump>,
    inlet: Inlet<(), Event<'static>>,
}

impl Subscriber {
    /// Subscribes to the topics on `channel` that `pattern` selects. `/` separates levels, `+` is
    /// one level, and `#` is any number of them.
    pub fn open(channel: &str, pattern: &str) -> Result<Self> {
        Self::open_on(&Background::shared()?, channel, pattern)
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub fn open_on(background: &Background, channel: &str, pattern: &str) -> Result<Self> {
        let (channel, pattern) = (channel.to_owned(), pattern.to_owned());
        let (feed, inlet) = inlet(background);
        let remote = Remote::open(background, move |event_loop| {
            Ok(Pump { subscriber: inline::Subscriber::open(event_loop, &channel, &pattern)?, feed })
        })?;
        Ok(Self { remote, inlet })
    }

    /// Waits for the next event.
    #[inline]
    pub fn recv(&mut self) -> Result<Event<'_>> {
        self.recv_timeout(Duration::MAX).ok_or_else(|| Error::TimedOut("an event".into()))
    }

    /// The next event, if there is one now.
    #[inline]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        self.recv_timeout(Duration::ZERO)
    }

    /// The next event, if one comes within `timeout`.
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Event<'_>> {
        self.inlet.next(timeout).map(|arrival| match arrival {
            Arrival::Message((), message) => Event::Message(message),
            Arrival::Event(event) => event,
        })
    }

    /// For async runtimes: ready once [`try_recv`](Self::try_recv) has an event.
    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        self.inlet.poll_ready(context)
    }

    /// Chooses among the labelled messages that arrive from now on.
    pub fn set_labels(&mut self, labels: Labels) {
        self.remote.call(|pump| pump.subscriber.set_labels(labels));
    }

    /// The sources that are up.
    pub fn sources(&self) -> Vec<SourceStatus> {
        self.remote.call(|pump| pump.subscriber.sources().collect())
    }

    /// The oldest notice that has not been taken. This asks the loop, so keep it off the hot path.
    pub fn notice(&self) -> Option<Notice> {
        self.remote.call(|pump| pump.subscriber.notice())
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        self.remote.call(|pump| pump.subscriber.counters())
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        self.remote.call(|pump| pump.subscriber.backend())
    }
}

/// Moves events from the inline subscriber into the ring.
#[derive(Debug)]
struct Pump {
    subscriber: inline::Subscriber,
    feed: Feed<(), Event<'static>>,
}

impl Pump {
    #[inline]
    fn forward(&mut self) -> usize {
        self.subscriber.offer_events(|event| match event {
            Event::Message(message) => self.feed.push_message(&(), &message),
            Event::Lost(loss) => self.feed.push_event(Event::Lost(loss)),
            Event::SourceUp(source) => self.feed.push_event(Event::SourceUp(source)),
            Event::SourceEnded(source) => self.feed.push_event(Event::SourceEnded(source)),
            Event::SourceVanished(source) => self.feed.push_event(Event::SourceVanished(source)),
        });
        self.feed.announce().into()
    }
}

impl Endpoint for Pump {
    fn transmit(&mut self, now: Time) -> usize {
        self.subscriber.transmit(now)
    }

    fn receive(&mut self, now: Time) -> usize {
        self.subscriber.receive(now) + self.forward()
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        if self.subscriber.has_event() {
            self.feed.await_room();
            if self.forward() > 0 {
                return now;
            }
        }
        self.subscriber.prepare_to_sleep(now)
    }
}
