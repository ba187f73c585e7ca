//! The benchmark must tell the truth. Speed itself is never asserted here.

mod command;
mod method;
mod scripted;
