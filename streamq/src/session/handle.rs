//! Open queues, and what their names resolve to under the current definitions.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use tickwire_ring::queue::{MAX_BACKOUTS, Place, Port};

use super::route::Route;
use super::{Edit, Lane, MAIN, Session};
use crate::area::{deleted, owner};
use crate::catalog::object::{BOQNAME, BOTHRESH, DEFTYPE};
use crate::catalog::{Catalog, Kind, Object, Space, new_id};
use crate::error::{Error, Reason, Result};

/// A queue that a [`Session`] has opened. It follows changes to the definitions by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    pub(super) key: usize,
    stamp: u64,
}

/// What a get needs to know.
#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    pub lane: usize,
    /// The backout count at which a message goes to the backout queue, if there is one.
    pub threshold: Option<u16>,
}

/// Each side is resolved when it is first used, so that a getter makes no ring for a stream.
#[derive(Debug)]
pub(super) struct Opened {
    pub name: String,
    stamp: u64,
    generation: u64,
    pub route: Option<Route>,
    source: Option<Source>,
    pub backout_queue: String,
}

impl Session {
    /// Opens a queue or an alias. Opening a name again gives the same handle.
    ///
    /// Opening a model queue makes a new queue, whose [`name`](Self::name) others can use. With
    /// `DEFTYPE(TEMPDYN)` it goes away when this session closes it, ends or dies.
    pub fn open(&mut self, name: &str) -> Result<Queue> {
        let catalog = self.shared.catalog()?.1;
        let queue = self.shared.queue(&catalog, name)?;
        let name = match (queue.kind, queue.text(&DEFTYPE)) {
            (Kind::Model, "PERMDYN") => {
                let made = queue.instance(format!("DYN.{}", new_id()?), new_id()?);
                let (name, mut edit) = (made.name.clone(), Edit::begin(&self.shared)?);
                edit.define(made).map_err(|why| Error::new(Reason::WrongType, why))?;
                edit.save().map(|()| name)?
            }
            (Kind::Model, _) => self.make_temporary(&queue)?,
            _ => queue.name,
        };
        Ok(self.handle(name))
    }

    /// Opens a queue that holds or passes on messages, and refuses a model queue.
    pub fn open_existing(&mut self, name: &str) -> Result<Queue> {
        let catalog = self.shared.catalog()?.1;
        let queue = self.shared.queue(&catalog, name)?;
        if queue.kind == Kind::Model {
            catalog.local(&queue)?;
        }
        Ok(self.handle(queue.name))
    }

    /// Makes a queue that goes away when this session closes it, ends or dies.
    pub fn temporary_queue(&mut self) -> Result<Queue> {
        let catalog = self.shared.catalog()?.1;
        let name =
            self.make_temporary(catalog.require(Space::Queue, Kind::Model.default_name())?)?;
        Ok(self.handle(name))
    }

    fn make_temporary(&mut self, model: &Object) -> Result<String> {
        let seat = &self.seats[MAIN];
        seat.control.has_temporaries(seat.number).store(1, Release);
        Ok(self.shared.area.create_temporary(model, seat.number)?.name)
    }

    /// An open queue that reads this lane and has a backout queue.
    pub(super) fn guarded_reader(&self, lane: usize) -> Option<Queue> {
        let guards = |source: Source| source.lane == lane && source.threshold.is_some();
        let (key, opened) =
            self.opened.iter().find(|(_, opened)| opened.source.is_some_and(guards))?;
        Some(Queue { key, stamp: opened.stamp })
    }

    fn handle(&mut self, name: String) -> Queue {
        static STAMPS: AtomicU64 = AtomicU64::new(0);
        *self.opened_by_name.entry(name).or_insert_with_key(|name| {
            let (name, stamp) = (name.clone(), STAMPS.fetch_add(1, Relaxed));
            let backout_queue = String::new();
            let opened =
                Opened { name, stamp, generation: 0, route: None, source: None, backout_queue };
            Queue { key: self.opened.insert(opened), stamp }
        })
    }

    /// The name under which a queue was opened or made.
    pub fn name(&self, queue: Queue) -> Result<&str> {
        let opened = self.opened.get(queue.key).filter(|opened| opened.stamp == queue.stamp);
        opened.map(|opened| opened.name.as_str()).ok_or_else(bad_handle)
    }

    /// Lets go of a queue, and deletes it if it is a temporary queue of this session.
    pub fn close(&mut self, queue: Queue) -> Result<()> {
        self.name(queue)?;
        let name = self.opened.remove(queue.key).name;
        self.opened_by_name.remove(&name);
        self.drop_unused_lanes();
        let seat = self.seats[MAIN].number;
        match owner(&name) == Some(seat) {
            true => self.shared.area.remove_ring(&name, seat),
            false => Ok(()),
        }
    }

