//! The network side of [`Subscriber`](crate::Subscriber), which documents the methods.

use crate::network;
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Event, Labels, Notice, Pattern, SourceStatus, Time};
use tickwire_reactor::background::{Arrival, Feed, Inlet, Remote, inlet};
use tickwire_reactor::{Backend, Background, Channel, Endpoint, Result};

#[derive(Debug)]
pub struct Subscriber {
    remote: Remote<Pump>,
    inlet: Inlet<(), Event<'static>>,
}

impl Subscriber {
    pub fn open(background: &Background, channel: Channel, pattern: Pattern) -> Result<Self> {
        let (feed, inlet) = inlet(background);
        let remote = Remote::open(background, move |event_loop| {
            Ok(Pump { subscriber: network::Subscriber::open(event_loop, &channel, pattern)?, feed })
        })?;
        Ok(Self { remote, inlet })
    }

    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Event<'_>> {
        self.inlet.next(timeout).map(|arrival| match arrival {
            Arrival::Message((), message) => Event::Message(message),
            Arrival::Event(event) => event,
        })
    }

    #[inline]
    pub fn has_event(&mut self) -> bool {
        self.inlet.is_ready()
    }

    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        self.inlet.poll_ready(context)
    }

    pub fn set_labels(&mut self, labels: Labels) {
        self.inlet.set_labels(labels.clone());
        self.remote.call(|pump| pump.subscriber.set_labels(labels));
    }

    pub fn sources(&self) -> Vec<SourceStatus> {
        self.remote.call(|pump| pump.subscriber.sources().collect())
    }

    pub fn notice(&self) -> Option<Notice> {
        self.remote.call(|pump| pump.subscriber.notice())
    }

    pub fn counters(&self) -> Counters {
        self.remote.call(|pump| pump.subscriber.counters())
    }

    pub fn backend(&self) -> Backend {
        self.remote.call(|pump| pump.subscriber.backend())
    }

    pub fn backend_reason(&self) -> String {
        self.remote.call(|pump| pump.subscriber.backend_reason())
    }
}

/// Moves events from the subscriber into the ring.
#[derive(Debug)]
struct Pump {
    subscriber: network::Subscriber,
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
