//! One failover group on one topic: which publisher supplies the next number.

use super::{Held, Output, Outputs};
use crate::{Event, MAX_MESSAGE_LEN, Source, SourceInfo, Time};
use std::collections::VecDeque;
use std::time::Duration;

/// Bytes kept of a publisher that is past a hole, while another may still fill the hole.
const MAX_AHEAD: usize = MAX_MESSAGE_LEN / 2;
/// How long a publisher that is up may take to fill a hole. It may be alive and yet send nothing.
const HOLE_TIME: Duration = Duration::from_secs(1);
const MAX_MEMBERS: usize = 16;

#[derive(Debug)]
struct Member {
    source: Source,
    /// The first message that it has neither delivered nor reported lost.
    position: u64,
    ahead: VecDeque<Held>,
    ahead_bytes: usize,
    /// Where the group stood when `ahead` began to fill.
    ahead_since: u64,
    is_up: bool,
}

impl Member {
    /// The first message that it can still supply.
    fn supplies_from(&self) -> Option<u64> {
        self.ahead.front().map(|held| held.sequence).or(self.is_up.then_some(self.position))
    }
}

#[derive(Debug)]
pub(super) struct Group {
    /// What the application sees.
    source: Source,
    next: u64,
    members: Vec<Member>,
    /// The furthest that a member has come, and that one has ended at.
    furthest: u64,
    clean_end: Option<u64>,
    /// The message that was last seen to be waited for, and until when it is.
    awaited: Option<(u64, Time)>,
    pub last_left_at: Time,
}

impl Group {
    pub fn new(first: &Source) -> Self {
        let (source, next) = (Source::new(SourceInfo::clone(first)), first.first_sequence);
        Self {
            source,
            next,
            members: Vec::new(),
            furthest: next,
            clean_end: None,
            awaited: None,
            last_left_at: Time::ZERO,
        }
    }

    pub fn is_up(&self) -> bool {
        self.members.iter().any(|member| member.supplies_from().is_some())
    }

    pub fn has_ended(&self) -> bool {
        !self.is_up() && self.clean_end.is_some_and(|end| end >= self.furthest)
    }

    /// Whether a publisher is past a message that none has supplied.
    pub fn has_hole(&self) -> bool {
        self.next < self.furthest
    }

    /// Gives up on a hole that has lasted too long. Says when to call again.
    pub fn poll_timer(&mut self, now: Time, outputs: &mut Outputs) -> Time {
        while self.has_hole() {
            let known = self.awaited.filter(|&(sequence, _)| sequence == self.next);
            let &mut (_, until) =
                self.awaited.insert(known.unwrap_or((self.next, now + HOLE_TIME)));
            if now < until {
                return until;
            }
            self.give_up_before(self.first_held(), outputs);
            self.settle(outputs);
        }
        Time::NEVER
    }

    fn first_held(&self) -> u64 {
        let held = self.members.iter().filter_map(|member| member.ahead.front());
        held.map(|held| held.sequence).min().unwrap_or(self.furthest)
    }

    fn give_up_before(&mut self, resume_at: u64, outputs: &mut Outputs) {
        outputs.given.messages_lost += resume_at - self.next;
        outputs.queue.push_back(Output::Lost(self.source.clone(), self.next..resume_at));
        self.next = resume_at;
    }

    pub fn admit(&mut self, source: &Source, outputs: &mut Outputs) {
        if !self.is_up() {
            outputs.queue.push_back(Output::Up(self.source.clone()));
        }
        // Those that are gone keep their positions for a while, in case they are heard again.
        let is_stale =
            |member: &Member| member.supplies_from().is_none() && member.source != *source;
        if self.members.len() >= MAX_MEMBERS
            && let Some(stale) = self.members.iter().position(is_stale)
        {
            self.members.remove(stale);
        }
        match self.members.iter_mut().find(|member| member.source == *source) {
            Some(member) => member.is_up = true,
            None => self.members.push(Member {
                source: source.clone(),
                position: source.first_sequence,
                ahead: VecDeque::new(),
                ahead_bytes: 0,
                ahead_since: 0,
                is_up: true,
            }),
        }
        self.settle(outputs);
    }

    pub fn handle_event(&mut self, source: &Source, event: &Event<'_>, outputs: &mut Outputs) {
        let Some(member) = self.members.iter_mut().find(|member| member.source == *source) else {
            return;
        };
        match event {
            Event::Message(message) => {
                member.position = message.sequence + 1;
                if message.sequence < self.next {
                    return;
                }
                if member.ahead.is_empty() {
                    member.ahead_since = self.next;
                }
                let held = outputs.hold(message);
                member.ahead_bytes += held.memory();
                member.ahead.push_back(held);
            }
            Event::Lost(loss) => member.position = loss.sequences.end,
            Event::SourceEnded(_) => {
                member.is_up = false;
                self.clean_end = self.clean_end.max(Some(member.position));
            }
            Event::SourceVanished(_) => member.is_up = false,
            Event::SourceUp(_) => {}
        }
        self.furthest = self.furthest.max(member.position);
        self.settle(outputs);
    }

    /// Passes on all that follows `next`, and gives up on what nobody can supply.
    fn settle(&mut self, outputs: &mut Outputs) {
        loop {
            let next = self.next;
            let can_supply = |member: &&mut Member| {
                member.ahead.front().is_some_and(|held| held.sequence <= next)
            };
            if let Some(member) = self.members.iter_mut().find(can_supply)
                && let Some(held) = member.ahead.pop_front()
            {
                member.ahead_bytes -= held.memory();
                self.next = next.max(held.sequence + 1);
                if held.sequence == next && outputs.labels.selects(held.label) {
                    outputs.given.messages_received += 1;
                    outputs.queue.push_back(Output::Message(self.source.clone(), held));
                } else {
                    outputs.recycle(held);
                }
            } else if let Some(resume_at) = self.end_of_hole() {
                self.give_up_before(resume_at, outputs);
            } else {
                break;
            }
        }
        if !self.is_up() {
            let over = if self.has_ended() { Output::Ended } else { Output::Vanished };
            outputs.queue.push_back(over(self.source.clone()));
        }
    }

    /// Where delivery resumes, if the messages from `next` on can no longer be waited for.
    fn end_of_hole(&mut self) -> Option<u64> {
        if let Some(full) = self.members.iter_mut().find(|member| member.ahead_bytes > MAX_AHEAD) {
            if full.ahead_since == self.next {
                return Some(self.first_held());
            }
            // Another publisher is filling the hole, and will come to these messages too.
            (full.ahead, full.ahead_bytes) = (VecDeque::new(), 0);
        }
        // A publisher with a longer history may be there, and not have been heard yet.
        if self.members.len() == 1 && self.next == self.source.first_sequence && self.is_up() {
            return None;
        }
        let nearest = self.members.iter().filter_map(Member::supplies_from).min();
        Some(nearest.unwrap_or(self.furthest)).filter(|&resume_at| resume_at > self.next)
    }
}
