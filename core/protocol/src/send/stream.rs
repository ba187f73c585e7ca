//! One outgoing stream: what it accepts, and what it sends on each turn.

use super::audience::{Audience, Standing, Summary};
use super::heartbeat::HeartbeatTimer;
use super::log::SendLog;
use super::repair::RepairQueue;
use super::{Origin, Refusal, Session};
use crate::wire::{Body, Heartbeat, Names, Packet, flag};
use crate::{Cast, INITIAL_WINDOW, MAX_MESSAGE_LEN, MAX_WINDOW, Notice, Outputs, Pace, Time, Wire};
use std::time::Duration;

/// Messages are refused while this many bytes wait to be sent for the first time.
const MAX_UNSENT: usize = 256 << 10;
/// Or while the log has grown this far beyond its history, for receivers that lag.
const MAX_OWED: usize = 8 << 20;
/// Frames that leave in a few microseconds, even without segmentation offload.
const SIP: u64 = 2;
/// A new subscriber hears of an idle topic within this time, however long the peer timeout is.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// How soon to try again when the wire has no room.
const WIRE_RETRY: Duration = Duration::from_micros(50);

/// The time in which subscribers that are already listening are expected to join. Nothing is
/// forgotten during it, and with nobody to set the pace only a first window is sent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Discovery {
    pub until: Time,
    limit: u64,
}

#[derive(Debug)]
pub(super) struct Outgoing {
    pub id: u32,
    pub name: String,
    pub log: SendLog,
    pub audience: Audience,
    pub heartbeat: HeartbeatTimer,
    /// For receivers that set the pace, and for those that do not.
    pub repairs: RepairQueue,
    pub side_repairs: RepairQueue,
    /// The first frame not yet sent.
    pub sent: u64,
    pub opened_at: Time,
    pub first_sequence: u64,
    pub mark: u64,
    pub nacks_received: u64,
    pub repairs_sent: u64,
    /// The application waits for this many subscribers, or for confirmation up to this message.
    pub wanted_audience: usize,
    pub wanted_sequence: u64,
    pub ended: bool,
    pub ended_at: Time,
    pub refused: bool,
    pub removed: bool,
    pub discovery: Discovery,
    pub last_frame_at: Option<Time>,
    /// Since when receivers have kept the backlog from draining, and the frame at which it has.
    held_since: Option<(Time, u64)>,
    /// Whether the next heartbeat must draw an answer from a silent receiver.
    is_probing: bool,
    /// Whether the latest attempt to send left nothing behind.
    was_drained: bool,
}

impl Outgoing {
    pub fn new(now: Time, session: &Session, id: u32, name: &str, origin: Origin) -> Self {
        Self {
            id,
            name: name.into(),
            log: SendLog::new(session.id, id, session.settings.frame_size, origin),
            audience: Audience::default(),
            heartbeat: HeartbeatTimer::new(now, session.round_trip.get()),
            repairs: RepairQueue::default(),
            side_repairs: RepairQueue::default(),
            sent: origin.frame,
            opened_at: now,
            first_sequence: origin.sequence,
            mark: origin.sequence,
            nacks_received: 0,
            repairs_sent: 0,
            wanted_audience: 0,
            wanted_sequence: 0,
            ended: false,
            ended_at: Time::NEVER,
            refused: false,
            removed: false,
            discovery: Discovery::new(now, origin.frame, session),
            last_frame_at: None,
            held_since: None,
            is_probing: false,
            was_drained: true,
        }
    }

    /// Whether a message of `len` bytes may start a frame. One that may is taken whole.
    pub fn check_room(&self, len: usize, session: &Session) -> Result<(), Refusal> {
        let unsent = (self.log.frames().end - self.sent) as usize * self.log.frame_size();
        // Thousands of streams must not each queue what one may.
        let may_queue = if session.history.is_over_by(MAX_OWED) { 1 } else { MAX_UNSENT };
        if len > MAX_MESSAGE_LEN {
            Err(Refusal::TooLarge(len))
        } else if self.refused {
            Err(Refusal::NotServed)
        } else if self.ended {
            Err(Refusal::Ended)
        } else if unsent >= may_queue || self.is_log_full(session) {
            Err(Refusal::WouldBlock)
        } else {
            Ok(())
        }
    }

