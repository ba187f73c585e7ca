//! What an operator does: look at a queue, clear it, and change the definitions.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tickwire_ring::queue::{Place, Status};

use super::seat::Seat;
use super::{MAIN, Session, Unit};
use crate::area::note;
use crate::catalog::{Catalog, Kind, Object};
use crate::clock;
use crate::control::State;
use crate::error::{Error, Reason, Result};
use crate::journal::Journal;
use crate::manager::Shared;

/// The state of a local queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Its messages, counting those in unfinished units of work. MQSC shows it as `CURDEPTH`.
    pub depth: u64,
    /// Copies of its messages that `STRMQOS(BESTEF)` could not make. MQSC shows it as `STRMMISS`.
    pub missed_copies: u64,
    /// Puts since its shared memory was made, counting those that were backed out.
    pub puts: u64,
}

impl Session {
    /// Visits a queue's lane, with no expired message in it, unless the queue was never used.
    fn inspect<T: Default>(
        &mut self,
        queue: &Object,
        visit: impl FnOnce(&mut Self, usize) -> Result<T>,
    ) -> Result<T> {
        let Some(_mapped) = self.shared.area.existing_ring(&queue.id)? else {
            return Ok(T::default());
        };
        let lane = self.lane(queue)?;
        self.drop_expired(lane, clock::nanos() / clock::NANOS_PER_MILLI);
        let result = visit(self, lane);
        self.trim(lane, usize::MAX);
        self.drop_unused_lanes();
        result
    }

    pub(crate) fn status_of(&mut self, queue: &Object) -> Result<QueueStatus> {
        self.inspect(queue, |session, lane| {
            let ring = session.lanes[lane].ports[MAIN].ring();
            let missed_copies = ring.note(note::MISSED_COPIES).load(Relaxed);
            Ok(QueueStatus { depth: ring.depth(), missed_copies, puts: ring.total() })
        })
    }

    /// Whether a unit of work has put or got one of the queue's messages, and not ended.
    pub(crate) fn has_uncommitted(&mut self, queue: &Object) -> Result<bool> {
        self.inspect(queue, |session, lane| {
            let ring = session.lanes[lane].ports[MAIN].ring();
            let (end, mut walk) = (ring.end(), ring.walk(Place::START));
            Ok(walk.any(|(_, status)| status != Status::Ready) || walk.place() < end)
        })
    }

    /// Removes the messages that are ready now, and returns how many.
    pub(crate) fn clear(&mut self, queue: &Object) -> Result<usize> {
        self.inspect(queue, |session, lane| {
            let port = &mut session.enter(MAIN, lane).ports[MAIN];
            let ring = Arc::clone(port.ring());
            let cleared =
                ring.walk(Place::START).filter_map(|(place, _)| port.claim_at(place)).count();
            Unit { session }.commit().map(|()| cleared)
        })
    }
}

/// Changes to the definitions, which others see together once they are saved.
#[derive(Debug)]
pub(crate) struct Edit {
    pub catalog: Catalog,
    shared: Arc<Shared>,
    /// Sealed rings, to be removed when their queues are gone from the saved definitions.
    doomed: Vec<String>,
    changed: bool,
    /// Whether persistent messages go with those rings.
    has_purged: bool,
    /// Whoever clears this seat, if the edit is dropped or killed, unseals or removes those rings.
    seat: Seat,
    _lock: File,
}

impl Edit {
    /// Waits for other editors.
    pub fn begin(shared: &Arc<Shared>) -> Result<Self> {
        let _lock = shared.store.lock()?;
        let (catalog, seat) = (shared.store.load()?, Seat::take(shared)?);
        Ok(Self {
            catalog,
            shared: Arc::clone(shared),
            doomed: Vec::new(),
            changed: false,
            has_purged: false,
            seat,
            _lock,
        })
    }

    pub fn define(&mut self, object: Object) -> Result<(), String> {
        self.catalog.define(object).inspect(|()| self.changed = true)
    }

    pub fn set_dead_letter_queue(&mut self, name: String) {
        (self.catalog.dead_letter_queue, self.changed) = (name, true);
    }

    /// Deletes an object. A local queue must be empty, unless `purge`.
    pub fn delete(&mut self, object: &Object, purge: bool) -> Result<()> {
        if object.kind == Kind::Local {
            self.seal(object, purge)?;
        }
        self.catalog.remove(object.kind.space(), &object.name);
        self.changed = true;
        Ok(())
    }

    fn seal(&mut self, queue: &Object, purge: bool) -> Result<()> {
        let ring = self.shared.area.ring(queue)?;
        let refuse_if_needed = || match ring.depth() {
            depth if depth > 0 && !purge => Err(Error::new(
                Reason::NotEmpty,
                format_args!(
                    "{} has CURDEPTH({depth}); add PURGE to delete its messages too",
                    queue.name
                ),
            )),
            _ => Ok(()),
        };
        refuse_if_needed()?;
        self.seat.set(State::Working);
        // Only a depth that is read after the seal shows every put that has been accepted.
        ring.seal(self.seat.number);
        refuse_if_needed().inspect_err(|_| ring.unseal())?;
        if ring.depth() > 0 && ring.note(note::PERSISTENT).load(Relaxed) != 0 {
            self.has_purged = true;
        }
        self.doomed.push(queue.id.clone());
        Ok(())
    }

    pub fn save(self) -> Result<()> {
        if self.changed {
            self.seat.set(State::Working);
            self.shared.store.save(&self.catalog)?;
            self.shared.control.announce_change();
        }
        self.doomed.iter().try_for_each(|id| self.shared.area.remove_ring(id, self.seat.number))?;
        self.seat.set(State::Idle);
        if self.has_purged {
            // The queues are gone either way. If this fails, the next compaction frees their room.
            let _ = Journal::open(&self.shared).and_then(|mut it| it.compact(&self.seat.control));
        }
        Ok(())
    }
}
