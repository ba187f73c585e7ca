//! Putting: the original, its streamed copies, and publications.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Release};

use slab::Slab;
use tickwire_ring::queue::{Outcome, Refusal, run_length};

use super::index::Key;
use super::route::{Delivery, NO_COPY, Route};
use super::seat::Seat;
use super::{CHORES, Lane, MAIN, Queue, Session};
use crate::area::{deleted, note, owner};
use crate::clock::{self, NANOS_PER_MILLI};
use crate::error::{Error, Reason, Result};
use crate::message::{Descriptor, Header, Id, IdSource};

pub(super) static PLAIN: Descriptor = Descriptor {
    message_id: None,
    correlation_id: None,
    expiry: None,
    reply_to: None,
    priority: 0,
    persistent: false,
    put_time: None,
    user: None,
    application: None,
    backout_count: 0,
    properties: BTreeMap::new(),
};

/// Exceptions that the library's own puts need.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Leave {
    /// A lane that has seen these messages already, and gets no copy of them.
    pub no_copy_to: Option<usize>,
    /// The put takes the place of a message that the unit holds, so that queue is never too full.
    pub replaces_held: bool,
}

/// One call's worth of messages on their way.
struct Put<'a> {
    lanes: &'a mut Slab<Lane>,
    seats: &'a mut [Seat; 2],
    ids: &'a mut IdSource,
    encoded: &'a mut Vec<u8>,
    route: &'a Route,
    role: usize,
    leave: Leave,
    /// The length of the longest body.
    longest: usize,
    /// In milliseconds, like `life`.
    now: u64,
    life: u64,
    missed: u64,
}

impl Session {
    /// Adds messages to a seat's unit and returns the first one's id, or else changes nothing.
    #[inline]
    pub(super) fn stage<B: AsRef<[u8]>>(
        &mut self,
        role: usize,
        queue: Queue,
        descriptor: &Descriptor,
        bodies: &[B],
        leave: Leave,
    ) -> Result<Id> {
        let now = clock::nanos();
        if role == MAIN {
            self.keep_up(now / NANOS_PER_MILLI)?;
        }
        self.current(queue)?;
        let staged = self.stage_at(now, role, queue, descriptor, bodies, leave);
        if role == MAIN {
            self.settle(CHORES, Outcome::BackOut);
        }
        staged.map_err(|why| {
            why.during(format_args!("cannot put to {}", self.opened[queue.key].name))
        })
    }

    #[inline]
    fn stage_at<B: AsRef<[u8]>>(
        &mut self,
        now: u64,
        role: usize,
        queue: Queue,
        descriptor: &Descriptor,
        bodies: &[B],
        leave: Leave,
    ) -> Result<Id> {
        let route = match &self.opened[queue.key].route {
            Some(route) => route,
            None => {
                let route = self.resolve(queue, Self::route)?;
                self.opened[queue.key].route.insert(route)
            }
        };
        let mut header =
            Header::new(self.ids.next(), now, &self.shared.user, &self.shared.application);
        header.describe(descriptor, &mut self.spare)?;
        header.persistent |= route.is_persistent;
        let life = descriptor.expiry.map(|life| life.as_nanos().div_ceil(NANOS_PER_MILLI.into()));
        let mut put = Put {
            lanes: &mut self.lanes,
            seats: &mut self.seats,
            ids: &mut self.ids,
            encoded: &mut self.header,
            route,
            role,
            leave,
            longest: bodies.iter().map(|body| body.as_ref().len()).max().unwrap_or(0),
            now: now / NANOS_PER_MILLI,
            life: life.map_or(u64::MAX, |life| life.try_into().unwrap_or(u64::MAX)),
            missed: route.unreachable * bodies.len() as u64,
        };
        put.check(bodies.len())?;
        if header.persistent {
            put.prepare_for_persistent()?;
        }
        put.deliver_all(header, bodies).inspect_err(|_| put.undo())?;
        Ok(header.message_id)
    }
}

