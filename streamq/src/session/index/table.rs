//! A hash table in shared memory, from ids to places in a ring. One seat uses it at a time.
//!
//! Each bucket is a chain in queue order. Nothing tells the table when a message leaves; entries
//! are found to be stale when a search meets them, or when room runs out.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use tickwire_ring::MappedFile;
use tickwire_ring::queue::{Place, Ring, Status};

use super::Key;
use crate::message::{Id, MessageRef};

const SEED: usize = 0;
/// Two words: the first place that has not been entered.
const FRONTIER: usize = 8;
const REOPENED: usize = 24;
/// How many entries were ever used, and the chain of those that are free again.
const USED: usize = 32;
const FREE: usize = 36;
/// The bucket that is next to be cleaned.
const HAND: usize = 40;
/// A chain like a bucket's, of the runs that were not committed when they were passed.
const PENDING: usize = 48;
const BUCKETS: usize = 64;
/// A bucket is its first and last entry. An entry is a segment, a slot, a tag and the next entry.
const BUCKET: usize = 8;
const ENTRY: usize = 16;

/// How many messages are entered together.
const GROUP: usize = 64;

/// The table has too few entries for the queue's depth.
pub(super) struct Outgrown;

#[derive(Debug)]
pub(super) struct Table {
    file: MappedFile,
    capacity: usize,
    scratch: Vec<u8>,
}

/// A position in a chain: the entry, which is zero at the end, and the one before it.
#[derive(Clone, Copy)]
struct Link {
    chain: usize,
    before: u32,
    entry: u32,
}

