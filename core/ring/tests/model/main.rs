//! Model checks: loom runs the rings' own source through every interleaving and reordering.
//!
//! The rings reach memory only through `crate::memory`, which here is a version that loom watches.

#![allow(unsafe_code)]

mod memory;
#[path = "../../src/pipe.rs"]
mod pipe;
mod pipe_model;
