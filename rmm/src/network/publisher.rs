//! The network side of [`inline::Publisher`](crate::inline::Publisher), which documents the methods.

use crate::{Route, Topic, too_few_subscribers};
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;
use tickwire_protocol::{
    Counters, Notice, Origin, Quorum, Sender, StreamId, SubscriberStatus, Time, Unconfirmed,
    check_name,
};
use tickwire_reactor::{
    Backend, Channel, Claim, Endpoint, Error, EventLoop, Result, Role, Station, now, random_secret,
};

#[derive(Debug)]
pub struct Publisher {
    sender: Sender,
    streams: Vec<StreamId>,
    station: Station,
    channel: Channel,
    event_loop: EventLoop,
    is_closed: bool,
}

impl Publisher {
    pub fn open(event_loop: &EventLoop, channel: Channel, topic: &str) -> Result<Self> {
        check_name(topic)?;
        let station = super::open_station(event_loop, &channel, Role::Serve)?;
        let (session, settings) = (random_secret()? as u64, station.settings());
        let sender = match station.address() {
            group if group.ip().is_multicast() => Sender::new(session, group, settings),
            own => Sender::listen(now(), session, own, settings),
        };
        let event_loop = event_loop.clone();
        let mut publisher =
            Self { sender, streams: Vec::new(), station, channel, event_loop, is_closed: false };
        publisher.add_topic(topic)?;
        Ok(publisher)
    }

    pub fn add_topic(&mut self, topic: &str) -> Result<Topic> {
        check_name(topic)?;
        let origin = Origin { frame: 0, sequence: self.channel.options.first_sequence };
        self.streams.push(self.sender.open(now(), topic, origin)?);
        Ok(Topic(self.streams.len() as u32 - 1))
    }

    #[inline]
    pub fn try_send_to(&mut self, route: impl Into<Route>, message: &[u8]) -> Result<u64> {
        let Route { topic, label } = route.into();
        self.station.check()?;
        let sequence = self.sender.send(self.streams[topic.index()], label, message)?;
        self.station.send_full_runs(&mut self.sender);
        Ok(sequence)
    }

