//! Endpoints that the application drives from its own thread, with no hop in between.

mod publisher;
mod subscriber;

pub use publisher::{Claim, Publisher};
pub use subscriber::Subscriber;
