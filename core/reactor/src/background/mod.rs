//! An event loop on a thread of its own, and the rings through which handles reach it.
//!
//! Messages go out through an [`Outlet`] and come in through an [`Inlet`]. Everything rare, such
//! as reading counters or closing, is a closure that a [`Remote`] runs on the loop's thread.

mod bell;
mod inlet;
mod outlet;
mod remote;

pub use bell::{Bell, block_on};
pub use inlet::{Arrival, Feed, Inlet, inlet};
pub use outlet::{Drain, Outlet, outlet};
pub use remote::Remote;

use crate::{Endpoint, Error, EventLoop, Idle, Result};
use remote::Task;
use std::cell::RefCell;
use std::sync::{Arc, Weak, mpsc};
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tickwire_protocol::Time;

type Build = Box<dyn FnOnce(&EventLoop) -> Option<Box<dyn Task>> + Send>;

/// An event loop on a thread of its own, which repairs and answers while the application is busy.
///
/// The thread ends when the last clone, and the last handle opened on it, is dropped.
#[derive(Clone, Debug)]
pub struct Background(Arc<Thread>);

#[derive(Debug)]
struct Thread {
    idle: Idle,
    bell: Arc<Bell>,
    /// Dropping this tells the loop to end.
    builds: Option<mpsc::Sender<Build>>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Starts a loop, pinned to `core` if one is given. Its handles wait as it idles.
    pub fn start(idle: Idle, core: Option<usize>) -> Result<Self> {
        let bell = Arc::new(Bell::default());
        let (builds, build_queue) = mpsc::channel();
        let (started, outcome) = mpsc::sync_channel(1);
        let tasks_bell = bell.clone();
        let run = move || match Tasks::new(idle, core, tasks_bell, build_queue) {
            Ok(tasks) => {
                drop(started);
                tasks.run();
            }
            Err(error) => drop(started.send(error)),
        };
        let thread = thread::Builder::new().name("tickwire".into()).spawn(run);
        let thread = thread.map_err(|cause| Error::io("start the background thread", cause))?;
        let background =
            Self(Arc::new(Thread { idle, bell, builds: Some(builds), thread: Some(thread) }));
        outcome.recv().map_or(Ok(background), Err)
    }

    /// The blocking, unpinned loop that handles use unless they are given another.
    ///
    /// There is one for each thread that opens handles, so it has that thread's network namespace
    /// and its choice of cores.
    pub fn shared() -> Result<Self> {
        thread_local! {
            static SHARED: RefCell<Weak<Thread>> = const { RefCell::new(Weak::new()) };
        }
        if let Some(running) = SHARED.with_borrow(Weak::upgrade) {
            return Ok(Self(running));
        }
        Self::start(Idle::Block, None).inspect(|started| SHARED.set(Arc::downgrade(&started.0)))
    }

    /// How the loop idles.
    pub fn idle(&self) -> Idle {
        self.0.idle
    }

    /// Makes sure that the loop sees what was just written for it.
    #[inline]
    fn ring(&self) {
        if self.0.idle != Idle::Spin {
            self.0.bell.ring();
        }
    }

    fn submit(&self, build: Build) {
        // If the loop has panicked, the caller learns it from the answer that never comes.
        let _ = self.0.builds.as_ref().map(|builds| builds.send(build));
        self.ring();
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.builds = None;
        self.bell.ring();
        // A panic there has been reported already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// All that a background loop runs, as one endpoint.
struct Tasks {
    event_loop: EventLoop,
    bell: Arc<Bell>,
    waker: Waker,
    builds: mpsc::Receiver<Build>,
    tasks: Vec<Box<dyn Task>>,
    is_wanted: bool,
}

impl Tasks {
    fn new(
        idle: Idle,
        core: Option<usize>,
        bell: Arc<Bell>,
        builds: mpsc::Receiver<Build>,
    ) -> Result<Self> {
        let event_loop =
            core.map_or_else(|| EventLoop::new(idle), |core| EventLoop::pinned(idle, core))?;
        let waker = Arc::new(WakeLoop(event_loop.waker()?)).into();
        Ok(Self { event_loop, bell, waker, builds, tasks: Vec::new(), is_wanted: true })
    }

    fn run(mut self) {
        let event_loop = self.event_loop.clone();
        while self.is_wanted {
            event_loop.wait(&mut [&mut self], Duration::MAX);
        }
    }

    /// Starts new tasks, serves calls, and drops the tasks whose handles are gone.
    fn serve(&mut self, now: Time) -> usize {
        let mut work = 0;
        self.tasks.retain_mut(|task| task.serve_calls(now).map(|calls| work += calls).is_some());
        match self.builds.try_recv() {
            Ok(build) => self.tasks.extend(build(&self.event_loop)),
            Err(mpsc::TryRecvError::Disconnected) => self.is_wanted = false,
            Err(mpsc::TryRecvError::Empty) => return work,
        }
        work + 1
    }
}

impl Endpoint for Tasks {
    fn transmit(&mut self, now: Time) -> usize {
        self.bell.disarm();
        self.tasks.iter_mut().map(|task| task.transmit(now)).sum()
    }

    fn receive(&mut self, now: Time) -> usize {
        self.tasks.iter_mut().map(|task| task.receive(now)).sum::<usize>() + self.serve(now)
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        self.bell.arm(&self.waker);
        if self.serve(now) > 0 {
            return now;
        }
        self.tasks.iter_mut().map(|task| task.prepare_to_sleep(now)).min().unwrap_or(Time::NEVER)
    }
}

struct WakeLoop(mio::Waker);

impl Wake for WakeLoop {
    fn wake(self: Arc<Self>) {
        self.0.wake().expect("an open eventfd takes a write");
    }
}
