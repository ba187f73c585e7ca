//! An append-only log of checksummed records, in a directory of segment files.
//!
//! Any number of threads and processes may each hold a [`Log`] and append, and any of them may be
//! killed. Those that [`sync`](Log::sync) at the same time share one flush of the disk. A
//! [`Reader`] takes no lock and writes nothing.
//!
//! A record's *position* is the count of all bytes that came before it. The log notes the position
//! up to which it has been synced. A bad record beyond that is a torn tail, and is cut off. One
//! before it is damage, and is reported. docs/storage.md gives the format.

#![forbid(unsafe_code)]

mod error;
mod log;
mod reader;
mod segment;
mod simulated;
mod volume;

pub use error::{Error, Result};
pub use log::{Log, Retention};
pub use reader::Reader;
pub use segment::{Content, MAX_RECORD};
pub use simulated::SimulatedDisk;
pub use volume::{Access, Directory, Volume, VolumeFile};
