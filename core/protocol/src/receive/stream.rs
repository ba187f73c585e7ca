//! One incoming stream: puts frames in order, and decides what the application hears next.

use super::assembler::{Assembler, Record};
use super::gaps::{GapList, nack_delay};
use super::reorder::HeldFrames;
use super::status::Reporter;
use super::window::{CongestionWindow, Share};
use super::{Labels, Session};
use crate::liveness::Liveness;
use crate::wire::{FrameHeader, Gone, Heartbeat, Welcome};
use crate::{Counters, Outputs, Source, Time};
use std::net::SocketAddr;

/// What the application is to hear next of one source.
#[derive(Clone, Copy, Debug)]
pub(super) enum Next {
    Message(Record),
    Lost { start: u64, end: u64 },
    Up,
    Ended,
    Vanished,
}

/// What the application was last told of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Told {
    Nothing,
    Up,
    Vanished,
    /// It is over for good.
    Ended,
}

#[derive(Debug)]
pub(super) struct Incoming {
    pub source: Source,
    pub address: SocketAddr,
    pub frame_size: usize,
    pub reliable: bool,
    pub assembler: Assembler,
    pub held: HeldFrames,
    pub gaps: GapList,
    pub window: CongestionWindow,
    pub share: Share,
    pub sharers: usize,
    pub reporter: Reporter,
    pub liveness: Liveness,
    /// The first frame not yet given to the assembler.
    pub next: u64,
    /// One past the highest frame known to have been sent, and the highest that has arrived.
    pub head: u64,
    pub seen: u64,
    /// Gaps before this frame will not be filled.
    pub abandoned: Gone,
    /// Where the stream stops, once the sender has said.
    pub end: Option<Gone>,
    /// Whether it stops there because the sender left without ending it.
    pub is_cut_short: bool,
    pub is_silent: bool,
    pub told: Told,
    pub joined_at: Time,
    pub is_queued: bool,
    pub is_listed_as_retired: bool,
    pub activity_stamp: Time,
    /// Every message before this one is known to have been sent.
    pub known_sequence: u64,
    pub nacks_sent: u64,
    pub repairs: u64,
    pub lost: u64,
}

impl Incoming {
    pub fn new(
        now: Time,
        source: Source,
        address: SocketAddr,
        welcome: &Welcome,
        session: &Session,
    ) -> Self {
        let settings = &session.settings;
        let frame_size = welcome.frame_size.into();
        Self {
            assembler: Assembler::new(welcome.sequence, source.failover_group.is_none()),
            source,
            address,
            frame_size,
            reliable: settings.reliable && welcome.flags & Welcome::UNRELIABLE == 0,
            held: HeldFrames::default(),
            gaps: GapList::default(),
            window: CongestionWindow::default(),
            share: Share::new(settings.socket_buffer, frame_size, 1),
            sharers: 1,
            reporter: Reporter::new(now, welcome, session),
            liveness: Liveness::new(now, settings.peer_timeout),
            next: welcome.frame,
            head: welcome.frame,
            seen: 0,
            abandoned: Gone::default(),
            end: None,
            is_cut_short: false,
            is_silent: false,
            told: Told::Nothing,
            joined_at: now,
            is_queued: false,
            is_listed_as_retired: false,
            activity_stamp: Time::ZERO,
            known_sequence: welcome.sequence,
            nacks_sent: 0,
            repairs: 0,
            lost: 0,
        }
    }

    #[inline]
    pub fn heard(&mut self, now: Time) {
        self.liveness.heard(now);
        if std::mem::take(&mut self.is_silent) {
            self.reporter.report_by(now);
        }
    }

    #[inline]
    pub fn share_with(&mut self, sharers: usize, session: &Session) {
        if std::mem::replace(&mut self.sharers, sharers) != sharers {
            self.share = Share::new(session.settings.socket_buffer, self.frame_size, sharers);
        }
    }

    /// The first frame for which there is no memory until the application reads.
    #[inline]
    fn memory_limit(&self) -> u64 {
        let backlog = self.assembler.backlog() as u32 / self.frame_size as u32;
        self.next + self.share.buffered.saturating_sub(backlog.into())
    }

    /// The first frame that the sender should not send yet. Missing frames count as in flight.
    #[inline]
    pub fn limit(&self) -> u64 {
        let in_flight = self.window.frames(self.share.in_flight);
        (self.next + self.held.len() + in_flight).min(self.memory_limit())
    }

    #[inline]
    pub fn handle_frame(
        &mut self,
        now: Time,
        header: FrameHeader,
        payload: &[u8],
        session: &mut Session,
        counters: &mut Counters,
    ) {
        let number = header.number;
        if payload.len() > self.frame_size || self.end.is_some_and(|end| number >= end.frame) {
            return counters.malformed += 1;
        }
        if number < self.next {
            return counters.duplicates += 1;
        }
        self.seen = self.seen.max(number + 1);
        if number >= self.reporter.limit && number >= self.memory_limit() {
            // Only a sender that does not wait for us gets here. The frame counts as missing.
            return self.learn_head(now, number + 1, session);
        }
        if number == self.next {
            self.assembler.push(header, payload);
            self.next += 1;
            self.drain_held();
        } else if !self.held.insert(header, payload, self.frame_size) {
            return counters.duplicates += 1;
        }
        if number < self.head {
            self.gaps.fill(number);
            self.repairs += 1;
            counters.repairs_received += 1;
        } else {
            self.learn_head(now, number, session);
            self.head = number + 1;
            self.known_sequence = header.sequence;
        }
        counters.frames_received += 1;
        counters.bytes_received += payload.len() as u64;
        self.window.record(1, 0, self.share.in_flight);
        self.note_progress(now, session);
    }

