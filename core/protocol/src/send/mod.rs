//! The sending half of the engine: one session of streams, to a group or to one peer.

mod audience;
mod feedback;
mod heartbeat;
mod history;
mod log;
mod repair;
mod report;
mod roster;
mod round_trip;
mod stream;
mod survey;

pub use audience::MAX_SUBSCRIBERS;
pub use report::{SubscriberStatus, Unconfirmed};

use crate::schedule::Schedule;
use crate::token_bucket::TokenBucket;
use crate::wire::record::Prefix;
use crate::wire::{self, Body, Heartbeat, Packet};
use crate::{Cast, FAREWELLS, MAX_MESSAGE_LEN, Outputs, Settings, Time, Wire};
use audience::Standing;
use history::History;
use repair::RepairBudget;
use roster::Roster;
use round_trip::RoundTrip;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use stream::Outgoing;

/// The most topics that one publisher opens in its life.
pub const MAX_STREAMS: usize = 65_536;
/// Streams served in one turn, so that thousands of them cannot keep the loop from its sockets.
const STREAMS_PER_TURN: usize = 64;
const HEARTBEATS_PER_SECOND: u64 = 50_000;

/// One of a sender's streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(pub(crate) u32);

impl StreamId {
    /// Streams are numbered from 0, in the order in which they were opened.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The numbers with which a stream begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Its first frame.
    pub frame: u64,
    /// Its first message.
    pub sequence: u64,
}

/// Why a message was not accepted. Nothing of it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Receivers must catch up first.
    #[error("the receivers are behind: poll, then try again")]
    WouldBlock,
    /// It has this many bytes.
    #[error("a message of {0} bytes is too large: the limit is {MAX_MESSAGE_LEN}, so split it")]
    TooLarge(usize),
    /// The stream has ended.
    #[error("cannot send: the topic or queue was closed")]
    Ended,
    /// The peer does not take this queue.
    #[error("cannot send: the peer does not serve this queue, so check its name on both sides")]
    NotServed,
    /// The connection is gone.
    #[error("cannot send: the connection was lost; its Disconnected event lists what is in doubt")]
    Disconnected,
    /// There are this many already.
    #[error("cannot open another topic or queue: the limit is {0}")]
    TooMany(usize),
}

/// What a sender's streams share.
#[derive(Debug)]
struct Session {
    id: u64,
    cast: Cast,
    destination: SocketAddr,
    /// Takes the place of `destination` if subscribers dial in.
    roster: Option<Roster>,
    settings: Settings,
    /// Keys the tokens that prove receivers' addresses. The session's number is no secret.
    token_key: RandomState,
    round_trip: RoundTrip,
    history: History,
    pacer: Option<TokenBucket>,
    /// The most new frames in one send; a slow rate is not spent in one burst.
    longest_run: u64,
    repairs: RepairBudget,
    /// For receivers that do not set the pace, at a few percent of a core.
    side_repairs: RepairBudget,
    heartbeats: TokenBucket,
}

impl Session {
    /// What only somebody who receives at `address` can know. A connection has proven that already.
    fn token(&self, address: SocketAddr) -> u32 {
        match self.cast {
            Cast::Group => self.token_key.hash_one((address.ip(), address.port())) as u32,
            Cast::Connection => 0,
        }
    }

    /// By when a subscriber that was listening at `time` is expected to have joined.
    fn joined_by(&self, time: Time) -> Time {
        let heard_at = self.roster.as_ref().map_or(time, |roster| time.max(roster.complete_at));
        heard_at + self.settings.join_time
    }

    #[inline]
    fn pacer_ready_at(&self) -> Time {
        self.pacer.as_ref().map_or(Time::ZERO, TokenBucket::ready_at)
    }

    fn charge_pacer(&mut self, now: Time, bytes: u64) {
        if let Some(pacer) = &mut self.pacer {
            pacer.spend(now, bytes);
        }
    }
}

