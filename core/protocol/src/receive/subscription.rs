//! Dialling in to a publisher, where there is no multicast group to join.

use crate::wire::{Body, Packet};
use crate::{LONGEST_RENEWAL, Outputs, Settings, Time};
use std::net::SocketAddr;
use std::time::Duration;

/// Keeps a receiver on a publisher's roster, and gets it on again after a restart.
#[derive(Debug)]
pub(super) struct Subscription {
    id: u64,
    publisher: SocketAddr,
    token: u64,
    due: Time,
    /// Unanswered, it asks often enough to be in within the join time of a publisher that opens.
    retry: Duration,
    renewal: Duration,
}

impl Subscription {
    pub fn new(now: Time, id: u64, publisher: SocketAddr, settings: &Settings) -> Self {
        let renewal = (settings.peer_timeout / 5).min(LONGEST_RENEWAL);
        Self {
            id,
            publisher,
            token: 0,
            due: now,
            retry: (settings.join_time / 8).min(renewal),
            renewal,
        }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Says whether the packet was about this subscription.
    pub fn handle_packet(&mut self, now: Time, packet: &Packet<'_>) -> bool {
        match packet.body {
            _ if packet.session != self.id => return false,
            Body::Challenge(token) if token != self.token => (self.token, self.due) = (token, now),
            Body::Pong => self.due = now + self.renewal,
            _ => {}
        }
        true
    }

    pub fn poll(&mut self, now: Time, outputs: &mut Outputs) {
        if self.due <= now {
            self.due = now + self.retry;
            outputs.queue(self.publisher, Packet::about(self.id, Body::Subscribe(self.token)));
        }
    }

    /// Should this be lost, the lease runs out instead.
    pub fn close(&self, outputs: &mut Outputs) {
        outputs.queue(self.publisher, Packet::about(self.id, Body::Close));
    }
}
