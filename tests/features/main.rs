//! What trading systems need of topics, through the library, on every transport and back end.

/// Makes a test of each function for each way of carrying topics that it has a meaning on.
macro_rules! on_each {
    (network: $($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            on_each!(@network $scenario);
        }
    )*};
    (transport: $($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            on_each!(@network $scenario);
            on_each!(@test $scenario memory Memory "");
        }
    )*};
    (@network $scenario:ident) => {
        on_each!(@test $scenario multicast Multicast "sockets");
        on_each!(@test $scenario unicast Unicast "sockets");
        on_each!(@test $scenario multicast_uring Multicast "uring");
        on_each!(@test $scenario unicast_uring Unicast "uring");
        on_each!(@test #[ignore = "needs root"] $scenario multicast_xdp Multicast "xdp");
        on_each!(@test #[ignore = "needs root"] $scenario unicast_xdp Unicast "xdp");
    };
    (@test $(#[$attribute:meta])* $scenario:ident $name:ident $transport:ident $io:literal) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            tickwire_hosts::require_hosts!();
            super::$scenario(&crate::rig::Rig::new(crate::rig::Transport::$transport, $io));
        }
    };
}

mod delivery;
mod encryption;
mod failover;
mod pacing;
mod rig;