    /// Frames before `head` have been sent, so those of them that are not here are a gap.
    #[inline]
    fn learn_head(&mut self, now: Time, head: u64, session: &mut Session) {
        if head <= self.head {
            return;
        }
        let missing = std::mem::replace(&mut self.head, head)..head;
        if !self.reliable {
            self.abandoned = Gone { frame: head, sequence: 0 };
            return;
        }
        // Frames sent before we joined, or beyond our window, say nothing of the path.
        if self.seen > missing.start && missing.start > self.reporter.first_frame {
            let in_window = head.min(self.reporter.limit).saturating_sub(missing.start);
            self.window.record(0, in_window, self.share.in_flight);
        }
        let Reporter { audience, round_trip, .. } = self.reporter;
        let due = now + nack_delay(&mut session.random, audience, round_trip);
        if missing.start < self.reporter.limit {
            self.reporter.review_by(due);
        }
        self.gaps.open(missing, due);
    }

    #[inline]
    fn drain_held(&mut self) {
        while self.held.first() == Some(self.next) {
            self.held.pop(|header, payload| self.assembler.push(header, payload));
            self.next += 1;
        }
    }

    pub fn handle_heartbeat(
        &mut self,
        now: Time,
        heartbeat: &Heartbeat,
        session: &mut Session,
        outputs: &mut Outputs,
    ) {
        self.note_heartbeat(now, heartbeat, session, outputs);
        self.known_sequence = self.known_sequence.max(heartbeat.next_sequence);
        if self.end.is_none() {
            self.learn_head(now, heartbeat.next_frame, session);
        }
        let position = Gone { frame: heartbeat.next_frame, sequence: heartbeat.next_sequence };
        let has_ended = heartbeat.flags & Heartbeat::ENDED != 0;
        let is_leaving = heartbeat.flags & Heartbeat::LEAVING != 0;
        if (has_ended || is_leaving) && position.frame >= self.next {
            (self.end, self.is_cut_short) = (Some(position), !has_ended);
        }
        // With no frame missing it still tells of messages that were passed over.
        if !self.reliable || is_leaving || position.frame == self.next {
            self.abandon(position);
        }
    }

    /// Gives up on gaps before a frame. What is held there is still delivered.
    pub fn abandon(&mut self, gone: Gone) {
        if gone.frame >= self.abandoned.frame.max(self.next) {
            self.abandoned = gone;
            self.head = self.head.max(gone.frame);
            self.gaps.abandon_before(gone.frame);
        }
    }

    /// The sender is taken for dead. Gaps among what is held are loss. The tail is unknown, and
    /// stays open to repair in case the sender was only cut off.
    pub fn fall_silent(&mut self) {
        self.is_silent = true;
        let last_held = self.held.last().map(|frame| Gone { frame, sequence: 0 });
        if let Some(gone) = self.end.or(last_held) {
            self.abandon(gone);
        }
    }

    pub fn is_complete(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end.frame)
    }

    /// Asking again gives the same answer until it is consumed.
    #[inline]
    pub fn peek(&mut self, labels: &Labels) -> Option<Next> {
        if self.told == Told::Up
            && let Some(record) = self.assembler.peek(labels)
        {
            return Some(Next::Message(record));
        }
        self.peek_between_messages(labels)
    }

    fn peek_between_messages(&mut self, labels: &Labels) -> Option<Next> {
        match self.told {
            Told::Ended => return None,
            Told::Vanished if self.is_silent => return None,
            Told::Nothing | Told::Vanished => return Some(Next::Up),
            Told::Up => {}
        }
        if self.next == { self.abandoned.frame } {
            self.assembler.skip_to(self.abandoned.sequence);
        }
        loop {
            // A gap is crossed before its loss is reported, so that one event covers all of it.
            if self.assembler.backlog() == 0 && self.next < self.abandoned.frame {
                self.cross_gap();
            } else if let Some(record) = self.assembler.peek(labels) {
                return Some(Next::Message(record));
            } else if let Some(lost) = self.assembler.loss() {
                return Some(Next::Lost { start: lost.start, end: lost.end });
            } else if self.next >= self.abandoned.frame {
                break;
            }
        }
        match self.end.filter(|_| self.is_complete()) {
            Some(end) if self.assembler.wanted() < end.sequence => {
                Some(Next::Lost { start: self.assembler.wanted(), end: end.sequence })
            }
            Some(_) if self.is_cut_short => Some(Next::Vanished),
            Some(_) => Some(Next::Ended),
            None => self.is_silent.then_some(Next::Vanished),
        }
    }

    fn cross_gap(&mut self) {
        let Gone { frame, sequence } = self.abandoned;
        self.assembler.break_off();
        self.next = self.held.first().map_or(frame, |held| held.min(frame));
        if self.next == frame {
            self.assembler.skip_to(sequence);
        }
        self.drain_held();
        self.reporter.report_by(Time::ZERO);
    }

    #[inline]
    pub fn consume(&mut self, next: Next, counters: &mut Counters) {
        match next {
            Next::Message(record) => {
                self.assembler.consume(record);
                counters.messages_received += 1;
            }
            Next::Lost { start, end } => {
                self.assembler.accept_loss(end);
                self.lost += end - start;
                counters.messages_lost += end - start;
            }
            Next::Up => self.told = Told::Up,
            Next::Ended => self.retire(Told::Ended),
            Next::Vanished if self.is_cut_short => self.retire(Told::Ended),
            Next::Vanished => self.retire(Told::Vanished),
        }
    }

    /// Only its position is kept, so that late packets are not taken for a new source.
    fn retire(&mut self, told: Told) {
        self.told = told;
        self.assembler.shrink();
        self.held = HeldFrames::default();
    }
}
