//! Threads that run commands of several kinds from one queue, for as long as each takes.

mod job;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use job::{Ending, Finished, Job};

use crate::error::Result;
use crate::manager::QueueManager;
use crate::session::{LONGEST_SLEEP, Queue, Session};

/// What a handler gives: a return code, zero for success, or why the job could not be processed.
pub type JobResult = Result<i32, Box<dyn std::error::Error + Send + Sync>>;

type Handler = Box<dyn Fn(&mut Job) -> JobResult + Send + Sync>;
type Observer = Box<dyn Fn(&Finished) + Send + Sync>;

/// The longest pause after a job that was backed out.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A pool of threads that take jobs from one queue. Pools in any number of processes may share it.
///
/// A job is a message whose [`command`](crate::Descriptor::for_command) picks its handler. Its
/// removal, its reply and whatever it queues are one unit of work, so a job whose worker dies is
/// run again, and a finished one never is.
pub struct Workers {
    manager: QueueManager,
    queue: String,
    handlers: HashMap<String, Handler>,
    fallback: Option<Handler>,
    observer: Observer,
    threads: usize,
    patience: Duration,
    stopping: Arc<AtomicBool>,
}

impl Workers {
    /// A pool of one thread, with no handlers yet.
    pub fn new(manager: &QueueManager, queue: &str) -> Self {
        Self {
            manager: manager.clone(),
            queue: queue.to_owned(),
            handlers: HashMap::new(),
            fallback: None,
            observer: Box::new(|_| {}),
            threads: 1,
            patience: Duration::MAX,
            stopping: Arc::default(),
        }
    }

    /// Sets the handler for a command. If it fails or panics, the job is backed out and comes
    /// again after a pause, until the queue's `BOTHRESH` sends it to `BOQNAME`.
    #[must_use]
    pub fn on(
        mut self,
        command: &str,
        handler: impl Fn(&mut Job) -> JobResult + Send + Sync + 'static,
    ) -> Self {
        self.handlers.insert(command.to_owned(), Box::new(handler));
        self
    }

    /// Sets the handler for all other messages. Without one, they get return code 127, or are
    /// backed out if they ask for no reply.
    #[must_use]
    pub fn otherwise(
        mut self,
        handler: impl Fn(&mut Job) -> JobResult + Send + Sync + 'static,
    ) -> Self {
        self.fallback = Some(Box::new(handler));
        self
    }

    /// Has `observer` told how each job ended, on the thread that ran it.
    #[must_use]
    pub fn after_each(mut self, observer: impl Fn(&Finished) + Send + Sync + 'static) -> Self {
        self.observer = Box::new(observer);
        self
    }

    /// Sets how many jobs run at once.
    #[must_use]
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = count.max(1);
        self
    }

    /// Has each thread end once it has waited this long for a job.
    #[must_use]
    pub fn end_when_idle_for(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Has the threads end, after their current jobs, once `flag` is set.
    #[must_use]
    pub fn end_when_set(mut self, flag: Arc<AtomicBool>) -> Self {
        self.stopping = flag;
        self
    }

    /// Starts the threads.
    pub fn start(self) -> Result<Running> {
        let pool = Arc::new(self);
        let mut running = Running { stopping: Arc::clone(&pool.stopping), threads: Vec::new() };
        for _ in 0..pool.threads {
            let (pool, mut session) = (Arc::clone(&pool), pool.manager.session()?);
            let queue = session.open_existing(&pool.queue)?;
            let work = move || {
                pool.work(&mut session, queue).inspect_err(|_| pool.stopping.store(true, Relaxed))
            };
            running
                .threads
                .push(thread::Builder::new().name("tickwire-worker".into()).spawn(work)?);
        }
        Ok(running)
    }

    fn work(&self, session: &mut Session, queue: Queue) -> Result<()> {
        let mut idle_since = Instant::now();
        while !self.stopping.load(Relaxed) {
            let left = self.patience.saturating_sub(idle_since.elapsed());
            let mut unit = session.begin();
            let Some(message) = unit.get(queue, left.min(LONGEST_SLEEP))? else {
                match left.is_zero() {
                    true => break,
                    false => continue,
                }
            };
            let mut job = Job::new(unit, queue, message);
            let result = self.handle(&mut job);
            let (finished, replies) = job.finish(result, || !self.pause(Duration::from_millis(10)));
            // A requester's temporary queue would otherwise stay mapped for ever.
            replies
                .filter(|replies| *replies != queue)
                .map_or(Ok(()), |replies| session.close(replies))?;
            (self.observer)(&finished);
            if let Ending::BackedOut(_) = finished.ending {
                let doublings = finished.descriptor.backout_count.min(16);
                self.pause(LONGEST_PAUSE.min(Duration::from_millis(10 << doublings)));
            }
            idle_since = Instant::now();
        }
        Ok(())
    }

    fn handle(&self, job: &mut Job) -> JobResult {
        let named =
            job.message().descriptor.command().and_then(|command| self.handlers.get(command));
        let Some(handler) = named.or(self.fallback.as_ref()) else { return job.refuse_command() };
        catch_unwind(AssertUnwindSafe(|| handler(job)))
            .unwrap_or_else(|_| Err("its handler panicked".into()))
    }

    /// Sleeps, and says whether the pool is still running.
    fn pause(&self, time: Duration) -> bool {
        let started = Instant::now();
        while !self.stopping.load(Relaxed) && started.elapsed() < time {
            thread::sleep(time.saturating_sub(started.elapsed()).min(LONGEST_SLEEP));
        }
        !self.stopping.load(Relaxed)
    }
}

/// A pool that has been started. Dropping it is like [`stop`](Self::stop).
#[derive(Debug)]
#[must_use = "the workers stop when this is dropped"]
pub struct Running {
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Result<()>>>,
}

impl Running {
    /// Lets the current jobs finish, and ends the threads.
    pub fn stop(self) -> Result<()> {
        self.stopping.store(true, Relaxed);
        self.wait()
    }

    /// Waits until the threads end by themselves. An error, such as the deletion of the queue,
    /// ends them all.
    pub fn wait(mut self) -> Result<()> {
        let ended = Vec::from_iter(self.threads.drain(..).map(JoinHandle::join));
        ended
            .into_iter()
            .try_for_each(|ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for thread in self.threads.drain(..) {
            self.stopping.store(true, Relaxed);
            let _ = thread.join();
        }
    }
}
