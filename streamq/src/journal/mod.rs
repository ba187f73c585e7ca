//! Persistent messages on disk.
//!
//! They stand in the rings like all others. Besides, a unit of work that puts or gets any writes
//! one record to the journal, and syncs it before anybody can see the outcome. The journal is read
//! only to fill the rings again when shared memory has been lost, and to compact it.

mod item;
mod survey;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use tickwire_log::{Log, Reader, Volume};
use tickwire_ring::queue::{Outcome, Port, Refusal};

pub(crate) use item::{Draft, queue_number, stored_len};
use item::{Item, JOURNAL};
use survey::{Survey, Survivors};

use crate::area::{deleted, note};
use crate::catalog::Catalog;
use crate::clock;
use crate::control::{Control, Lock, Word};
use crate::error::{Error, Reason, Result};
use crate::manager::Shared;

/// Puts leave this much of the disk free, besides the room for gets and for copies.
const RESERVE: u64 = 256 << 10;
/// The record of a get of one message, with its share of the segments' headers.
const GET_LEN: u64 = 48;
/// The room for copies is an eighth of the journal's size, up to this.
const MOST_COPY_ROOM: u64 = 1 << 30;
/// Copies are written in records of about this many bytes.
const COPIES_LEN: usize = 1 << 20;

/// Where a queue manager's journal is.
#[derive(Clone, Debug)]
pub(crate) struct Disk {
    pub volume: Arc<dyn Volume>,
    /// Also the least garbage that is worth a compaction.
    pub segment_len: u64,
}

impl Disk {
    fn reader(&self) -> Result<Reader> {
        Ok(Reader::open(Arc::clone(&self.volume), JOURNAL)?)
    }

    fn free_space(&self) -> Result<u64> {
        self.volume.free_space().map_err(Error::of_file("measure", self.volume.path()))
    }

    /// The journal is made by the first commit that needs it.
    fn exists(&self) -> Result<bool> {
        Ok(!self.volume.list().map_err(Error::of_file("list", self.volume.path()))?.is_empty())
    }
}

/// Changes the count of messages, which others may be changing too.
fn recount(control: &Control, more: u64, fewer: u64) {
    let change = |count: u64| Some((count + more).saturating_sub(fewer));
    let _ = control.word(Word::Messages).fetch_update(Relaxed, Relaxed, change);
}

/// One session's handle on the journal.
#[derive(Debug)]
pub(crate) struct Journal {
    shared: Arc<Shared>,
    log: Log,
}

impl Journal {
    pub fn open(shared: &Arc<Shared>) -> Result<Self> {
        let log = Log::open(Arc::clone(&shared.disk.volume), JOURNAL)?;
        Ok(Self { shared: Arc::clone(shared), log })
    }

    fn size(&self) -> u64 {
        self.log.end().saturating_sub(self.shared.control.word(Word::JournalStart).load(Relaxed))
    }

    fn messages(&self) -> u64 {
        self.shared.control.word(Word::Messages).load(Relaxed)
    }

    /// Writes a unit's record. From then on the unit is committed, even if its owner dies: the
    /// seat's words tell a rescuer where to look.
    pub fn write(&mut self, draft: &Draft, control: &Control, seat: u16) -> Result<()> {
        if draft.puts > 0 {
            self.make_room(draft.bytes.len() as u64 + draft.puts * GET_LEN, control)?;
        }
        self.log.roll_at(self.shared.disk.segment_len)?;
        let announce = |position| {
            control.check_current()?;
            control.note_record(seat, position, draft.unit);
            Ok::<_, Error>(())
        };
        self.log
            .append_after(&draft.bytes, announce)
            .inspect_err(|_| control.forget_record(seat))?;
        control.word(Word::Garbage).fetch_add(draft.garbage, Relaxed);
        recount(control, draft.puts, draft.gets);
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        Ok(self.log.sync()?)
    }

    /// Syncs what anybody has written.
    pub fn sync_all(shared: &Arc<Shared>) -> Result<()> {
        if shared.disk.exists()? { Self::open(shared)?.sync() } else { Ok(()) }
    }

    fn make_room(&mut self, len: u64, control: &Control) -> Result<()> {
        let needed = |this: &Self| {
            len + RESERVE + this.messages() * GET_LEN + MOST_COPY_ROOM.min(this.size() / 8)
        };
        let mut free = self.shared.disk.free_space()?;
        let is_suspect = control.word(Word::Damaged).load(Relaxed) != 0;
        if is_suspect || free < needed(self) && control.word(Word::Garbage).load(Relaxed) > 0 {
            self.compact(control)?;
            free = self.shared.disk.free_space()?;
        }
        if free >= needed(self) {
            return Ok(());
        }
        let (place, needed) = (self.shared.disk.volume.path().display(), needed(self));
        Err(Error::new(
            Reason::NoSpace,
            format_args!(
                "the disk of {place} has {free} bytes free, and {needed} are needed; free some, or \
                 get nearly all of the persistent messages"
            ),
        ))
    }

    /// Compacts once half of the journal is garbage, so that each byte is copied once on average.
    pub fn tidy(&mut self, control: &Control) {
        let garbage = control.word(Word::Garbage).load(Relaxed);
        if garbage >= self.shared.disk.segment_len.max(self.size() / 2) {
            // The commit before it stands. If the fault lasts, the next put reports it.
            let _ = self.compact(control);
        }
    }

