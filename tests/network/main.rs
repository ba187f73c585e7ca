//! The library between real sockets, on test hosts.

mod delivery;