impl Table {
    pub fn create(path: &Path, capacity: usize, seed: u64) -> io::Result<Self> {
        let created = MappedFile::create(path, BUCKETS + capacity * (BUCKET + ENTRY), |file| {
            file.u64(SEED).store(seed, Relaxed);
            Ok(())
        });
        created.map(Self::from)
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    fn get(&self, at: usize) -> u32 {
        self.file.u32(at).load(Relaxed)
    }

    fn set(&self, at: usize, value: u32) {
        self.file.u32(at).store(value, Relaxed);
    }

    fn entry_at(&self, entry: u32) -> usize {
        BUCKETS + self.capacity * BUCKET + (entry as usize - 1) * ENTRY
    }

    fn place_and_tag(&self, entry: u32) -> (Place, u16) {
        let at = self.entry_at(entry);
        let (segment, rest) = (self.file.u64(at).load(Relaxed), self.get(at + 8));
        (Place::from_words([segment, (rest & 0xffff).into()]), (rest >> 16) as u16)
    }

    /// Where the number of the entry after `before` is kept.
    fn next_at(&self, chain: usize, before: u32) -> usize {
        if before == 0 { chain } else { self.entry_at(before) + 12 }
    }

    fn link_after(&self, chain: usize, before: u32) -> Link {
        Link { chain, before, entry: self.get(self.next_at(chain, before)) }
    }

    /// The chain for an id, and a tag that tells most other ids on that chain from it.
    fn chain_and_tag(&self, id: Id) -> (usize, u16) {
        let hash =
            id.0.as_chunks().0.iter().fold(self.file.u64(SEED).load(Relaxed), |hash, word| {
                let product = u128::from(hash ^ u64::from_le_bytes(*word)) * 0x9e37_79b9_7f4a_7c15;
                (product >> 64) as u64 ^ product as u64
            });
        (BUCKETS + (hash as usize & (self.capacity - 1)) * BUCKET, (hash >> 48) as u16)
    }

    fn unlink(&self, link: Link) -> Link {
        let next = self.link_after(link.chain, link.entry).entry;
        self.set(self.next_at(link.chain, link.before), next);
        if next == 0 {
            self.set(link.chain + 4, link.before);
        }
        self.set(self.next_at(link.chain, link.entry), self.get(FREE));
        self.set(FREE, link.entry);
        Link { entry: next, ..link }
    }

    /// Shows a chain's messages to `found` until it has an answer, and drops those that have left.
    fn search<T>(
        &self,
        ring: &Ring,
        chain: usize,
        tag: Option<u16>,
        mut found: impl FnMut(Place) -> Option<T>,
    ) -> Option<T> {
        let mut link = self.link_after(chain, 0);
        while link.entry != 0 {
            let (place, its_tag) = self.place_and_tag(link.entry);
            if tag.is_none_or(|tag| tag == its_tag) {
                if ring.status(place).is_none() {
                    link = self.unlink(link);
                    continue;
                }
                if let Some(answer) = found(place) {
                    return Some(answer);
                }
            }
            link = self.link_after(chain, link.entry);
        }
        None
    }

    fn allocate(&self, ring: &Ring) -> Result<u32, Outgrown> {
        for _ in 0..=self.capacity {
            let (free, used, hand) = (self.get(FREE), self.get(USED), self.get(HAND));
            if free != 0 {
                self.set(FREE, self.link_after(0, free).entry);
                return Ok(free);
            }
            if (used as usize) < self.capacity {
                self.set(USED, used + 1);
                return Ok(used + 1);
            }
            self.search(ring, BUCKETS + hand as usize * BUCKET, None, |_| None::<()>);
            self.set(HAND, (hand + 1) % self.capacity as u32);
        }
        Err(Outgrown)
    }

    /// Adds an entry behind all others of its chain.
    fn append(&self, ring: &Ring, chain: usize, place: Place, tag: u16) -> Result<(), Outgrown> {
        let entry = self.allocate(ring)?;
        self.link_in(Link { chain, before: self.get(chain + 4), entry: 0 }, entry, place, tag);
        Ok(())
    }

    /// Adds a message that was committed after later ones had been entered.
    fn insert(&mut self, ring: &Ring, key: Key, place: Place) -> Result<(), Outgrown> {
        let Some(id) = key.at(ring, place, &mut self.scratch) else { return Ok(()) };
        let ((chain, tag), entry) = (self.chain_and_tag(id), self.allocate(ring)?);
        let is_earlier = |entry| entry != 0 && self.place_and_tag(entry).0 < place;
        let last = self.get(chain + 4);
        let mut link = self.link_after(chain, if is_earlier(last) { last } else { 0 });
        while is_earlier(link.entry) {
            link = self.link_after(chain, link.entry);
        }
        self.link_in(link, entry, place, tag);
        Ok(())
    }

    fn link_in(&self, link: Link, entry: u32, place: Place, tag: u16) {
        let chain = link.chain;
        let (at, [segment, slot]) = (self.entry_at(entry), place.to_words());
        self.file.u64(at).store(segment, Relaxed);
        self.set(at + 8, u32::from(tag) << 16 | slot as u32);
        self.set(at + 12, link.entry);
        self.set(self.next_at(chain, link.before), entry);
        if link.entry == 0 {
            self.set(chain + 4, entry);
        }
    }

    fn append_all(
        &mut self,
        ring: &Ring,
        key: Key,
        mut walk: impl Iterator<Item = (Place, Status)>,
    ) -> Result<(), Outgrown> {
        let mut group = Vec::new();
        loop {
            let entries = walk.by_ref().filter_map(|(place, status)| match status {
                Status::Pending(count) => Some((place, (PENDING, count as u16))),
                _ => {
                    key.at(ring, place, &mut self.scratch).map(|id| (place, self.chain_and_tag(id)))
                }
            });
            group.extend(entries.take(GROUP));
            if group.is_empty() {
                return Ok(());
            }
            // A large table is not in the cache. Loads in a row wait for memory together.
            group.iter().for_each(|&(_, (chain, _))| _ = std::hint::black_box(self.get(chain)));
            group
                .drain(..)
                .try_for_each(|(place, (chain, tag))| self.append(ring, chain, place, tag))?;
        }
    }

    /// Enters what has been committed since the last time, but at most `limit` new messages.
    pub fn catch_up(&mut self, ring: &Ring, key: Key, limit: usize) -> Result<(), Outgrown> {
        let frontier = [FRONTIER, FRONTIER + 8];
        let mut walk =
            ring.walk(Place::from_words(frontier.map(|at| self.file.u64(at).load(Relaxed))));
        self.append_all(ring, key, walk.by_ref().take(limit))?;
        for (at, word) in frontier.into_iter().zip(walk.place().to_words()) {
            self.file.u64(at).store(word, Relaxed);
        }
        // Until this is quiet, a putter's later message could be in the table without its earlier.
        loop {
            let reopened = ring.reopened();
            if self.file.u64(REOPENED).swap(reopened, Relaxed) == reopened {
                return Ok(());
            }
            self.enter_committed_runs(ring, key)?;
        }
    }

    fn enter_committed_runs(&mut self, ring: &Ring, key: Key) -> Result<(), Outgrown> {
        let mut link = self.link_after(PENDING, 0);
        while link.entry != 0 {
            let (first, count) = self.place_and_tag(link.entry);
            if matches!(ring.status(first), Some(Status::Pending(_))) {
                link = self.link_after(PENDING, link.entry);
                continue;
            }
            link = self.unlink(link);
            (0..count.into())
                .try_for_each(|ordinal| self.insert(ring, key, first.plus(ordinal)))?;
        }
        Ok(())
    }

    /// Shows `take` the places that may hold `id`, oldest first, until it has an answer.
    pub fn find<T>(&self, ring: &Ring, id: Id, take: impl FnMut(Place) -> Option<T>) -> Option<T> {
        let (chain, tag) = self.chain_and_tag(id);
        self.search(ring, chain, Some(tag), take)
    }
}

impl From<MappedFile> for Table {
    fn from(file: MappedFile) -> Self {
        Self { capacity: (file.size() - BUCKETS) / (BUCKET + ENTRY), file, scratch: Vec::new() }
    }
}

impl Key {
    /// The id of the message at `place`, if it is still there and has one.
    pub(super) fn at(self, ring: &Ring, place: Place, scratch: &mut Vec<u8>) -> Option<Id> {
        // Without the body no file is read, so this cannot fail.
        self.of(&MessageRef(ring.peek(place, false, scratch).ok()??))
    }
}