impl<'a> Put<'a> {
    #[inline]
    fn deliveries(&self) -> impl Iterator<Item = &'a Delivery> + use<'a> {
        let spared = self.leave.no_copy_to;
        self.route.deliveries.iter().filter(move |to| !to.is_copy || Some(to.lane) != spared)
    }

    #[inline]
    fn max_depth(&self, to: &Delivery) -> u64 {
        let replaces = self.leave.replaces_held && self.lanes[to.lane].ports[MAIN].holds_any();
        if replaces && !to.is_copy { u64::MAX } else { to.max_depth }
    }

    /// Finds the usual refusals before anything is reserved, so that they leave no trace.
    #[inline]
    fn check(&mut self, count: usize) -> Result<()> {
        for to in self.deliveries() {
            let max_depth = self.max_depth(to);
            let lane = &mut self.lanes[to.lane];
            lane.runs_before = lane.ports[self.role].runs();
            if to.required && self.longest > to.max_len {
                return Err(self.too_big(to));
            }
            if to.required {
                let room = lane.ports[self.role].check_room(count, max_depth);
                room.map_err(|refusal| self.explain(to, refusal))?;
            }
        }
        Ok(())
    }

    fn prepare_for_persistent(&self) -> Result<()> {
        for Lane { id, name, ports, .. } in self.deliveries().map(|to| &self.lanes[to.lane]) {
            if owner(id).is_some() {
                let why = format!(
                    "{name} is temporary, and cannot hold a persistent message; use a defined queue"
                );
                return Err(Error::new(Reason::PersistentNotAllowed, why));
            }
            let note = ports[self.role].ring().note(note::PERSISTENT);
            if note.load(Acquire) == 0 {
                note.store(1, Release);
            }
        }
        Ok(())
    }

    #[inline]
    fn deliver_all<B: AsRef<[u8]>>(
        &mut self,
        mut header: Header<'a>,
        mut bodies: &[B],
    ) -> Result<()> {
        while let Some(run) = bodies.split_off(..run_length(bodies)).filter(|run| !run.is_empty()) {
            if header.persistent {
                header.serial = self.seats[self.role].control.take_serials(run.len());
            }
            header.encode(self.encoded);
            for to in self.deliveries() {
                let delivered = match (to.is_special, to.required) {
                    (false, true) => self.deliver(to, run),
                    _ => self.deliver_specially(to, header, run),
                };
                delivered.map_err(|refusal| self.explain(to, refusal))?;
            }
            if header.numbered && !bodies.is_empty() {
                header.message_id = self.ids.next();
            }
        }
        if let Some(first) = self.route.deliveries.first() {
            let source = &mut self.lanes[first.lane];
            source.missed[self.role] += self.missed;
            if header.correlation_id.is_some() {
                Key::Correlation.want(source.ports[self.role].ring());
            }
        }
        Ok(())
    }

    #[inline]
    fn deliver<B: AsRef<[u8]>>(&mut self, to: &Delivery, run: &[B]) -> Result<(), Refusal> {
        let life = if to.is_copy { to.longest_life } else { to.longest_life.min(self.life) };
        let max_depth = self.max_depth(to);
        let (role, deadline) = (self.role, self.now.saturating_add(life));
        self.seats[role].enter(role, self.lanes, to.lane);
        let is_plain_copy = to.is_copy && !to.is_special;
        let grew = match is_plain_copy
            .then(|| self.lanes.get2_mut(self.route.deliveries[0].lane, to.lane))
        {
            Some(Some((source, target))) if source.ports[role].can_duplicate(run.len()) => {
                target.ports[role].duplicate(&source.ports[role], deadline, max_depth)?
            }
            _ => self.lanes[to.lane].ports[role].put(self.encoded, run, deadline, max_depth)?,
        };
        if grew {
            self.lanes[to.lane].grew += 1;
        }
        Ok(())
    }

