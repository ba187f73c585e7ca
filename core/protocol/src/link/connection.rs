//! One connection: a sender and a receiver that share a session and a peer.

use super::{Disconnect, DisconnectReason, InDoubt, Peer, PeerInfo};
use crate::liveness::{Liveness, Verdict};
use crate::wire::{Body, Packet};
use crate::{
    Cast, Event, FAREWELLS, Origin, Outputs, Pace, Pattern, Receiver, Sender, Settings, Start,
    Step, StreamId, Time, Wire,
};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Dialling {
        cookie: u64,
        due: Time,
        backoff: Duration,
    },
    Open,
    /// Waiting for the application to hear of it.
    Over(DisconnectReason),
}

/// What the application is to hear next of one connection.
#[derive(Clone, Copy, Debug)]
pub(super) enum Next {
    Message(Step),
    Connected,
    Refused(StreamId),
    Disconnected(DisconnectReason),
}

#[derive(Debug)]
pub(super) struct Connection {
    /// Tells the connection from earlier ones in its slot. A dialler's stays when it dials again.
    pub serial: u64,
    pub peer: Peer,
    pub state: State,
    pub sender: Sender,
    pub receiver: Receiver,
    pub is_announced: bool,
    pub is_queued: bool,
    /// Whether closing is to tell the peer that it does not have the whole story.
    pub is_given_up: bool,
    pub refusals: VecDeque<StreamId>,
    pub activity_stamp: Time,
    liveness: Liveness,
}

impl Connection {
    pub fn new(
        now: Time,
        peer: PeerInfo,
        secret: u128,
        patterns: &[Pattern],
        settings: &Settings,
    ) -> Self {
        // A queue is lossless from its first message, and nobody joins it late.
        let settings = Settings {
            history: 0,
            pace: Pace::Slowest,
            max_lag: None,
            reliable: true,
            start: Start::Oldest,
            passive: false,
            ..settings.clone()
        };
        Self {
            serial: 0,
            state: State::Open,
            liveness: Liveness::new(now, settings.peer_timeout),
            sender: Sender::with_cast(
                peer.session,
                Cast::Connection,
                peer.address,
                settings.clone(),
            ),
            receiver: Receiver::with_cast(now, secret, Cast::Connection, patterns.into(), settings),
            peer: Peer(Arc::new(peer)),
            is_announced: false,
            is_queued: false,
            is_given_up: false,
            refusals: VecDeque::new(),
            activity_stamp: Time::ZERO,
        }
    }

    /// Takes the place of `earlier`: its queues carry on, with their numbers but not their messages.
    pub fn succeed(&mut self, now: Time, earlier: &Self) {
        (self.serial, self.is_queued) = (earlier.serial, earlier.is_queued);
        for (stream, name) in earlier.sender.streams() {
            let origin = Origin { frame: 0, sequence: earlier.sender.next_sequence(stream) };
            self.sender.open(now, name, origin).expect("it had room for the same queues");
        }
    }

    /// Takes in a packet from the peer of an open connection.
    #[inline]
    pub fn handle_packet(&mut self, now: Time, packet: &Packet<'_>, outputs: &mut Outputs) {
        let from = self.peer.address;
        self.liveness.heard(now);
        match packet.body {
            Body::Frame(..) | Body::Heartbeat(..) | Body::Welcome(..) | Body::Gone(_) => {
                self.receiver.handle_packet(now, from, packet, outputs);
            }
            Body::Status(..) | Body::Join(..) | Body::Query => {
                self.sender.handle_packet(now, from, packet, outputs);
            }
            Body::Refuse => self.refusals.extend(self.sender.handle_refusal(packet.stream)),
            Body::Ping => outputs.queue(from, packet.answer(Body::Pong)),
            Body::Close => self.state = State::Over(DisconnectReason::Closed),
            Body::Reset => self.state = State::Over(DisconnectReason::Reset),
            Body::Subscribe(_)
            | Body::Pong
            | Body::Dial(..)
            | Body::Challenge(_)
            | Body::Accept(..) => {}
        }
    }

