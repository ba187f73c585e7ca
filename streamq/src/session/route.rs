//! Where the puts to one open queue go.

use super::Session;
use crate::catalog::object::{MAXDEPTH, MAXMSGL};
use crate::catalog::{Catalog, Object, Plan, Target};
use crate::clock;
use crate::error::Result;
use crate::message::Id;

pub(super) const NO_COPY: &str = "STRMQOS(MUSTDUP) needs a copy";

/// A [`Target`], ready for use.
#[derive(Debug)]
pub(super) struct Delivery {
    pub lane: usize,
    pub max_depth: u64,
    pub max_len: usize,
    pub longest_life: u64,
    pub subscription: Option<Id>,
    pub destination: Option<String>,
    /// Whether it gets a header of its own.
    pub is_special: bool,
    pub is_copy: bool,
    /// Whether a failure here fails the put.
    pub required: bool,
}

/// A [`Plan`], ready for use.
#[derive(Debug)]
pub(super) struct Route {
    /// Originals come before copies, and so become visible first.
    pub deliveries: Vec<Delivery>,
    /// Whether the definitions make every message persistent.
    pub is_persistent: bool,
    /// Best-effort copies that have nowhere to go under the current definitions.
    pub unreachable: u64,
    /// Whether one of those only lacks a ring, which it may be possible to make later.
    pub provisional: bool,
    /// The queue manager's user and name, which publications carry.
    pub publisher: (String, String),
}

impl Session {
    pub(super) fn route(&mut self, catalog: &Catalog, queue: &Object) -> Result<Route> {
        let Plan { originals, copies, must_duplicate } = catalog.plan(queue)?;
        let publisher = (catalog.user.clone(), catalog.name.clone());
        let is_persistent =
            originals.iter().chain(copies.iter().flatten()).any(|to| to.is_persistent);
        let mut route = Route {
            deliveries: Vec::new(),
            is_persistent,
            unreachable: 0,
            provisional: false,
            publisher,
        };
        for target in originals {
            route.deliveries.push(self.delivery(&target, false, true)?);
        }
        for target in copies {
            let is_defined = target.is_ok();
            match target.and_then(|target| self.delivery(&target, true, must_duplicate)) {
                Ok(delivery) => route.deliveries.push(delivery),
                Err(why) if must_duplicate => return Err(why.during(NO_COPY)),
                Err(_) => {
                    route.unreachable += 1;
                    route.provisional |= is_defined;
                }
            }
        }
        Ok(route)
    }

    fn delivery(&mut self, target: &Target, is_copy: bool, required: bool) -> Result<Delivery> {
        let lane = self.lane(&target.queue)?;
        // Upkeep may never have seen this queue, and a brief session would find it full for ever.
        self.drop_expired(lane, clock::nanos() / clock::NANOS_PER_MILLI);
        Ok(Delivery {
            lane,
            max_depth: target.queue.number(&MAXDEPTH),
            max_len: target.queue.number(&MAXMSGL) as usize,
            longest_life: target.longest_life,
            subscription: target.subscription,
            destination: target.destination.clone(),
            is_special: target.subscription.is_some() || target.destination.is_some(),
            is_copy,
            required,
        })
    }
}
