//! Connections: a listener's many, or a dialler's one, each with named queues in both directions.

mod connection;
mod event;
mod handshake;
mod queues;
mod survey;

pub use event::{Disconnect, DisconnectReason, InDoubt, LinkEvent, Peer, PeerInfo, Progress};
pub use queues::{MAX_QUEUES, QueueId};

use crate::cookie::Cookies;
use crate::receive::{Activity, EVENTS_PER_TURN};
use crate::schedule::Schedule;
use crate::wire::{Body, Packet};
use crate::{Counters, Event, Outputs, Pattern, Settings, SourceStatus, Time, Wire};
use connection::{Connection, Next, State};
use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;

/// The most connections that one listener holds at once.
pub const MAX_CONNECTIONS: usize = 16_384;
/// This many finished sessions are remembered, so that a late dial cannot open one again.
const MAX_CLOSED: usize = 1024;
const CONNECTIONS_PER_TURN: usize = 64;

/// The next event, as a token that borrows nothing. Good until a packet is taken in.
#[derive(Clone, Copy, Debug)]
pub struct LinkStep {
    slot: usize,
    next: Next,
}

/// The connections of one socket.
///
/// A dialler dials again, with a new session, once the application has heard that its connection
/// is over. Its queues go on counting, and nothing accepted earlier is sent to the new peer.
#[derive(Debug)]
pub struct Links {
    settings: Settings,
    patterns: Vec<Pattern>,
    cookies: Cookies,
    /// Where a dialler dials; nothing for a listener.
    dialled: Option<SocketAddr>,
    connections: Vec<Option<Connection>>,
    free: Vec<usize>,
    slots: HashMap<u64, usize>,
    last_slot: usize,
    opened: u64,
    closed: VecDeque<u64>,
    is_closing: bool,
    schedule: Schedule,
    ready: VecDeque<usize>,
    turn_left: u32,
    activity: Activity,
    /// By connections that are gone.
    messages_sent: u64,
}

impl Links {
    /// Accepts connections, and takes the queues that `patterns` select. `secret` must be random.
    pub fn listen(secret: u128, patterns: Vec<Pattern>, settings: Settings) -> Self {
        Self {
            settings,
            patterns,
            cookies: Cookies::new(secret),
            dialled: None,
            connections: Vec::new(),
            free: Vec::new(),
            slots: HashMap::new(),
            last_slot: 0,
            opened: 0,
            closed: VecDeque::new(),
            is_closing: false,
            schedule: Schedule::default(),
            ready: VecDeque::new(),
            turn_left: EVENTS_PER_TURN,
            activity: Activity::default(),
            messages_sent: 0,
        }
    }

    /// Dials `address` until it answers, and takes the queues that `patterns` select.
    pub fn dial(
        now: Time,
        secret: u128,
        address: SocketAddr,
        patterns: Vec<Pattern>,
        settings: Settings,
    ) -> Self {
        let mut links = Self { dialled: Some(address), ..Self::listen(secret, patterns, settings) };
        links.dial_afresh(now, address);
        links
    }

    fn all(&self) -> impl Iterator<Item = &Connection> {
        self.connections.iter().flatten()
    }

