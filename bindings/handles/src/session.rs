//! A session with a queue manager, whose unit of work stays open between calls.

use crate::slot::Slot;
use crate::{Error, Result};
use self_cell::{MutBorrow, self_cell};
use slab::Slab;
use std::time::Duration;
use tickwire::streamq::{self, Descriptor, Id, Message, MessageRef, QueueManager, Select, Unit};

/// Runs an MQSC script on the queue manager in `directory`, which it makes if there is none.
/// Returns the answers as `tickwire mqsc` prints them.
pub fn mqsc(directory: &str, script: &str) -> Result<String> {
    let report = QueueManager::open_or_create(directory)?.mqsc(script)?;
    let answers = Vec::from_iter(report.responses.iter().map(ToString::to_string)).join("\n");
    match report.check() {
        Ok(()) => Ok(answers),
        Err(_) => Err(Error::Script(answers.into())),
    }
}

/// One thread's connection to a queue manager. Outside a unit of work, each call commits itself.
pub struct Session(Slot<State>);

struct State {
    /// Exactly one of these two has the session.
    idle: Option<Box<streamq::Session>>,
    working: Option<Working>,
    manager: QueueManager,
    queues: Slab<OpenQueue>,
    serial: u64,
}

struct OpenQueue {
    /// Its index under a serial number, so that a closed queue's number is never reused.
    number: u64,
    queue: streamq::Queue,
    name: String,
}

type OpenUnit<'a> = Option<Unit<'a>>;

self_cell!(
    /// A session, with the unit that borrows it.
    struct Working {
        owner: MutBorrow<Box<streamq::Session>>,
        #[not_covariant]
        dependent: OpenUnit,
    }
);

/// Which messages a get takes.
#[derive(Clone, Copy, Debug)]
pub struct Get {
    /// Any, or those with one id.
    pub select: Select,
    /// At most this many.
    pub limit: usize,
    /// How long to wait for the first.
    pub timeout: Duration,
}

impl Session {
    /// Connects to the queue manager in `directory`.
    pub fn open(directory: &str) -> Result<Self> {
        let manager = QueueManager::open(directory)?;
        let (idle, queues) = (Some(manager.session()?.into()), Slab::new());
        Ok(Self(Slot::new(State { idle, working: None, manager, queues, serial: 0 })))
    }

    /// Opens a queue and returns its number. Outside a unit, a model queue makes a new queue.
    pub fn open_queue(&self, name: &str) -> Result<u64> {
        let state = &mut *self.0.get()?;
        let (queue, name) = match &mut state.idle {
            Some(session) => {
                let queue = session.open(name)?;
                (queue, session.name(queue)?.into())
            }
            None => (state.step(|unit| unit.open(name))?, name.into()),
        };
        if let Some((_, open)) = state.queues.iter().find(|(_, open)| open.queue == queue) {
            return Ok(open.number);
        }
        state.serial += 1;
        let number = state.serial << 32 | state.queues.vacant_key() as u64;
        state.queues.insert(OpenQueue { number, queue, name });
        Ok(number)
    }

    /// The name under which a queue was opened or made.
    pub fn queue_name(&self, queue: u64) -> Result<String> {
        Ok(self.0.get()?.find(queue)?.name.clone())
    }

    /// Lets go of a queue, and deletes it if it is a temporary queue of this session.
    pub fn close_queue(&self, number: u64) -> Result<()> {
        let state = &mut *self.0.get()?;
        let queue = state.find(number)?.queue;
        state.idle.as_mut().ok_or_else(in_unit)?.close(queue)?;
        state.queues.remove(number as u32 as usize);
        Ok(())
    }

    /// How many messages a queue holds.
    pub fn depth(&self, queue: u64) -> Result<u64> {
        let state = self.0.get()?;
        Ok(state.manager.depth(&state.find(queue)?.name)?)
    }

