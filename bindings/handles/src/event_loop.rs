//! The loop that endpoints are opened on.

use crate::slot::Slot;
use crate::{Error, Result};
use std::cell::RefCell;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::time::{Duration, Instant};
use tickwire::{Background, Endpoint, EventLoop, Idle};
use tickwire_protocol::Time;

/// A condition that is waited for may turn true with time alone, so it is checked this often.
const RECHECK: Duration = Duration::from_millis(5);

/// An event loop. It lives on for as long as any endpoint that was opened on it.
#[derive(Clone, Debug)]
pub enum Loop {
    /// The application polls it. It and its endpoints stay on the thread that made it.
    Inline(Rc<Driver>),
    /// It has a thread of its own. Its endpoints share no `Rc`, so each may change threads.
    Background(Background),
}

/// An inline loop that knows its endpoints.
pub struct Driver {
    pub(crate) event_loop: EventLoop,
    members: RefCell<Members>,
}

impl Loop {
    /// An inline loop. With a `core`, the calling thread is pinned to it.
    pub fn inline(idle: Idle, core: Option<usize>) -> Result<Self> {
        let event_loop =
            core.map_or_else(|| EventLoop::new(idle), |core| EventLoop::pinned(idle, core))?;
        Ok(Self::Inline(Rc::new(Driver { event_loop, members: RefCell::default() })))
    }

    /// A loop on a thread of its own, which is pinned to `core` if one is given.
    pub fn background(idle: Idle, core: Option<usize>) -> Result<Self> {
        Ok(Self::Background(Background::start(idle, core)?))
    }

    /// Gives every endpoint a turn, idling once for at most `timeout` if none has work.
    #[inline]
    pub fn poll(&self, timeout: Duration) -> Result<usize> {
        Ok(self.driver()?.poll(timeout))
    }

    /// The descriptor that is readable when the loop may have work.
    pub fn descriptor(&self) -> Result<RawFd> {
        Ok(self.driver()?.event_loop.as_raw_fd())
    }

    /// How long an outer loop may sleep, once a poll has found no work.
    pub fn prepare_to_sleep(&self) -> Result<Option<Duration>> {
        let driver = self.driver()?;
        Ok(driver.event_loop.timeout(&mut [&mut *driver.members.borrow_mut()]))
    }

    #[inline]
    fn driver(&self) -> Result<&Driver> {
        match self {
            Self::Inline(driver) => Ok(driver),
            Self::Background(_) => Err(Error::misuse("a background loop polls itself")),
        }
    }

    /// Puts an endpoint into a slot, which an inline loop drives from now on.
    pub(crate) fn host<T: Driven + 'static>(&self, endpoint: T) -> Rc<Slot<T>> {
        let slot = Rc::new(Slot::new(endpoint));
        if let Self::Inline(driver) = self {
            let Members(members) = &mut *driver.members.borrow_mut();
            members.retain(|member| !member.is_closed());
            members.push(slot.clone());
        }
        slot
    }

    /// Repeats `attempt` while it would block, and drives an inline loop in between. A background
    /// endpoint does its own waiting, so it has one attempt.
    #[inline(always)]
    pub(crate) fn retry<T>(
        &self,
        timeout: Duration,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        match (attempt(), self) {
            (Err(Error::WouldBlock), Self::Inline(driver)) if !timeout.is_zero() => {
                driver.retry(timeout, attempt)
            }
            (outcome, _) => outcome,
        }
    }

    /// Like [`retry`](Self::retry), until `is_done`. Returns whether it was.
    #[inline]
    pub(crate) fn wait_until(
        &self,
        timeout: Duration,
        mut is_done: impl FnMut() -> Result<bool>,
    ) -> Result<bool> {
        match self.retry(timeout, || if is_done()? { Ok(()) } else { Err(Error::WouldBlock) }) {
            Err(Error::WouldBlock) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}

impl Driver {
    #[inline]
    fn poll(&self, timeout: Duration) -> usize {
        let members: &mut dyn Endpoint = &mut *self.members.borrow_mut();
        if timeout.is_zero() {
            self.event_loop.poll(&mut [members])
        } else {
            self.event_loop.wait(&mut [members], timeout)
        }
    }

    #[cold]
    fn retry<T>(&self, timeout: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let (start, mut left) = (Instant::now(), timeout);
        loop {
            self.poll(left.min(RECHECK));
            match attempt() {
                Err(Error::WouldBlock) if !left.is_zero() => {}
                outcome => return outcome,
            }
            left = timeout.saturating_sub(start.elapsed());
        }
    }
}

impl std::fmt::Debug for Driver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.event_loop.fmt(f)
    }
}

/// Either side of an endpoint.
pub(crate) trait Driven {
    /// The inline side.
    fn endpoint(&mut self) -> Option<&mut dyn Endpoint>;
}

type Turn<'a> = &'a mut dyn FnMut(&mut dyn Endpoint);

trait Member {
    /// An endpoint that is in its handler, or has a claim open, misses the turn.
    fn take_turn(&self, turn: Turn<'_>);
    fn is_closed(&self) -> bool;
}

impl<T: Driven> Member for Slot<T> {
    #[inline]
    fn take_turn(&self, turn: Turn<'_>) {
        if let Some(endpoint) = self.available().as_deref_mut().and_then(T::endpoint) {
            turn(endpoint);
        }
    }

    fn is_closed(&self) -> bool {
        Slot::is_closed(self)
    }
}

/// All of a loop's endpoints, as one.
#[derive(Default)]
struct Members(Vec<Rc<dyn Member>>);

impl Members {
    #[inline(always)]
    fn each(&self, mut turn: impl FnMut(&mut dyn Endpoint)) {
        self.0.iter().for_each(|member| member.take_turn(&mut turn));
    }
}

impl Endpoint for Members {
    fn transmit(&mut self, now: Time) -> usize {
        let mut work = 0;
        self.each(|endpoint| work += endpoint.transmit(now));
        work
    }

    fn receive(&mut self, now: Time) -> usize {
        let mut work = 0;
        self.each(|endpoint| work += endpoint.receive(now));
        work
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        let mut deadline = Time::NEVER;
        self.each(|endpoint| deadline = deadline.min(endpoint.prepare_to_sleep(now)));
        deadline
    }
}
