//! What a sender knows of its receivers, for the application.

use super::audience::{Member, Standing};
use super::{Sender, StreamId};
use crate::{Holding, Progress, Quorum, Time};
use std::fmt;
use std::net::SocketAddr;
use std::ops::Range;

/// One subscriber, as its publisher sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubscriberStatus {
    /// The subscriber's random number.
    pub id: u64,
    /// Where it answers from; nothing for shared memory.
    pub address: Option<SocketAddr>,
    /// The first message that it has not confirmed.
    pub received: u64,
    /// How many NACKs it has sent.
    pub nacks: u64,
    /// Whether the publisher waits for it when it falls behind.
    pub paces: bool,
    /// Whether the publisher is waiting for it now.
    pub is_holding: bool,
}

/// Messages that one subscriber never confirmed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unconfirmed {
    /// The subscriber; nothing for shared memory, or if the messages never left.
    pub address: Option<SocketAddr>,
    /// Their sequence numbers.
    pub sequences: Range<u64>,
}

impl fmt::Display for Unconfirmed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.sequences;
        write!(f, "messages {start} to {} were not confirmed", end - 1)?;
        self.address.map_or(Ok(()), |address| write!(f, " by {address}"))
    }
}

impl Sender {
    fn members(&self, stream: StreamId) -> impl Iterator<Item = &Member> + Clone {
        self.streams[stream.index()].audience.members().iter()
    }

    /// The subscribers that are present.
    pub fn subscribers(&self, stream: StreamId) -> impl Iterator<Item = SubscriberStatus> {
        let outgoing = &self.streams[stream.index()];
        let is_full = outgoing.is_log_full(&self.session);
        let holds = move |member: &Member| {
            (member.paces() && outgoing.has_unsent() && member.limit <= outgoing.sent)
                || (member.is_owed() && is_full && member.received <= outgoing.log.frames().start)
        };
        self.present(stream).map(move |member| SubscriberStatus {
            id: member.id,
            address: Some(member.address),
            received: member.received_sequence,
            nacks: member.nacks,
            paces: member.is_owed(),
            is_holding: holds(member),
        })
    }

    /// The latest unbroken run of messages that `quorum` has confirmed. It may be empty.
    pub fn confirmed_run(&self, stream: StreamId, quorum: Quorum) -> Range<u64> {
        let first = self.streams[stream.index()].first_sequence;
        let holding = |member: &Member| Holding {
            run: member.intact_from.max(first)..member.received_sequence,
            is_present: member.standing == Standing::Present,
        };
        quorum.confirmed_run(first..self.next_sequence(stream), self.members(stream).map(holding))
    }

    fn present(&self, stream: StreamId) -> impl Iterator<Item = &Member> {
        self.members(stream).filter(|member| member.standing == Standing::Present)
    }

    /// When an ended stream can be removed with nothing left undone: [`Time::NEVER`] while
    /// receivers have yet to confirm its end.
    pub fn finished_at(&self, stream: StreamId) -> Time {
        let outgoing = &self.streams[stream.index()];
        if !outgoing.ended || outgoing.has_unsent() || self.members(stream).any(Member::is_owed) {
            return Time::NEVER;
        }
        // Subscribers that are not waited for still get a moment to hear of the end.
        let is_heard = self.members(stream).any(|member| member.standing == Standing::Present);
        let grace = outgoing.ended_at + self.session.settings.join_time;
        // One that ends empty has still to be met by those that wait for it.
        let met_by = outgoing.quiet_from(&self.session).max(outgoing.discovery.until);
        met_by.max(if is_heard { grace } else { Time::ZERO })
    }

    /// What would stay unconfirmed if the stream were removed now. A subscriber that said goodbye,
    /// or that the publisher does not wait for, is owed nothing.
    pub fn unconfirmed(&self, stream: StreamId) -> Vec<Unconfirmed> {
        let outgoing = &self.streams[stream.index()];
        let end = outgoing.log.next_sequence();
        let owed = self.members(stream).filter(|member| {
            member.is_owed() || (member.standing == Standing::Dropped && member.awaited)
        });
        let mut unconfirmed: Vec<_> = owed
            .map(|member| Unconfirmed {
                address: Some(member.address),
                sequences: member.received_sequence.max(outgoing.first_sequence)..end,
            })
            .collect();
        if unconfirmed.is_empty() {
            let sequences = outgoing.log.first_incomplete_at(outgoing.sent)..end;
            unconfirmed.push(Unconfirmed { address: None, sequences });
        }
        unconfirmed.retain(|entry| !entry.sequences.is_empty());
        unconfirmed
    }

    /// How far a stream to the peer of a connection has come.
    pub(crate) fn progress(&self, stream: StreamId) -> Progress {
        let outgoing = &self.streams[stream.index()];
        let sent = outgoing.log.first_incomplete_at(outgoing.sent);
        let position = |of: fn(&Member) -> u64| {
            self.members(stream).map(of).max().unwrap_or(0).clamp(outgoing.first_sequence, sent)
        };
        let processed = position(|member| member.processed);
        let received = position(|member| member.received_sequence).max(processed);
        Progress { processed, received, sent, accepted: outgoing.log.next_sequence() }
    }
}