    /// Delivers a publication, a message for another queue manager, or a copy that may be missed.
    fn deliver_specially<B: AsRef<[u8]>>(
        &mut self,
        to: &'a Delivery,
        mut header: Header<'a>,
        run: &[B],
    ) -> Result<(), Refusal> {
        if to.subscription.is_some() {
            (header.message_id, header.numbered) = (self.ids.next(), true);
            header.correlation_id = to.subscription;
            header.user = self.route.publisher.0.as_bytes();
            header.application = self.route.publisher.1.as_bytes();
        }
        if to.is_special {
            // Two subscriptions may lead to one queue, where each message needs its own number.
            if header.persistent || to.destination.is_some() {
                header.serial = self.seats[self.role].control.take_serials(run.len());
            }
            header.destination = to.destination.as_ref().map_or(&[], String::as_bytes);
            header.encode(self.encoded);
        }
        if to.required {
            return self.deliver(to, run);
        }
        if self.longest <= to.max_len {
            return self.deliver_what_fits(to, run);
        }
        for (ordinal, body) in run.iter().enumerate() {
            header.only(ordinal as u8).encode(self.encoded);
            match body.as_ref().len() <= to.max_len {
                true => self.deliver_what_fits(to, &[body])?,
                false => self.missed += 1,
            }
        }
        Ok(())
    }

    #[inline]
    fn deliver_what_fits<B: AsRef<[u8]>>(
        &mut self,
        to: &Delivery,
        run: &[B],
    ) -> Result<(), Refusal> {
        let (mut fitting, before) = (run.len(), self.lanes[to.lane].ports[self.role].runs());
        while fitting > 0 {
            match self.deliver(to, &run[..fitting]) {
                Ok(()) => break,
                Err(Refusal::Full { room }) => fitting = room as usize,
                // There is no third seat that could back out just this run.
                Err(refusal) if self.role == CHORES => return Err(refusal),
                Err(_) => {
                    self.abandon(to.lane, before);
                    fitting = 0;
                }
            }
        }
        self.missed += (run.len() - fitting) as u64;
        Ok(())
    }

    /// Leaves a lane's latest runs to the other seat, which backs them out.
    #[cold]
    fn abandon(&mut self, lane: usize, keep: usize) {
        let [main, chores] = &mut self.seats[CHORES].enter(CHORES, self.lanes, lane).ports;
        main.hand_over_runs(keep, chores);
    }

    #[cold]
    fn undo(&mut self) {
        if self.role == MAIN {
            self.deliveries().for_each(|to| self.abandon(to.lane, self.lanes[to.lane].runs_before));
        }
    }

    #[cold]
    fn too_big(&self, to: &Delivery) -> Error {
        let (name, len, max) = (&self.lanes[to.lane].name, self.longest, to.max_len);
        let why =
            format!("{len} bytes are too many for {name}, which has MAXMSGL({max}); raise that");
        of_delivery(to, Error::new(Reason::TooBig, why))
    }

    #[cold]
    fn explain(&self, to: &Delivery, refusal: Refusal) -> Error {
        let (name, max) = (&self.lanes[to.lane].name, to.max_depth);
        let full = |state: &dyn std::fmt::Display| {
            let why =
                format!("{name} {state} at MAXDEPTH({max}); get messages from it, or raise that");
            Error::new(Reason::Full, why)
        };
        let error = match refusal {
            Refusal::Full { room: 0 } => full(&"is full"),
            Refusal::Full { room } => full(&format_args!("has room for only {room} more")),
            Refusal::Sealed => deleted(name),
            Refusal::NoSpace(cause) => cause.into(),
        };
        of_delivery(to, error)
    }
}

fn of_delivery(to: &Delivery, error: Error) -> Error {
    if to.is_copy { error.during(NO_COPY) } else { error }
}