    #[inline]
    pub fn try_claim(&mut self, route: impl Into<Route>, len: usize) -> Result<Claim<'_>> {
        let Route { topic, label } = route.into();
        Claim::new(&mut self.station, &mut self.sender, self.streams[topic.index()], label, len)
    }

    pub fn next_sequence(&self, topic: Topic) -> u64 {
        self.sender.next_sequence(self.streams[topic.index()])
    }

    pub fn mark(&mut self, topic: Topic) {
        self.sender.mark(self.streams[topic.index()]);
    }

    pub fn subscribers(&self, topic: Topic) -> impl Iterator<Item = SubscriberStatus> {
        self.sender.subscribers(self.streams[topic.index()])
    }

    pub fn want_subscribers(&mut self, count: usize) {
        self.streams.iter().for_each(|&stream| self.sender.want_subscribers(now(), stream, count));
    }

    pub fn has_subscribers(&self, count: usize) -> bool {
        self.streams
            .iter()
            .all(|&stream| self.sender.subscribers(stream).take(count).count() == count)
    }

    pub fn wait_for_subscribers(&mut self, count: usize, timeout: Duration) -> Result<()> {
        self.want_subscribers(count);
        self.run_until(timeout, |publisher| publisher.has_subscribers(count));
        self.expect_subscribers(count)
    }

    pub(crate) fn expect_subscribers(&self, count: usize) -> Result<()> {
        if self.has_subscribers(count) {
            return Ok(());
        }
        let counts = self.streams.iter().map(|&stream| self.sender.subscribers(stream).count());
        self.station.check_latest()?;
        Err(too_few_subscribers(&self.channel, count, counts.min().unwrap_or(0)))
    }

    pub fn want_confirmation(&mut self, topic: Topic) {
        self.sender.want_confirmation(now(), self.streams[topic.index()]);
    }

    pub fn confirmed(&self, topic: Topic, quorum: Quorum) -> Range<u64> {
        self.sender.confirmed_run(self.streams[topic.index()], quorum)
    }

    pub fn end(&mut self) {
        self.streams.iter().for_each(|&stream| self.sender.end(now(), stream));
    }

    pub fn is_finished(&self) -> bool {
        let now = now();
        self.streams.iter().all(|&stream| self.sender.finished_at(stream) <= now)
    }

    pub fn finish(&mut self) -> Result<()> {
        self.end();
        self.run_until(self.close_timeout(), Self::is_finished);
        self.shut(&[])
    }

    pub fn abort(&mut self) -> Result<()> {
        self.transmit(now());
        self.shut(&[])
    }

    pub(crate) fn close_timeout(&self) -> Duration {
        self.channel.options.close_timeout
    }

    /// Stops at once, tells subscribers so, and reports what is unconfirmed. A handle says how far
    /// it had numbered each topic in `accepted`, since messages may be left in its ring.
    pub(crate) fn shut(&mut self, accepted: &[u64]) -> Result<()> {
        self.is_closed = true;
        let (report, now) = (self.report(accepted), now());
        self.station.transmit(now, now, |outputs, wire| {
            self.streams.iter().for_each(|&stream| self.sender.remove(now, stream, outputs, wire));
        });
        report
    }

    fn report(&self, accepted: &[u64]) -> Result<()> {
        let mut unconfirmed = Vec::new();
        for (index, &stream) in self.streams.iter().enumerate() {
            let mut open = self.sender.unconfirmed(stream);
            let next = self.sender.next_sequence(stream);
            if let Some(&end) = accepted.get(index).filter(|&&end| end > next) {
                open.iter_mut().for_each(|entry| entry.sequences.end = end);
                if open.is_empty() {
                    open.push(Unconfirmed { address: None, sequences: next..end });
                }
            }
            unconfirmed.append(&mut open);
        }
        if !unconfirmed.is_empty() {
            return Err(Error::Unconfirmed(unconfirmed));
        }
        // With nobody to confirm them, messages that the kernel refused would pass for sent.
        let is_confirmed = |&stream: &StreamId| {
            self.sender.confirmed_run(stream, Quorum::AtLeast(1)).end
                == self.sender.next_sequence(stream)
        };
        self.station
            .check_latest()
            .or_else(|error| self.streams.iter().all(is_confirmed).then_some(()).ok_or(error))
    }

    fn run_until(&mut self, timeout: Duration, is_done: impl Fn(&Self) -> bool) {
        self.event_loop
            .clone()
            .run_until(self, timeout, |publisher| is_done(publisher).then_some(()));
    }

    pub fn local_address(&self) -> Option<SocketAddr> {
        self.station.local_address()
    }

    pub fn notice(&mut self) -> Option<Notice> {
        self.station.outputs.poll_notice()
    }

    pub fn counters(&self) -> Counters {
        let mut counters = self.station.counters();
        counters.messages_sent = self.sender.messages_sent();
        counters
    }

    pub fn backend(&self) -> Backend {
        self.station.backend()
    }

    pub fn backend_reason(&self) -> String {
        self.station.backend_reason()
    }
}

impl Endpoint for Publisher {
    #[inline]
    fn transmit(&mut self, now: Time) -> usize {
        self.station.report(now, &self.sender);
        self.station.transmit(now, self.sender.deadline(), |outputs, wire| {
            self.sender.poll_transmit(now, outputs, wire);
        })
    }

    #[inline]
    fn receive(&mut self, now: Time) -> usize {
        self.station
            .receive(|from, packet, outputs| self.sender.handle_packet(now, from, packet, outputs))
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        self.station.deadline(now, self.sender.deadline())
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        if !self.is_closed {
            let _ = if std::thread::panicking() { self.shut(&[]) } else { self.finish() };
        }
    }
}
