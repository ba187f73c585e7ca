//! Queues in shared memory with no broker, which can stream a copy of every message into a second
//! queue. They follow IBM MQ's streaming queues, and are configured in its language, MQSC.
//!
//! ```
//! use std::time::Duration;
//! use tickwire_streamq::QueueManager;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! let manager = QueueManager::open_or_create(&directory)?;
//! manager.mqsc("DEFINE QLOCAL(AUDIT); DEFINE QLOCAL(ORDERS) STREAMQ(AUDIT) STRMQOS(MUSTDUP)")?.check()?;
//!
//! let mut session = manager.session()?;
//! let orders = session.open("ORDERS")?;
//! session.put(orders, b"buy 100")?;
//!
//! let mut unit = session.begin();
//! if let Some(order) = unit.get(orders, Duration::from_secs(5))? {
//!     // If the process dies here, the order comes back.
//!     assert_eq!(order.body, b"buy 100");
//! }
//! unit.commit()?;
//!
//! assert_eq!((manager.depth("ORDERS")?, manager.depth("AUDIT")?), (0, 1));
//! # drop(session);
//! # Ok(manager.delete()?)
//! # }
//! ```
//!
//! A [`QueueManager`] is shared. Each thread has a [`Session`], and groups its puts and gets in a
//! [`Unit`] of work. A [`Watcher`] is a session for an event loop, and [`Workers`] run long jobs
//! from a queue. A [persistent](Descriptor::persistent) message outlasts a power cut, and a [`Server`]
//! carries messages to other queue managers.

mod area;
mod catalog;
mod clock;
mod control;
mod error;
mod journal;
mod manager;
mod message;
pub mod mqsc;
mod remote;
mod session;
mod worker;

pub use error::{Error, Reason, Result};
pub use manager::QueueManager;
pub use message::{Descriptor, Id, MAX_MESSAGE_LEN, Message, MessageRef, Property};
pub use remote::{Listen, Server};
pub use session::{Browser, Queue, QueueStatus, Replay, Select, Session, Unit, Watcher};
pub use worker::{Ending, Finished, Job, JobResult, Running, Workers};
