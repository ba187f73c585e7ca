//! The `tickwire` command, run as real processes on test hosts.

mod acceptance;
mod bench;
mod captures;
mod connections;
mod dissector;
mod features;
mod formats;
mod queue;
mod support;
mod topics;
mod usage;
