//! How an outgoing stream answers its receivers: welcomes, repairs, and word of what is gone.

use super::Session;
use super::audience::Standing;
use super::repair::Target;
use super::stream::Outgoing;
use crate::wire::{Body, Gone, Join, Nack, Packet, Status, Welcome, flag};
use crate::{MAX_WINDOW, Notice, Outputs, Start, Time};
use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::time::Duration;

impl Outgoing {
    pub fn handle_packet(
        &mut self,
        now: Time,
        from: SocketAddr,
        packet: &Packet<'_>,
        session: &mut Session,
        outputs: &mut Outputs,
    ) {
        let answer = match packet.body {
            Body::Join(join, names) if names == self.names(session) => {
                let welcome = self.handle_join(now, from, &join, session);
                welcome.map(|welcome| Body::Welcome(welcome, names))
            }
            // Repairs are far larger than the NACK that draws them, so none goes to a forged address.
            Body::Status(status, _) if { status.token } != session.token(from) => {
                outputs.counters.strangers += 1;
                Some(Body::Challenge(session.token(from).into()))
            }
            Body::Status(status, nacks) if status.received <= self.sent => {
                self.handle_status(now, from, &status, nacks, session, outputs).map(Body::Gone)
            }
            Body::Query => return self.heartbeat.answer(now),
            _ => return outputs.counters.strangers += 1,
        };
        if let Some(answer) = answer {
            outputs.queue(from, packet.answer(answer));
        }
    }

    fn handle_join(
        &mut self,
        now: Time,
        from: SocketAddr,
        join: &Join,
        session: &mut Session,
    ) -> Option<Welcome> {
        session.round_trip.sample(now - Time::from_nanos(join.echo));
        let (frame, sequence) = self.starting_point(join, session);
        self.audience.admit(now, join.receiver, from, frame, &session.settings)?;
        // Should the welcome be lost, only another heartbeat draws another join.
        let round_trip = session.round_trip.get();
        self.heartbeat.restart(now + (round_trip * 4).max(Duration::from_millis(1)), round_trip);
        Some(Welcome {
            cookie: join.cookie,
            token: session.token(from),
            frame,
            sequence,
            frame_size: self.log.frame_size() as u16,
            flags: flag(Welcome::UNRELIABLE, !session.settings.reliable),
        })
    }

    /// The first frame that a joiner needs, and the first message that it is owed.
    fn starting_point(&self, join: &Join, session: &Session) -> (u64, u64) {
        let from_frame = |frame| (frame, self.log.header(frame).sequence);
        let from_sequence = |sequence| (self.log.frame_of(sequence).min(self.sent), sequence);
        let listening_since = Time::from_nanos(join.start_at);
        match Start::decode(join) {
            _ if !session.settings.reliable => from_frame(self.sent),
            Start::Live if listening_since <= self.opened_at => from_sequence(self.first_sequence),
            Start::Live => from_frame(self.log.first_sent_since(listening_since).min(self.sent)),
            Start::Oldest => from_frame(self.log.frames().start),
            Start::Mark => from_sequence(self.mark),
            Start::Sequence(sequence) => from_sequence(sequence),
        }
    }

    fn handle_status(
        &mut self,
        now: Time,
        from: SocketAddr,
        status: &Status,
        nacks: &[Nack],
        session: &mut Session,
        outputs: &mut Outputs,
    ) -> Option<Gone> {
        if status.flags & Status::ASK != 0 {
            self.heartbeat.answer(now);
        }
        let member = self.audience.update(now, from, status, &session.settings)?;
        if status.echo > member.echo && status.held < u32::MAX {
            let answered_at =
                Time::from_nanos(status.echo) + Duration::from_nanos(status.held.into());
            session.round_trip.sample(now - answered_at);
        }
        member.echo = member.echo.max(status.echo);
        if status.flags & !member.flags & Status::STARVED != 0 {
            outputs.notify(Notice::FramesBlocked { peer: from, frame_size: self.log.frame_size() });
        }
        member.flags = status.flags;
        let oldest = self.log.frames().start;
        if member.received >= oldest && member.received == { status.received } {
            member.intact_from = status.intact_from;
            member.received_sequence = self.log.first_incomplete_at(member.received);
        }
        if nacks.is_empty() || member.standing == Standing::Done {
            return None;
        }
        member.nacks += 1;
        self.nacks_received += 1;
        outputs.counters.nacks_received += 1;
        let (paces, is_owed) = (member.paces(), member.is_owed());
        // Frames are not kept for one that nobody waits for, so from the oldest it would only
        // fall behind again.
        let resume_at = if is_owed { oldest } else { self.sent };
        let is_gone = nacks[0].first < oldest;
        if member.awaited && (member.resumes_at..oldest).contains(&member.received) {
            member.resumes_at = resume_at;
            let (topic, resumes_at) = (self.name.clone(), self.log.header(resume_at).sequence);
            outputs.notify(Notice::SubscriberMissed { topic, address: from, resumes_at });
        }
        if is_owed || !is_gone {
            self.request_repairs(from, status, nacks, paces, session, outputs);
        }
        is_gone.then(|| Gone { frame: resume_at, sequence: self.log.header(resume_at).sequence })
    }

    /// Repairs go to the whole audience, where others may lack them too, unless the asker does not
    /// set the pace: its troubles are then its own.
    fn request_repairs(
        &mut self,
        from: SocketAddr,
        status: &Status,
        nacks: &[Nack],
        paces: bool,
        session: &Session,
        outputs: &mut Outputs,
    ) {
        let kept = self.log.frames().start..self.sent;
        let newest_seen = status.seen.checked_sub(1).filter(|frame| kept.contains(frame));
        let seen_sent_at = newest_seen.map_or(Time::ZERO, |frame| self.log.entry(frame).sent_at);
        let evidence = seen_sent_at.max(Time::from_nanos(status.echo));
        let queue = if paces { &mut self.repairs } else { &mut self.side_repairs };
        let target = if paces && session.roster.is_none() {
            Target { address: session.destination, receiver: None }
        } else {
            Target { address: from, receiver: NonZeroU64::new(status.receiver) }
        };
        let mut allowance = MAX_WINDOW;
        for nack in nacks {
            let count = u64::from(nack.count).min(allowance);
            allowance -= count;
            let frames = nack.first.max(kept.start)..(nack.first + count).min(kept.end);
            if !frames.is_empty() {
                queue.request(&mut self.log, frames, target, evidence, &mut outputs.counters);
            }
        }
    }
}
