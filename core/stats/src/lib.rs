//! Statistics that a Tickwire process keeps in shared memory, and their reader.
//!
//! Each process has one file of rows, private to its user. The hot path never touches it: a few
//! times a second, a [`Reporter`] copies its endpoint's figures there, a handful of rows in a turn,
//! with no allocation and no system call. A [`TurnMeter`] does the same for an event loop. Another
//! process calls [`read`], which never makes a writer wait.
//!
//! Nothing here fails. A process that finds no room in `/dev/shm` has no statistics.

#![forbid(unsafe_code)]

mod board;
mod reader;
mod reporter;
mod row;
mod turns;

pub use reader::{Endpoint, Loop, Process, RingSurvey, Stream, read};
pub use reporter::{PERIOD, Reporter, RingNotice};
pub use turns::TurnMeter;

#[cfg(test)]
mod tests;
