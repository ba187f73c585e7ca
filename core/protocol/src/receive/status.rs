//! When an incoming stream reports to its sender, and what it says.

use super::Session;
use super::stream::Incoming;
use crate::liveness::Verdict;
use crate::wire::{Body, Heartbeat, MAX_NACK_RANGES, Nack, Packet, Status, Welcome, flag};
use crate::{Cast, Notice, Outputs, Start, Time};
use std::time::Duration;

/// Progress that nobody waits for is reported this late, so that statuses cost traffic nothing.
const LAZY_DELAY: Duration = Duration::from_millis(5);
/// Answers to one heartbeat are spread over this long for each other member of the audience.
const SPREAD_PER_MEMBER: Duration = Duration::from_micros(20);
/// A passive receiver reports no more often than this, so that its troubles cost its sender little.
const PASSIVE_GAP: Duration = Duration::from_millis(1);
/// A gap that outlasts this many heartbeats, and this long, is not chance.
const STARVED_HEARTBEATS: u32 = 40;
const STARVED_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(super) struct Reporter {
    pub first_frame: u64,
    pub token: u32,
    /// The limit that the sender has been given. It never moves back.
    pub limit: u64,
    /// As of the latest heartbeat.
    pub audience: u32,
    pub round_trip: Duration,
    echo: u64,
    echo_arrived: Time,
    status_due: Time,
    quiet_until: Time,
    /// When the gap list next needs a look.
    review_due: Time,
    catching_up: bool,
    /// The frame that was wanted at the latest heartbeat, since when, and for how many of them.
    stuck: (u64, Time, u32),
    starved: bool,
}

impl Reporter {
    pub fn new(now: Time, welcome: &Welcome, session: &Session) -> Self {
        let first_frame = welcome.frame;
        Self {
            first_frame,
            token: welcome.token,
            limit: first_frame,
            audience: 1,
            round_trip: Duration::from_micros(200),
            echo: 0,
            echo_arrived: now,
            status_due: now,
            quiet_until: Time::ZERO,
            review_due: Time::NEVER,
            catching_up: session.cast == Cast::Group && session.settings.start != Start::Live,
            stuck: (first_frame, now, 0),
            starved: false,
        }
    }

    #[inline]
    pub fn report_by(&mut self, time: Time) {
        self.status_due = self.status_due.min(time);
    }

    pub fn review_by(&mut self, time: Time) {
        self.review_due = self.review_due.min(time);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.status_due.min(self.review_due).max(self.quiet_until)
    }

    fn spread(&self) -> Duration {
        SPREAD_PER_MEMBER * self.audience.saturating_sub(1)
    }
}

impl Incoming {
    /// A frame was taken in.
    #[inline]
    pub fn note_progress(&mut self, now: Time, session: &mut Session) {
        if self.reporter.status_due == Time::NEVER {
            let spread = (self.reporter.spread() * 8).mul_f32(session.random.f32());
            self.reporter.status_due = now + LAZY_DELAY + spread;
        }
        if self.is_complete() {
            self.reporter.report_by(now);
        }
        self.check_window();
    }

    /// Reports at once if the window has moved on by a quarter, so the sender never runs dry.
    #[inline]
    pub fn check_window(&mut self) {
        let stride = self.window.frames(self.share.in_flight).div_ceil(4);
        if self.limit() >= self.reporter.limit + stride {
            self.reporter.report_by(Time::ZERO);
        }
    }

