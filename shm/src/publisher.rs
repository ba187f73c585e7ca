//! Sending one topic.

use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};
use std::{fs, io};

use tickwire_protocol::{
    Counters, Holding, MAX_MESSAGE_LEN, Quorum, Refusal, Settings, SubscriberStatus, Unconfirmed,
    check_name,
};
use tickwire_ring::Doorbell;
use tickwire_ring::broadcast::{CAPACITIES, Plan, Progress, Terms, Writer};
use tickwire_stats::RingNotice;

use crate::directory::{Kind, Location};
use crate::introduction::{Interest, Offer};
use crate::lag::Lag;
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

/// The size and numbering of a publisher's ring.
#[derive(Clone, Copy, Debug)]
pub struct RingOptions {
    /// The least size in bytes. It is rounded up to a power of two.
    pub size: usize,
    /// Bytes of messages to keep for late subscribers. The ring is made twice as large, if need be.
    pub history: usize,
    /// The number of the first message.
    pub first_sequence: u64,
}

impl Default for RingOptions {
    fn default() -> Self {
        Self { size: DEFAULT_RING_SIZE, history: 0, first_sequence: 0 }
    }
}

impl RingOptions {
    fn plan(self, settings: &Settings) -> io::Result<Plan> {
        let (capacity, largest) = (self.size.max(self.history.saturating_mul(2)), CAPACITIES.end());
        if capacity > *largest {
            let message = format!(
                "a ring of {capacity} bytes is too large: the limit is {largest}, so keep at most \
                 half of that as history"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let may_cut_loose = settings.max_lag.is_some();
        Ok(Plan { capacity, first_sequence: self.first_sequence, may_cut_loose })
    }
}

/// The source of one topic. By default it overwrites nothing that a live subscriber has yet to read.
#[derive(Debug)]
pub struct Publisher {
    writer: Writer,
    has_ended: bool,
    claimed_len: usize,
    /// The length of the record that was last refused, until there is room for one.
    refused_len: Option<usize>,
    lag: Option<Lag>,
    patrol: Period,
    /// For each subscriber that died, the first message that it did not take.
    dead: Vec<u64>,
    subscriber_bells: Bells,
    notice: RingNotice,
    bell: Doorbell,
    member: Member,
}

impl Publisher {
    /// Joins a channel. Subscribers that are already there get the topic from its first message.
    /// Of the settings, `pace`, `max_lag` and `failover_group` apply.
    pub fn open(
        location: &Location,
        topic: &str,
        options: RingOptions,
        settings: &Settings,
    ) -> io::Result<Self> {
        check_name(topic).map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        let plan = options.plan(settings)?;
        let description = Offer::describe(getrandom::u64()?, topic, settings);
        let (member, bell, writer) = Member::join(location, |member| {
            let path = member.directory.file(member.id, Kind::Ring);
            let writer = Writer::create(&path, plan, &description)?;
            enrol_subscribers(member, &writer).inspect_err(|_| drop(fs::remove_file(&path)))?;
            member.directory.newest_source().store(member.id, Release);
            writer.ring().readers().for_each(|id| member.wake(id));
            Ok(writer)
        })?;
        Ok(Self {
            writer,
            has_ended: false,
            claimed_len: 0,
            refused_len: None,
            lag: settings.max_lag.map(|limit| Lag::new(limit, Instant::now())),
            patrol: Period::new(PATROL_INTERVAL),
            dead: Vec::new(),
            subscriber_bells: Bells::default(),
            notice: RingNotice::new(
                &location.channel(),
                &member.directory.file(member.id, Kind::Ring),
            ),
            bell,
            member,
        })
    }

    /// Whether a message would be accepted now, or else why not.
    #[inline(always)]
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
    #[inline(always)]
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
    #[inline(always)]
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

    /// Makes the next message the start for subscribers that open with `Start::Mark`.
    pub fn mark(&self) {
        self.writer.mark();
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
            paces: reader.paces,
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

    /// Accepts nothing more, and never ends: once this is dropped, the source has vanished.
    pub fn abort(&mut self) {
        self.has_ended = true;
    }

    /// The latest unbroken run of messages that `quorum` has confirmed.
    ///
    /// A subscriber confirms a message by reading it. One in this process confirms it at once: it
    /// is known to be running, and may be unable to read until the caller stops waiting.
    pub fn confirmed(&self, quorum: Quorum) -> Range<u64> {
        let enrolled = self.confirmations().map(|reader| Holding {
            run: reader.intact_from..reader.next_sequence,
            is_present: self.member.directory.is_alive(reader.id),
        });
        let departed = self.writer.departed().map(|run| Holding { run, is_present: false });
        let holdings: Vec<_> = enrolled.chain(departed).collect();
        let accepted = self.writer.ring().first_sequence()..self.next_sequence();
        quorum.confirmed_run(accepted, holdings.iter().cloned())
    }

    /// Whether every subscriber that is alive and waited for has confirmed every message.
    pub fn is_settled(&self) -> bool {
        self.confirmations().filter(|reader| reader.paces).all(|reader| {
            reader.next_sequence == self.next_sequence()
                || !self.member.directory.is_alive(reader.id)
        })
    }

    /// What each subscriber has not confirmed, the dead included. One that closed, or is not
    /// waited for, is owed nothing.
    pub fn unconfirmed(&self) -> Vec<Unconfirmed> {
        let enrolled =
            self.confirmations().filter(|reader| reader.paces).map(|reader| reader.next_sequence);
        (self.dead.iter().copied().chain(enrolled))
            .map(|first| Unconfirmed { address: None, sequences: first..self.next_sequence() })
            .filter(|unconfirmed| !unconfirmed.sequences.is_empty())
            .collect()
    }

    /// Totals since it opened.
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        counters.messages_sent = self.next_sequence() - self.writer.ring().first_sequence();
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
        self.writer.progress().map(|mut reader| {
            if reader.paces && self.member.shares_process_with(reader.id) {
                reader.next_sequence = self.next_sequence();
            }
            reader
        })
    }

    #[inline(always)]
    fn has_room(&mut self, len: usize) -> bool {
        (self.refused_len.is_none() && self.writer.has_room(len)) || self.review_holders(len)
    }

    /// Stops waiting for the dead and, if allowed, for those who have lagged too long.
    #[cold]
    fn review_holders(&mut self, len: usize) -> bool {
        let was_held = self.refused_len.is_some();
        if self.writer.has_room(len) {
            if let Some(lag) = self.lag.as_mut().filter(|_| was_held) {
                lag.released(Instant::now(), LONGEST_SLEEP);
            }
        } else if self.lag.as_mut().is_some_and(|lag| lag.held(Instant::now(), was_held)) {
            self.remove_dead_holders(len);
            self.writer.holders(len).for_each(|id| self.writer.cut_loose(id));
        } else if self.patrol.is_due() {
            self.remove_dead_holders(len);
        }
        self.refused_len = (!self.writer.has_room(len)).then_some(len);
        if self.refused_len.is_some() {
            self.notice.note_refusal(self.next_sequence());
        }
        self.refused_len.is_none()
    }

    fn remove_dead_holders(&mut self, len: usize) {
        for id in self.writer.holders(len).filter(|&id| !self.member.directory.is_alive(id)) {
            if self.dead.len() < MAX_DEAD {
                let reader = self.writer.progress().find(|reader| reader.id == id);
                self.dead.extend(reader.map(|reader| reader.next_sequence));
            }
            self.writer.ring().remove_reader(id);
        }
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
        if !self.has_ended && !std::thread::panicking() {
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

/// Enrols the subscribers that are there already and select the topic.
fn enrol_subscribers(member: &Member, writer: &Writer) -> io::Result<()> {
    let offer = Offer::read(writer.ring())?;
    for id in member.directory.owners(Kind::Patterns)? {
        let interest = Interest::read(&member.directory, id)?;
        if interest.selects(&offer) {
            let terms = Terms { from_oldest: true, paces: interest.paces(&offer) };
            member.enrol(id, writer.ring(), terms, &offer.source.name)?;
        }
    }
    Ok(())
}
