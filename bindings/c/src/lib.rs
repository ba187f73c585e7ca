//! Tickwire for C and C++. `include/tickwire.h` is generated from this crate, and
//! `docs/bindings.md` is the guide.
//!
//! A pointer that C may pass as null is an `Option` here, so the check cannot be forgotten.

#![allow(unsafe_code, reason = "this is the boundary with C")]
#![allow(non_camel_case_types, reason = "the names are those of the header")]
#![allow(clippy::missing_safety_doc, reason = "the header's first comment has the one contract")]

mod arguments;
mod event;
mod event_loop;
mod link;
mod publisher;
mod queue;
mod queued;
mod session;
mod status;
mod subscriber;

pub use {
    event::*, event_loop::*, link::*, publisher::*, queue::*, queued::*, session::*, status::*,
    subscriber::*,
};

/// A timeout that never passes.
pub const TW_FOREVER: i64 = -1;

/// Leaves a thread unpinned.
pub const TW_ANY_CORE: i32 = -1;
