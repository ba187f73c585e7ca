//! The library between real sockets, on test hosts. ../README.md lists what is covered.

/// Makes a test of each of the functions for each back end.
macro_rules! on_each_backend {
    ($($(#[$attribute:meta])* $scenario:ident),* $(,)?) => {$(
        mod $scenario {
            on_each_backend!(@test $(#[$attribute])* $scenario sockets);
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
