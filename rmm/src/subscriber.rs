//! The subscriber that needs no polling.

use crate::merge::{Feed, Merge};
use crate::{background, memory};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Event, Labels, Notice, Pattern, SourceStatus, Time};
use tickwire_reactor::background::block_on;
use tickwire_reactor::{Address, Backend, Background, Channel, Error, Idle, Result};

/// Receives the topics that a pattern selects.
///
/// By default a subscriber that stops reading holds its publishers up, and loses nothing.
#[derive(Debug)]
pub struct Subscriber {
    merge: Merge<Side>,
    pattern: Pattern,
    background: Option<Background>,
}

#[derive(Debug)]
enum Side {
    Network(background::Subscriber),
    Memory(memory::Subscriber),
}

impl Subscriber {
    /// Subscribes to the topics on `channel` that `pattern` selects. `/` separates levels, `+` is
    /// one level, and `#` is any number of them.
    pub fn open(channel: &str, pattern: &str) -> Result<Self> {
        Self::open_with(None, channel, pattern)
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub fn open_on(background: &Background, channel: &str, pattern: &str) -> Result<Self> {
        Self::open_with(Some(background), channel, pattern)
    }

    fn open_with(background: Option<&Background>, channel: &str, pattern: &str) -> Result<Self> {
        let (channel, pattern) = (channel.parse::<Channel>()?, Pattern::new(pattern)?);
        let side = Side::open(background, channel.clone(), pattern.clone())?;
        Ok(Self { merge: Merge::new(channel, side), pattern, background: background.cloned() })
    }

    /// Subscribes to the same topics on another channel too. Publishers of one failover group
    /// count as one source, whichever channels they use. A channel that it has is refused.
    pub fn add_channel(&mut self, channel: &str) -> Result<()> {
        self.merge.add(channel.parse()?, |channel| {
            Side::open(self.background.as_ref(), channel.clone(), self.pattern.clone())
        })
    }

    /// Waits for the next event.
    #[inline]
    pub fn recv(&mut self) -> Result<Event<'_>> {
        self.recv_timeout(Duration::MAX).ok_or_else(|| Error::TimedOut("an event".into()))
    }

    /// The next event, if there is one now.
    #[inline]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        self.merge.try_recv()
    }

    /// The next event, if one comes within `timeout`.
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Event<'_>> {
        if self.lone_ring().is_some_and(|it| it.awaits_plain_event(timeout)) {
            return self.lone_ring()?.take_event();
        }
        self.recv_merged(timeout)
    }

    /// The only channel, if it is in shared memory and needs no arbitration.
    #[inline(always)]
    fn lone_ring(&mut self) -> Option<&mut memory::Subscriber> {
        match (self.merge.is_plain(), &mut self.merge.feeds[0]) {
            (true, Side::Memory(it)) => Some(it),
            _ => None,
        }
    }

    fn recv_merged(&mut self, timeout: Duration) -> Option<Event<'_>> {
        if self.merge.is_plain() {
            return self.merge.recv_plain(|side| either!(side, it => it.recv_timeout(timeout)));
        }
        if !self.merge.has_event() {
            block_on(idle_of(self.background.as_ref()), timeout, |context| match context {
                Some(context) => self.poll_ready(context).is_ready(),
                None => self.merge.has_event(),
            });
        }
        self.merge.try_recv()
    }

    /// For async runtimes: ready once [`try_recv`](Self::try_recv) has an event.
    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        // A channel's event may be a copy that arbitration drops.
        while !self.merge.has_event() {
            let mut sides = self.merge.feeds.iter_mut();
            if sides.all(|side| either!(side, it => it.poll_ready(context)).is_pending()) {
                // A hole in a failover group is rare and brief, so it is watched by polling.
                if self.merge.deadline != Time::NEVER {
                    context.waker().wake_by_ref();
                }
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    /// Chooses which labelled messages are delivered from now on. One that had arrived and was
    /// passed over by then does not come back.
    pub fn set_labels(&mut self, labels: Labels) {
        self.merge.set_labels(labels);
    }

    /// The sources that are up, with each publisher of a failover group by itself.
    pub fn sources(&self) -> Vec<SourceStatus> {
        self.merge.feeds.iter().flat_map(|side| either!(side, it => it.sources())).collect()
    }

    /// The oldest notice that has not been taken. This asks the loop, so keep it off the hot path.
    pub fn notice(&self) -> Option<Notice> {
        self.merge.feeds.iter().find_map(|side| either!(side, it => it.notice()))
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

fn idle_of(background: Option<&Background>) -> Idle {
    background.map_or(Idle::Block, Background::idle)
}

impl Side {
    fn open(background: Option<&Background>, channel: Channel, pattern: Pattern) -> Result<Self> {
        if let Address::Memory(name) = &channel.address {
            let idle = idle_of(background);
            return memory::Subscriber::open(&channel, name, pattern, idle, background)
                .map(Self::Memory);
        }
        let background = background.cloned().map_or_else(Background::shared, Ok)?;
        background::Subscriber::open(&background, channel, pattern).map(Self::Network)
    }
}

impl Feed for Side {
    #[inline]
    fn try_recv(&mut self) -> Option<Event<'_>> {
        either!(self, it => it.recv_timeout(Duration::ZERO))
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
