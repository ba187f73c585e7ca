//! The subscriber that needs no polling.

use crate::{background, memory};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Event, Labels, Notice, Pattern, SourceStatus};
use tickwire_reactor::{Address, Backend, Background, Channel, Error, Idle, Result};

/// Receives the topics that a pattern selects.
///
/// By default a subscriber that stops reading holds its publishers up, and loses nothing.
#[derive(Debug)]
pub struct Subscriber(Side);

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
        Ok(Self(if let Address::Memory(name) = &channel.address {
            let idle = background.map_or(Idle::Block, Background::idle);
            Side::Memory(memory::Subscriber::open(&channel, name, pattern, idle, background)?)
        } else {
            let background = background.cloned().map_or_else(Background::shared, Ok)?;
            Side::Network(background::Subscriber::open(&background, channel, pattern)?)
        }))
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
        either!(&mut self.0, it => it.recv_timeout(timeout))
    }

    /// For async runtimes: ready once [`try_recv`](Self::try_recv) has an event.
    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        either!(&mut self.0, it => it.poll_ready(context))
    }

    /// Chooses among the labelled messages that arrive from now on.
    pub fn set_labels(&mut self, labels: Labels) {
        either!(&mut self.0, it => it.set_labels(labels));
    }

    /// The sources that are up.
    pub fn sources(&self) -> Vec<SourceStatus> {
        either!(&self.0, it => it.sources())
    }

    /// The oldest notice that has not been taken. This asks the loop, so keep it off the hot path.
    pub fn notice(&self) -> Option<Notice> {
        either!(&self.0, it => it.notice())
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        either!(&self.0, it => it.counters())
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        either!(&self.0, it => it.backend())
    }
}
