//! io_uring when it is forbidden, and when it runs out of buffers.

use crate::auto::last_of;
use crate::support::*;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, sock_filter};
use tickwire::{Backend, Idle, Subscriber};
use tickwire_hosts::{Network, require_hosts};

/// Does for this thread, and those that it starts, what Docker's default profile does.
#[allow(unsafe_code)]
fn forbid_io_uring() {
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_io_uring_setup as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program points at the filter, with its true length.
    let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
    assert_eq!(result, 0);
}

#[test]
fn when_it_is_forbidden_auto_falls_back_and_a_request_fails() {
    require_hosts!();
    let net = Network::pair().unwrap();
    net[0].run(|| {
        forbid_io_uring();
        let fallen_back = last_of(8, Idle::Spin);
        assert_eq!(fallen_back.backend(), Backend::Sockets);
        let refusal = Subscriber::open(&rmm(GROUP, "io=uring"), "#").unwrap_err().to_string();
        for text in [fallen_back.backend_reason(), refusal] {
            assert!(text.contains("io_uring cannot start") && text.contains("seccomp"), "{text}");
        }
    });
}

#[test]
fn receiving_goes_on_after_the_buffers_ran_out() {
    require_hosts!();
    let net = Network::pair().unwrap();
    let channel = rmm(GROUP, "io=uring");
    let mut topic = Topic::open(net.hosts(), [&channel; 2], Idle::Spin);
    // Opens the window, so that the frames below leave without the subscriber's being polled.
    (0..1000).for_each(|_| topic.carry(b"warm"));
    for _ in 0..3 {
        (0..100).for_each(|index| topic.send(&[index]));
        (0..100).for_each(|index| topic.expect(&[index]));
    }
    let counters = topic.subscriber.counters();
    assert_eq!((counters.socket_drops, counters.messages_received), (0, 1300));
}