    /// Does all that is due on an open connection, and returns the frames sent.
    #[inline]
    pub fn poll_transmit(
        &mut self,
        now: Time,
        outputs: &mut Outputs,
        wire: &mut dyn Wire,
    ) -> usize {
        let frames = self.sender.poll_transmit(now, outputs, wire);
        self.receiver.poll_timers(now, outputs);
        match self.liveness.poll(now) {
            Verdict::Alive => {}
            Verdict::Probe => self.tell(Body::Ping, outputs),
            Verdict::Dead => self.state = State::Over(DisconnectReason::TimedOut),
        }
        frames
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        match self.state {
            State::Dialling { due, .. } => due,
            State::Open => {
                self.sender.deadline().min(self.receiver.deadline()).min(self.liveness.deadline())
            }
            State::Over(_) => Time::NEVER,
        }
    }

    pub fn tell(&self, body: Body<'_>, outputs: &mut Outputs) {
        outputs.queue(self.peer.address, Packet::about(self.peer.session, body));
    }

    /// Ends the connection now. The peer is told whether it has all that was accepted for it.
    pub fn close(&mut self, now: Time, outputs: &mut Outputs, wire: &mut dyn Wire) {
        if let State::Dialling { due, .. } = &mut self.state {
            *due = Time::NEVER;
        }
        if self.state != State::Open {
            return;
        }
        self.receiver.close(now, outputs, wire);
        let has_all = !self.is_given_up && self.has_delivered() && !self.is_unserved();
        for _ in 0..FAREWELLS {
            self.tell(if has_all { Body::Close } else { Body::Reset }, outputs);
        }
        outputs.poll_control(wire);
        self.state = State::Over(DisconnectReason::ClosedHere);
    }

    /// Whether the peer has received all that was accepted for the queues that it serves.
    pub fn has_delivered(&self) -> bool {
        self.sender.streams().all(|(stream, _)| {
            let progress = self.sender.progress(stream);
            progress.received == progress.accepted || self.sender.is_refused(stream)
        })
    }

    /// Whether there are queues, and the peer serves none of them.
    fn is_unserved(&self) -> bool {
        let mut streams = self.sender.streams().peekable();
        streams.peek().is_some() && streams.all(|(stream, _)| self.sender.is_refused(stream))
    }

    /// Whether waiting longer could still take a message out of doubt.
    pub fn is_draining(&self) -> bool {
        self.state == State::Open
            && self.sender.streams().any(|(stream, _)| {
                let progress = self.sender.progress(stream);
                progress.processed < progress.accepted && !self.sender.is_refused(stream)
            })
    }

    pub fn disconnect(&self, reason: DisconnectReason) -> Disconnect {
        let in_doubt = |(stream, name)| InDoubt::of(name, self.sender.progress(stream));
        let in_doubt = self.sender.streams().filter_map(in_doubt).collect();
        Disconnect { peer: self.peer.clone(), reason, in_doubt }
    }

    #[inline]
    pub fn peek(&mut self) -> Option<Next> {
        if !self.is_announced {
            return (!matches!(self.state, State::Dialling { .. })).then_some(Next::Connected);
        }
        if let Some(&stream) = self.refusals.front() {
            return Some(Next::Refused(stream));
        }
        while self.state != State::Over(DisconnectReason::Corrupt)
            && let Some(step) = self.receiver.peek()
        {
            if step.is_message() {
                return Some(Next::Message(step));
            }
            match self.receiver.event(step) {
                Event::Lost(_) => self.state = State::Over(DisconnectReason::Corrupt),
                _ => self.receiver.consume(step, &mut Default::default()),
            }
        }
        match self.state {
            State::Over(reason) => Some(Next::Disconnected(reason)),
            _ => None,
        }
    }
}
