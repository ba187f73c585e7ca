//! The inline subscriber.

use tickwire_protocol::{Counters, Event, Labels, Notice, Pattern, Receiver, SourceStatus, Time};
use tickwire_reactor::{
    Backend, Channel, Endpoint, EventLoop, Result, Role, Station, now, random_secret,
};

/// Receives topics on the thread that polls its [`EventLoop`].
///
/// Dropping it tells the publishers, so that they stop waiting for it.
#[derive(Debug)]
pub struct Subscriber {
    receiver: Receiver,
    station: Station,
}

impl Subscriber {
    /// Subscribes to the topics on `channel` that `pattern` selects.
    pub fn open(event_loop: &EventLoop, channel: &str, pattern: &str) -> Result<Self> {
        let (channel, pattern) = (channel.parse::<Channel>()?, Pattern::new(pattern)?);
        let station = super::open_station(event_loop, &channel, Role::Visit)?;
        let receiver = Receiver::new(now(), random_secret()?, vec![pattern], station.settings());
        Ok(Self { receiver, station })
    }

    /// The next event that the loop has brought in, if there is one.
    #[inline]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        self.receiver.poll_event(&mut self.station.outputs.counters)
    }

    /// Whether [`try_recv`](Self::try_recv) has an event.
    #[inline]
    pub fn has_event(&mut self) -> bool {
        self.receiver.peek().is_some()
    }

    /// Offers events to `take` until there are no more or it declines one, which stays next.
    #[inline]
    pub(crate) fn offer_events(&mut self, mut take: impl FnMut(Event<'_>) -> bool) {
        while let Some(step) = self.receiver.peek()
            && take(self.receiver.event(step))
        {
            self.receiver.consume(step, &mut self.station.outputs.counters);
        }
    }

    /// Chooses which labelled messages are delivered from now on.
    pub fn set_labels(&mut self, labels: Labels) {
        self.receiver.set_labels(labels);
    }

    /// The sources that are up.
    pub fn sources(&self) -> impl Iterator<Item = SourceStatus> {
        self.receiver.sources()
    }

    /// The oldest notice that has not been taken.
    pub fn notice(&mut self) -> Option<Notice> {
        self.station.outputs.poll_notice()
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        self.station.counters()
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        self.station.backend()
    }
}

impl Endpoint for Subscriber {
    #[inline]
    fn transmit(&mut self, now: Time) -> usize {
        self.station.transmit(now, self.receiver.deadline(), |outputs, _| {
            self.receiver.poll_timers(now, outputs)
        })
    }

    #[inline]
    fn receive(&mut self, now: Time) -> usize {
        self.station.receive(|from, packet, outputs| {
            self.receiver.handle_packet(now, from, packet, outputs)
        })
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        self.station.deadline(now, self.receiver.deadline())
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        let now = now();
        self.station.transmit(now, now, |outputs, wire| self.receiver.close(now, outputs, wire));
    }
}
