//! What every back end must do. Each check takes the options of the sending and the receiving end.

use crate::support::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use tickwire::{EventLoop, Idle, inline};
use tickwire_hosts::Network;

type Ends = [&'static str; 2];

fn a_burst_arrives_whole_under_loss(ends: Ends) {
    for (group, offload) in GROUPS.into_iter().zip([true, false]) {
        let net = Network::pair().unwrap();
        net.set_segmentation_offload(offload).unwrap();
        let [sending, receiving] = ends.map(|io| rmm(group, &format!("{io}&loss=2%")));
        let mut subscribers = [subscriber(&net[1], &receiving)];
        let mut publisher = publisher(&net[0], &sending);
        assert!(sending.contains(&format!("io={}", publisher.backend())));
        assert!(receiving.contains(&format!("io={}", subscribers[0].backend())));
        broadcast(&mut publisher, &mut subscribers, 1500);
        assert!(subscribers[0].counters().repairs_received > 0);
        assert_eq!(subscribers[0].counters().malformed, 0);
    }
}

fn messages_of_every_length_go_there_and_back([dialling, listening]: Ends) {
    for host in LISTENERS {
        let net = Network::pair().unwrap();
        let mut echo =
            Echo::open([(&net[0], &rum(host, listening)), (&net[1], &rum(host, dialling))]);
        let lengths = (0..64).chain(560..720).chain(1360..1480).chain([3000, 100_000]);
        lengths.for_each(|len| echo.round_trip(&vec![0xa5; len]));
        assert_eq!(echo.listener.counters().malformed + echo.connection.counters().malformed, 0);
        assert!(net.hosts().iter().all(|host| udp_count(host, "InCsumErrors") == 0));
    }
}

fn any_frame_size_works(ends: Ends) {
    for mtu in [700, 1500, 9000] {
        let net = Network::pair().unwrap();
        net.hosts().iter().for_each(|host| host.eth0().set_mtu(mtu.max(1500)).unwrap());
        let [sending, receiving] = ends.map(|io| rmm(GROUP, &format!("{io}&mtu={mtu}")));
        let mut topic = Topic::open(net.hosts(), [&sending, &receiving], Idle::Spin);
        (0..20_000).step_by(190).for_each(|len| topic.carry(&vec![7; len]));
        assert_eq!(topic.subscriber.counters().malformed, 0);
    }
}

fn the_descriptor_wakes_an_outer_loop(ends: Ends) {
    for idle in [Idle::Block, Idle::Backoff] {
        let net = Network::pair().unwrap();
        let [sending, receiving] = ends.map(|io| rmm(GROUP, io));
        let mut topic = Topic::open(net.hosts(), [&sending, &receiving], idle);
        let inner = topic.loops[1].clone();
        #[allow(unsafe_code)]
        // SAFETY: the loop outlives the borrow.
        let fd = unsafe { BorrowedFd::borrow_raw(inner.as_raw_fd()) };
        let is_readable = |within: Duration| {
            let timeout = Timespec::try_from(within).unwrap();
            poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&timeout)).unwrap() == 1
        };
        // Fewer than the first window, so that each leaves whether or not a status has come back.
        for round in 0..20u8 {
            until(|| inner.poll(&mut [&mut topic.subscriber]) == 0 && !is_readable(Duration::ZERO));
            topic.send(&[round]);
            assert!(is_readable(PATIENCE));
            topic.expect(&[round]);
        }
    }
}

/// With the last group's subscriber never read, and so with all its buffers full.
fn sixty_four_groups_on_one_port_stay_apart([sending, receiving]: Ends) {
    let net = Network::pair().unwrap();
    let [there, here] = [(); 2].map(|()| EventLoop::new(Idle::Spin).unwrap());
    let channels = |io| (1..=64).map(move |index| rmm(&format!("239.2.0.{index}"), io));
    net[1].enter();
    let subscribe = |channel: String| inline::Subscriber::open(&here, &channel, "#").unwrap();
    let mut subscribers: Vec<_> = channels(receiving).map(subscribe).collect();
    here.poll(&mut [subscribers.last_mut().unwrap()]);
    net[0].enter();
    let publish = |channel: String| inline::Publisher::open(&there, &channel, "topic").unwrap();
    let mut publishers: Vec<_> = channels(sending).map(publish).collect();

    let mut unheard = publishers.pop().unwrap();
    until(|| {
        accepted(unheard.try_send(b"unheard"));
        there.poll(&mut [&mut unheard]);
        unheard.counters().frames_sent > 200
    });
    for (index, (publisher, subscriber)) in publishers.iter_mut().zip(&mut subscribers).enumerate()
    {
        publisher.try_send(&[index as u8]).unwrap();
        until(|| {
            there.poll(&mut [publisher]);
            here.poll(&mut [subscriber]);
            has_arrived(subscriber, &[index as u8])
        });
        assert_eq!(subscriber.sources().count(), 1);
    }
}

