//! The inline publisher.

use crate::{Route, Topic, memory, network};
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;
use tickwire_protocol::{Counters, Notice, Quorum, SubscriberStatus, Time};
use tickwire_reactor::{Address, Backend, Channel, Endpoint, EventLoop, Result, Watch, now};

/// Publishes topics from the thread that polls its [`EventLoop`].
///
/// A message is written into the send log, and leaves with the next poll or [`flush`](Self::flush),
/// together with any others sent since. Repairs and heartbeats happen only while the loop is polled.
/// In shared memory a message is visible as soon as it is accepted. Dropping the publisher closes
/// it, and discards the report that [`close`](Self::close) returns.
#[derive(Debug)]
pub struct Publisher {
    doorbells: Vec<Watch>,
    side: Side,
    event_loop: EventLoop,
}

#[derive(Debug)]
enum Side<N = Box<network::Publisher>, M = Box<memory::Publisher>> {
    Network(N),
    Memory(M),
}

/// The place for one message. Fill all of it, since it may hold bytes of earlier messages, then
/// [`commit`](Self::commit). Dropping it sends nothing.
#[derive(Debug)]
#[must_use = "nothing is sent until the claim is committed"]
pub struct Claim<'a>(Side<tickwire_reactor::Claim<'a>, (&'a mut memory::Publisher, Topic)>);

impl Publisher {
    /// Opens a publisher of `topic` on `channel`.
    pub fn open(event_loop: &EventLoop, channel: &str, topic: &str) -> Result<Self> {
        let channel: Channel = channel.parse()?;
        let side = if let Address::Memory(name) = &channel.address {
            let idle = event_loop.idle();
            Side::Memory(memory::Publisher::open(&channel, name, topic, idle, None)?.into())
        } else {
            Side::Network(network::Publisher::open(event_loop, channel, topic)?.into())
        };
        let mut publisher = Self { doorbells: Vec::new(), side, event_loop: event_loop.clone() };
        publisher.watch(Topic::FIRST)?;
        Ok(publisher)
    }

    /// Opens another topic, with its own sequence numbers. On the network it shares this
    /// publisher's socket.
    pub fn add_topic(&mut self, topic: &str) -> Result<Topic> {
        let topic = either!(&mut self.side, it => it.add_topic(topic))?;
        self.watch(topic)?;
        Ok(topic)
    }

    fn watch(&mut self, topic: Topic) -> Result<()> {
        if let Side::Memory(it) = &self.side {
            self.doorbells.extend(memory::watch(&self.event_loop, it.doorbell(topic))?);
        }
        Ok(())
    }

    /// Accepts a message for the first topic, and returns its sequence number.
    ///
    /// [`WouldBlock`](tickwire_reactor::Error::WouldBlock) means that subscribers are behind: poll
    /// the loop, then try again.
    #[inline]
    pub fn try_send(&mut self, message: &[u8]) -> Result<u64> {
        self.try_send_to(Topic::FIRST, message)
    }

    /// Like [`try_send`](Self::try_send), for any topic and with or without a label.
    #[inline]
    pub fn try_send_to(&mut self, route: impl Into<Route>, message: &[u8]) -> Result<u64> {
        let route = route.into();
        either!(&mut self.side, it => it.try_send_to(route, message))
    }

    /// Lends the place for a message of `len` bytes, to be written where it will be sent from.
    #[inline]
    pub fn try_claim(&mut self, route: impl Into<Route>, len: usize) -> Result<Claim<'_>> {
        let route = route.into();
        Ok(Claim(match &mut self.side {
            Side::Network(it) => Side::Network(it.try_claim(route, len)?),
            Side::Memory(it) => {
                it.claim(route, len, Duration::ZERO)?;
                Side::Memory((it, route.topic))
            }
        }))
    }

    /// Sends what has been accepted now, rather than with the next poll.
    #[inline]
    pub fn flush(&mut self) {
        if let Side::Network(it) = &mut self.side {
            it.transmit(now());
        }
    }

    /// The number that the topic's next message will get.
    pub fn next_sequence(&self, topic: Topic) -> u64 {
        either!(&self.side, it => it.next_sequence(topic))
    }

    /// Makes the topic's next message the start for subscribers that open with `from=mark`.
    pub fn mark(&mut self, topic: Topic) {
        either!(&mut self.side, it => it.mark(topic));
    }

    /// The topic's subscribers: how far each has come, and who is holding the publisher up.
    pub fn subscribers(&self, topic: Topic) -> impl Iterator<Item = SubscriberStatus> {
        either!(&self.side, it => Vec::from_iter(it.subscribers(topic))).into_iter()
    }

    /// Announces each topic often until it has `count` subscribers, so that they join quickly.
    pub fn want_subscribers(&mut self, count: usize) {
        if let Side::Network(it) = &mut self.side {
            it.want_subscribers(count);
        }
    }

    /// Whether every topic has at least `count` subscribers.
    pub fn has_subscribers(&self, count: usize) -> bool {
        either!(&self.side, it => it.has_subscribers(count))
    }

    /// Drives this publisher alone until every topic has `count` subscribers.
    pub fn wait_for_subscribers(&mut self, count: usize, timeout: Duration) -> Result<()> {
        either!(&mut self.side, it => it.wait_for_subscribers(count, timeout))
    }

    /// Asks subscribers to confirm now what the topic has accepted. They otherwise take a few
    /// milliseconds, so that confirmations cost traffic nothing.
    pub fn want_confirmation(&mut self, topic: Topic) {
        either!(&mut self.side, it => it.want_confirmation(topic));
    }

    /// The latest unbroken run of the topic's messages that `quorum` has received. A subscriber
    /// counts only for what it really has: nothing before its start or its latest loss.
    pub fn confirmed(&self, topic: Topic, quorum: Quorum) -> Range<u64> {
        either!(&self.side, it => it.confirmed(topic, quorum))
    }

    /// Accepts no more messages and tells subscribers so. Repairs and history are still served.
    pub fn end(&mut self) {
        either!(&mut self.side, it => it.end());
    }

    /// Whether the publisher has ended, and closing it would wait for nothing.
    pub fn is_finished(&self) -> bool {
        either!(&self.side, it => it.is_finished())
    }

    /// Ends, and repairs until subscribers have confirmed everything or `close-timeout` passes.
    /// [`Unconfirmed`](tickwire_reactor::Error::Unconfirmed) lists the rest.
    pub fn close(mut self) -> Result<()> {
        either!(&mut self.side, it => it.finish())
    }

    /// Stops at once without ending, so that subscribers see the source vanish rather than take it
    /// for whole. The error lists what they had not confirmed.
    pub fn abort(mut self) -> Result<()> {
        either!(&mut self.side, it => it.abort())
    }

    /// The address of the publisher's port, which is how to learn the one that port 0 chose.
    /// Shared memory has none.
    pub fn local_address(&self) -> Option<SocketAddr> {
        match &self.side {
            Side::Network(it) => it.local_address(),
            Side::Memory(_) => None,
        }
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

    /// Why that back end runs, and in what mode, in words for an operator.
    pub fn backend_reason(&self) -> String {
        either!(&self.side, it => it.backend_reason())
    }
}

impl Endpoint for Publisher {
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

impl Claim<'_> {
    /// The message's bytes.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Side::Network(claim) => claim.bytes(),
            Side::Memory((publisher, topic)) => publisher.claimed(*topic),
        }
    }

    /// Accepts the message, and returns its sequence number.
    #[inline]
    pub fn commit(self) -> u64 {
        match self.0 {
            Side::Network(claim) => claim.commit(),
            Side::Memory((publisher, topic)) => publisher.commit(topic),
        }
    }
}
