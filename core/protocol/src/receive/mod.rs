//! The receiving half of the engine: any number of sources, merged fairly into one run of events.

mod assembler;
mod gaps;
mod join;
mod labels;
mod reorder;
mod status;
mod stream;
mod subscription;
mod survey;
mod unanswered;
mod window;

pub use labels::Labels;
pub(crate) use window::Activity;

use crate::cookie::{COOKIE_LIFE, Cookies};
use crate::schedule::Schedule;
use crate::token_bucket::TokenBucket;
use crate::wire::{Body, Packet};
use crate::{Cast, Counters, Event, Loss, Message, Outputs, Pattern, Settings, Source, Time};
use std::collections::{HashMap, HashSet, VecDeque};
use std::net::SocketAddr;
use stream::{Incoming, Next, Told};
use subscription::Subscription;
use unanswered::Unanswered;

/// The most sources that one subscriber follows at once.
pub const MAX_SOURCES: usize = 32_768;
/// Sources that ended or vanished are remembered up to this many, in case they are heard again.
const MAX_RETIRED: usize = 1024;
/// Events that one source delivers before the next source has its turn.
pub(crate) const EVENTS_PER_TURN: u32 = 64;
const SOURCES_PER_TURN: usize = 64;
const QUERIES_PER_SECOND: u64 = 10_000;

/// A session and a stream.
type Key = (u64, u32);

/// What a receiver's streams share.
#[derive(Debug)]
struct Session {
    id: u64,
    cast: Cast,
    settings: Settings,
    random: fastrand::Rng,
}

/// The next event, as a token that borrows nothing. Good until the receiver takes in a packet.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    slot: usize,
    next: Next,
}

impl Step {
    #[inline]
    pub(crate) fn is_message(&self) -> bool {
        matches!(self.next, Next::Message(_))
    }
}

/// One source, as its receiver sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceStatus {
    /// The source.
    pub source: Source,
    /// The next message to deliver.
    pub next_sequence: u64,
    /// Frames known to have been sent that have not arrived.
    pub missing_frames: u64,
    /// Frames that filled a gap.
    pub repairs: u64,
    /// Messages covered by loss events.
    pub lost: u64,
}

/// Turns frames back into messages, and asks for the ones that are missing.
#[derive(Debug)]
pub struct Receiver {
    session: Session,
    patterns: Vec<Pattern>,
    labels: Labels,
    /// Nothing in a multicast group or on a connection.
    subscription: Option<Subscription>,
    listening_since: Time,
    cookies: Cookies,
    sources: Vec<Incoming>,
    slots: HashMap<Key, usize>,
    /// Frames come in runs, so most look-ups ask for the same source as the last.
    last_slot: usize,
    /// Streams whose names no pattern selects.
    unwanted: HashSet<Key>,
    unanswered: Unanswered,
    queries: TokenBucket,
    last_query: (Key, Time),
    retired: VecDeque<usize>,
    schedule: Schedule,
    /// Sources that may have an event, in the order in which they are served.
    ready: VecDeque<usize>,
    turn_left: u32,
    activity: Activity,
    /// How many other receivers' worth of traffic share the socket, this one included.
    sharers: usize,
}

impl Receiver {
    /// A receiver for the topics of a group that `patterns` select. `secret` must be random.
    pub fn new(now: Time, secret: u128, patterns: Vec<Pattern>, settings: Settings) -> Self {
        Self::with_cast(now, secret, Cast::Group, patterns, settings)
    }

    /// Like [`Self::new`], but dials in to a sender that has no group, until it answers.
    pub fn dial(
        now: Time,
        secret: u128,
        address: SocketAddr,
        patterns: Vec<Pattern>,
        settings: Settings,
    ) -> Self {
        let mut receiver = Self::new(now, secret, patterns, settings);
        let Session { id, settings, .. } = &receiver.session;
        receiver.subscription = Some(Subscription::new(now, *id, address, settings));
        receiver
    }

