//! The publisher whose loop runs in the background.

use crate::{Route, Topic, inline};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Notice, Quorum, Refusal, SubscriberStatus, Time};
use tickwire_reactor::background::{Drain, Outlet, Remote, outlet};
use tickwire_reactor::{Backend, Background, Endpoint, Error, Result, now};

const RING_CAPACITY: usize = 1 << 20;

/// A record in the ring is one of these tags, a topic, a label, and the message.
const PLAIN: u8 = 0;
const LABELLED: u8 = 1;
const MARK: u8 = 2;
const HEADER_LEN: usize = 12;

/// Publishes one topic, or several.
///
/// By default the slowest subscriber sets the pace, and nothing is lost. Dropping the publisher
/// closes it, and discards the report that [`close`](Self::close) returns.
#[derive(Debug)]
pub struct Publisher {
    outlet: Outlet,
    next_sequences: Vec<u64>,
    remote: Remote<Pump>,
    has_ended: bool,
    is_closed: bool,
}

/// The place for one message. Fill all of it, since it may hold bytes of earlier messages, then
/// [`commit`](Self::commit). Dropping it sends nothing.
#[derive(Debug)]
#[must_use = "nothing is sent until the claim is committed"]
pub struct Claim<'a> {
    publisher: &'a mut Publisher,
    topic: Topic,
}

impl Publisher {
    /// Opens a publisher of `topic` on `channel`.
    pub fn open(channel: &str, topic: &str) -> Result<Self> {
        Self::open_on(&Background::shared()?, channel, topic)
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub fn open_on(background: &Background, channel: &str, topic: &str) -> Result<Self> {
        let (channel, topic) = (channel.to_owned(), topic.to_owned());
        let (outlet, drain) = outlet(background, RING_CAPACITY);
        let remote = Remote::open(background, move |event_loop| {
            let publisher = inline::Publisher::open(event_loop, &channel, &topic)?;
            Ok(Pump { publisher, drain, should_end: false })
        })?;
        let first = remote.call(|pump| pump.publisher.next_sequence(Topic::FIRST));
        Ok(Self { outlet, next_sequences: vec![first], remote, has_ended: false, is_closed: false })
    }

    /// Opens another topic, with its own sequence numbers. It shares this publisher's socket and
    /// ring, so a topic that is held up holds the others up too.
    pub fn add_topic(&mut self, topic: &str) -> Result<Topic> {
        let name = topic.to_owned();
        let (topic, first) = self.remote.call(move |pump| {
            pump.publisher
                .add_topic(&name)
                .map(|topic| (topic, pump.publisher.next_sequence(topic)))
        })?;
        self.next_sequences.push(first);
        Ok(topic)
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
        let mut claim = self.claim(route, message.len(), timeout)?;
        claim.bytes().copy_from_slice(message);
        Ok(claim.commit())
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
        self.claim_record(
            if route.label.is_some() { LABELLED } else { PLAIN },
            route,
            len,
            timeout,
        )?;
        Ok(Claim { publisher: self, topic: route.topic })
    }

    #[inline]
    fn claim_record(&mut self, tag: u8, route: Route, len: usize, timeout: Duration) -> Result<()> {
        self.check(route.topic);
        if self.has_ended {
            return Err(Refusal::Ended.into());
        }
        let mut header = [0; HEADER_LEN];
        header[..4].copy_from_slice(&route.topic.0.to_ne_bytes());
        header[4..].copy_from_slice(&route.label.unwrap_or(0).to_ne_bytes());
        self.outlet.claim(tag, &header, len, timeout)
    }

    /// The mistake is the caller's, so it must not panic on the loop that others share.
    #[inline]
    fn check(&self, topic: Topic) {
        assert!(topic.index() < self.next_sequences.len(), "the topic is another publisher's");
    }

    /// For async runtimes: ready once a message of `len` bytes would not have to wait.
    pub fn poll_ready(&mut self, context: &Context<'_>, len: usize) -> Poll<()> {
        self.outlet.poll_ready(context, len.saturating_add(HEADER_LEN))
    }

    /// The number that the topic's next message will get.
    pub fn next_sequence(&self, topic: Topic) -> u64 {
        self.next_sequences[topic.index()]
    }

    /// Makes the topic's next message the start for subscribers that open with `from=mark`.
    pub fn mark(&mut self, topic: Topic) -> Result<()> {
        self.claim_record(MARK, topic.into(), 0, Duration::MAX)?;
        self.outlet.commit();
        Ok(())
    }

    /// The topic's subscribers: how far each has come, and who is holding the publisher up.
    pub fn subscribers(&self, topic: Topic) -> Vec<SubscriberStatus> {
        self.check(topic);
        self.remote.call(move |pump| pump.publisher.subscribers(topic).collect())
    }

    /// Waits until every topic has `count` subscribers.
    pub fn wait_for_subscribers(&self, count: usize, timeout: Duration) -> Result<()> {
        self.remote.call(move |pump| pump.publisher.want_subscribers(count));
        let joined = self
            .remote
            .wait_for(timeout, move |pump| pump.publisher.has_subscribers(count).then_some(Ok(())));
        joined.unwrap_or_else(|| {
            self.remote.call(move |pump| pump.publisher.expect_subscribers(count))
        })
    }

    /// The topic's first message that `quorum` has not confirmed as received.
    pub fn confirmed(&self, topic: Topic, quorum: Quorum) -> u64 {
        self.check(topic);
        self.remote.call(move |pump| pump.publisher.confirmed(topic, quorum))
    }

    /// Waits until `quorum` has received all that the topic has accepted.
    pub fn wait_until_confirmed(
        &self,
        topic: Topic,
        quorum: Quorum,
        timeout: Duration,
    ) -> Result<()> {
        let (end, mut has_asked) = (self.next_sequence(topic), false);
        let confirmed = self.remote.wait_for(timeout, move |Pump { publisher, .. }| {
            if publisher.next_sequence(topic) == end && !std::mem::replace(&mut has_asked, true) {
                publisher.want_confirmation(topic);
            }
            (publisher.confirmed(topic, quorum) >= end).then_some(())
        });
        confirmed.ok_or_else(|| {
            Error::TimedOut(format!("subscribers to confirm the messages before {end}"))
        })
    }

    /// Accepts no more messages and tells subscribers so. Repairs and history are still served.
    pub fn end(&mut self) {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.remote.wait_for(Duration::ZERO, |pump| {
                pump.should_end = true;
                Some(())
            });
        }
    }

