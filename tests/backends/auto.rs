//! How a back end is chosen, and refused.

use crate::support::*;
use tickwire::{Backend, Channel, EventLoop, Idle, inline};
use tickwire_hosts::{Network, require_hosts};

/// The last of several subscribers on one loop.
pub fn last_of(count: u8, idle: Idle) -> inline::Subscriber {
    let event_loop = EventLoop::new(idle).unwrap();
    let open = |_| inline::Subscriber::open(&event_loop, &rmm(GROUP, "io=auto"), "#").unwrap();
    (0..count).map(open).collect::<Vec<_>>().pop().unwrap()
}

#[test]
fn auto_follows_the_loop_and_says_why() {
    require_hosts!();
    let net = Network::pair().unwrap();
    net[0].enter();
    for (count, idle, backend, why) in [
        (1, Idle::Spin, Backend::Sockets, "few"),
        (8, Idle::Spin, Backend::Uring, "many"),
        (8, Idle::Block, Backend::Sockets, "sleeps"),
    ] {
        let subscriber = last_of(count, idle);
        assert_eq!(subscriber.backend(), backend);
        assert!(subscriber.backend_reason().contains(why), "{}", subscriber.backend_reason());
    }
}

#[test]
fn an_option_of_another_back_end_is_refused() {
    for (options, remedy) in [
        ("sqpoll=on", "io=uring"),
        ("io=xdp&napi=on", "io=uring"),
        ("io=uring&xdp-mode=native", "io=xdp"),
        ("io=dpdk", "auto, sockets, uring, xdp"),
    ] {
        let error = rmm(GROUP, options).parse::<Channel>().unwrap_err().to_string();
        assert!(error.contains(remedy), "{error}");
    }
}