    pub fn is_log_full(&self, session: &Session) -> bool {
        self.log.memory() >= session.settings.history + MAX_OWED
    }

    pub fn has_unsent(&self) -> bool {
        self.sent < self.log.frames().end || self.log.has_open_frame()
    }

    pub fn names<'a>(&'a self, session: &'a Session) -> Names<'a> {
        Names { name: &self.name, failover_group: &session.settings.failover_group }
    }

    /// Does all that is due. Returns the frames sent, and when to call again.
    pub fn poll_transmit(
        &mut self,
        now: Time,
        session: &mut Session,
        outputs: &mut Outputs,
        wire: &mut dyn Wire,
    ) -> (u64, Time) {
        if self.removed {
            return (0, Time::NEVER);
        }
        let mut deadline = self.review_audience(now, session, outputs);
        let audience = self.audience.summary();
        let budget = &mut session.repairs;
        let repaired = self.repairs.poll_transmit(now, &mut self.log, budget, u64::MAX, wire);
        let limit = self.limit(now, audience, session);
        let fresh = self.send_new_frames(now, limit, true, session, outputs, wire);
        let repaired = repaired + self.send_side_repairs(now, fresh, audience, session, wire);
        if repaired > 0 {
            self.repairs_sent += repaired;
            outputs.counters.repairs_sent += repaired;
            let round_trip = session.round_trip.get();
            self.heartbeat.repairs_sent(now, round_trip);
        }
        let mut owed_from = audience.owed_from.unwrap_or(u64::MAX);
        if now < self.discovery.until {
            (deadline, owed_from) = (deadline.min(self.discovery.until), 0);
        }
        session.history.trim(&mut self.log, owed_from.min(self.sent));
        let is_held = (self.has_unsent() && self.sent >= limit) || self.is_log_full(session);
        if is_held && !self.refused {
            // The status that opened the window may have been lost.
            self.heartbeat.rouse(now, session.round_trip.get());
        }
        let copies = session.roster.as_ref().map_or(1, |roster| roster.len().max(1) as u64);
        if self.heartbeat.poll(now, || session.heartbeats.book(now, copies)) {
            self.send_heartbeat(now, audience, is_held, session, outputs);
        }
        let mut sendable_at = self.repairs.deadline().min(self.side_repairs.deadline());
        if self.has_unsent() && self.sent < limit {
            sendable_at = sendable_at.min(session.pacer_ready_at());
        }
        let retry_at = if sendable_at <= now { now + WIRE_RETRY } else { sendable_at };
        let cut_at = self.watch_lag(now, is_held, session, outputs);
        (repaired + fresh, deadline.min(retry_at).min(cut_at).min(self.heartbeat.deadline()))
    }

    /// Serves those that set no pace, after `fresh` new frames. A new message would have to wait
    /// for this, so while others follow the stream live it is done in sips, between their frames.
    #[inline]
    fn send_side_repairs(
        &mut self,
        now: Time,
        fresh: u64,
        audience: Summary,
        session: &mut Session,
        wire: &mut dyn Wire,
    ) -> u64 {
        let is_live = audience.limit.is_some() && now < self.quiet_from(session);
        let most = match fresh {
            _ if !is_live => u64::MAX,
            0 if self.heartbeat.expects_frame(now) => 0,
            _ => SIP + 2 * fresh,
        };
        let budget = &mut session.side_repairs;
        if fresh > 0 && audience.is_catching_up {
            // History must go out faster than it is made, or a late joiner would never merge.
            budget.bucket.grant(2 * (budget.per_send + fresh));
        }
        self.side_repairs.poll_transmit(now, &mut self.log, budget, most, wire)
    }

    fn review_audience(&mut self, now: Time, session: &Session, outputs: &mut Outputs) -> Time {
        if session.cast == Cast::Connection {
            return Time::NEVER;
        }
        if self.audience.deadline() <= now {
            let needs_probe = self.audience.review(now, |member| {
                let (topic, address) = (self.name.clone(), member.address);
                outputs.notify(Notice::SubscriberDropped { topic, address });
            });
            if needs_probe {
                self.heartbeat.answer(now);
                self.is_probing = true;
            }
        }
        self.audience.deadline()
    }

