//! The receivers of one stream, and how far they let the sender go.

use crate::liveness::{Liveness, Verdict};
use crate::wire::Status;
use crate::{Pace, Settings, Time};
use std::net::SocketAddr;
use std::time::Duration;

/// The most receivers that one stream tracks.
pub const MAX_SUBSCRIBERS: usize = 4096;
/// Receivers that fell silent are remembered for the closing report, up to this many.
const MAX_DROPPED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Welcomed, but its address is not yet proven by a status.
    Joining,
    Present,
    /// It said goodbye. It is remembered for a while, so that a late status cannot revive it.
    Done,
    /// It fell silent. A status readmits it.
    Dropped,
}

#[derive(Debug)]
pub(super) struct Member {
    pub id: u64,
    pub address: SocketAddr,
    pub standing: Standing,
    /// The first frame, and the first message, that it has not confirmed.
    pub received: u64,
    pub received_sequence: u64,
    /// It has every message from this one up to `received_sequence`.
    pub intact_from: u64,
    pub processed: u64,
    pub limit: u64,
    pub echo: u64,
    pub nacks: u64,
    pub flags: u8,
    /// Whether the pacing policy selects it.
    pub awaited: bool,
    pub cut_loose: bool,
    /// The frame at which it was last told to resume.
    pub resumes_at: u64,
    liveness: Liveness,
}

impl Member {
    /// Whether frames are kept until it has them.
    pub fn is_owed(&self) -> bool {
        matches!(self.standing, Standing::Joining | Standing::Present)
            && self.awaited
            && !self.cut_loose
    }

    /// Whether new frames wait for its window.
    pub fn paces(&self) -> bool {
        self.is_owed()
            && self.standing == Standing::Present
            && self.flags & Status::CATCHING_UP == 0
    }
}

/// The audience, reduced to what the stream needs on each turn.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Summary {
    pub present: usize,
    pub joining: usize,
    /// Whether somebody who is owed history is fetching it.
    pub is_catching_up: bool,
    /// The least window of those that pace.
    pub limit: Option<u64>,
    /// The oldest frame that is still owed to somebody.
    pub owed_from: Option<u64>,
    /// The oldest frame that somebody present has not confirmed.
    pub unconfirmed_from: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Audience {
    /// Sorted by id.
    members: Vec<Member>,
    summary: Summary,
    stale: bool,
    next_review: Time,
}

impl Default for Audience {
    fn default() -> Self {
        Self {
            members: Vec::new(),
            summary: Summary::default(),
            stale: false,
            next_review: Time::NEVER,
        }
    }
}

impl Audience {
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn deadline(&self) -> Time {
        self.next_review
    }

    /// Finds a member, or adds one that is joining at `frame`. Nothing if the audience is full.
    pub fn admit(
        &mut self,
        now: Time,
        id: u64,
        address: SocketAddr,
        frame: u64,
        settings: &Settings,
    ) -> Option<&mut Member> {
        let place = match self.members.binary_search_by_key(&id, |member| member.id) {
            Ok(place) => place,
            Err(_) if self.members.len() == MAX_SUBSCRIBERS => return None,
            Err(place) => {
                // Until its first status it is given only the join time, in case it closed since.
                let liveness = Liveness::new(now, settings.join_time);
                self.next_review = self.next_review.min(liveness.deadline());
                let member = Member {
                    id,
                    address,
                    standing: Standing::Joining,
                    received: frame,
                    received_sequence: 0,
                    intact_from: 0,
                    processed: 0,
                    limit: 0,
                    echo: 0,
                    nacks: 0,
                    flags: 0,
                    awaited: settings.pace != Pace::None && settings.reliable,
                    cut_loose: false,
                    resumes_at: 0,
                    liveness,
                };
                self.members.insert(place, member);
                place
            }
        };
        self.stale = true;
        Some(&mut self.members[place])
    }

    /// Takes in a status. Nothing if the audience is full or the member has said goodbye.
    pub fn update(
        &mut self,
        now: Time,
        from: SocketAddr,
        status: &Status,
        settings: &Settings,
    ) -> Option<&mut Member> {
        let liveness = Liveness::new(now, settings.peer_timeout);
        self.next_review = self.next_review.min(liveness.deadline());
        let member = self.admit(now, status.receiver, from, status.received, settings)?;
        if member.standing == Standing::Done {
            return None;
        }
        // A join that was answered twice may have been given two starts; the status knows which.
        let known = if member.standing == Standing::Joining { 0 } else { member.received };
        let is_done = status.flags & Status::DONE != 0;
        member.standing = if is_done { Standing::Done } else { Standing::Present };
        member.address = from;
        member.liveness = liveness;
        member.received = known.max(status.received);
        member.limit = member.limit.max(status.limit);
        member.processed = member.processed.max(status.processed);
        member.awaited = settings.reliable
            && status.flags & Status::PASSIVE == 0
            && match settings.pace {
                Pace::Slowest => true,
                Pace::Tagged(tag) => tag.0 == { status.tag },
                Pace::None => false,
            };
        Some(member)
    }

    /// Drops the silent, calling `dropped` for each. Says whether anybody needs a probe.
    pub fn review(&mut self, now: Time, mut dropped: impl FnMut(&Member)) -> bool {
        let is_dropped = |member: &&Member| member.standing == Standing::Dropped;
        let mut remembered = self.members.iter().filter(is_dropped).count();
        let (mut probe, mut next_review) = (false, Time::NEVER);
        self.members.retain_mut(|member| {
            match (member.standing, member.liveness.poll(now)) {
                (Standing::Dropped, _) => return true,
                (Standing::Present, Verdict::Dead) => {
                    dropped(member);
                    member.standing = Standing::Dropped;
                    remembered += 1;
                    return remembered <= MAX_DROPPED;
                }
                (_, Verdict::Dead) => return false,
                (Standing::Joining | Standing::Present, Verdict::Probe) => probe = true,
                _ => {}
            }
            next_review = next_review.min(member.liveness.deadline());
            true
        });
        // Reviews cost a pass over the audience, so those that fall close together are merged.
        self.next_review = next_review.max(now + Duration::from_millis(1));
        self.stale = true;
        probe
    }

    /// Stops waiting for the member that keeps the log full, or else for the least window.
    pub fn cut_slowest_loose(&mut self, is_log_full: bool) -> Option<&Member> {
        self.stale = true;
        let owed = self.members.iter_mut().filter(|member| member.is_owed());
        let slowest = match is_log_full {
            true => owed.min_by_key(|member| member.received)?,
            false => owed.filter(|member| member.paces()).min_by_key(|member| member.limit)?,
        };
        slowest.cut_loose = true;
        Some(slowest)
    }

    #[inline]
    pub fn summary(&mut self) -> Summary {
        if std::mem::take(&mut self.stale) {
            self.summary = self.summarise();
        }
        self.summary
    }

    fn summarise(&self) -> Summary {
        let those = |test: fn(&Member) -> bool| self.members.iter().filter(move |&m| test(m));
        let present = || those(|member| member.standing == Standing::Present);
        Summary {
            present: present().count(),
            joining: those(|member| member.standing == Standing::Joining).count(),
            is_catching_up: present().any(|member| member.is_owed() && !member.paces()),
            limit: those(Member::paces).map(|member| member.limit).min(),
            owed_from: those(Member::is_owed).map(|member| member.received).min(),
            unconfirmed_from: present().map(|member| member.received).min(),
        }
    }
}
