//! What a server needs of a session in order to move each message exactly once.

use std::collections::HashSet;
use std::sync::Arc;

use tickwire_ring::queue::{Place, Status};

use super::{MAIN, Queue, Session};
use crate::error::Result;
use crate::journal::Journal;
use crate::message::{MessageRef, Ticket};

impl Session {
    /// Removes the messages of a transmission queue that the far side turns out to have.
    ///
    /// False, with nothing done, while anybody holds one of its messages. That is usually a server
    /// that has just been killed, and going on without them would break the order.
    pub(crate) fn remove_delivered(
        &mut self,
        queue: Queue,
        tickets: &HashSet<Ticket>,
    ) -> Result<bool> {
        self.sweep(true)?;
        let lane = self.source(queue)?.lane;
        let (ring, unit) = (Arc::clone(self.lanes[lane].ports[MAIN].ring()), self.begin());
        let mut delivered = Vec::new();
        for (place, status) in ring.walk(Place::START) {
            if status == Status::Held {
                return Ok(false);
            }
            let message = ring.peek(place, false, &mut unit.session.spare)?.map(MessageRef);
            if message.is_some_and(|message| tickets.contains(&message.ticket())) {
                delivered.push(place);
            }
        }
        let port = &mut unit.session.enter(MAIN, lane).ports[MAIN];
        let has_all = delivered.into_iter().all(|place| port.claim_at(place).is_some());
        unit.commit()?;
        // The next batch replaces the receipt, so an earlier removal whose sync failed must be on
        // the disk by then.
        Journal::sync_all(&self.shared).map(|()| has_all)
    }

    /// Whether a unit of work, perhaps a dead one's, is still open on the queue of that name.
    pub(crate) fn is_busy(&mut self, name: &str) -> Result<bool> {
        self.sweep(true)?;
        let queue = self.shared.queue(&self.shared.catalog()?.1, name)?;
        self.has_uncommitted(&queue)
    }
}