    /// The first frame that must not be sent yet.
    pub fn limit(&mut self, now: Time, audience: Summary, session: &Session) -> u64 {
        if let Some(limit) = audience.limit {
            return limit;
        }
        if session.cast == Cast::Connection {
            return 0;
        }
        // Somebody may have begun to listen during a quiet spell, and is told by the next frame.
        let was_quiet = now >= self.quiet_from(session).max(self.discovery.until);
        if was_quiet && self.was_drained && self.has_unsent() {
            self.discovery = Discovery::new(now, self.sent, session);
            if audience.present > 0 {
                // Those who are here, though they set no pace, must not wait for who might be.
                self.discovery.limit = u64::MAX;
            }
        }
        if now < self.discovery.until { self.discovery.limit } else { u64::MAX }
    }

    /// Sends frames up to `limit`. With `flush`, the open frame follows if there is room for it;
    /// otherwise it goes on gathering messages.
    pub fn send_new_frames(
        &mut self,
        now: Time,
        limit: u64,
        flush: bool,
        session: &mut Session,
        outputs: &mut Outputs,
        wire: &mut dyn Wire,
    ) -> u64 {
        let first = self.sent;
        while self.sent < limit && session.pacer_ready_at() <= now {
            if flush && self.log.frames().end < limit.min(self.sent + session.longest_run) {
                self.log.seal();
            }
            let end = limit.min(self.log.frames().end).min(self.sent + session.longest_run);
            if self.sent == end || !(flush || self.log.is_in_full_block(self.sent)) {
                break;
            }
            let (bytes, count) = self.log.run(self.sent..end);
            let taken = self.send_run(bytes, session, wire);
            let len = bytes.len().min(taken * self.log.frame_size()) as u64;
            session.charge_pacer(now, len);
            outputs.counters.bytes_sent += len;
            let taken = self.sent..self.sent + taken as u64;
            self.sent = taken.end;
            self.log.entries_mut(taken.clone()).for_each(|entry| entry.sent_at = now);
            if taken.end - taken.start < count {
                break;
            }
        }
        self.was_drained = !self.has_unsent();
        if self.sent > first {
            outputs.counters.frames_sent += self.sent - first;
            self.last_frame_at = Some(now);
            let is_awaited = self.ended || self.wanted_sequence == self.log.next_sequence();
            let more_expected = self.sent < limit && !is_awaited;
            self.heartbeat.frames_sent(now, session.round_trip.get(), more_expected);
        }
        self.sent - first
    }

    /// Returns how many frames were taken. A receiver whose copy found no room asks for it again.
    #[inline]
    fn send_run(&self, run: &[u8], session: &Session, wire: &mut dyn Wire) -> usize {
        let frame_size = self.log.frame_size();
        let Some(roster) = &session.roster else {
            return wire.send(session.destination, run, frame_size);
        };
        let listening = self.audience.members().iter().filter(|member| match member.standing {
            Standing::Joining => roster.has_proven(member.address),
            // One that is this far behind has stopped, or is fetching history: it has no room.
            Standing::Present => self.sent < member.limit + MAX_WINDOW,
            Standing::Done | Standing::Dropped => false,
        });
        let taken = listening.map(|member| wire.send(member.address, run, frame_size)).max();
        taken.unwrap_or(run.len().div_ceil(frame_size))
    }

    fn send_heartbeat(
        &mut self,
        now: Time,
        audience: Summary,
        is_held: bool,
        session: &mut Session,
        outputs: &mut Outputs,
    ) {
        let is_settled = !is_held && self.is_settled(now, audience, session);
        // Statuses come by themselves, lazily. Asking for them after every lone message would
        // bring the whole group's answers down on a publisher that is not waiting for any.
        let is_waiting = is_held
            || self.ended
            || audience.joining > 0
            || audience.present < self.wanted_audience
            || session.cast == Cast::Connection;
        let is_probing = std::mem::take(&mut self.is_probing);
        let ask = is_settled || is_waiting || is_probing || self.awaits_confirmation();
        self.queue_heartbeat(now, flag(Heartbeat::ASK, ask), session, outputs);
        let rest_until = match session.cast {
            Cast::Group => now.next_tick(session.settings.peer_timeout.min(LONGEST_REST * 5) / 5),
            Cast::Connection => Time::NEVER,
        };
        self.heartbeat.sent(now, (is_settled || self.refused).then_some(rest_until));
    }

