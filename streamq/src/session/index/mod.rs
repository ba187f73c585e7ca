//! Finding a message by id in a time that does not grow with depth.
//!
//! An index only repeats what its ring says. So it can sit behind a lock without anybody having
//! to wait for that: a getter that cannot have it searches the ring instead, and an index whose
//! user died is thrown away.

mod table;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use table::{Outgrown, Table};
use tickwire_ring::MappedFile;
use tickwire_ring::queue::{Claim, Outcome, Place, Ring};

use super::{CHORES, MAIN, Session};
use crate::area::note;
use crate::error::Result;
use crate::message::{Id, MessageRef, random};

/// Putters keep an index up once the queue is deeper than this. It is also the smallest table.
const SHALLOW: u64 = 1024;
/// The most messages that a putter enters at a time, beyond those of its own unit.
const PUTTERS_SHARE: usize = 4096;
/// How long a getter waits for the index, before it takes its user to be stopped.
const PATIENCE: Duration = Duration::from_millis(2);

/// A kind of id.
#[derive(Clone, Copy, Debug)]
pub(super) enum Key {
    Correlation,
    Message,
}

impl Key {
    const BOTH: [Self; 2] = [Self::Correlation, Self::Message];

    pub fn of(self, message: &MessageRef) -> Option<Id> {
        match self {
            Self::Correlation => message.correlation_id(),
            Self::Message => Some(message.message_id()),
        }
    }

    /// Asks putters to keep this index up from now on.
    #[inline]
    pub fn want(self, ring: &Ring) {
        if !self.is_wanted(ring) {
            self.note(ring, note::INDEX_WANTED).store(1, Relaxed);
        }
    }

    #[inline]
    fn is_wanted(self, ring: &Ring) -> bool {
        self.note(ring, note::INDEX_WANTED).load(Relaxed) != 0
    }

    #[inline]
    fn note(self, ring: &Ring, pair: usize) -> &AtomicU64 {
        ring.note(pair + self as usize)
    }

    fn path(self, ring: &Ring) -> PathBuf {
        ring.path().with_file_name(["by-correlation-id", "by-message-id"][self as usize])
    }

    fn try_lock(self, ring: &Ring, seat: u16) -> bool {
        let lock = self.note(ring, note::INDEX_LOCK);
        lock.compare_exchange(0, u64::from(seat) + 1, Acquire, Relaxed).is_ok()
    }

    fn unlock(self, ring: &Ring) {
        self.note(ring, note::INDEX_LOCK).store(0, Release);
    }

    /// Throws the index away. Needs the lock.
    fn discard(self, ring: &Ring) {
        self.note(ring, note::INDEX_EDITION).fetch_add(1, Relaxed);
        let _ = std::fs::remove_file(self.path(ring));
    }
}

/// Throws away the indexes that a dead seat may have left half changed.
pub(super) fn release_locks(ring: &Ring, dead: u16) {
    for key in Key::BOTH {
        if key.note(ring, note::INDEX_LOCK).load(Acquire) == u64::from(dead) + 1 {
            key.discard(ring);
            key.unlock(ring);
        }
    }
}

/// Throws away the indexes of a queue that is no longer deep.
pub(super) fn discard_if_shallow(ring: &Ring, seat: u16) {
    for key in Key::BOTH {
        if key.is_wanted(ring) && ring.depth() <= SHALLOW && key.try_lock(ring, seat) {
            key.discard(ring);
            key.unlock(ring);
        }
    }
}

/// A session's mapping of one index.
#[derive(Debug, Default)]
pub(super) struct Cache {
    edition: u64,
    table: Option<Table>,
}

impl Cache {
    /// The index, after entering up to `limit` more messages. Needs the lock.
    fn updated(&mut self, ring: &Ring, key: Key, limit: usize) -> Result<&Table> {
        loop {
            let edition = key.note(ring, note::INDEX_EDITION).load(Relaxed);
            let depth = ring.depth().max(SHALLOW / 2) as usize;
            let mut table = match self.table.take().filter(|_| self.edition == edition) {
                Some(table) => table,
                None => match MappedFile::open(&key.path(ring)) {
                    Err(cause) if cause.kind() == ErrorKind::NotFound => {
                        let seed = u64::from_ne_bytes(random()?);
                        Table::create(&key.path(ring), (3 * depth).next_power_of_two(), seed)?
                    }
                    opened => opened?.into(),
                },
            };
            // With half of the entries stale, finding one to reuse takes a few steps.
            let fits = (2 * depth..=64 * depth).contains(&table.capacity());
            match fits.then(|| table.catch_up(ring, key, limit)) {
                Some(Ok(())) => {
                    self.edition = edition;
                    return Ok(self.table.insert(table));
                }
                Some(Err(Outgrown)) | None => key.discard(ring),
            }
        }
    }
}

impl Session {
    /// Claims the oldest ready message that has this id.
    pub(super) fn claim_by_id(&mut self, lane: usize, key: Key, id: Id) -> Option<Claim> {
        let seat = self.seats[MAIN].number;
        let lane = self.seats[MAIN].enter(MAIN, &mut self.lanes, lane);
        let port = &mut lane.ports[MAIN];
        let ring = Arc::clone(port.ring());
        key.want(&ring);
        let mut take =
            |place| (key.at(&ring, place, &mut self.spare)? == id).then(|| port.claim_at(place))?;
        if lock_patiently(&ring, key, seat) {
            let table = lane.indexes[key as usize].updated(&ring, key, usize::MAX);
            let found = table.map(|table| table.find(&ring, id, &mut take));
            key.unlock(&ring);
            // With no memory for an index, the search below still works.
            if let Ok(found) = found {
                return found;
            }
        }
        ring.walk(Place::START).find_map(|(place, _)| take(place))
    }

    /// Enters a deep queue's new messages in its indexes, so that no getter finds a long backlog.
    #[cold]
    pub(super) fn tend_indexes(&mut self) {
        for number in self.lane_keys() {
            let lane = &mut self.lanes[number];
            let segments = std::mem::take(&mut lane.grew);
            let ring = Arc::clone(lane.ports[CHORES].ring());
            for key in Key::BOTH {
                if segments == 0 || !key.is_wanted(&ring) || ring.depth() <= SHALLOW {
                    continue;
                }
                let lane = self.seats[CHORES].enter(CHORES, &mut self.lanes, number);
                if key.try_lock(&ring, self.seats[CHORES].number) {
                    // If this fails, the getter that needs the index tries again.
                    let _ =
                        lane.indexes[key as usize].updated(&ring, key, segments * PUTTERS_SHARE);
                    key.unlock(&ring);
                }
            }
        }
        self.settle(CHORES, Outcome::Commit);
    }
}

fn lock_patiently(ring: &Ring, key: Key, seat: u16) -> bool {
    let mut since = None;
    while !key.try_lock(ring, seat) {
        if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        std::thread::yield_now();
    }
    true
}