    /// Ends, and waits until closing would wait for nothing. False if `timeout` passes first.
    pub fn wait_until_finished(&mut self, timeout: Duration) -> bool {
        self.end();
        self.remote.wait_for(timeout, |pump| pump.publisher.is_finished().then_some(())).is_some()
    }

    /// Ends, and repairs until subscribers have confirmed everything or `close-timeout` passes.
    /// [`Error::Unconfirmed`] lists the rest.
    pub fn close(mut self) -> Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        self.is_closed = true;
        self.wait_until_finished(self.remote.call(|pump| pump.publisher.close_timeout()));
        let accepted = self.next_sequences.clone();
        self.remote.call(move |pump| pump.publisher.shut(&accepted))
    }

    /// The oldest notice that has not been taken. This asks the loop, so keep it off the hot path.
    pub fn notice(&self) -> Option<Notice> {
        self.remote.call(|pump| pump.publisher.notice())
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        self.remote.call(|pump| pump.publisher.counters())
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        self.remote.call(|pump| pump.publisher.backend())
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        if self.is_closed {
            return;
        }
        if std::thread::panicking() {
            // Subscribers are to see a source that vanished, not one that ended.
            self.remote.wait_for(Duration::ZERO, |pump| Some(pump.publisher.shut(&[])));
        } else {
            let _ = self.finish();
        }
    }
}

impl Claim<'_> {
    /// The message's bytes.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        self.publisher.outlet.claimed()
    }

    /// Accepts the message, and returns its sequence number.
    #[inline]
    pub fn commit(self) -> u64 {
        self.publisher.outlet.commit();
        let next = &mut self.publisher.next_sequences[self.topic.index()];
        *next += 1;
        *next - 1
    }
}

/// Moves messages from the ring into the inline publisher.
#[derive(Debug)]
struct Pump {
    publisher: inline::Publisher,
    drain: Drain,
    /// Set until the ring has emptied and the publisher has been ended.
    should_end: bool,
}

impl Endpoint for Pump {
    fn transmit(&mut self, now: Time) -> usize {
        let moved = self.drain.pump(|tag, record| {
            let (topic, rest) = record.split_first_chunk().expect("a record has a header");
            let (label, message) = rest.split_first_chunk().expect("a record has a header");
            let topic = Topic(u32::from_ne_bytes(*topic));
            if tag == MARK {
                self.publisher.mark(topic);
                return Ok(());
            }
            let label = (tag == LABELLED).then_some(u64::from_ne_bytes(*label));
            self.publisher.try_send_to(Route { topic, label }, message).map(drop)
        });
        if self.should_end && self.drain.is_empty() {
            self.should_end = false;
            self.publisher.end();
        }
        // Pumping may have taken long, and sent frames at later times than `now`.
        moved + self.publisher.transmit(if moved > 0 { self::now() } else { now })
    }

    fn receive(&mut self, now: Time) -> usize {
        self.publisher.receive(now)
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        if self.drain.has_work() { now } else { self.publisher.prepare_to_sleep(now) }
    }
}
