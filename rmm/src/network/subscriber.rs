//! The network side of [`inline::Subscriber`](crate::inline::Subscriber), which documents the
//! methods.

use tickwire_protocol::wire::Body;
use tickwire_protocol::{Counters, Event, Labels, Notice, Pattern, Receiver, SourceStatus, Time};
use tickwire_reactor::{
    Backend, Channel, Endpoint, EventLoop, Result, Role, Station, now, random_secret,
};

#[derive(Debug)]
pub struct Subscriber {
    receiver: Receiver,
    station: Station,
}

impl Subscriber {
    pub fn open(event_loop: &EventLoop, channel: &Channel, pattern: Pattern) -> Result<Self> {
        let station = super::open_station(event_loop, channel, Role::Visit)?;
        let (secret, patterns, settings) = (random_secret()?, vec![pattern], station.settings());
        let receiver = match station.address() {
            group if group.ip().is_multicast() => Receiver::new(now(), secret, patterns, settings),
            publisher => Receiver::dial(now(), secret, publisher, patterns, settings),
        };
        Ok(Self { receiver, station })
    }

    #[inline]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        self.receiver.poll_event(&mut self.station.outputs.counters)
    }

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

    pub fn set_labels(&mut self, labels: Labels) {
        self.receiver.set_labels(labels);
    }

    pub fn sources(&self) -> impl Iterator<Item = SourceStatus> {
        self.receiver.sources()
    }

    pub fn notice(&mut self) -> Option<Notice> {
        self.station.outputs.poll_notice()
    }

    pub fn counters(&self) -> Counters {
        self.station.counters()
    }

    pub fn backend(&self) -> Backend {
        self.station.backend()
    }

    pub fn backend_reason(&self) -> String {
        self.station.backend_reason()
    }
}

impl Endpoint for Subscriber {
    #[inline]
    fn transmit(&mut self, now: Time) -> usize {
        self.station.report(now, &self.receiver);
        self.station.transmit(now, self.receiver.deadline(), |outputs, _| {
            self.receiver.poll_timers(now, outputs)
        })
    }

    #[inline]
    fn receive(&mut self, mut now: Time) -> usize {
        self.station.receive(|from, packet, outputs| {
            // A heartbeat relates the two clocks. Were ours read before it arrived, a join would
            // start after messages that were sent since the subscriber opened.
            if matches!(packet.body, Body::Heartbeat(..)) {
                now = self::now();
            }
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
