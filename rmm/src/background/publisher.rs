//! The network side of [`Publisher`](crate::Publisher), which documents the methods.

use crate::{Route, Topic, covers, network};
use std::net::SocketAddr;
use std::ops::Range;
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Notice, Quorum, Refusal, SubscriberStatus, Time};
use tickwire_reactor::background::{Drain, Outlet, Remote, outlet};
use tickwire_reactor::{Backend, Background, Channel, Endpoint, Result, now};

const RING_CAPACITY: usize = 1 << 20;

/// A record in the ring is one of these tags, a topic, a label, and the message.
const PLAIN: u8 = 0;
const LABELLED: u8 = 1;
const MARK: u8 = 2;
const HEADER_LEN: usize = 12;

#[derive(Debug)]
pub struct Publisher {
    outlet: Outlet,
    next_sequences: Vec<u64>,
    remote: Remote<Pump>,
    has_ended: bool,
    is_closed: bool,
}

impl Publisher {
    pub fn open(background: &Background, channel: Channel, topic: &str) -> Result<Self> {
        let topic = topic.to_owned();
        let (outlet, drain) = outlet(background, RING_CAPACITY);
        let remote = Remote::open(background, move |event_loop| {
            let publisher = network::Publisher::open(event_loop, channel, &topic)?;
            Ok(Pump { publisher, drain, should_end: false })
        })?;
        let first = remote.call(|pump| pump.publisher.next_sequence(Topic::FIRST));
        Ok(Self { outlet, next_sequences: vec![first], remote, has_ended: false, is_closed: false })
    }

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

    #[inline]
    pub fn claim(&mut self, route: Route, len: usize, timeout: Duration) -> Result<&mut [u8]> {
        let tag = if route.label.is_some() { LABELLED } else { PLAIN };
        self.claim_record(tag, route, len, timeout)?;
        Ok(self.outlet.claimed())
    }

    #[inline]
    pub fn claimed(&mut self, _: Topic) -> &mut [u8] {
        self.outlet.claimed()
    }

    #[inline]
    pub fn commit(&mut self, topic: Topic) -> u64 {
        self.outlet.commit();
        let next = &mut self.next_sequences[topic.index()];
        *next += 1;
        *next - 1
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

    pub fn poll_ready(&mut self, context: &Context<'_>, len: usize) -> Poll<()> {
        self.outlet.poll_ready(context, len.saturating_add(HEADER_LEN))
    }

    pub fn next_sequence(&self, topic: Topic) -> u64 {
        self.next_sequences[topic.index()]
    }

    pub fn mark(&mut self, topic: Topic) -> Result<()> {
        self.claim_record(MARK, topic.into(), 0, Duration::MAX)?;
        self.outlet.commit();
        Ok(())
    }

    pub fn subscribers(&self, topic: Topic) -> Vec<SubscriberStatus> {
        self.check(topic);
        self.remote.call(move |pump| pump.publisher.subscribers(topic).collect())
    }

    pub fn wait_for_subscribers(&self, count: usize, timeout: Duration) -> Result<()> {
        self.remote.call(move |pump| pump.publisher.want_subscribers(count));
        let joined = self
            .remote
            .wait_for(timeout, move |pump| pump.publisher.has_subscribers(count).then_some(Ok(())));
        joined.unwrap_or_else(|| {
            self.remote.call(move |pump| pump.publisher.expect_subscribers(count))
        })
    }

    pub fn confirmed(&self, topic: Topic, quorum: Quorum) -> Range<u64> {
        self.check(topic);
        self.remote.call(move |pump| pump.publisher.confirmed(topic, quorum))
    }

    pub fn wait_until_confirmed(
        &self,
        topic: Topic,
        wanted: Range<u64>,
        quorum: Quorum,
        timeout: Duration,
    ) -> bool {
        self.check(topic);
        let mut has_asked = false;
        let confirmed = self.remote.wait_for(timeout, move |Pump { publisher, .. }| {
            let has_left_ring = publisher.next_sequence(topic) >= wanted.end;
            if has_left_ring && !std::mem::replace(&mut has_asked, true) {
                publisher.want_confirmation(topic);
            }
            covers(&publisher.confirmed(topic, quorum), &wanted).then_some(())
        });
        confirmed.is_some()
    }

    pub fn end(&mut self) {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.remote.wait_for(Duration::ZERO, |pump| {
                pump.should_end = true;
                Some(())
            });
        }
    }

    pub fn wait_until_finished(&mut self, timeout: Duration) -> bool {
        self.end();
        self.remote.wait_for(timeout, |pump| pump.publisher.is_finished().then_some(())).is_some()
    }

    pub fn finish(&mut self) -> Result<()> {
        self.is_closed = true;
        self.wait_until_finished(self.remote.call(|pump| pump.publisher.close_timeout()));
        let accepted = self.next_sequences.clone();
        self.remote.call(move |pump| pump.publisher.shut(&accepted))
    }

    pub fn abort(&mut self) -> Result<()> {
        self.is_closed = true;
        let accepted = self.next_sequences.clone();
        self.remote.call(move |pump| {
            pump.transmit(now());
            pump.publisher.shut(&accepted)
        })
    }

    pub fn local_address(&self) -> Option<SocketAddr> {
        self.remote.call(|pump| pump.publisher.local_address())
    }

    pub fn notice(&self) -> Option<Notice> {
        self.remote.call(|pump| pump.publisher.notice())
    }

    pub fn counters(&self) -> Counters {
        self.remote.call(|pump| pump.publisher.counters())
    }

    pub fn backend(&self) -> Backend {
        self.remote.call(|pump| pump.publisher.backend())
    }

    pub fn backend_reason(&self) -> String {
        self.remote.call(|pump| pump.publisher.backend_reason())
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

/// Moves messages from the ring into the publisher.
#[derive(Debug)]
struct Pump {
    publisher: network::Publisher,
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
