//! A thread's use of a queue manager.

mod admin;
mod browse;
mod commit;
mod get;
mod handle;
mod index;
mod put;
mod request;
mod route;
mod seat;
mod transmit;
mod unit;
mod upkeep;
mod watcher;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use slab::Slab;
use tickwire_ring::queue::{Outcome, Place, Port};

pub(crate) use admin::Edit;
pub use admin::QueueStatus;
pub use browse::{Browser, Replay};
pub use get::Select;
use handle::Opened;
pub use handle::Queue;
use seat::Seat;
pub use unit::Unit;
pub(crate) use upkeep::LONGEST_SLEEP;
pub use watcher::Watcher;

use crate::area::note;
use crate::control::State;
use crate::error::Result;
use crate::journal::{Draft, Journal};
use crate::manager::Shared;
use crate::message::{Descriptor, Id, IdSource, Message};

/// The seat for the application's unit of work.
const MAIN: usize = 0;
/// The seat for what must be finished while that unit stays open: dropping expired messages,
/// undoing a refused put, moving a message to its backout queue.
const CHORES: usize = 1;

/// A session's way into one local queue.
#[derive(Debug)]
struct Lane {
    id: String,
    name: String,
    /// One for each seat.
    ports: [Port; 2],
    touched: [bool; 2],
    /// Copies that each seat's unit has failed to make. They count once their originals do.
    missed: [u64; 2],
    /// How many new segments the puts have begun since the indexes were tended.
    grew: usize,
    /// How many runs the unit had before the put that is under way.
    runs_before: usize,
    end_at_upkeep: Place,
    indexes: [index::Cache; 2],
}

/// One thread's connection to a [`QueueManager`](crate::QueueManager).
///
/// Each put or get on the session itself is committed before it returns. To process a message
/// before it leaves its queue, or to tie several steps together, [`begin`](Self::begin) a unit.
///
/// Dropping the session, or the death of its process, backs out what is not committed and
/// deletes its temporary queues. A child made by `fork` must not use its parent's session.
#[derive(Debug)]
pub struct Session {
    shared: Arc<Shared>,
    lanes: Slab<Lane>,
    lanes_by_id: HashMap<String, usize>,
    opened: Slab<Opened>,
    opened_by_name: HashMap<String, Queue>,
    ids: IdSource,
    /// When upkeep was last done, in milliseconds.
    upkept: u64,
    /// The lane of the current unit's latest get, and how many messages that gave.
    latest_get: (usize, usize),
    header: Vec<u8>,
    spare: Vec<u8>,
    /// Opened by the first commit of a persistent message.
    journal: Option<Journal>,
    draft: Draft,
    seats: [Seat; 2],
}

impl Session {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self> {
        Journal::restore(&shared)
            .map_err(|why| why.during("cannot restore the persistent messages"))?;
        let mut session = Self {
            lanes: Slab::new(),
            lanes_by_id: HashMap::new(),
            opened: Slab::new(),
            opened_by_name: HashMap::new(),
            ids: IdSource::new()?,
            upkept: 0,
            latest_get: (0, 0),
            header: Vec::new(),
            spare: Vec::new(),
            journal: None,
            draft: Draft::default(),
            seats: [Seat::take(&shared)?, Seat::take(&shared)?],
            shared,
        };
        session.sweep(true)?;
        Ok(session)
    }

    /// Begins a unit of work.
    #[inline]
    pub fn begin(&mut self) -> Unit<'_> {
        // Only a unit that was leaked leaves anything here, and it must not be committed.
        if !self.seats[MAIN].touched.is_empty() {
            self.back_out();
        }
        self.latest_get.1 = 0;
        Unit { session: self }
    }

    /// Puts a message, and returns its id.
    #[inline]
    pub fn put(&mut self, queue: Queue, body: &[u8]) -> Result<Id> {
        self.put_with(queue, &put::PLAIN, body)
    }

    /// Puts a message with a descriptor, and returns its id.
    #[inline]
    pub fn put_with(&mut self, queue: Queue, descriptor: &Descriptor, body: &[u8]) -> Result<Id> {
        self.committed(|unit| unit.put_with(queue, descriptor, body))
    }

    /// Puts all of the messages or none, at a fraction of the cost of single puts.
    #[inline]
    pub fn put_batch<B: AsRef<[u8]>>(&mut self, queue: Queue, bodies: &[B]) -> Result<()> {
        self.committed(|unit| unit.put_batch(queue, &put::PLAIN, bodies))
    }

    /// Removes the oldest message, waiting up to `wait` for one.
    ///
    /// The message has left its queue when this returns, so a crash then loses it. Use
    /// [`Unit::get`] for one that must be processed.
    pub fn take(&mut self, queue: Queue, wait: Duration) -> Result<Option<Message>> {
        self.committed(|unit| unit.get(queue, wait))
    }

    #[inline]
    fn committed<T>(&mut self, work: impl FnOnce(&mut Unit) -> Result<T>) -> Result<T> {
        let mut unit = self.begin();
        let done = work(&mut unit)?;
        unit.commit().map(|()| done)
    }

    #[inline]
    fn enter(&mut self, role: usize, lane: usize) -> &mut Lane {
        self.seats[role].enter(role, &mut self.lanes, lane)
    }

    /// Lets go of the last `count` claimed messages, as if they had never been claimed.
    fn unclaim(&mut self, lane: usize, count: usize) {
        let port = &mut self.lanes[lane].ports[MAIN];
        port.unclaim(count);
        self.seats[MAIN].wake(port.ring());
    }

    /// Ends a seat's unit of work, in all of its queues or in none.
    #[inline]
    fn settle(&mut self, role: usize, outcome: Outcome) {
        if !self.seats[role].touched.is_empty() {
            self.settle_touched(role, outcome);
        }
    }

    fn settle_touched(&mut self, role: usize, outcome: Outcome) {
        let seat = &mut self.seats[role];
        for &lane in &seat.touched {
            self.lanes[lane].ports[role].prepare(outcome);
        }
        seat.set(State::Decided(outcome));
        // Somebody may be waiting for what was put, and nobody for what was got.
        if self.lanes[seat.touched[0]].ports[role].runs() == 0 {
            seat.touched.rotate_left(1);
        }
        let mut grew = false;
        for position in 0..seat.touched.len() {
            let lane = &mut self.lanes[seat.touched[position]];
            if lane.ports[role].apply(outcome) {
                seat.wake(lane.ports[role].ring());
            }
            let missed = std::mem::take(&mut lane.missed[role]);
            if missed != 0 && outcome == Outcome::Commit {
                lane.ports[role].ring().note(note::MISSED_COPIES).fetch_add(missed, Relaxed);
            }
            lane.touched[role] = false;
            grew |= lane.grew != 0;
        }
        seat.touched.clear();
        seat.set(State::Idle);
        if grew && role == MAIN {
            self.tend_indexes();
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.settle(CHORES, Outcome::BackOut);
        self.settle(MAIN, Outcome::BackOut);
        for lane in self.lane_keys() {
            self.trim(lane, usize::MAX);
        }
    }
}