    /// The open queue, with nothing left in it that older definitions gave.
    #[inline]
    pub(super) fn current(&mut self, queue: Queue) -> Result<&mut Opened> {
        let generation = self.seats[MAIN].control.generation();
        let opened = self.opened.get_mut(queue.key).filter(|opened| opened.stamp == queue.stamp);
        let opened = opened.ok_or_else(bad_handle)?;
        if opened.generation != generation {
            (opened.generation, opened.route, opened.source) = (generation, None, None);
        }
        Ok(opened)
    }

    /// Runs `resolve` on the queue's definition until the definitions have stayed the same
    /// throughout. Otherwise it could make a new ring for a queue that has just been deleted.
    #[cold]
    pub(super) fn resolve<T>(
        &mut self,
        queue: Queue,
        mut resolve: impl FnMut(&mut Self, &Catalog, &Object) -> Result<T>,
    ) -> Result<T> {
        loop {
            let (generation, catalog) = self.shared.catalog()?;
            let name = self.name(queue)?;
            let object = self.shared.queue(&catalog, name).map_err(|_| deleted(name))?;
            let resolved = resolve(self, &catalog, &object);
            if self.current(queue)?.generation == generation {
                return resolved;
            }
        }
    }

    #[inline]
    pub(super) fn source(&mut self, queue: Queue) -> Result<Source> {
        match self.current(queue)?.source {
            Some(source) => Ok(source),
            None => self.resolve_source(queue),
        }
    }

    #[cold]
    fn resolve_source(&mut self, queue: Queue) -> Result<Source> {
        let resolved = self.resolve(queue, |session, catalog, object| {
            let local = catalog.source(object)?;
            let threshold = local.number(&BOTHRESH).min(MAX_BACKOUTS.into()) as u16;
            let threshold = local.given(&BOQNAME).and(Some(threshold)).filter(|&count| count != 0);
            // A server that dies is no fault of the messages, which must stay in order.
            let threshold = threshold.filter(|_| !local.is_transmission());
            Ok((Source { lane: session.lane(local)?, threshold }, local.text(&BOQNAME).to_owned()))
        });
        let opened = &mut self.opened[queue.key];
        let (source, backout_queue) =
            resolved.map_err(|why| why.during(format_args!("cannot get from {}", opened.name)))?;
        (opened.source, opened.backout_queue) = (Some(source), backout_queue);
        Ok(source)
    }

    /// The lane of a local queue, whose ring is made if this is its first use.
    pub(super) fn lane(&mut self, queue: &Object) -> Result<usize> {
        if let Some(&lane) = self.lanes_by_id.get(&queue.id) {
            return Ok(lane);
        }
        let ring = self.shared.area.ring(queue)?;
        let lane = self.lanes.insert(Lane {
            id: queue.id.clone(),
            name: queue.name.clone(),
            ports: self.seats.each_ref().map(|seat| Port::new(Arc::clone(&ring), seat.number)),
            touched: [false; 2],
            missed: [0; 2],
            grew: 0,
            runs_before: 0,
            end_at_upkeep: Place::START,
            indexes: Default::default(),
        });
        self.lanes_by_id.insert(queue.id.clone(), lane);
        Ok(lane)
    }

    pub(super) fn lane_keys(&self) -> Vec<usize> {
        self.lanes.iter().map(|(key, _)| key).collect()
    }

    /// Has the routes worked out again that lead to a deleted queue or could be better now, and
    /// unmaps the deleted queues.
    pub(super) fn forget_what_is_stale(&mut self) {
        let is_sealed = |lane: &Lane| lane.ports[MAIN].ring().sealed_by().is_some();
        let any_sealed = self.lanes.iter().any(|(_, lane)| is_sealed(lane));
        for (_, opened) in &mut self.opened {
            if any_sealed || opened.route.as_ref().is_some_and(|route| route.provisional) {
                (opened.route, opened.source) = (None, None);
            }
        }
        if any_sealed {
            self.retain_lanes(|_, lane| !is_sealed(lane));
        }
    }

    /// Unmaps the rings that no open queue leads to any more.
    pub(super) fn drop_unused_lanes(&mut self) {
        let mut used = HashSet::new();
        for (_, opened) in &self.opened {
            used.extend(opened.source.map(|source| source.lane));
            used.extend(opened.route.iter().flat_map(|route| &route.deliveries).map(|to| to.lane));
        }
        self.retain_lanes(|key, _| used.contains(&key));
    }

    fn retain_lanes(&mut self, is_needed: impl Fn(usize, &Lane) -> bool) {
        self.lanes.retain(|key, lane| {
            let keep = is_needed(key, lane) || lane.touched.contains(&true);
            if !keep {
                self.lanes_by_id.remove(&lane.id);
            }
            keep
        });
    }
}

fn bad_handle() -> Error {
    Error::new(
        Reason::BadHandle,
        "the queue was closed, or another session opened it; open it again",
    )
}
