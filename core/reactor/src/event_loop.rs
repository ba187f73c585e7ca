//! The event loop: gives endpoints their turns, and idles when none has work.

use crate::backend::{Backends, Traffic};
use crate::readiness::Readiness;
use crate::{Error, Idle, Idler, Result, Watch, now};
use std::cell::{Cell, RefCell};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;
use tickwire_protocol::Time;
use tickwire_stats::TurnMeter;

/// Something that an [`EventLoop`] drives. Work functions return a count, and never wait.
pub trait Endpoint {
    /// Sends what is waiting and runs the timers that are due.
    fn transmit(&mut self, now: Time) -> usize;

    /// Takes in what has arrived.
    fn receive(&mut self, now: Time) -> usize;

    /// The loop is about to sleep: arranges to be woken, and says when it must wake regardless.
    fn prepare_to_sleep(&mut self, now: Time) -> Time;
}

/// Drives any number of inline endpoints on the calling thread.
///
/// The loop does not own its endpoints: pass all of them to each [`poll`](Self::poll) or
/// [`wait`](Self::wait), and read their events afterwards. Create it, and them, on the thread that
/// will use them. Clones are the same loop.
#[derive(Clone, Debug)]
pub struct EventLoop(Rc<Shared>);

#[derive(Debug)]
struct Shared {
    readiness: Rc<Readiness>,
    backends: Backends,
    idler: Cell<Idler>,
    turns: RefCell<TurnMeter>,
}

impl EventLoop {
    /// A loop that idles as `idle` says.
    pub fn new(idle: Idle) -> Result<Self> {
        let readiness =
            Readiness::new(idle).map_err(|cause| Error::io("create an event loop", cause))?;
        let readiness = Rc::new(readiness);
        let backends = Backends::new(readiness.clone());
        let turns = TurnMeter::new(&format!("{idle:?}").to_lowercase()).into();
        Ok(Self(Rc::new(Shared { readiness, backends, turns, idler: Cell::new(Idler::new(idle)) })))
    }

    /// Pins the calling thread to a core, and makes a loop for it.
    pub fn pinned(idle: Idle, core: usize) -> Result<Self> {
        let is_pinned = core < libc::CPU_SETSIZE as usize
            && core_affinity::set_for_current(core_affinity::CoreId { id: core });
        if !is_pinned {
            let cause =
                std::io::Error::other("this process may not use that core; see `taskset -p`");
            return Err(Error::io(format!("pin the thread to core {core}"), cause));
        }
        Self::new(idle)
    }

    /// How the loop idles.
    pub fn idle(&self) -> Idle {
        self.0.readiness.idle()
    }

    /// One turn, with no waiting: sends, then receives. Returns how much work there was.
    #[inline]
    pub fn poll(&self, endpoints: &mut [&mut dyn Endpoint]) -> usize {
        let mut time = now();
        self.0.turns.borrow_mut().begin(time);
        let sent: usize = endpoints.iter_mut().map(|endpoint| endpoint.transmit(time)).sum();
        if sent > 0 {
            time = now();
        }
        self.0.readiness.refresh(time);
        sent + endpoints.iter_mut().map(|endpoint| endpoint.receive(time)).sum::<usize>()
    }

    /// Like [`poll`](Self::poll), but idles once if there is no work, for at most `timeout`.
    ///
    /// Read all events before calling it again: those left unread do not end the wait.
    #[inline]
    pub fn wait(&self, endpoints: &mut [&mut dyn Endpoint], timeout: Duration) -> usize {
        let work = self.poll(endpoints);
        let mut idler = if work > 0 { Idler::new(self.idle()) } else { self.0.idler.get() };
        let should_sleep = work == 0 && idler.should_sleep();
        self.0.idler.set(idler);
        if !should_sleep {
            return work;
        }
        let time = now();
        let deadline = self.prepare_to_sleep(endpoints, time).min(time + timeout);
        self.0.readiness.sleep(time, deadline);
        self.poll(endpoints)
    }

    /// Drives one endpoint until `check` gives a value, or `timeout` passes.
    pub fn run_until<E: Endpoint, T>(
        &self,
        endpoint: &mut E,
        timeout: Duration,
        mut check: impl FnMut(&mut E) -> Option<T>,
    ) -> Option<T> {
        let deadline = now() + timeout;
        self.poll(&mut [endpoint]);
        loop {
            let (found, left) = (check(endpoint), deadline - now());
            if found.is_some() || left.is_zero() {
                return found;
            }
            self.wait(&mut [endpoint], left.min(RECHECK));
        }
    }

    /// For running inside another loop: once [`poll`](Self::poll) has found no work, sleep for at
    /// most this long, or until the loop's descriptor is readable. Not for [`Idle::Spin`].
    pub fn timeout(&self, endpoints: &mut [&mut dyn Endpoint]) -> Option<Duration> {
        let time = now();
        let deadline = self.prepare_to_sleep(endpoints, time);
        (deadline != Time::NEVER).then(|| deadline - time)
    }

    fn prepare_to_sleep(&self, endpoints: &mut [&mut dyn Endpoint], now: Time) -> Time {
        self.0.turns.borrow_mut().end(now);
        let deadlines = endpoints.iter_mut().map(|endpoint| endpoint.prepare_to_sleep(now));
        deadlines.min().unwrap_or(Time::NEVER)
    }

    /// For endpoints: makes the loop wake when `fd` becomes readable.
    pub fn watch(&self, fd: BorrowedFd<'_>) -> Result<Watch> {
        self.0
            .readiness
            .watch(fd, Traffic::Control)
            .map_err(|cause| Error::io("watch a descriptor", cause))
    }

    pub(crate) fn backends(&self) -> &Backends {
        &self.0.backends
    }

    pub(crate) fn waker(&self) -> Result<mio::Waker> {
        self.0.readiness.waker().map_err(|cause| Error::io("create a wake-up", cause))
    }
}

/// A condition that is waited for may turn true with time alone, so it is checked this often.
pub(crate) const RECHECK: Duration = Duration::from_millis(5);

/// The descriptor is readable when the loop may have work.
impl AsRawFd for EventLoop {
    fn as_raw_fd(&self) -> RawFd {
        self.0.readiness.as_raw_fd()
    }
}
