use std::os::fd::AsRawFd;

use tickwire_reactor::{EventLoop, Idle};
use tickwire_streamq::Watcher;

use super::*;

#[test]
fn a_streamed_copy_makes_a_sleeping_loops_descriptor_readable() {
    let manager = Scratch::new("DEF QL(B); DEF QL(C); DEF QL(A) STREAMQ(B)");
    let event_loop = EventLoop::new(Idle::Block).unwrap();
    let mut watcher = Watcher::open(&event_loop, &manager).unwrap();
    let [b, c] = ["B", "C"].map(|name| watcher.watch(name).unwrap());
    let (mut session, a) = manager.open("A");

    // An outer loop sees only the descriptor, so no timer of ours can hide a missed wake-up.
    let (mut outer, mut events) = (mio::Poll::new().unwrap(), mio::Events::with_capacity(1));
    let mut source = mio::unix::SourceFd(&event_loop.as_raw_fd());
    outer.registry().register(&mut source, mio::Token(0), mio::Interest::READABLE).unwrap();
    let mut is_woken = || outer.poll(&mut events, Some(NOW)).map(|()| !events.is_empty()).unwrap();
    for body in ["1", "2"] {
        assert_eq!(event_loop.poll(&mut [&mut watcher]), 0);
        assert!(event_loop.timeout(&mut [&mut watcher]) > Some(NOW) && !is_woken());
        session.put(a, body.as_bytes()).unwrap();
        assert!(is_woken());
        assert_eq!(event_loop.wait(&mut [&mut watcher], PATIENCE), 1);
        assert_eq!(text(watcher.take(b, NOW).unwrap().unwrap()), body);
    }

    manager.run("DELETE QL(C)");
    assert_eq!(event_loop.poll(&mut [&mut watcher]), 1);
    assert_eq!(watcher.take(c, NOW).unwrap_err().code(), 2052);
    watcher.close(c).unwrap();
    assert_eq!(event_loop.poll(&mut [&mut watcher]), 0);
}

#[test]
fn a_waiting_get_ends_with_a_message_its_timeout_or_its_queue() {
    let manager = Scratch::new("DEF QL(A)");
    let [(mut getter, waited), (mut putter, a)] = ["A"; 2].map(|name| manager.open(name));
    let started = Instant::now();
    assert_eq!(getter.take(waited, Duration::from_millis(30)).unwrap(), None);
    assert!(started.elapsed() >= Duration::from_millis(30));

    let waiting = std::thread::spawn(move || [(); 2].map(|()| getter.take(waited, PATIENCE)));
    putter.put(a, b"wake up").unwrap();
    eventually(|| manager.say("DELETE QL(A)").ends_with("deleted"));
    let [first, second] = waiting.join().unwrap();
    assert_eq!(
        (text(first.unwrap().unwrap()), second.unwrap_err().code()),
        ("wake up".into(), 2052)
    );
}