    /// Tells the whole audience how far the stream has come.
    pub fn queue_heartbeat(
        &mut self,
        now: Time,
        flags: u8,
        session: &mut Session,
        outputs: &mut Outputs,
    ) {
        let audience = self.audience.summary();
        let heartbeat = Heartbeat {
            time: now.as_nanos(),
            next_frame: self.sent,
            next_sequence: self.log.header(self.sent).sequence,
            round_trip: session.round_trip.get().as_nanos() as u32,
            audience: (audience.present + audience.joining) as u32,
            flags: flags | flag(Heartbeat::ENDED, self.ended && !self.has_unsent()),
        };
        let names = Names { name: &self.name, failover_group: &session.settings.failover_group };
        let body = Body::Heartbeat(heartbeat, names);
        let packet = Packet { session: session.id, stream: self.id, body };
        match &mut session.roster {
            Some(roster) => roster.tell_all(now, packet, outputs),
            None => outputs.queue(session.destination, packet),
        }
        outputs.counters.heartbeats_sent += 1;
    }

    fn awaits_confirmation(&self) -> bool {
        self.audience.members().iter().any(|member| {
            member.standing == Standing::Present && member.received_sequence < self.wanted_sequence
        })
    }

    /// Whether receivers have nothing more to learn or to confirm.
    fn is_settled(&self, now: Time, audience: Summary, session: &Session) -> bool {
        if session.cast == Cast::Connection {
            let member = self.audience.members().first();
            return member.is_some_and(|member| member.processed >= self.log.next_sequence());
        }
        now >= self.quiet_from(session).max(self.discovery.until)
            && audience.joining == 0
            && audience.present >= self.wanted_audience
            && audience.unconfirmed_from.is_none_or(|frame| frame >= self.sent && !self.ended)
    }

    /// From when a subscriber that missed the last frames, and has not joined, is given up on.
    pub fn quiet_from(&self, session: &Session) -> Time {
        self.last_frame_at.map_or(Time::ZERO, |time| session.joined_by(time))
    }

    /// Cuts a laggard loose once it has held the stream for `max_lag`. Says when to look again.
    fn watch_lag(
        &mut self,
        now: Time,
        is_held: bool,
        session: &Session,
        outputs: &mut Outputs,
    ) -> Time {
        let Some(max_lag) = session.settings.max_lag.filter(|_| is_held) else {
            self.held_since = None;
            return Time::NEVER;
        };
        // A sender that runs flat out is always held, so what counts is how long one backlog takes.
        let backlog_end = self.sent + (MAX_UNSENT / self.log.frame_size()) as u64;
        let held_since = self.held_since.filter(|&(_, drained_at)| self.sent < drained_at);
        let drained_at = backlog_end.min(self.log.frames().end + 1);
        let cut_at = self.held_since.insert(held_since.unwrap_or((now, drained_at))).0 + max_lag;
        if now < cut_at {
            return cut_at;
        }
        self.held_since = None;
        if let Some(member) = self.audience.cut_slowest_loose(self.is_log_full(session)) {
            let (topic, address) = (self.name.clone(), member.address);
            outputs.notify(Notice::SubscriberCutLoose { topic, address });
        }
        now + WIRE_RETRY
    }
}

impl Discovery {
    fn new(now: Time, frame: u64, session: &Session) -> Self {
        let settings = &session.settings;
        let waits = session.cast == Cast::Group && settings.reliable && settings.pace != Pace::None;
        let until = if waits { session.joined_by(now) } else { Time::ZERO };
        Self { until, limit: frame + INITIAL_WINDOW }
    }
}