/// Turns messages into frames, and keeps them until every receiver has them.
#[derive(Debug)]
pub struct Sender {
    session: Session,
    streams: Vec<Outgoing>,
    schedule: Schedule,
    /// Holds a claimed message that will span frames, until it is committed.
    staging: Vec<u8>,
    /// A stream that has filled a block since it last sent.
    filled: Option<StreamId>,
}

impl Sender {
    /// A sender to the group at `destination`. `session` must be random.
    pub fn new(session: u64, destination: SocketAddr, settings: Settings) -> Self {
        Self::with_cast(session, Cast::Group, destination, settings)
    }

    /// A sender that has no group. Subscribers dial in to it at `address`, and each is sent the
    /// same frames, which are built once.
    pub fn listen(now: Time, session: u64, address: SocketAddr, settings: Settings) -> Self {
        let mut sender = Self::new(session, address, settings);
        sender.session.roster = Some(Roster::new(now));
        sender
    }

    pub(crate) fn with_cast(
        id: u64,
        cast: Cast,
        destination: SocketAddr,
        settings: Settings,
    ) -> Self {
        let frames_per_run = wire::frames_per_run(settings.frame_size) as u64;
        let bytes_per_milli = settings.rate.map_or(u64::MAX, |rate| rate / 1000);
        let repairs = |per_send, longest_run, burst| RepairBudget {
            bucket: TokenBucket::new(settings.repair_rate, burst),
            per_send,
            longest_run,
        };
        let session = Session {
            id,
            cast,
            destination,
            roster: None,
            token_key: RandomState::new(),
            round_trip: RoundTrip::default(),
            history: History::new(settings.history),
            pacer: settings.rate.map(|rate| TokenBucket::new(rate, bytes_per_milli)),
            longest_run: (bytes_per_milli / settings.frame_size as u64).clamp(1, frames_per_run),
            repairs: repairs(0, frames_per_run, 256),
            side_repairs: repairs(24, 16, 256),
            heartbeats: TokenBucket::new(HEARTBEATS_PER_SECOND, 64),
            settings,
        };
        let (streams, staging) = (Vec::new(), Vec::new());
        Self { session, streams, schedule: Schedule::default(), staging, filled: None }
    }

    /// The number that tells this sender from every other, and from its own restarts.
    pub fn session(&self) -> u64 {
        self.session.id
    }

    /// Opens a stream. `name` must have passed [`check_name`](crate::check_name).
    pub fn open(&mut self, now: Time, name: &str, origin: Origin) -> Result<StreamId, Refusal> {
        if self.streams.len() == MAX_STREAMS {
            return Err(Refusal::TooMany(MAX_STREAMS));
        }
        let stream = StreamId(self.streams.len() as u32);
        self.streams.push(Outgoing::new(now, &self.session, stream.0, name, origin));
        self.session.history.streams += 1;
        self.schedule.wake(stream.index());
        Ok(stream)
    }

    /// The streams that have not been removed, with their names.
    pub fn streams(&self) -> impl Iterator<Item = (StreamId, &str)> {
        let kept = self.streams.iter().filter(|outgoing| !outgoing.removed);
        kept.map(|outgoing| (StreamId(outgoing.id), outgoing.name.as_str()))
    }

    /// The number that the stream's next message will get.
    #[inline]
    pub fn next_sequence(&self, stream: StreamId) -> u64 {
        self.streams[stream.index()].log.next_sequence()
    }

    /// How many messages all streams have accepted.
    pub fn messages_sent(&self) -> u64 {
        self.streams.iter().map(|stream| stream.log.next_sequence() - stream.first_sequence).sum()
    }

