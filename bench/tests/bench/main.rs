//! The benchmark must tell the truth. Speed itself is never asserted here.

mod command;
mod library;
mod method;
mod scripted;
mod studies;
