//! The `tickwire` command, run as real processes on test hosts.

mod acceptance;
mod bench;
mod captures;
mod connections;
mod console;
mod dissector;
mod doctor;
mod features;
mod formats;
mod queue;
mod recordings;
mod remote;
mod stat;
mod support;
mod topics;
mod usage;
