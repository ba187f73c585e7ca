//! Meeting a stream. Nothing is kept about one until its sender has returned our cookie.

use super::stream::Incoming;
use super::{Key, MAX_SOURCES, Receiver};
use crate::wire::{Body, Heartbeat, Join, Names, Packet, Welcome};
use crate::{Cast, Outputs, Source, SourceInfo, Time};
use std::net::SocketAddr;
use std::time::Duration;

/// Frames of one unknown stream draw a query this often.
const QUERY_GAP: Duration = Duration::from_millis(1);

impl Receiver {
    pub(super) fn handle_stranger(
        &mut self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        outputs: &mut Outputs,
    ) {
        if self.subscription.as_mut().is_some_and(|own| own.handle_packet(now, packet)) {
            return;
        }
        let key = (packet.session, packet.stream);
        match packet.body {
            Body::Frame(..) if self.unwanted.contains(&key) => return,
            Body::Frame(..) if self.may_query(now, key) => {
                outputs.queue(from, packet.answer(Body::Query))
            }
            Body::Heartbeat(heartbeat, _) if heartbeat.flags & Heartbeat::LEAVING != 0 => {}
            Body::Heartbeat(_, names) if !self.wants(names) => {
                return self.decline(from, packet, outputs);
            }
            Body::Heartbeat(heartbeat, names) if self.has_room(now) => {
                let join = self.join(now, from, packet, &heartbeat);
                outputs.queue(from, packet.answer(Body::Join(join, names)));
                if self.session.cast == Cast::Group {
                    let due = now + self.session.settings.peer_timeout;
                    self.unanswered.watch(key, names.name, from, due);
                }
            }
            Body::Welcome(welcome, names)
                if self.cookies.accepts(now, from, cookie_subject(packet), welcome.cookie)
                    && self.wants(names)
                    && self.has_room(now) =>
            {
                self.unanswered.answered(key);
                return self.admit(now, from, packet, &welcome, names);
            }
            _ => {}
        }
        outputs.counters.strangers += 1;
    }

    fn wants(&self, names: Names<'_>) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(names.name))
    }

    fn has_room(&mut self, now: Time) -> bool {
        let most = if self.session.cast == Cast::Group { MAX_SOURCES } else { crate::MAX_QUEUES };
        self.slots.len() < most || self.reusable_slot(now).is_some()
    }

    fn may_query(&mut self, now: Time, key: Key) -> bool {
        let (last_key, last_time) = self.last_query;
        let may = (key != last_key || now >= last_time + QUERY_GAP) && self.queries.take(now);
        if may {
            self.last_query = (key, now);
        }
        may
    }

    fn decline(&mut self, from: SocketAddr, packet: &Packet<'_>, outputs: &mut Outputs) {
        if self.session.cast == Cast::Connection {
            return outputs.queue(from, packet.answer(Body::Refuse));
        }
        // Forgetting costs only a query for each stream that is still there.
        if self.unwanted.len() >= MAX_SOURCES {
            self.unwanted.clear();
        }
        self.unwanted.insert((packet.session, packet.stream));
    }

    fn join(
        &self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        heartbeat: &Heartbeat,
    ) -> Join {
        // This errs early by the heartbeat's journey, so nothing sent since we opened is missed.
        let listening_since = Time::from_nanos(heartbeat.time) - (now - self.listening_since);
        let (start, start_at) = self.session.settings.start.encode(listening_since);
        let cookie = self.cookies.issue(now, from, cookie_subject(packet));
        Join { receiver: self.session.id, cookie, echo: heartbeat.time, start_at, start }
    }

    fn admit(
        &mut self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        welcome: &Welcome,
        names: Names<'_>,
    ) {
        let source = Source::new(SourceInfo {
            name: names.name.into(),
            session: packet.session,
            stream: packet.stream,
            address: Some(from),
            first_sequence: welcome.sequence,
            failover_group: Some(names.failover_group).filter(|g| !g.is_empty()).map(String::from),
        });
        let incoming = Incoming::new(now, source, from, welcome, &self.session);
        let slot = match self.take_retired_slot(now) {
            Some(slot) => {
                let is_queued = self.sources[slot].is_queued;
                self.sources[slot] = Incoming { is_queued, ..incoming };
                slot
            }
            None => {
                self.sources.push(incoming);
                self.sources.len() - 1
            }
        };
        self.slots.insert((packet.session, packet.stream), slot);
        self.attend(slot);
    }
}

/// A cookie is good for one stream of one session.
fn cookie_subject(packet: &Packet<'_>) -> u64 {
    packet.session.wrapping_add(packet.stream.into())
}
