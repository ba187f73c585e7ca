//! Waking an async task when a doorbell rings.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::Waker;
use std::time::Duration;
use tickwire_protocol::Time;
use tickwire_reactor::background::Remote;
use tickwire_reactor::{Background, Endpoint, Error, EventLoop, Result, Watch, now};

/// Has a background loop listen for a task. No thread is involved until a task first waits.
#[derive(Debug)]
pub struct Relay {
    background: Option<Background>,
    remote: Option<Remote<Listener>>,
}

impl Relay {
    /// A relay on `background`, or else on the shared loop.
    pub fn new(background: Option<&Background>) -> Self {
        Self { background: background.cloned(), remote: None }
    }

    /// Wakes the task when `doorbell` is readable or `limit` has passed.
    pub fn wake(&mut self, waker: &Waker, doorbell: BorrowedFd<'_>, limit: Duration) {
        // Short of threads or descriptors, the task still makes progress by polling.
        if limit.is_zero() || self.listen(waker.clone(), doorbell, now() + limit).is_err() {
            waker.wake_by_ref();
        }
    }

    fn listen(&mut self, waker: Waker, doorbell: BorrowedFd<'_>, deadline: Time) -> Result<()> {
        let doorbell =
            doorbell.try_clone_to_owned().map_err(|cause| Error::io("watch a doorbell", cause))?;
        let remote = match &self.remote {
            Some(remote) => remote,
            None => {
                let background = self.background.clone().map_or_else(Background::shared, Ok)?;
                self.remote.insert(Remote::open(&background, |event_loop| {
                    Ok(Listener { event_loop: event_loop.clone(), request: None })
                })?)
            }
        };
        remote.call(move |listener| {
            let watch = listener.event_loop.watch(doorbell.as_fd())?;
            // A watch starts as ready. If the doorbell has rung already, the loop will say so.
            watch.drained();
            listener.request = Some(Request { watch, _doorbell: doorbell, waker, deadline });
            Ok(())
        })
    }
}

#[derive(Debug)]
struct Listener {
    event_loop: EventLoop,
    request: Option<Request>,
}

#[derive(Debug)]
struct Request {
    watch: Watch,
    _doorbell: OwnedFd,
    waker: Waker,
    deadline: Time,
}

impl Endpoint for Listener {
    fn transmit(&mut self, _: Time) -> usize {
        0
    }

    fn receive(&mut self, now: Time) -> usize {
        let due =
            self.request.take_if(|request| request.watch.is_ready() || now >= request.deadline);
        due.map(|request| request.waker.wake()).is_some().into()
    }

    fn prepare_to_sleep(&mut self, _: Time) -> Time {
        self.request.as_ref().map_or(Time::NEVER, |request| request.deadline)
    }
}
