//! The transports that `tickwire bench` knows.

mod library;
mod packing;
mod udp;

pub use library::{Api, Scheme, Tickwire};
pub use udp::Udp;