    pub(crate) fn with_cast(
        now: Time,
        secret: u128,
        cast: Cast,
        patterns: Vec<Pattern>,
        settings: Settings,
    ) -> Self {
        let cookies = Cookies::new(secret);
        let random = fastrand::Rng::with_seed(cookies.derive("timers"));
        Self {
            session: Session { id: cookies.derive("receiver") | 1, cast, settings, random },
            patterns,
            labels: Labels::all(),
            subscription: None,
            listening_since: now,
            cookies,
            sources: Vec::new(),
            slots: HashMap::new(),
            last_slot: 0,
            unwanted: HashSet::new(),
            unanswered: Unanswered::default(),
            queries: TokenBucket::new(QUERIES_PER_SECOND, 64),
            last_query: Default::default(),
            retired: VecDeque::new(),
            schedule: Schedule::default(),
            ready: VecDeque::new(),
            turn_left: EVENTS_PER_TURN,
            activity: Activity::default(),
            sharers: 1,
        }
    }

    /// Chooses which labelled messages are delivered from now on.
    pub fn set_labels(&mut self, labels: Labels) {
        self.labels = labels;
    }

    pub(crate) fn share_socket_with(&mut self, sharers: usize) {
        self.sharers = sharers.max(1);
    }

    /// Takes in a sender's packet.
    #[inline]
    pub fn handle_packet(
        &mut self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        outputs: &mut Outputs,
    ) {
        let Some(slot) = self.find((packet.session, packet.stream)) else {
            return self.handle_stranger(now, from, packet, outputs);
        };
        let (incoming, session) = (&mut self.sources[slot], &mut self.session);
        match packet.body {
            Body::Frame(header, payload) => {
                let active = self.activity.note(now, &mut incoming.activity_stamp);
                incoming.share_with(active * self.sharers, session);
                incoming.handle_frame(now, header, payload, session, &mut outputs.counters);
            }
            Body::Heartbeat(heartbeat, _) => {
                incoming.handle_heartbeat(now, &heartbeat, session, outputs)
            }
            Body::Gone(gone) => incoming.abandon(gone),
            Body::Challenge(token) if from == incoming.address => {
                incoming.reporter.token = token as u32
            }
            Body::Welcome(..) => {}
            _ => return outputs.counters.strangers += 1,
        }
        incoming.heard(now);
        self.attend(slot);
    }

    #[inline]
    fn find(&mut self, key: Key) -> Option<usize> {
        let last = self.sources.get(self.last_slot);
        if last.is_none_or(|last| (last.source.session, last.source.stream) != key) {
            self.last_slot = *self.slots.get(&key)?;
        }
        Some(self.last_slot)
    }

    /// A source changed: it may have an event, or an earlier deadline.
    #[inline]
    fn attend(&mut self, slot: usize) {
        self.schedule.wake_by(slot, self.sources[slot].reporter.deadline());
        self.enqueue(slot);
    }

    #[inline]
    fn enqueue(&mut self, slot: usize) {
        if !std::mem::replace(&mut self.sources[slot].is_queued, true) {
            self.ready.push_back(slot);
        }
    }

    /// The slot of the longest-retired source, once there are many, its cookie is stale and its
    /// sender has gone quiet.
    fn reusable_slot(&mut self, now: Time) -> Option<usize> {
        while self.retired.len() > MAX_RETIRED {
            let slot = *self.retired.front()?;
            let incoming = &mut self.sources[slot];
            if incoming.told == Told::Ended
                || (incoming.told == Told::Vanished && incoming.is_silent)
            {
                let quiet_at = incoming.liveness.last_heard() + self.session.settings.peer_timeout;
                return (now >= quiet_at.max(incoming.joined_at + COOKIE_LIFE)).then_some(slot);
            }
            incoming.is_listed_as_retired = false;
            self.retired.pop_front();
        }
        None
    }

    fn take_retired_slot(&mut self, now: Time) -> Option<usize> {
        let slot = self.reusable_slot(now)?;
        let incoming = &self.sources[slot];
        // Should it be heard again, it must not start from before what was delivered.
        self.listening_since = self.listening_since.max(incoming.liveness.last_heard());
        self.slots.remove(&(incoming.source.session, incoming.source.stream));
        self.retired.pop_front()
    }