    /// Accepts a message and returns its sequence number. It leaves with the next transmit.
    #[inline]
    pub fn send(
        &mut self,
        stream: StreamId,
        label: Option<u64>,
        message: &[u8],
    ) -> Result<u64, Refusal> {
        let prefix = Prefix { label, message_len: message.len() };
        let log = &mut self.streams[stream.index()].log;
        let sequence = log.next_sequence();
        if log.fits(prefix) {
            log.claim(prefix).copy_from_slice(message);
            log.commit(prefix);
        } else {
            self.streams[stream.index()].check_room(message.len(), &self.session)?;
            self.append(stream, prefix, message);
        }
        Ok(sequence)
    }

    /// Lends the place for a message of `len` bytes: in the send log itself, unless it will span
    /// frames. Call [`Self::commit`] next, with the same arguments, or drop the message.
    #[inline]
    pub fn claim(
        &mut self,
        stream: StreamId,
        label: Option<u64>,
        len: usize,
    ) -> Result<&mut [u8], Refusal> {
        let prefix = Prefix { label, message_len: len.min(MAX_MESSAGE_LEN) };
        let outgoing = &mut self.streams[stream.index()];
        if !outgoing.log.fits(prefix) {
            outgoing.check_room(len, &self.session)?;
            if !outgoing.log.fits_new_frame(prefix) {
                self.staging.resize(len.max(self.staging.len()), 0);
                return Ok(&mut self.staging[..len]);
            }
            outgoing.log.open_frame(0);
            self.schedule.wake(stream.index());
        }
        Ok(outgoing.log.claim(prefix))
    }

    /// Accepts the message that was just claimed, and returns its sequence number.
    #[inline]
    pub fn commit(&mut self, stream: StreamId, label: Option<u64>, len: usize) -> u64 {
        let prefix = Prefix { label, message_len: len };
        let log = &mut self.streams[stream.index()].log;
        let sequence = log.next_sequence();
        if log.fits(prefix) {
            log.commit(prefix);
        } else {
            let staging = std::mem::take(&mut self.staging);
            self.append(stream, prefix, &staging[..len]);
            self.staging = staging;
        }
        sequence
    }

    /// Whether a message may start a frame.
    #[inline]
    pub(crate) fn has_room(&self, stream: StreamId) -> bool {
        self.streams[stream.index()].check_room(0, &self.session).is_ok()
    }

    /// A frame is open only while its stream is scheduled or waits for a status, so a message that
    /// fits in one needs no wake-up of its own.
    fn append(&mut self, stream: StreamId, prefix: Prefix, message: &[u8]) {
        let outgoing = &mut self.streams[stream.index()];
        outgoing.log.append(prefix, message);
        if outgoing.log.is_in_full_block(outgoing.sent) {
            self.filled = Some(stream);
        }
        self.schedule.wake(stream.index());
    }

    /// Whether [`Self::poll_full_runs`] has something to do.
    #[inline]
    pub fn has_full_run(&self) -> bool {
        self.filled.is_some()
    }

    /// Sends the runs that can grow no longer, while they are still in the cache.
    pub fn poll_full_runs(&mut self, now: Time, outputs: &mut Outputs, wire: &mut dyn Wire) {
        if let Some(stream) = self.filled.take() {
            let outgoing = &mut self.streams[stream.index()];
            let audience = outgoing.audience.summary();
            let limit = outgoing.limit(now, audience, &self.session);
            outgoing.send_new_frames(now, limit, false, &mut self.session, outputs, wire);
        }
    }

    /// Makes the next message the starting point of subscribers that ask for the mark.
    pub fn mark(&mut self, stream: StreamId) {
        self.streams[stream.index()].mark = self.next_sequence(stream);
    }

    /// Announces the stream often while it has fewer than `count` subscribers.
    pub fn want_subscribers(&mut self, now: Time, stream: StreamId, count: usize) {
        self.streams[stream.index()].wanted_audience = count;
        self.hurry(now, stream);
    }

    /// Asks receivers to confirm at once what has been accepted so far, rather than lazily.
    pub fn want_confirmation(&mut self, now: Time, stream: StreamId) {
        self.streams[stream.index()].wanted_sequence = self.next_sequence(stream);
        self.hurry(now, stream);
    }

