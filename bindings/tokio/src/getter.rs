//! Waiting for the messages of a queue manager.

use crate::blocking::poll_fairly;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;
use tickwire_protocol::Time;
use tickwire_reactor::background::Remote;
use tickwire_reactor::{Background, Endpoint, Error};
use tickwire_streamq::{Message, Queue, QueueManager, Result, Session, Unit, Watcher};

/// Gets from one queue of a [`Session`] without blocking. Puts never wait, so they need no help.
#[derive(Debug)]
pub struct Getter {
    queue: Queue,
    lookout: Remote<Lookout>,
}

/// Watches the queue from a background loop, for as long as a task waits.
#[derive(Debug)]
struct Lookout {
    watcher: Result<Watcher>,
    waker: Option<Waker>,
}

impl Getter {
    /// A getter for `queue`, which `session` has opened on `manager`.
    pub fn open(manager: &QueueManager, session: &Session, queue: Queue) -> Result<Self> {
        let (manager, name) = (manager.clone(), session.name(queue)?.to_owned());
        let lookout = Background::shared().and_then(|background| {
            Remote::open(&background, move |event_loop| {
                let watcher = Watcher::open(event_loop, &manager)
                    .and_then(|mut watcher| watcher.watch(&name).map(|_| watcher));
                Ok::<_, Error>(Lookout { watcher, waker: None })
            })
        });
        let lookout = lookout.map_err(std::io::Error::other)?;
        lookout.call(|lookout| lookout.watcher.as_ref().map(drop).map_err(Clone::clone))?;
        Ok(Self { queue, lookout })
    }

    /// Waits for the oldest message, and gets it in `unit`, so that it stays in its queue until the
    /// unit is committed.
    pub async fn get(&mut self, unit: &mut Unit<'_>) -> Result<Message> {
        poll_fn(|context| {
            poll_fairly(context, |context| {
                if let Some(outcome) = unit.get(self.queue, Duration::ZERO).transpose() {
                    return Poll::Ready(outcome);
                }
                let waker = context.waker().clone();
                self.lookout.call(|lookout| lookout.waker = Some(waker));
                Poll::Pending
            })
        })
        .await
    }
}

impl Lookout {
    fn on_duty(&mut self) -> Option<&mut Watcher> {
        self.watcher.as_mut().ok().filter(|_| self.waker.is_some())
    }
}

impl Endpoint for Lookout {
    fn transmit(&mut self, _: Time) -> usize {
        0
    }

    fn receive(&mut self, now: Time) -> usize {
        let is_ready = self.on_duty().is_some_and(|watcher| watcher.receive(now) > 0);
        self.waker.take_if(|_| is_ready).map(Waker::wake).is_some().into()
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        self.on_duty().map_or(Time::NEVER, |watcher| watcher.prepare_to_sleep(now))
    }
}
