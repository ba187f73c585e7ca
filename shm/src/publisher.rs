//! Sending one topic.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Release;
use std::time::Duration;
use std::{fs, io};

use tickwire_protocol::{
    Counters, MAX_MESSAGE_LEN, Pattern, Quorum, Refusal, SubscriberStatus, Unconfirmed, check_name,
};
use tickwire_ring::Doorbell;
use tickwire_ring::broadcast::{Progress, Writer};

use crate::directory::{Kind, Location};
use crate::member::Member;
use crate::message;
use crate::period::Period;

/// The bytes that a subscriber may be behind. A hundred such rings fit a `/dev/shm` of 64 MiB.
pub const DEFAULT_RING_SIZE: usize = 512 << 10;

/// How often a publisher that is held up looks whether those who hold it are alive.
const PATROL_INTERVAL: Duration = Duration::from_millis(10);
/// Nobody rings for a subscriber's death, or for a message taken by one that then stops polling.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);
/// How many subscribers that died are remembered for the closing report.
const MAX_DEAD: usize = 256;

/// The source of one topic. It never overwrites what a live subscriber has yet to read.
#[derive(Debug)]
pub struct Publisher {
    writer: Writer,
    has_ended: bool,
    claimed_len: usize,
    /// The length of the record that was last refused, until there is room for one.
    refused_len: Option<usize>,
    patrol: Period,
    /// For each subscriber that died, the first message that it did not take.
    dead: Vec<u64>,
    subscriber_bells: Bells,
    bell: Doorbell,
    member: Member,
}

impl Publisher {
    /// Joins a channel. Subscribers that are already there get the topic from its first message.
    pub fn open(location: &Location, topic: &str, ring_size: usize) -> io::Result<Self> {
        check_name(topic).map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        let description = message::describe(getrandom::u64()?, topic);
        let (member, bell, writer) = Member::join(location, |member| {
            let subscribers = subscribers_of(member, topic)?;
            let path = member.directory.file(member.id, Kind::Ring);
            let writer = Writer::create(&path, ring_size, &description)?;
            if let Err(error) =
                subscribers.iter().try_for_each(|&id| member.enrol(id, writer.ring(), topic))
            {
                return fs::remove_file(&path).and(Err(error));
            }
            member.directory.newest_source().store(member.id, Release);
            subscribers.iter().for_each(|&id| member.wake(id));
            Ok(writer)
        })?;
        Ok(Self {
            writer,
            has_ended: false,
            claimed_len: 0,
            refused_len: None,
            patrol: Period::new(PATROL_INTERVAL),
            dead: Vec::new(),
            subscriber_bells: Bells::default(),
            bell,
            member,
        })
    }

    /// Whether a message would be accepted now, or else why not.
    #[inline]
    pub fn check_room(&mut self, label: Option<u64>, len: usize) -> Result<(), Refusal> {
        self.writer.abort();
        if len > MAX_MESSAGE_LEN {
            return Err(Refusal::TooLarge(len));
        }
        if self.has_ended {
            return Err(Refusal::Ended);
        }
        let (_, len) = message::record_for(label, len);
        if self.has_room(len) { Ok(()) } else { Err(Refusal::WouldBlock) }
    }

    /// Whether a message was refused for want of room, which has not been found since.
    #[inline]
    pub fn was_refused(&self) -> bool {
        self.refused_len.is_some()
    }

    /// Whether the last message was refused for want of room, and there is still none for it.
    #[inline]
    pub fn is_held(&mut self) -> bool {
        self.refused_len.is_some_and(|len| !self.has_room(len))
    }

    /// Lends room in the ring for a message. A claim that is not committed is forgotten.
    ///
    /// # Errors
    /// The outer error says that the file system has no space for a long message.
    #[inline]
    pub fn claim(
        &mut self,
        label: Option<u64>,
        len: usize,
    ) -> io::Result<Result<&mut [u8], Refusal>> {
        if let Err(refusal) = self.check_room(label, len) {
            return Ok(Err(refusal));
        }
        self.claimed_len = len;
        let (tag, len) = message::record_for(label, len);
        let record = self.writer.claim(tag, len)?;
        Ok(record.map(|record| message::encode(label, record)).ok_or(Refusal::WouldBlock))
    }

    /// The place that the last claim lent.
    #[inline]
    pub fn claimed(&mut self) -> &mut [u8] {
        let record = self.writer.claimed();
        let start = record.len().saturating_sub(self.claimed_len);
        &mut record[start..]
    }

    /// Sends the claimed message, and returns its sequence number.
    #[inline]
    pub fn commit(&mut self) -> u64 {
        let sequence = self.writer.next_sequence();
        self.writer.commit(|id| self.subscriber_bells.ring(&self.member, id));
        sequence
    }

    /// The sequence number of the next message.
    #[inline]
    pub fn next_sequence(&self) -> u64 {
        self.writer.next_sequence()
    }

