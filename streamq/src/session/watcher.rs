//! Getting through an event loop.

use std::ops::{Deref, DerefMut};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use tickwire_protocol::Time;
use tickwire_reactor::{Endpoint, EventLoop, Watch};
use tickwire_ring::Doorbell;
use tickwire_ring::queue::Ring;

use super::{LONGEST_SLEEP, MAIN, Queue, Session};
use crate::area::note;
use crate::clock;
use crate::error::{Error, Reason, Result};
use crate::manager::QueueManager;

/// A [`Session`] that an [`EventLoop`] drives, beside topics and connections.
///
/// The loop has work, and does not sleep, for as long as a watched queue has a message that can
/// be got or an error to give. So after each turn, get from those queues with a wait of zero.
#[derive(Debug)]
pub struct Watcher {
    _registration: Watch,
    bell: Doorbell,
    is_armed: bool,
    watched: Vec<Queue>,
    session: Session,
}

impl Watcher {
    /// Starts a session that can wake `event_loop`.
    pub fn open(event_loop: &EventLoop, manager: &QueueManager) -> Result<Self> {
        let session = manager.session()?;
        let bell = Doorbell::create(&session.shared.area.bell(session.seats[MAIN].number))?;
        let registration = event_loop.watch(bell.as_fd());
        let _registration = registration.map_err(|why| Error::new(Reason::Resource, why))?;
        Ok(Self { _registration, bell, is_armed: false, watched: Vec::new(), session })
    }

    /// Opens a queue like [`Session::open`], and watches it until it is closed.
    pub fn watch(&mut self, name: &str) -> Result<Queue> {
        let queue = self.session.open(name)?;
        self.session.source(queue)?;
        if !self.watched.contains(&queue) {
            self.watched.push(queue);
        }
        Ok(queue)
    }

    /// How many watched queues have a message or an error. `enlist` sees each one's ring first.
    #[inline]
    fn count_ready(&mut self, enlist: impl Fn(&Ring)) -> usize {
        let session = &mut self.session;
        let mut ready = usize::from(session.keep_up(clock::coarse_millis()).is_err());
        self.watched.retain(|&queue| {
            let is_open = session.name(queue).is_ok();
            ready += usize::from(
                is_open
                    && session.source(queue).ok().is_none_or(|source| {
                        let port = &mut session.lanes[source.lane].ports[MAIN];
                        enlist(port.ring());
                        port.has_ready()
                    }),
            );
            is_open
        });
        ready
    }
}

impl Endpoint for Watcher {
    fn transmit(&mut self, _: Time) -> usize {
        0
    }

    #[inline]
    fn receive(&mut self, _: Time) -> usize {
        if std::mem::take(&mut self.is_armed) {
            let seat = &self.session.seats[MAIN];
            self.bell.disarm(seat.control.bell(seat.number));
        }
        self.count_ready(|_| {})
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        let seat = &self.session.seats[MAIN];
        self.bell.arm(seat.control.bell(seat.number));
        self.is_armed = true;
        // A putter clears the bit before it rings, so one that is seen set here will still ring.
        let (word, bit) = (usize::from(seat.number) / 64, seat.number % 64);
        let enlist = |ring: &Ring| {
            for (index, bit) in [(note::WATCHERS + word, 1 << bit), (note::WATCHED, 1 << word)] {
                if ring.note(index).load(Relaxed) & bit == 0 {
                    ring.note(index).fetch_or(bit, SeqCst);
                }
            }
        };
        if self.count_ready(enlist) > 0 { now } else { now + LONGEST_SLEEP }
    }
}

impl Deref for Watcher {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for Watcher {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}