    /// Queues the statuses and NACKs that are due, and notices silent sources.
    #[inline]
    pub fn poll_timers(&mut self, now: Time, outputs: &mut Outputs) {
        if let Some(subscription) = &mut self.subscription {
            subscription.poll(now, outputs);
        }
        self.unanswered.poll(now, outputs);
        for _ in 0..SOURCES_PER_TURN {
            let Some(slot) = self.schedule.pop_due(now) else { break };
            let deadline = self.sources[slot].poll_timers(now, &self.session, outputs);
            self.schedule.wake_by(slot, deadline);
            if self.sources[slot].is_silent {
                self.enqueue(slot);
            }
        }
    }

    /// When [`Self::poll_timers`] next has work.
    #[inline]
    pub fn deadline(&self) -> Time {
        let renewal = self.subscription.as_ref().map_or(Time::NEVER, Subscription::deadline);
        self.schedule.deadline().min(renewal).min(self.unanswered.deadline())
    }

    /// The next event, without consuming it.
    #[inline]
    pub fn peek(&mut self) -> Option<Step> {
        loop {
            let slot = *self.ready.front()?;
            if self.turn_left > 0
                && let Some(next) = self.sources[slot].peek(&self.labels)
            {
                return Some(Step { slot, next });
            }
            self.end_turn(slot);
        }
    }

    fn end_turn(&mut self, slot: usize) {
        self.ready.pop_front();
        let incoming = &mut self.sources[slot];
        incoming.is_queued = self.turn_left == 0;
        if incoming.is_queued {
            self.ready.push_back(slot);
        }
        self.turn_left = EVENTS_PER_TURN;
        incoming.check_window();
        if !incoming.is_silent {
            self.schedule.wake_by(slot, incoming.reporter.deadline());
        }
    }

    /// Moves past the step that [`Self::peek`] just gave. Its event can still be read.
    #[inline]
    pub fn consume(&mut self, step: Step, counters: &mut Counters) {
        let incoming = &mut self.sources[step.slot];
        incoming.consume(step.next, counters);
        self.turn_left -= 1;
        if matches!(step.next, Next::Ended | Next::Vanished)
            && !std::mem::replace(&mut incoming.is_listed_as_retired, true)
        {
            self.retired.push_back(step.slot);
        }
    }

    /// The event that a step stands for.
    #[inline]
    pub fn event(&self, step: Step) -> Event<'_> {
        let Incoming { source, assembler, .. } = &self.sources[step.slot];
        match step.next {
            Next::Message(record) => {
                let (payload, sequence) = (assembler.payload(record), record.sequence);
                Event::Message(Message { payload, sequence, label: record.label, source })
            }
            Next::Lost { start, end } => {
                Event::Lost(Loss { source: source.clone(), sequences: start..end })
            }
            Next::Up => Event::SourceUp(source.clone()),
            Next::Ended => Event::SourceEnded(source.clone()),
            Next::Vanished => Event::SourceVanished(source.clone()),
        }
    }

    /// Takes the next event.
    #[inline]
    pub fn poll_event(&mut self, counters: &mut Counters) -> Option<Event<'_>> {
        let step = self.peek()?;
        self.consume(step, counters);
        Some(self.event(step))
    }

    /// The sources that are up.
    pub fn sources(&self) -> impl Iterator<Item = SourceStatus> {
        self.sources.iter().filter(|incoming| incoming.told == Told::Up).map(|incoming| {
            SourceStatus {
                source: incoming.source.clone(),
                next_sequence: incoming.assembler.wanted(),
                missing_frames: incoming.head.saturating_sub(incoming.next + incoming.held.len()),
                repairs: incoming.repairs,
                lost: incoming.lost,
            }
        })
    }

    /// Tells every sender how far this receiver came and that it is leaving, so none waits for it.
    pub fn close(&mut self, now: Time, outputs: &mut Outputs, wire: &mut dyn crate::Wire) {
        if let Some(subscription) = self.subscription.take() {
            subscription.close(outputs);
        }
        for incoming in &mut self.sources {
            let is_recent =
                now < incoming.liveness.last_heard() + self.session.settings.peer_timeout;
            if is_recent || !incoming.is_silent && !incoming.is_complete() {
                incoming.say_goodbye(now, &self.session, outputs);
                outputs.poll_control(wire);
            }
        }
    }
}
