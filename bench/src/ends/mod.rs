//! The transports that `tickwire bench` knows.

mod packing;
mod udp;

pub use udp::Udp;