    /// The peers of the open connections.
    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.all().filter(|connection| connection.state == State::Open).map(|open| &open.peer)
    }

    /// The queues that are coming in.
    pub fn sources(&self) -> impl Iterator<Item = SourceStatus> {
        self.all().flat_map(|connection| connection.receiver.sources())
    }

    /// How many messages all queues have accepted.
    pub fn messages_sent(&self) -> u64 {
        self.messages_sent + self.all().map(|held| held.sender.messages_sent()).sum::<u64>()
    }

    /// Takes in a packet.
    #[inline]
    pub fn handle_packet(
        &mut self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        outputs: &mut Outputs,
    ) {
        let last = self.connections.get(self.last_slot).and_then(Option::as_ref);
        if last.is_none_or(|last| last.peer.session != packet.session) {
            self.last_slot = self.slots.get(&packet.session).copied().unwrap_or(usize::MAX);
        }
        match self.connections.get_mut(self.last_slot).and_then(Option::as_mut) {
            Some(connection)
                if connection.state == State::Open
                    && connection.peer.address == from
                    && !matches!(packet.body, Body::Dial(..)) =>
            {
                if matches!(packet.body, Body::Frame(..)) {
                    let active = self.activity.note(now, &mut connection.activity_stamp);
                    connection.receiver.share_socket_with(active);
                }
                connection.handle_packet(now, packet, outputs);
                self.attend(self.last_slot);
            }
            _ => self.handle_handshake(now, from, packet, outputs),
        }
    }

    /// A connection changed: it may have an event, or an earlier deadline.
    #[inline]
    fn attend(&mut self, slot: usize) {
        let Some(connection) = &mut self.connections[slot] else { return };
        self.schedule.wake_by(slot, connection.deadline());
        if !std::mem::replace(&mut connection.is_queued, true) {
            self.ready.push_back(slot);
        }
    }

    /// Sends the frames that are due and queues control packets. Returns the frames sent.
    #[inline]
    pub fn poll_transmit(
        &mut self,
        now: Time,
        outputs: &mut Outputs,
        wire: &mut dyn Wire,
    ) -> usize {
        let mut frames = 0;
        for _ in 0..CONNECTIONS_PER_TURN {
            let Some(slot) = self.schedule.pop_due(now) else { break };
            let Some(connection) = &mut self.connections[slot] else { continue };
            match connection.state {
                State::Open => frames += connection.poll_transmit(now, outputs, wire),
                _ => connection.poll_dial(now, &self.settings, outputs),
            }
            self.schedule.wake_by(slot, connection.deadline());
            if matches!(connection.state, State::Over(_)) {
                self.attend(slot);
            }
        }
        frames
    }

    /// When [`Self::poll_transmit`] next has work.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.schedule.deadline()
    }

    /// The next event, without consuming it. Connections take turns.
    #[inline]
    pub fn peek(&mut self) -> Option<LinkStep> {
        loop {
            let slot = *self.ready.front()?;
            let connection = self.connections[slot].as_mut().expect("only connections are queued");
            if self.turn_left > 0
                && let Some(next) = connection.peek()
            {
                return Some(LinkStep { slot, next });
            }
            self.ready.pop_front();
            connection.is_queued = self.turn_left == 0;
            if connection.is_queued {
                self.ready.push_back(slot);
            }
            self.turn_left = EVENTS_PER_TURN;
            self.schedule.wake_by(slot, connection.deadline());
        }
    }

    /// The event that a step stands for.
    #[inline]
    pub fn event(&self, step: LinkStep) -> LinkEvent<'_> {
        let connection = self.connections[step.slot].as_ref().expect("the step is current");
        let peer = &connection.peer;
        match step.next {
            Next::Message(step) => match connection.receiver.event(step) {
                Event::Message(message) => LinkEvent::Message(peer, message),
                _ => unreachable!("the step is a message"),
            },
            Next::Connected => LinkEvent::Connected(peer.clone()),
            Next::Refused(stream) => {
                LinkEvent::Refused(peer.clone(), connection.sender.name(stream).into())
            }
            Next::Disconnected(reason) => LinkEvent::Disconnected(connection.disconnect(reason)),
        }
    }

    /// Moves past the step that [`Self::peek`] just gave.
    #[inline]
    pub fn consume(&mut self, now: Time, step: LinkStep, counters: &mut Counters) {
        let connection = self.connections[step.slot].as_mut().expect("the step is current");
        self.turn_left -= 1;
        match step.next {
            Next::Message(step) => connection.receiver.consume(step, counters),
            Next::Connected => connection.is_announced = true,
            Next::Refused(_) => drop(connection.refusals.pop_front()),
            Next::Disconnected(_) => self.forget(now, step.slot),
        }
    }

    /// Takes the next event.
    #[inline]
    pub fn poll_event(&mut self, now: Time, counters: &mut Counters) -> Option<LinkEvent<'_>> {
        let step = self.peek()?;
        if let Next::Disconnected(reason) = step.next {
            let disconnect = self.connections[step.slot].as_ref()?.disconnect(reason);
            self.consume(now, step, counters);
            return Some(LinkEvent::Disconnected(disconnect));
        }
        self.consume(now, step, counters);
        Some(self.event(step))
    }

    /// Frees the connection at the front of the ready queue.
    fn forget(&mut self, now: Time, slot: usize) {
        let Some(connection) = &self.connections[slot] else { return };
        self.messages_sent += connection.sender.messages_sent();
        if let Some(address) = self.dialled.filter(|_| !self.is_closing) {
            return self.dial_afresh(now, address);
        }
        if self.closed.len() == MAX_CLOSED {
            self.closed.pop_front();
        }
        self.closed.push_back(connection.peer.session);
        self.slots.remove(&connection.peer.session);
        self.connections[slot] = None;
        self.free.push(slot);
        self.ready.pop_front();
    }

    /// Whether a peer has yet to confirm as processed something that it still may.
    pub fn is_draining(&self) -> bool {
        self.all().any(Connection::is_draining)
    }

    /// Ends the connection to `peer` now. Its `Disconnected` event follows.
    pub fn disconnect(
        &mut self,
        now: Time,
        peer: &Peer,
        outputs: &mut Outputs,
        wire: &mut dyn Wire,
    ) {
        if let Some(&slot) = self.slots.get(&peer.session)
            && let Some(connection) = &mut self.connections[slot]
        {
            connection.close(now, outputs, wire);
            self.attend(slot);
        }
    }

    /// Makes [`Self::close`] tell peers that the connections were given up, whatever they have.
    pub fn give_up(&mut self) {
        self.connections.iter_mut().flatten().for_each(|connection| connection.is_given_up = true);
    }

    /// Ends every connection now, and opens no more. Returns how each ended.
    pub fn close(
        &mut self,
        now: Time,
        outputs: &mut Outputs,
        wire: &mut dyn Wire,
    ) -> Vec<Disconnect> {
        self.is_closing = true;
        let close = |connection: &mut Connection| {
            connection.close(now, outputs, wire);
            connection.disconnect(match connection.state {
                State::Over(reason) => reason,
                _ => DisconnectReason::ClosedHere,
            })
        };
        self.connections.iter_mut().flatten().map(close).collect()
    }
}
