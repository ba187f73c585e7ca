//! Reading a queue without changing it, and putting its messages somewhere again.

use std::sync::Arc;
use std::time::SystemTime;

use tickwire_ring::queue::{Place, Ring, Status};

use super::put::Leave;
use super::{MAIN, Queue, Select, Session, Unit};
use crate::area::deleted;
use crate::clock;
use crate::error::Result;
use crate::message::{Message, MessageRef};

/// How many messages a replay commits at a time.
const REPLAY_UNIT: u64 = 256;

/// Copies of the messages that a get could take, oldest first. It ends where the queue ended when
/// browsing began, and leaves out what others get in the meantime.
#[derive(Debug)]
pub struct Browser {
    ring: Arc<Ring>,
    select: Select,
    place: Place,
    end: Place,
    scratch: Vec<u8>,
}

impl Browser {
    fn next_with_place(&mut self) -> Result<Option<(Place, Message)>> {
        let now = clock::coarse_millis();
        let mut walk = self.ring.walk(self.place);
        while let Some((place, status)) = walk.next().filter(|(place, _)| *place < self.end) {
            self.place = walk.place();
            if status == Status::Ready
                && let Some(record) = self.ring.peek(place, true, &mut self.scratch)?
                && record.claim.deadline > now
                && self.select.matches(&MessageRef(record))
            {
                return Ok(Some((place, MessageRef(record).to_message())));
            }
        }
        Ok(None)
    }
}

impl Iterator for Browser {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_with_place().map(|next| next.map(|(_, message)| message)).transpose()
    }
}

/// Which messages a [replay](Session::replay) takes. By default it copies all of them.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    /// Removes each message from the queue that it came from, in the same unit as its put.
    pub remove: bool,
    /// Only those with this id.
    pub select: Select,
    /// Only those that were put at this time or later.
    pub since: Option<SystemTime>,
    /// Only those that were put before this time.
    pub until: Option<SystemTime>,
    /// Only the first so many of those.
    pub count: Option<u64>,
}

impl Replay {
    fn covers(&self, message: &Message) -> bool {
        let time = message.descriptor.put_time;
        time >= self.since && (self.until.is_none() || time < self.until)
    }
}

impl Session {
    /// Reads a queue's messages and leaves them there.
    pub fn browse(&mut self, queue: Queue, select: Select) -> Result<Browser> {
        self.keep_up(clock::coarse_millis())?;
        let lane = self.source(queue)?.lane;
        let ring = Arc::clone(self.lanes[lane].ports[MAIN].ring());
        Ok(Browser { select, place: Place::START, end: ring.end(), ring, scratch: Vec::new() })
    }

    /// Puts messages of `from` on `to` with their descriptors, in order, and returns how many.
    ///
    /// It takes only what `from` held at the start. If `to` streams into `from`, the replayed
    /// messages are not streamed there a second time. After a refusal, the messages before it
    /// stay replayed, and the error says how many they are.
    pub fn replay(&mut self, from: Queue, to: Queue, replay: &Replay) -> Result<u64> {
        let mut browser = self.browse(from, replay.select)?;
        let mut done = 0;
        loop {
            let goal = (done + REPLAY_UNIT).min(replay.count.unwrap_or(u64::MAX));
            let mut unit = self.begin();
            let mut more = Ok(done < goal);
            while done < goal && more == Ok(true) {
                more = unit.replay_next(&mut browser, from, to, replay);
                done += u64::from(more == Ok(true));
            }
            unit.commit()?;
            if !more.map_err(|why| why.during(format_args!("replayed {done}, then stopped")))? {
                return Ok(done);
            }
        }
    }
}

impl Unit<'_> {
    fn replay_next(
        &mut self,
        browser: &mut Browser,
        from: Queue,
        to: Queue,
        replay: &Replay,
    ) -> Result<bool> {
        let session = &mut *self.session;
        let lane = session.source(from)?.lane;
        if !Arc::ptr_eq(session.lanes[lane].ports[MAIN].ring(), &browser.ring) {
            return Err(deleted(session.name(from)?));
        }
        while let Some((place, message)) = browser.next_with_place()? {
            if !replay.covers(&message)
                || replay.remove && session.enter(MAIN, lane).ports[MAIN].claim_at(place).is_none()
            {
                continue;
            }
            let leave = Leave { no_copy_to: Some(lane), replaces_held: true };
            let staged = session.stage(MAIN, to, &message.descriptor, &[message.body], leave);
            if staged.is_err() && replay.remove {
                session.unclaim(lane, 1);
            }
            return staged.map(|_| true);
        }
        Ok(false)
    }
}
