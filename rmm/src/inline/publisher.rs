//! The inline publisher.

use crate::{Route, Topic};
use std::time::Duration;
use tickwire_protocol::{
    Counters, Notice, Origin, Quorum, Sender, StreamId, SubscriberStatus, Time, Unconfirmed,
    check_name,
};
use tickwire_reactor::{
    Backend, Channel, Claim, Endpoint, Error, EventLoop, Result, Role, Station, now, random_secret,
};

/// Publishes topics from the thread that polls its [`EventLoop`].
///
/// A message is written into the send log, and leaves with the next poll or [`flush`](Self::flush),
/// together with any others sent since. Repairs and heartbeats happen only while the loop is polled.
/// Dropping the publisher closes it, and discards the report that [`close`](Self::close) returns.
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
    /// Opens a publisher of `topic` on `channel`.
    pub fn open(event_loop: &EventLoop, channel: &str, topic: &str) -> Result<Self> {
        let channel: Channel = channel.parse()?;
        check_name(topic)?;
        let station = super::open_station(event_loop, &channel, Role::Serve)?;
        let sender = Sender::new(random_secret()? as u64, station.address(), station.settings());
        let event_loop = event_loop.clone();
        let mut publisher =
            Self { sender, streams: Vec::new(), station, channel, event_loop, is_closed: false };
        publisher.add_topic(topic)?;
        Ok(publisher)
    }

    /// Opens another topic, which shares this publisher's socket and has its own sequence numbers.
    pub fn add_topic(&mut self, topic: &str) -> Result<Topic> {
        check_name(topic)?;
        let origin = Origin { frame: 0, sequence: self.channel.options.first_sequence };
        self.streams.push(self.sender.open(now(), topic, origin)?);
        Ok(Topic(self.streams.len() as u32 - 1))
    }

    /// Accepts a message for the first topic, and returns its sequence number.
    ///
    /// [`Error::WouldBlock`] means that subscribers are behind: poll the loop, then try again.
    #[inline]
    pub fn try_send(&mut self, message: &[u8]) -> Result<u64> {
        self.try_send_to(Topic::FIRST, message)
    }

    /// Like [`try_send`](Self::try_send), for any topic and with or without a label.
    #[inline]
    pub fn try_send_to(&mut self, route: impl Into<Route>, message: &[u8]) -> Result<u64> {
        let Route { topic, label } = route.into();
        self.station.check()?;
        let sequence = self.sender.send(self.streams[topic.index()], label, message)?;
        self.station.send_full_runs(&mut self.sender);
        Ok(sequence)
    }

    /// Lends the place for a message of `len` bytes, to be written where it will be sent from.
    #[inline]
    pub fn try_claim(&mut self, route: impl Into<Route>, len: usize) -> Result<Claim<'_>> {
        let Route { topic, label } = route.into();
        Claim::new(&mut self.station, &mut self.sender, self.streams[topic.index()], label, len)
    }

    /// Sends what has been accepted now, rather than with the next poll.
    #[inline]
    pub fn flush(&mut self) {
        self.transmit(now());
    }

    /// The number that the topic's next message will get.
    pub fn next_sequence(&self, topic: Topic) -> u64 {
        self.sender.next_sequence(self.streams[topic.index()])
    }

    /// Makes the topic's next message the start for subscribers that open with `from=mark`.
    pub fn mark(&mut self, topic: Topic) {
        self.sender.mark(self.streams[topic.index()]);
    }

    /// The topic's subscribers: how far each has come, and who is holding the publisher up.
    pub fn subscribers(&self, topic: Topic) -> impl Iterator<Item = SubscriberStatus> {
        self.sender.subscribers(self.streams[topic.index()])
    }

    /// Announces each topic often until it has `count` subscribers, so that they join quickly.
    pub fn want_subscribers(&mut self, count: usize) {
        self.streams.iter().for_each(|&stream| self.sender.want_subscribers(now(), stream, count));
    }

    /// Whether every topic has at least `count` subscribers.
    pub fn has_subscribers(&self, count: usize) -> bool {
        self.streams
            .iter()
            .all(|&stream| self.sender.subscribers(stream).take(count).count() == count)
    }

    /// Drives this publisher alone until every topic has `count` subscribers.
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
        let (found, channel) = (counts.min().unwrap_or(0), &self.channel);
        self.station.check_latest()?;
        Err(Error::TimedOut(format!("{count} subscribers on {channel}: {found} joined")))
    }

    /// Asks subscribers to confirm now what the topic has accepted. They otherwise take a few
    /// milliseconds, so that confirmations cost traffic nothing.
    pub fn want_confirmation(&mut self, topic: Topic) {
        self.sender.want_confirmation(now(), self.streams[topic.index()]);
    }

    /// The topic's first message that `quorum` has not confirmed as received.
    pub fn confirmed(&self, topic: Topic, quorum: Quorum) -> u64 {
        self.sender.confirmed(self.streams[topic.index()], quorum)
    }

    /// Accepts no more messages and tells subscribers so. Repairs and history are still served.
    pub fn end(&mut self) {
        self.streams.iter().for_each(|&stream| self.sender.end(now(), stream));
    }

    /// Whether the publisher has ended, and closing it would wait for nothing.
    pub fn is_finished(&self) -> bool {
        let now = now();
        self.streams.iter().all(|&stream| self.sender.finished_at(stream) <= now)
    }

    /// Ends, and repairs until subscribers have confirmed everything or `close-timeout` passes.
    /// [`Error::Unconfirmed`] lists the rest.
    pub fn close(mut self) -> Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        self.end();
        self.run_until(self.close_timeout(), Self::is_finished);
        self.shut(&[])
    }

    pub(crate) fn close_timeout(&self) -> Duration {
        self.channel.options.close_timeout
    }

    /// Stops at once, and reports what is unconfirmed. A handle says how far it had numbered each
    /// topic in `accepted`, since messages may be left in its ring.
    pub(crate) fn shut(&mut self, accepted: &[u64]) -> Result<()> {
        self.is_closed = true;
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
            self.sender.confirmed(stream, Quorum::AtLeast(1)) == self.sender.next_sequence(stream)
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

    /// The oldest notice that has not been taken.
    pub fn notice(&mut self) -> Option<Notice> {
        self.station.outputs.poll_notice()
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        let mut counters = self.station.counters();
        counters.messages_sent = self.sender.messages_sent();
        counters
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        self.station.backend()
    }
}

impl Endpoint for Publisher {
    #[inline]
    fn transmit(&mut self, now: Time) -> usize {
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
        if !self.is_closed && !std::thread::panicking() {
            let _ = self.finish();
        }
    }
}
