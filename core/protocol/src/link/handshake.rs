//! Opening connections. A listener keeps nothing until the dialler has returned its cookie.

use super::connection::{Connection, State};
use super::{Links, MAX_CONNECTIONS, PeerInfo};
use crate::wire::{Body, Offer, Packet};
use crate::{Outputs, Settings, Time};
use std::net::SocketAddr;
use std::time::Duration;

const FIRST_REDIAL: Duration = Duration::from_millis(1);
const LONGEST_REDIAL: Duration = Duration::from_millis(100);

impl Links {
    /// Starts to dial with a new session, in the place of any earlier connection.
    pub(super) fn dial_afresh(&mut self, now: Time, address: SocketAddr) {
        self.redial(now, address, now, FIRST_REDIAL);
    }

    fn redial(&mut self, now: Time, address: SocketAddr, due: Time, backoff: Duration) {
        self.opened += 1;
        let session = self.cookies.derive(("session", self.opened));
        let peer = PeerInfo { session, address, name: String::new() };
        let mut connection = self.connection(now, peer, self.settings.frame_size);
        connection.state = State::Dialling { cookie: 0, due, backoff };
        self.replace_dialled(now, connection);
    }

    fn replace_dialled(&mut self, now: Time, mut connection: Connection) {
        if let Some(earlier) = self.connections.pop().flatten() {
            connection.succeed(now, &earlier);
        }
        self.slots.clear();
        self.slots.insert(connection.peer.session, 0);
        self.connections.push(Some(connection));
        self.attend(0);
    }

    fn connection(&self, now: Time, peer: PeerInfo, frame_size: usize) -> Connection {
        let half = |which: u8| u128::from(self.cookies.derive((which, peer.session, self.opened)));
        let secret = half(0) << 64 | half(1);
        let frame_size = frame_size.min(self.settings.frame_size);
        let settings = Settings { frame_size, ..self.settings.clone() };
        Connection::new(now, peer, secret, &self.patterns, &settings)
    }

    /// Takes in a packet that belongs to no open connection.
    pub(super) fn handle_handshake(
        &mut self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        outputs: &mut Outputs,
    ) {
        let slot = self.slots.get(&packet.session).copied();
        let known = slot.and_then(|slot| self.connections[slot].as_mut());
        let peer =
            |name: &str| PeerInfo { session: packet.session, address: from, name: name.into() };
        match (known.map(|connection| &mut connection.state), packet.body) {
            (Some(State::Dialling { .. }), _) if self.is_closing => {}
            // The listener may have given this session up before we heard that it was accepted.
            (Some(&mut State::Dialling { due, backoff, .. }), Body::Reset) => {
                self.redial(now, self.dialled.unwrap_or(from), due, backoff);
            }
            (Some(State::Dialling { cookie, due, .. }), Body::Challenge(fresh))
                if *cookie != fresh =>
            {
                (*cookie, *due) = (fresh, now);
                self.attend(0);
            }
            // A listener on a wildcard address may answer from another of its addresses.
            (Some(State::Dialling { .. }), Body::Accept(offer, name)) => {
                let connection = self.connection(now, peer(name), offer.frame_size.into());
                self.replace_dialled(now, connection);
            }
            (Some(State::Dialling { .. }), Body::Dial(..) | Body::Challenge(_) | Body::Close) => {}
            // The listener is talking to us, so its answer was lost: ask again before it gives up.
            (Some(State::Dialling { due, .. }), _) => {
                *due = now;
                self.attend(0);
            }
            (None | Some(State::Open), Body::Dial(offer, name)) if self.dialled.is_none() => {
                let answer = if !self.cookies.accepts(now, from, packet.session, offer.cookie) {
                    Body::Challenge(self.cookies.issue(now, from, packet.session))
                } else if slot.is_some() || self.accept(now, peer(name), offer) {
                    Body::Accept(offer_of(&self.settings, 0), &self.settings.name)
                } else {
                    Body::Reset
                };
                outputs.queue(from, packet.answer(answer));
            }
            (_, Body::Close | Body::Reset | Body::Challenge(_)) => {}
            _ => {
                outputs.counters.strangers += 1;
                outputs.queue(from, Packet::about(packet.session, Body::Reset));
            }
        }
    }

    fn accept(&mut self, now: Time, peer: PeerInfo, offer: Offer) -> bool {
        if self.slots.len() == MAX_CONNECTIONS
            || self.closed.contains(&peer.session)
            || self.is_closing
        {
            return false;
        }
        self.opened += 1;
        let slot = self.free.pop().unwrap_or(self.connections.len());
        self.connections.resize_with(self.connections.len().max(slot + 1), || None);
        self.slots.insert(peer.session, slot);
        let mut connection = self.connection(now, peer, offer.frame_size.into());
        connection.serial = self.opened;
        self.connections[slot] = Some(connection);
        self.attend(slot);
        true
    }
}

impl Connection {
    /// Dials, if the connection is not open and it is time to.
    pub(super) fn poll_dial(&mut self, now: Time, settings: &Settings, outputs: &mut Outputs) {
        if let State::Dialling { cookie, due, backoff } = self.state
            && due <= now
        {
            self.tell(Body::Dial(offer_of(settings, cookie), &settings.name), outputs);
            let (due, backoff) = (now + backoff, (backoff * 2).min(LONGEST_REDIAL));
            self.state = State::Dialling { cookie, due, backoff };
        }
    }
}

fn offer_of(settings: &Settings, cookie: u64) -> Offer {
    Offer { cookie, frame_size: settings.frame_size as u16 }
}
