//! The inline subscriber.

use crate::merge::{Feed, Merge};
use crate::{memory, network};
use std::time::Duration;
use tickwire_protocol::{Counters, Event, Labels, Notice, Pattern, SourceStatus, Time};
use tickwire_reactor::{Address, Backend, Channel, Endpoint, EventLoop, Result, Watch};

/// Receives topics on the thread that polls its [`EventLoop`].
///
/// Dropping it tells the publishers, so that they stop waiting for it.
#[derive(Debug)]
pub struct Subscriber {
    doorbells: Vec<Watch>,
    merge: Merge<Side>,
    pattern: Pattern,
    event_loop: EventLoop,
}

#[derive(Debug)]
enum Side {
    Network(Box<network::Subscriber>),
    Memory(Box<memory::Subscriber>),
}

impl Subscriber {
    /// Subscribes to the topics on `channel` that `pattern` selects.
    pub fn open(event_loop: &EventLoop, channel: &str, pattern: &str) -> Result<Self> {
        let (channel, pattern) = (channel.parse()?, Pattern::new(pattern)?);
        let (side, doorbell) = Side::open(event_loop, &channel, pattern.clone())?;
        let (doorbells, event_loop) = (Vec::from_iter(doorbell), event_loop.clone());
        Ok(Self { doorbells, merge: Merge::new(channel, side), pattern, event_loop })
    }

    /// Subscribes to the same topics on another channel too. Publishers of one failover group
    /// count as one source, whichever channels they use. A channel that it has is refused.
    pub fn add_channel(&mut self, channel: &str) -> Result<()> {
        self.merge.add(channel.parse()?, |channel| {
            let (side, doorbell) = Side::open(&self.event_loop, channel, self.pattern.clone())?;
            self.doorbells.extend(doorbell);
            Ok(side)
        })
    }

    /// The next event that the loop has brought in, if there is one.
    #[inline]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        if self.lone_ring().is_some_and(|it| it.awaits_plain_event(Duration::ZERO)) {
            return self.lone_ring()?.take_event();
        }
        self.merge.try_recv()
    }

    /// The only channel, if it is in shared memory and needs no arbitration.
    #[inline(always)]
    fn lone_ring(&mut self) -> Option<&mut memory::Subscriber> {
        match (self.merge.is_plain(), &mut self.merge.feeds[0]) {
            (true, Side::Memory(it)) => Some(it),
            _ => None,
        }
    }

    /// Whether [`try_recv`](Self::try_recv) has an event.
    #[inline]
    pub fn has_event(&mut self) -> bool {
        self.merge.has_event()
    }

    /// Chooses which labelled messages are delivered from now on.
    pub fn set_labels(&mut self, labels: Labels) {
        self.merge.set_labels(labels);
    }

    /// The sources that are up, with each publisher of a failover group by itself.
    pub fn sources(&self) -> impl Iterator<Item = SourceStatus> {
        self.merge.feeds.iter().flat_map(|side| either!(side, it => Vec::from_iter(it.sources())))
    }

    /// The oldest notice that has not been taken.
    pub fn notice(&mut self) -> Option<Notice> {
        self.merge.feeds.iter_mut().find_map(|side| either!(side, it => it.notice()))
    }

    /// The totals so far, over all channels.
    pub fn counters(&self) -> Counters {
        self.merge.counters()
    }

    /// The back end that really runs the first channel.
    pub fn backend(&self) -> Backend {
        either!(&self.merge.feeds[0], it => it.backend())
    }

    /// Why that back end runs, and in what mode, in words for an operator.
    pub fn backend_reason(&self) -> String {
        either!(&self.merge.feeds[0], it => it.backend_reason())
    }
}

impl Side {
    fn open(
        event_loop: &EventLoop,
        channel: &Channel,
        pattern: Pattern,
    ) -> Result<(Self, Option<Watch>)> {
        let Address::Memory(name) = &channel.address else {
            let subscriber = network::Subscriber::open(event_loop, channel, pattern)?;
            return Ok((Self::Network(subscriber.into()), None));
        };
        let subscriber = memory::Subscriber::open(channel, name, pattern, event_loop.idle(), None)?;
        let doorbell = memory::watch(event_loop, &subscriber)?;
        Ok((Self::Memory(subscriber.into()), doorbell))
    }
}

impl Feed for Side {
    #[inline]
    fn try_recv(&mut self) -> Option<Event<'_>> {
        either!(self, it => it.try_recv())
    }

    #[inline]
    fn has_event(&mut self) -> bool {
        either!(self, it => it.has_event())
    }

    fn set_labels(&mut self, labels: Labels) {
        either!(self, it => it.set_labels(labels));
    }

    fn counters(&self) -> Counters {
        either!(self, it => it.counters())
    }
}

impl Endpoint for Subscriber {
    #[inline]
    fn transmit(&mut self, now: Time) -> usize {
        self.merge.feeds.iter_mut().map(|side| either!(side, it => it.transmit(now))).sum()
    }

    #[inline]
    fn receive(&mut self, now: Time) -> usize {
        self.merge.feeds.iter_mut().map(|side| either!(side, it => it.receive(now))).sum()
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        let (deadline, sides) = (self.merge.deadline, self.merge.feeds.iter_mut());
        sides.map(|side| either!(side, it => it.prepare_to_sleep(now))).fold(deadline, Time::min)
    }
}
