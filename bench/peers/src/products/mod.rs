//! The other products, each as a [`tickwire_bench::Transport`] in its best configuration.

mod aeron;
mod iceoryx;
mod rest;
mod zeromq;

pub use aeron::Aeron;
pub use iceoryx::Iceoryx;
pub use zeromq::ZeroMq;
