//! Carrying messages to and from other queue managers, and onto topics.
//!
//! A transmission queue's messages go in batches, one at a time. The receiver commits a batch
//! together with a *receipt* that lists it, and then the sender commits its removal. So only the
//! last batch is ever in doubt, and each new connection begins by reading its receipt.

mod inbound;
mod outbound;
mod wire;

use std::collections::HashMap;
use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use tickwire_reactor::Channel;
use tickwire_rum::Listener;

use crate::catalog::object::CONNAME;
use crate::catalog::{Object, Space};
use crate::control::{Control, Lock};
use crate::error::{Error, Reason, Result, printable};
use crate::manager::QueueManager;
use inbound::Inbound;
use outbound::Outbound;

/// The longest that a thread goes without looking whether it should stop.
const TICK: Duration = Duration::from_millis(50);
/// How long a thread waits after a failure.
const RETRY: Duration = Duration::from_millis(200);
/// Notices beyond this many are dropped until some are taken.
const MOST_NOTICES: usize = 256;

/// Whether, and to whom, a [`Server`] listens.
#[derive(Clone, Copy, Debug)]
pub enum Listen<'a> {
    /// It only sends.
    Nowhere,
    /// On this `rum://` channel, which needs a `key-file` unless it is on loopback.
    On(&'a str),
    /// On this channel, where anybody who can reach it may put to any queue.
    WithoutKey(&'a str),
}

/// Forwards what waits in a queue manager's transmission queues, and accepts what other queue
/// managers send. It follows changes to the definitions, and runs on threads of its own until it is
/// dropped. A queue manager has one server at a time.
#[derive(Debug)]
pub struct Server {
    address: Option<SocketAddr>,
    notices: mpsc::Receiver<String>,
    threads: Vec<JoinHandle<()>>,
    context: Context,
    sole_server: Control,
}

/// What every thread of a server has.
#[derive(Clone, Debug)]
struct Context {
    manager: QueueManager,
    is_stopping: Arc<AtomicBool>,
    notices: mpsc::SyncSender<String>,
    latest_notice: String,
}

fn broken(why: impl Display) -> Error {
    Error::new(Reason::ConnectionBroken, why)
}

impl Context {
    fn goes_on(&self) -> bool {
        !self.is_stopping.load(Relaxed)
    }

    /// A fault that lasts is told once.
    fn tell(&mut self, notice: impl Display) {
        let notice = printable(notice.to_string());
        if notice != self.latest_notice {
            self.latest_notice.clone_from(&notice);
            let _ = self.notices.try_send(notice);
        }
    }
}

impl Server {
    /// Starts serving. A `CONNAME` on `rum://` with no `key-file` gets that of the listening channel.
    pub fn start(manager: &QueueManager, listen: Listen) -> Result<Self> {
        let channel = match listen {
            Listen::Nowhere => None,
            Listen::On(text) | Listen::WithoutKey(text) => Some(text.parse::<Channel>()?),
        };
        if let (Listen::On(_), Some(channel)) = (listen, &channel) {
            channel.check_private()?;
        }
        // A journal that cannot be read is better reported now than by each thread.
        drop(manager.session()?);
        let sole_server = manager.0.control.reopen()?;
        if !sole_server.try_lock(Lock::Server)? {
            let place = manager.directory().display();
            return Err(Error::new(
                Reason::InUse,
                format_args!(
                    "the queue manager in {place} is being served already; stop that first"
                ),
            ));
        }
        let (sender, notices) = mpsc::sync_channel(MOST_NOTICES);
        let (is_stopping, latest_notice) = Default::default();
        let context =
            Context { manager: manager.clone(), is_stopping, notices: sender, latest_notice };
        let (mut threads, mut address) = (Vec::new(), None);
        if let Some(channel) = &channel {
            let listener = Listener::open(&channel.to_string(), wire::QUEUE)?;
            address = listener.local_address();
            let inbound = Inbound::new(context.clone(), listener)?;
            threads.push(std::thread::spawn(|| inbound.run()));
        }
        let key_file = channel.and_then(|channel| channel.options.key_file);
        let (own, key_file) = (context.clone(), key_file.map(|path| path.display().to_string()));
        threads.push(std::thread::spawn(move || supervise(own, key_file.as_deref())));
        Ok(Self { address, notices, threads, context, sole_server })
    }

    /// Where it listens, which is how to learn the port that 0 chose.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// The next line for the operator, if one comes within `timeout`: a peer came or went, or
    /// messages are waiting and why.
    ///
    /// # Errors
    /// If the queue manager's shared memory has been removed, so that it must be opened again.
    pub fn notice(&self, timeout: Duration) -> Result<Option<String>> {
        self.sole_server.check_current()?;
        Ok(self.notices.recv_timeout(timeout).ok())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.context.is_stopping.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
        let _ = self.sole_server.unlock(Lock::Server);
    }
}

/// Keeps one thread running for each transmission queue that says where it leads. Each ends by
/// itself when its definition changes.
fn supervise(mut context: Context, key_file: Option<&str>) {
    let mut running = HashMap::<String, JoinHandle<()>>::new();
    while context.goes_on() {
        running.retain(|_, thread| !thread.is_finished());
        match context.manager.0.catalog() {
            Ok((_, catalog)) => {
                let leads_away =
                    |queue: &&Object| queue.is_transmission() && queue.given(&CONNAME).is_some();
                for queue in catalog.all(Space::Queue).filter(leads_away) {
                    running.entry(queue.id.clone()).or_insert_with(|| {
                        let outbound = Outbound::new(context.clone(), &catalog, queue, key_file);
                        std::thread::spawn(|| outbound.run())
                    });
                }
            }
            Err(why) => context.tell(why),
        }
        std::thread::sleep(TICK);
    }
    running.into_values().for_each(|thread| drop(thread.join()));
}