    /// Puts a message, and returns its id.
    #[inline]
    pub fn put(&self, queue: u64, descriptor: Option<&Descriptor>, body: &[u8]) -> Result<Id> {
        let state = &mut *self.0.get()?;
        let queue = state.find(queue)?.queue;
        state.step(|unit| match descriptor {
            Some(descriptor) => unit.put_with(queue, descriptor, body),
            None => unit.put(queue, body),
        })
    }

    /// Lends messages to `handler` until it answers false, and returns how many it saw. The rest
    /// of the batch stays in the queue.
    #[inline]
    pub fn get(
        &self,
        queue: u64,
        get: Get,
        mut handler: impl FnMut(MessageRef<'_>) -> bool,
    ) -> Result<usize> {
        let state = &mut *self.0.get()?;
        let queue = state.find(queue)?.queue;
        state.step(|unit| {
            let (mut seen, mut wants_more) = (0, true);
            let got = unit.get_batch(queue, get.select, get.limit, get.timeout, |message| {
                if wants_more {
                    seen += 1;
                    wants_more = handler(message);
                }
            })?;
            unit.put_back(got - seen);
            Ok(seen)
        })
    }

    /// Shows `handler` copies of the messages until it answers false, and leaves them there.
    pub fn browse(&self, queue: u64, mut handler: impl FnMut(Message) -> bool) -> Result<()> {
        let state = &mut *self.0.get()?;
        let queue = state.find(queue)?.queue;
        for message in state.idle.as_mut().ok_or_else(in_unit)?.browse(queue, Select::Any)? {
            if !handler(message?) {
                break;
            }
        }
        Ok(())
    }

    /// Begins a unit of work.
    pub fn begin(&self) -> Result<()> {
        let state = &mut *self.0.get()?;
        let session = MutBorrow::new(state.idle.take().ok_or_else(in_unit)?);
        state.working = Some(Working::new(session, |session| Some(session.borrow_mut().begin())));
        Ok(())
    }

    /// Makes the unit's puts visible and removes the messages that it got, in one atomic step.
    pub fn commit(&self) -> Result<()> {
        self.0.get()?.end_unit(|unit| unit.commit())
    }

    /// Undoes the unit's puts and gets.
    pub fn back_out(&self) -> Result<()> {
        self.0.get()?.end_unit(|unit| {
            unit.back_out();
            Ok(())
        })
    }

    /// Backs out what is not committed, and deletes the session's temporary queues.
    pub fn close(&self) -> Result<()> {
        self.0.take().map(drop)
    }
}

impl State {
    #[inline]
    fn find(&self, number: u64) -> Result<&OpenQueue> {
        let open = self.queues.get(number as u32 as usize).filter(|open| open.number == number);
        open.ok_or_else(|| Error::misuse("that queue is not open: open it first"))
    }

    /// Takes a step in the open unit, or else in one of its own.
    #[inline]
    fn step<T>(&mut self, step: impl FnOnce(&mut Unit<'_>) -> streamq::Result<T>) -> Result<T> {
        if let Some(session) = &mut self.idle {
            let mut unit = session.begin();
            let outcome = step(&mut unit)?;
            unit.commit()?;
            return Ok(outcome);
        }
        let working = self.working.as_mut().ok_or_else(no_unit)?;
        working.with_dependent_mut(|_, unit| Ok(step(unit.as_mut().ok_or_else(no_unit)?)?))
    }

    fn end_unit(&mut self, end: fn(Unit<'_>) -> streamq::Result<()>) -> Result<()> {
        let mut working = self.working.take().ok_or_else(no_unit)?;
        let outcome = working.with_dependent_mut(|_, unit| unit.take().map_or(Ok(()), end));
        self.idle = Some(working.into_owner().into_inner());
        Ok(outcome?)
    }
}

fn in_unit() -> Error {
    Error::misuse("a unit of work is open: commit it or back it out first")
}

fn no_unit() -> Error {
    Error::misuse("no unit of work is open: begin one first")
}
