//! The library between real sockets, on test hosts. ../README.md lists what is covered.

/// Makes a test of each of the functions for sockets and io_uring. `+ xdp` adds AF_XDP, which takes
/// one loop for each interface and bypasses the loss that test hosts inject.
macro_rules! on_each_backend {
    ($($(#[$attribute:meta])* $scenario:ident $(+ $privileged:ident)?),* $(,)?) => {$(
        mod $scenario {
            on_each_backend!(@test $(#[$attribute])* $scenario sockets);
            on_each_backend!(@test $(#[$attribute])* $scenario uring);
            $(on_each_backend!(@test #[ignore = "needs root"] $scenario $privileged);)?
        }
    )*};
    (@test $(#[$attribute:meta])* $scenario:ident $backend:ident) => {
        #[test]
        $(#[$attribute])*
        fn $backend() {
            tickwire_hosts::require_hosts!();
            super::$scenario(crate::support::Io(stringify!($backend)));
        }
    };
}

mod addressing;
mod bad_input;
mod closing;
mod delivery;
mod disconnects;
mod faults;
mod loops;
mod process;
mod queues;
mod resources;
mod support;
mod topics;
