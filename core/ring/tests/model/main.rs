//! Model checks: loom runs the rings' own source through every interleaving and reordering.
//!
//! The rings reach memory only through `crate::memory` and `crate::MappedFile`, which here are
//! versions that loom watches. The models use only part of each ring's interface.

#![allow(unsafe_code)]

/// The broadcast ring without its file handling.
#[expect(dead_code)]
#[path = "../../src/broadcast"]
mod broadcast {
    pub(crate) mod reader;
    pub(crate) mod ring;
    pub(crate) mod writer;
}
mod broadcast_model;
mod memory;
#[expect(dead_code)]
#[path = "../../src/pipe.rs"]
mod pipe;
mod pipe_model;
#[path = "../../src/records.rs"]
mod records;

use memory::MappedFile;

/// Explores every run of `model` in which threads are preempted at most `preemptions` times.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 5000;
    builder.check(model);
}