    /// Accepts no more messages, and tells receivers so once the last frame has left.
    pub fn end(&mut self, now: Time, stream: StreamId) {
        let outgoing = &mut self.streams[stream.index()];
        if !std::mem::replace(&mut outgoing.ended, true) {
            outgoing.ended_at = now;
            outgoing.log.seal();
            self.hurry(now, stream);
        }
    }

    /// Stops serving a stream, and frees its log. Subscribers that are still there are told, so
    /// that they report what they lack at once, and the source as vanished unless it has ended.
    pub fn remove(
        &mut self,
        now: Time,
        stream: StreamId,
        outputs: &mut Outputs,
        wire: &mut dyn Wire,
    ) {
        let outgoing = &mut self.streams[stream.index()];
        if outgoing.audience.members().iter().any(|member| member.standing != Standing::Done) {
            for _ in 0..FAREWELLS {
                outgoing.queue_heartbeat(now, Heartbeat::LEAVING, &mut self.session, outputs);
                outputs.poll_control(wire);
            }
        }
        self.session.history.forget(&outgoing.log);
        outgoing.log.clear();
        outgoing.audience = Default::default();
        outgoing.sent = outgoing.log.frames().end;
        (outgoing.ended, outgoing.removed) = (true, true);
    }

    pub(crate) fn name(&self, stream: StreamId) -> &str {
        &self.streams[stream.index()].name
    }

    /// Replaces a stream that has accepted nothing with one that starts at `sequence`.
    pub(crate) fn renumber(&mut self, now: Time, stream: StreamId, sequence: u64) {
        let origin = Origin { frame: 0, sequence };
        let renumbered = Outgoing::new(now, &self.session, stream.0, self.name(stream), origin);
        self.streams[stream.index()] = renumbered;
    }

    /// The peer does not serve a queue. Returns the stream, if that is news.
    pub(crate) fn handle_refusal(&mut self, stream: u32) -> Option<StreamId> {
        let outgoing = self.streams.get_mut(stream as usize)?;
        if outgoing.refused || !outgoing.audience.members().is_empty() {
            return None;
        }
        outgoing.refused = true;
        outgoing.log.seal();
        Some(StreamId(stream))
    }

    pub(crate) fn is_refused(&self, stream: StreamId) -> bool {
        self.streams[stream.index()].refused
    }

    fn hurry(&mut self, now: Time, stream: StreamId) {
        self.streams[stream.index()].heartbeat.restart(now, self.session.round_trip.get());
        self.schedule.wake(stream.index());
    }

    /// Takes in a receiver's packet.
    pub fn handle_packet(
        &mut self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        outputs: &mut Outputs,
    ) {
        let stream = StreamId(packet.stream);
        if matches!(packet.body, Body::Subscribe(_) | Body::Close) {
            return self.handle_subscription(now, from, packet, outputs);
        }
        match self.streams.get_mut(stream.index()) {
            Some(outgoing) if packet.session == self.session.id && !outgoing.removed => {
                outgoing.handle_packet(now, from, packet, &mut self.session, outputs);
                self.schedule.wake(stream.index());
            }
            _ => outputs.counters.strangers += 1,
        }
    }

    /// Sends the frames and repairs that are due, and queues heartbeats. Returns the frames sent.
    #[inline]
    pub fn poll_transmit(
        &mut self,
        now: Time,
        outputs: &mut Outputs,
        wire: &mut dyn Wire,
    ) -> usize {
        let mut total = 0;
        for _ in 0..STREAMS_PER_TURN {
            let Some(index) = self.schedule.pop_due(now) else { break };
            let (frames, deadline) =
                self.streams[index].poll_transmit(now, &mut self.session, outputs, wire);
            self.schedule.wake_by(index, deadline);
            total += frames as usize;
        }
        total
    }

    /// When [`Self::poll_transmit`] next has work.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.schedule.deadline()
    }
}
