//! Tickwire queues over reliable unicast.
//!
//! A [`Listener`] accepts many connections, and a [`Connection`] dials one. Both send and receive
//! on named queues. They are handles on a background loop; their namesakes in [`inline`] are
//! driven by the application's own thread.

#![forbid(unsafe_code)]

mod acknowledger;
mod gate;
mod handle;
pub mod inline;
mod outgoing;
mod pump;
mod queue;

pub use handle::{Connection, Listener, Rum};
pub use queue::{Queue, QueueClaim};

/// Marks the end that listens.
#[derive(Debug)]
pub enum Listening {}

/// Marks the end that dials.
#[derive(Debug)]
pub enum Dialling {}
