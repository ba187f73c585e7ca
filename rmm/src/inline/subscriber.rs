//! The inline subscriber.

use crate::{memory, network};
use tickwire_protocol::{Counters, Event, Labels, Notice, Pattern, SourceStatus, Time};
use tickwire_reactor::{Address, Backend, Channel, Endpoint, EventLoop, Result, Watch};

/// Receives topics on the thread that polls its [`EventLoop`].
///
/// Dropping it tells the publishers, so that they stop waiting for it.
#[derive(Debug)]
pub struct Subscriber {
    _doorbell: Option<Watch>,
    side: Side,
}

#[derive(Debug)]
enum Side {
    Network(Box<network::Subscriber>),
    Memory(Box<memory::Subscriber>),
}

impl Subscriber {
    /// Subscribes to the topics on `channel` that `pattern` selects.
    pub fn open(event_loop: &EventLoop, channel: &str, pattern: &str) -> Result<Self> {
        let (channel, pattern) = (channel.parse::<Channel>()?, Pattern::new(pattern)?);
        let Address::Memory(name) = &channel.address else {
            let subscriber = network::Subscriber::open(event_loop, &channel, pattern)?;
            return Ok(Self { _doorbell: None, side: Side::Network(subscriber.into()) });
        };
        let subscriber =
            memory::Subscriber::open(&channel, name, pattern, event_loop.idle(), None)?;
        let _doorbell = memory::watch(event_loop, &subscriber)?;
        Ok(Self { _doorbell, side: Side::Memory(subscriber.into()) })
    }

    /// The next event that the loop has brought in, if there is one.
    #[inline]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        either!(&mut self.side, it => it.try_recv())
    }

    /// Whether [`try_recv`](Self::try_recv) has an event.
    #[inline]
    pub fn has_event(&mut self) -> bool {
        either!(&mut self.side, it => it.has_event())
    }

    /// Chooses which labelled messages are delivered from now on.
    pub fn set_labels(&mut self, labels: Labels) {
        either!(&mut self.side, it => it.set_labels(labels));
    }

    /// The sources that are up.
    pub fn sources(&self) -> impl Iterator<Item = SourceStatus> {
        either!(&self.side, it => Vec::from_iter(it.sources())).into_iter()
    }

    /// The oldest notice that has not been taken.
    pub fn notice(&mut self) -> Option<Notice> {
        either!(&mut self.side, it => it.notice())
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        either!(&self.side, it => it.counters())
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        either!(&self.side, it => it.backend())
    }
}

impl Endpoint for Subscriber {
    #[inline]
    fn transmit(&mut self, now: Time) -> usize {
        either!(&mut self.side, it => it.transmit(now))
    }

    #[inline]
    fn receive(&mut self, now: Time) -> usize {
        either!(&mut self.side, it => it.receive(now))
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        either!(&mut self.side, it => it.prepare_to_sleep(now))
    }
}