fn a_port_is_free_as_soon_as_it_is_closed([_, io]: Ends) {
    let _no_child = STARTING_CHILD.read().unwrap();
    let net = Network::pair().unwrap();
    net[0].enter();
    let event_loop = EventLoop::new(Idle::Block).unwrap();
    let _neighbour = inline::Subscriber::open(&event_loop, &rmm(GROUP, io), "#").unwrap();
    let open = || inline::Listener::open(&event_loop, &rum(LISTENERS[0], io), "#");
    for _ in 0..50 {
        let mut listener = open().unwrap();
        event_loop.poll(&mut [&mut listener]);
        assert!(open().unwrap_err().to_string().contains("stop the program that holds the port"));
    }
}

fn only_the_named_source_is_heard([sending, receiving]: Ends) {
    let net = Network::bridged(3).unwrap();
    let mut subscribers =
        [subscriber(&net[2], &rmm(GROUP, &format!("{receiving}&source=10.0.0.1")))];
    let mut stranger = publisher(&net[1], &rmm(GROUP, sending));
    stranger.send(b"stranger").unwrap();
    until(|| stranger.counters().frames_sent > 0);
    let mut named = publisher(&net[0], &rmm(GROUP, sending));
    broadcast(&mut named, &mut subscribers, 20);
    assert_eq!(subscribers[0].sources().len(), 1);
}

fn traffic_resumes_after_the_link_was_down(ends: Ends) {
    let net = Network::pair().unwrap();
    let [sending, receiving] = ends.map(|io| rmm(GROUP, io));
    let mut topic = Topic::open(net.hosts(), [&sending, &receiving], Idle::Spin);
    topic.carry(b"before");
    net[0].eth0().set_up(false).unwrap();
    topic.send(b"during");
    until(|| {
        topic.turn();
        topic.publisher.counters().send_errors > 0
    });
    net[0].eth0().set_up(true).unwrap();
    topic.expect(b"during");
    topic.carry(b"after");
}

fn steady_traffic_allocates_nothing(ends: Ends) {
    let net = Network::pair().unwrap();
    let [sending, receiving] = ends.map(|io| rmm(GROUP, &format!("{io}&history=0")));
    let mut topic = Topic::open(net.hosts(), [&sending, &receiving], Idle::Spin);
    // Buffers grow while traffic warms up. Each spell is long enough for routes to be renewed.
    until(|| {
        let (before, start) = (ALLOCATIONS.get(), std::time::Instant::now());
        while start.elapsed() < Duration::from_millis(50) {
            topic.carry(&[1; 120]);
            topic.carry(&[2; 5000]);
        }
        ALLOCATIONS.get() == before
    });
}

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

const SOCKETS: &str = "io=sockets";
const URING: &str = "io=uring";
const SQPOLL: &str = "io=uring&sqpoll=on";
const NAPI: &str = "io=uring&napi=on";
const XDP: &str = "io=xdp";
const GENERIC: &str = "io=xdp&xdp-mode=generic";

/// Makes a module of tests for each pair of ends.
macro_rules! suite {
    ($checks:tt for $($(#[$needs:meta])? $pair:ident: $ends:expr,)*) => {
        $(mod $pair {
            use super::*;
            suite!(@tests $checks, $ends, ($(#[$needs])?));
        })*
    };
    (@tests [$($check:ident,)*], $ends:expr, $needs:tt) => {
        $(suite!(@test $check, $ends, $needs);)*
    };
    (@test $check:ident, $ends:expr, ($(#[$needs:meta])?)) => {
        #[test]
        $(#[$needs])?
        fn $check() {
            tickwire_hosts::require_hosts!();
            super::$check($ends);
        }
    };
}

suite! {
    [
        a_burst_arrives_whole_under_loss,
        messages_of_every_length_go_there_and_back,
        any_frame_size_works,
        the_descriptor_wakes_an_outer_loop,
        sixty_four_groups_on_one_port_stay_apart,
        a_port_is_free_as_soon_as_it_is_closed,
        only_the_named_source_is_heard,
        traffic_resumes_after_the_link_was_down,
        steady_traffic_allocates_nothing,
    ] for
    sockets: [SOCKETS, SOCKETS],
    uring: [URING, URING],
    uring_with_sqpoll: [SQPOLL, SQPOLL],
    #[ignore = "needs Linux 6.9"] uring_with_napi: [NAPI, NAPI],
    #[ignore = "needs root"] xdp: [XDP, XDP],
    #[ignore = "needs root"] generic_xdp: [GENERIC, GENERIC],
}

suite! {
    [
        a_burst_arrives_whole_under_loss,
        messages_of_every_length_go_there_and_back,
        any_frame_size_works,
    ] for
    sockets_to_uring: [SOCKETS, URING],
    uring_to_sockets: [URING, SOCKETS],
    #[ignore = "needs root"] sockets_to_xdp: [SOCKETS, XDP],
    #[ignore = "needs root"] xdp_to_sockets: [XDP, SOCKETS],
    #[ignore = "needs root"] uring_to_xdp: [URING, XDP],
    #[ignore = "needs root"] xdp_to_uring: [XDP, URING],
    #[ignore = "needs root"] sockets_to_generic_xdp: [SOCKETS, GENERIC],
}
