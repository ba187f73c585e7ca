//! The subscribers that have dialled in, where there is no multicast group to stand for them.

use super::{MAX_SUBSCRIBERS, Sender};
use crate::wire::{Body, Packet};
use crate::{LONGEST_RENEWAL, Outputs, Time};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

/// Longer than any subscriber waits between renewals, whatever its own timeout.
const LEAST_LEASE: Duration = Duration::from_secs(5);

/// Those on it hear every stream's heartbeats, and join the streams that they want.
#[derive(Debug)]
pub(super) struct Roster {
    /// Each subscriber's number, and when its lease ends.
    leases: BTreeMap<SocketAddr, (u64, Time)>,
    /// Subscribers of an earlier publisher at this address may not call again until then.
    pub complete_at: Time,
}

impl Roster {
    pub fn new(now: Time) -> Self {
        Self { leases: BTreeMap::new(), complete_at: now + LONGEST_RENEWAL }
    }

    pub fn has_proven(&self, address: SocketAddr) -> bool {
        self.leases.contains_key(&address)
    }

    pub fn len(&self) -> usize {
        self.leases.len()
    }

    /// Queues `packet` for everyone whose lease still runs.
    pub fn tell_all(&mut self, now: Time, packet: Packet<'_>, outputs: &mut Outputs) {
        self.leases.retain(|_, &mut (_, until)| until > now);
        self.leases.keys().for_each(|&address| outputs.queue(address, packet));
    }
}

impl Sender {
    /// Takes in a packet that is about a subscription rather than a stream.
    pub(super) fn handle_subscription(
        &mut self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        outputs: &mut Outputs,
    ) {
        let token = u64::from(self.session.token(from));
        let until = now + (self.session.settings.peer_timeout * 2).max(LEAST_LEASE);
        let Some(Roster { leases, .. }) = &mut self.session.roster else {
            return outputs.counters.strangers += 1;
        };
        let is_known = leases.get(&from).is_some_and(|&(id, _)| id == packet.session);
        match packet.body {
            Body::Subscribe(shown) if shown != token => {
                outputs.queue(from, packet.answer(Body::Challenge(token)))
            }
            Body::Subscribe(_) if is_known || leases.len() < MAX_SUBSCRIBERS => {
                leases.insert(from, (packet.session, until));
                outputs.queue(from, packet.answer(Body::Pong));
                for (index, outgoing) in self.streams.iter_mut().enumerate().filter(|_| !is_known) {
                    outgoing.heartbeat.answer(now);
                    self.schedule.wake(index);
                }
            }
            Body::Close if is_known => drop(leases.remove(&from)),
            _ => outputs.counters.strangers += 1,
        }
    }
}
