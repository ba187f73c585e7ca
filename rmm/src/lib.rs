//! Tickwire topics: publishers and subscribers.
//!
//! [`Publisher`] and [`Subscriber`] are handles on a background loop. Their namesakes in [`inline`]
//! are driven by the application's own thread.

#![forbid(unsafe_code)]

pub mod inline;
mod publisher;
mod route;
mod subscriber;

pub use publisher::{Claim, Publisher};
pub use route::{Route, Topic};
pub use subscriber::Subscriber;