    pub fn compact(&mut self, control: &Control) -> Result<()> {
        if !control.try_lock(Lock::Compaction)? {
            return Ok(());
        }
        control.word(Word::Garbage).store(0, Relaxed);
        let compacted = self.copy_survivors(control);
        let is_damaged = compacted.as_ref().is_err_and(|why| why.reason() == Reason::Unavailable);
        control.word(Word::Damaged).store(is_damaged.into(), Relaxed);
        control.unlock(Lock::Compaction)?;
        compacted
    }

    /// Surveys the records before `end`, and corrects the count of messages, which was `counted`
    /// at that point.
    fn survey<'a>(&self, end: u64, catalog: &'a Catalog, counted: u64) -> Result<Survey<'a>> {
        let survey = Survey::take(self.shared.disk.reader()?, end, catalog)?;
        recount(&self.shared.control, survey.messages(), counted);
        Ok(survey)
    }

    /// This writes nothing. A put that is retried on a full disk asks after every get, and a new
    /// segment each time would use up the room that is kept for gets.
    fn has_room_for_copies(&self) -> Result<bool> {
        let room = self.shared.disk.free_space()? / 2;
        if self.size() <= room {
            return Ok(true);
        }
        let (counted, catalog) = (self.messages(), self.shared.store.load()?);
        Ok(self.survey(self.log.end(), &catalog, counted)?.live_bytes() <= room)
    }

    /// Others go on committing meanwhile.
    fn copy_survivors(&mut self, control: &Control) -> Result<()> {
        control.check_current()?;
        self.log.refresh()?;
        if !self.has_room_for_copies()? {
            return Ok(());
        }
        self.log.roll_at(1)?;
        let counted = self.messages();
        let (start, catalog) = (self.log.segment_start(), self.shared.store.load()?);
        let mut survey = self.survey(start, &catalog, counted)?;
        let mut record = Vec::new();
        survey.visit(|Survivors { unit, queue, deadline, header, bodies }| {
            if record.is_empty() {
                Item::Copies { start }.write(&mut record);
            }
            let queue = queue_number(&queue.id).expect("it was found by its number");
            Item::Unit(unit).write(&mut record);
            Item::Run { queue, deadline, header }.write(&mut record);
            bodies.iter().for_each(|body| Item::Body(body).write(&mut record));
            if record.len() >= COPIES_LEN {
                self.log.roll_at(self.shared.disk.segment_len)?;
                self.log.append(&std::mem::take(&mut record))?;
            }
            Ok(())
        })?;
        // The number keeps later serial numbers above all that were ever used.
        Item::Unit(control.take_serials(1)).write(&mut record);
        Item::Checkpoint { start }.write(&mut record);
        self.log.append_after(&record, |_| control.check_current())?;
        self.log.sync()?;
        control.word(Word::JournalStart).store(start, Relaxed);
        let awaited = control.seats().filter_map(|seat| Some(control.record_of(seat)?.0));
        Ok(self.log.remove_before(awaited.fold(start, u64::min))?)
    }

    /// Whether a dead seat's unit reached the journal. If so, it is now on the disk.
    pub fn has_unit(shared: &Arc<Shared>, position: u64, unit: u64) -> Result<bool> {
        Self::open(shared)?.sync()?;
        let mut reader = shared.disk.reader()?;
        reader.seek(position)?;
        Ok(reader.advance()? && postcard::from_bytes(reader.record()) == Ok(Item::Unit(unit)))
    }

    /// Fills the rings from the journal, unless that was done since shared memory was made.
    pub fn restore(shared: &Arc<Shared>) -> Result<()> {
        let is_done = || shared.control.word(Word::Restored).load(Acquire) != 0;
        if is_done() {
            return Ok(());
        }
        let control = shared.control.reopen()?;
        let _alone = control.0.lock(Lock::Restoration.number())?;
        if !is_done() {
            // Forwarded messages are told apart by serial number, also those that are not stored.
            let next_serial = Self::fill_rings(shared)?.max(clock::nanos());
            control.word(Word::NextSerial).store(next_serial, Relaxed);
            control.word(Word::Restored).store(1, Release);
        }
        Ok(())
    }

    /// Nobody has a seat yet, so this borrows the first. Returns the next serial number.
    fn fill_rings(shared: &Arc<Shared>) -> Result<u64> {
        if !shared.disk.exists()? {
            return Ok(0);
        }
        // Any ring was left by somebody who was killed while doing this.
        shared.area.ids()?.iter().try_for_each(|id| shared.area.remove_ring(id, 0))?;
        let (mut journal, catalog) = (Self::open(shared)?, shared.store.load()?);
        journal.sync()?;
        let mut survey = journal.survey(u64::MAX, &catalog, journal.messages())?;
        let mut ports = std::collections::HashMap::new();
        survey.visit(|Survivors { queue, deadline, header, bodies, .. }| {
            if !ports.contains_key(&queue.id) {
                let ring = shared.area.ring(queue)?;
                ring.note(note::PERSISTENT).store(1, Release);
                ports.insert(queue.id.clone(), Port::new(ring, 0));
            }
            let port = ports.get_mut(&queue.id).expect("it was just added");
            port.put(header, bodies, deadline, u64::MAX).map_err(|refusal| match refusal {
                Refusal::NoSpace(cause) => Error::from(cause),
                Refusal::Full { .. } | Refusal::Sealed => deleted(&queue.name),
            })?;
            port.prepare(Outcome::Commit);
            port.apply(Outcome::Commit);
            Ok(())
        })?;
        shared.control.word(Word::JournalStart).store(survey.start(), Relaxed);
        let garbage = journal.size().saturating_sub(survey.live_bytes());
        shared.control.word(Word::Garbage).store(garbage, Relaxed);
        Ok(survey.next_serial())
    }
}
