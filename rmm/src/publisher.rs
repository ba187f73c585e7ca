//! The publisher that needs no polling.

use crate::{Route, Topic, background, memory};
use std::net::SocketAddr;
use std::ops::Range;
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Notice, Quorum, SubscriberStatus};
use tickwire_reactor::{Address, Backend, Background, Channel, Error, Idle, Result};

/// Publishes one topic, or several.
///
/// By default the slowest subscriber sets the pace, and nothing is lost. Dropping the publisher
/// closes it, and discards the report that [`close`](Self::close) returns.
#[derive(Debug)]
pub struct Publisher(Side);

#[derive(Debug)]
enum Side {
    Network(background::Publisher),
    Memory(Box<memory::Publisher>),
}

/// The place for one message. Fill all of it, since it may hold bytes of earlier messages, then
/// [`commit`](Self::commit). Dropping it sends nothing.
#[derive(Debug)]
#[must_use = "nothing is sent until the claim is committed"]
pub struct Claim<'a> {
    side: &'a mut Side,
    topic: Topic,
}

impl Publisher {
    /// Opens a publisher of `topic` on `channel`.
    pub fn open(channel: &str, topic: &str) -> Result<Self> {
        Self::open_with(None, channel, topic)
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub fn open_on(background: &Background, channel: &str, topic: &str) -> Result<Self> {
        Self::open_with(Some(background), channel, topic)
    }

    fn open_with(background: Option<&Background>, channel: &str, topic: &str) -> Result<Self> {
        let channel: Channel = channel.parse()?;
        Ok(Self(if let Address::Memory(name) = &channel.address {
            let idle = background.map_or(Idle::Block, Background::idle);
            Side::Memory(memory::Publisher::open(&channel, name, topic, idle, background)?.into())
        } else {
            let background = background.cloned().map_or_else(Background::shared, Ok)?;
            Side::Network(background::Publisher::open(&background, channel, topic)?)
        }))
    }

    /// Opens another topic, with its own sequence numbers. On the network it shares this
    /// publisher's socket and ring, so a topic that is held up holds the others up too.
    pub fn add_topic(&mut self, topic: &str) -> Result<Topic> {
        either!(&mut self.0, it => it.add_topic(topic))
    }

    /// Sends a message on the first topic, and returns its sequence number. It waits while
    /// subscribers are behind.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Result<u64> {
        self.send_to(Topic::FIRST, message, Duration::MAX)
    }

    /// Like [`send`](Self::send), but gives [`Error::WouldBlock`] rather than wait.
    #[inline]
    pub fn try_send(&mut self, message: &[u8]) -> Result<u64> {
        self.send_to(Topic::FIRST, message, Duration::ZERO)
    }

    /// Sends on any topic, with or without a label. After `timeout` it gives [`Error::WouldBlock`].
    #[inline]
    pub fn send_to(
        &mut self,
        route: impl Into<Route>,
        message: &[u8],
        timeout: Duration,
    ) -> Result<u64> {
        let route = route.into();
        either!(&mut self.0, it => {
            it.claim(route, message.len(), timeout)?.copy_from_slice(message);
            Ok(it.commit(route.topic))
        })
    }

    /// Lends the place for a message of `len` bytes. After `timeout` it gives [`Error::WouldBlock`].
    #[inline]
    pub fn claim(
        &mut self,
        route: impl Into<Route>,
        len: usize,
        timeout: Duration,
    ) -> Result<Claim<'_>> {
        let route = route.into();
        either!(&mut self.0, it => it.claim(route, len, timeout))?;
        Ok(Claim { side: &mut self.0, topic: route.topic })
    }

    /// For async runtimes: ready once a message of `len` bytes would not have to wait.
    pub fn poll_ready(&mut self, context: &Context<'_>, len: usize) -> Poll<()> {
        either!(&mut self.0, it => it.poll_ready(context, len))
    }

    /// The number that the topic's next message will get.
    pub fn next_sequence(&self, topic: Topic) -> u64 {
        either!(&self.0, it => it.next_sequence(topic))
    }

    /// Makes the topic's next message the start for subscribers that open with `from=mark`.
    pub fn mark(&mut self, topic: Topic) -> Result<()> {
        match &mut self.0 {
            Side::Network(it) => it.mark(topic)?,
            Side::Memory(it) => it.mark(topic),
        }
        Ok(())
    }

    /// The topic's subscribers: how far each has come, and who is holding the publisher up.
    pub fn subscribers(&self, topic: Topic) -> Vec<SubscriberStatus> {
        either!(&self.0, it => it.subscribers(topic))
    }

    /// Waits until every topic has `count` subscribers.
    pub fn wait_for_subscribers(&self, count: usize, timeout: Duration) -> Result<()> {
        either!(&self.0, it => it.wait_for_subscribers(count, timeout))
    }

    /// The latest unbroken run of the topic's messages that `quorum` has received. A subscriber
    /// counts only for what it really has: nothing before its start or its latest loss.
    pub fn confirmed(&self, topic: Topic, quorum: Quorum) -> Range<u64> {
        either!(&self.0, it => it.confirmed(topic, quorum))
    }

    /// Waits until [`confirmed`](Self::confirmed) covers `sequences`. For one message, that is
    /// `sequence..sequence + 1`.
    pub fn wait_until_confirmed(
        &self,
        topic: Topic,
        sequences: Range<u64>,
        quorum: Quorum,
        timeout: Duration,
    ) -> Result<()> {
        let Range { start, end } = sequences;
        if either!(&self.0, it => it.wait_until_confirmed(topic, start..end, quorum, timeout)) {
            return Ok(());
        }
        Err(Error::TimedOut(format!("subscribers to confirm messages {start} to {}", end - 1)))
    }

    /// Accepts no more messages and tells subscribers so. Repairs and history are still served.
    pub fn end(&mut self) {
        either!(&mut self.0, it => it.end());
    }

    /// Ends, and waits until closing would wait for nothing. False if `timeout` passes first.
    pub fn wait_until_finished(&mut self, timeout: Duration) -> bool {
        either!(&mut self.0, it => it.wait_until_finished(timeout))
    }

    /// Ends, and repairs until subscribers have confirmed everything or `close-timeout` passes.
    /// [`Error::Unconfirmed`] lists the rest.
    pub fn close(mut self) -> Result<()> {
        either!(&mut self.0, it => it.finish())
    }

    /// Stops at once without ending, so that subscribers see the source vanish rather than take it
    /// for whole. The error lists what they had not confirmed.
    pub fn abort(mut self) -> Result<()> {
        either!(&mut self.0, it => it.abort())
    }

    /// The address of the publisher's port, which is how to learn the one that port 0 chose.
    /// Shared memory has none.
    pub fn local_address(&self) -> Option<SocketAddr> {
        match &self.0 {
            Side::Network(it) => it.local_address(),
            Side::Memory(_) => None,
        }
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

    /// Why that back end runs, and in what mode, in words for an operator.
    pub fn backend_reason(&self) -> String {
        either!(&self.0, it => it.backend_reason())
    }
}

impl Claim<'_> {
    /// The message's bytes.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        either!(&mut *self.side, it => it.claimed(self.topic))
    }

    /// Accepts the message, and returns its sequence number.
    #[inline]
    pub fn commit(self) -> u64 {
        either!(self.side, it => it.commit(self.topic))
    }
}