    pub fn note_heartbeat(
        &mut self,
        now: Time,
        heartbeat: &Heartbeat,
        session: &mut Session,
        outputs: &mut Outputs,
    ) {
        let reporter = &mut self.reporter;
        if heartbeat.time >= reporter.echo {
            (reporter.echo, reporter.echo_arrived) = (heartbeat.time, now);
            reporter.audience = heartbeat.audience.min(crate::MAX_SUBSCRIBERS as u32);
            let round_trip = Duration::from_nanos(heartbeat.round_trip.into());
            reporter.round_trip = round_trip.max(Duration::from_micros(10));
        }
        if heartbeat.flags & Heartbeat::ASK != 0 {
            reporter.report_by(now + reporter.spread().mul_f32(session.random.f32()));
        }
        let is_wanted = self.next < self.head.min(reporter.limit);
        let (frame, since, heartbeats) = &mut reporter.stuck;
        if *frame != self.next || !is_wanted {
            (reporter.stuck, reporter.starved) = ((self.next, now, 0), false);
            return;
        }
        *heartbeats = heartbeats.saturating_add(1);
        if *heartbeats >= STARVED_HEARTBEATS && now - *since >= STARVED_TIME && !reporter.starved {
            reporter.starved = true;
            outputs
                .notify(Notice::FramesBlocked { peer: self.address, frame_size: self.frame_size });
        }
    }

    /// Does all that is due, and says when to call again.
    pub fn poll_timers(&mut self, now: Time, session: &Session, outputs: &mut Outputs) -> Time {
        let is_watched = session.cast == Cast::Group && !self.is_complete();
        let verdict = if is_watched { self.liveness.poll(now) } else { Verdict::Alive };
        if verdict == Verdict::Dead && !self.is_silent {
            self.fall_silent();
        }
        if self.is_silent {
            return Time::NEVER;
        }
        let due = self.reporter.status_due.min(self.gaps.deadline(self.reporter.limit));
        if due.max(self.reporter.quiet_until) <= now || verdict == Verdict::Probe {
            let flags = flag(Status::ASK, verdict == Verdict::Probe);
            self.send_status(now, flags, session, outputs);
        }
        self.reporter.review_due = self.gaps.deadline(self.reporter.limit);
        let watch_at = if is_watched { self.liveness.deadline() } else { Time::NEVER };
        self.reporter.deadline().min(watch_at)
    }

    pub fn say_goodbye(&mut self, now: Time, session: &Session, outputs: &mut Outputs) {
        self.gaps.abandon_before(u64::MAX);
        for _ in 0..crate::FAREWELLS {
            self.send_status(now, Status::DONE, session, outputs);
        }
    }

    fn send_status(&mut self, now: Time, flags: u8, session: &Session, outputs: &mut Outputs) {
        let (limit, is_complete) = (self.limit(), self.is_complete());
        let reporter = &mut self.reporter;
        reporter.limit = reporter.limit.max(limit);
        reporter.status_due = Time::NEVER;
        if session.settings.passive {
            reporter.quiet_until = now + PASSIVE_GAP;
        }
        reporter.catching_up &= reporter.echo == 0 || self.next < self.head;
        let mut nacks = [Nack::default(); MAX_NACK_RANGES];
        let count = self.gaps.poll_nacks(now, reporter.limit, reporter.round_trip, &mut nacks);
        let status = Status {
            receiver: session.id,
            token: reporter.token,
            tag: session.settings.tag.map_or(0, |tag| tag.0),
            echo: reporter.echo,
            received: self.next,
            limit: reporter.limit,
            seen: self.seen,
            intact_from: self.assembler.intact_from(),
            processed: self.source.processed(),
            held: (now - reporter.echo_arrived).as_nanos().try_into().unwrap_or(u32::MAX),
            flags: flags
                | flag(Status::DONE, is_complete)
                | flag(Status::PASSIVE, session.settings.passive || !self.reliable)
                | flag(Status::CATCHING_UP, reporter.catching_up)
                | flag(Status::STARVED, reporter.starved),
        };
        let body = Body::Status(status, &nacks[..count]);
        let (session, stream) = (self.source.session, self.source.stream);
        outputs.queue(self.address, Packet { session, stream, body });
        outputs.counters.statuses_sent += 1;
        self.nacks_sent += u64::from(count > 0);
        outputs.counters.nacks_sent += u64::from(count > 0);
    }
}