    /// The subscribers that are alive, and how far each has read.
    pub fn subscribers(&self) -> impl Iterator<Item = SubscriberStatus> {
        let holders: Vec<_> =
            self.refused_len.iter().flat_map(|&len| self.writer.holders(len)).collect();
        let alive =
            self.writer.progress().filter(|reader| self.member.directory.is_alive(reader.id));
        alive.map(move |reader| SubscriberStatus {
            id: reader.id,
            address: None,
            received: reader.next_sequence,
            nacks: 0,
            paces: true,
            is_holding: holders.contains(&reader.id),
        })
    }

    /// Tells the subscribers that nothing more will come. They can still read all that was sent,
    /// even after this process has gone.
    pub fn end(&mut self) {
        self.has_ended = true;
        self.writer.abort();
        self.writer.end(|id| self.subscriber_bells.ring(&self.member, id));
    }

    /// The first message that `quorum` has not confirmed.
    ///
    /// A subscriber confirms a message by reading it. One in this process confirms it at once: it
    /// is known to be running, and may be unable to read until the caller stops waiting.
    pub fn confirmed(&self, quorum: Quorum) -> u64 {
        let (present, dead): (Vec<_>, Vec<_>) =
            self.confirmations().partition(|reader| self.member.directory.is_alive(reader.id));
        let present = present.iter().map(|reader| reader.next_sequence);
        let gone = dead.iter().map(|reader| reader.next_sequence).chain(self.writer.departed());
        match quorum {
            Quorum::AtLeast(0) => self.next_sequence(),
            Quorum::AtLeast(count) => {
                let mut all: Vec<_> = present.chain(gone).collect();
                all.sort_unstable();
                all.into_iter().nth_back(count - 1).unwrap_or(0)
            }
            Quorum::All => present.min().or(gone.max()).unwrap_or(0),
        }
    }

    /// Whether every subscriber that is alive has confirmed every message.
    pub fn is_settled(&self) -> bool {
        self.confirmations().all(|reader| {
            reader.next_sequence == self.next_sequence()
                || !self.member.directory.is_alive(reader.id)
        })
    }

    /// What each subscriber has not confirmed, the dead included. One that closed is owed nothing.
    pub fn unconfirmed(&self) -> Vec<Unconfirmed> {
        let enrolled = self.confirmations().map(|reader| reader.next_sequence);
        (self.dead.iter().copied().chain(enrolled))
            .map(|first| Unconfirmed { address: None, sequences: first..self.next_sequence() })
            .filter(|unconfirmed| !unconfirmed.sequences.is_empty())
            .collect()
    }

    /// Totals since it opened.
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        counters.messages_sent = self.next_sequence();
        counters
    }

    /// Asks the subscribers to make the descriptor readable when one joins, leaves or frees room.
    /// Returns the longest that the caller may wait. It must look for what it awaits once more
    /// before it does.
    pub fn prepare_to_sleep(&self) -> Duration {
        self.bell.silence();
        self.writer.request_wake();
        LONGEST_SLEEP
    }

    /// Sleeps until the descriptor is readable or `limit` has passed.
    pub fn sleep(&self, limit: Duration) {
        self.bell.wait(Some(limit));
    }

    fn confirmations(&self) -> impl Iterator<Item = Progress> {
        self.writer.progress().map(|reader| match self.member.shares_process_with(reader.id) {
            true => Progress { next_sequence: self.next_sequence(), ..reader },
            false => reader,
        })
    }

    #[inline]
    fn has_room(&mut self, len: usize) -> bool {
        let has_room = self.writer.has_room(len) || self.has_room_without_the_dead(len);
        self.refused_len = (!has_room).then_some(len);
        has_room
    }

    #[cold]
    fn has_room_without_the_dead(&mut self, len: usize) -> bool {
        if !self.patrol.is_due() {
            return false;
        }
        for id in self.writer.holders(len).filter(|&id| !self.member.directory.is_alive(id)) {
            if self.dead.len() < MAX_DEAD {
                let reader = self.writer.progress().find(|reader| reader.id == id);
                self.dead.extend(reader.map(|reader| reader.next_sequence));
            }
            self.writer.ring().remove_reader(id);
        }
        self.writer.has_room(len)
    }
}

impl AsFd for Publisher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        // After a panic, subscribers are to see a source that vanished, not one that ended.
        if !std::thread::panicking() {
            self.end();
        }
    }
}

/// The doorbells of subscribers that have slept, kept open so that a wake-up is one system call.
#[derive(Debug, Default)]
struct Bells(HashMap<u64, Doorbell>);

impl Bells {
    fn ring(&mut self, member: &Member, id: u64) {
        if !self.0.contains_key(&id) {
            self.0.retain(|&other, _| member.directory.is_alive(other));
            self.0.extend(member.bell_of(id).map(|bell| (id, bell)));
        }
        if let Some(bell) = self.0.get(&id) {
            bell.ring_regardless();
        }
    }
}

/// The subscribers whose patterns select `topic`.
fn subscribers_of(member: &Member, topic: &str) -> io::Result<Vec<u64>> {
    let mut subscribers = Vec::new();
    for id in member.directory.owners(Kind::Patterns)? {
        let patterns = fs::read_to_string(member.directory.file(id, Kind::Patterns))?;
        if patterns.lines().flat_map(Pattern::new).any(|pattern| pattern.matches(topic)) {
            subscribers.push(id);
        }
    }
    Ok(subscribers)
}
