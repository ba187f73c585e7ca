//! The native half of Tickwire for Java: the methods of `tickwire.Native`.
//!
//! That class is private to its package, and its callers keep two promises. A handle is used by
//! one thread at a time, and never after it is closed. An address lies in a direct buffer that
//! stays reachable for the call. In return, Java never holds a pointer into native memory: events
//! are copied, in batches, into a buffer that the garbage collector owns.

#![allow(unsafe_code, reason = "this is the boundary with Java")]

#[macro_use]
mod boundary;
mod batch;
mod descriptor;
mod handle;
mod messaging;
mod session;
