//! Lock-free rings for Tickwire, on the heap or in a mapped file, and their wake-ups.
//!
//! Two threads pass records through a [`pipe`], and one process sends them to many through a
//! [`broadcast`] ring.
//!
//! Processes share a [`MappedFile`], whose kernel locks also tell who is alive. A thread that has
//! nothing to do sleeps on a [`Signal`], and an event loop on a [`Doorbell`].

#![allow(unsafe_code)]

pub mod broadcast;
mod doorbell;
mod lock;
mod mapped;
mod memory;
mod pipe;
pub mod queue;
mod records;
mod signal;

pub use doorbell::Doorbell;
pub use lock::LockGuard;
pub use mapped::{MappedFile, create_private_dir};
pub use pipe::{MAX_PIPE_RECORD, PipeReader, PipeWriter, pipe};
pub use signal::{Signal, Ticket};
