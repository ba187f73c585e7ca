//! The ways to run the loop, and that none of them misses a wake-up.

use crate::support::*;
use mio::unix::SourceFd;
use std::os::fd::AsRawFd;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};
use tickwire::{
    Background, Connection, Error, Event, EventLoop, Idle, LinkEvent, Listener, Publisher, Queue,
    Subscriber, Topic, inline,
};
use tickwire_hosts::Network;

on_each_backend!(
    background_loops_work_in_every_idle_mode,
    inline_loops_work_in_every_idle_mode,
    sleeping_loops_miss_no_wake_up,
    a_loop_nests_in_another_poll,
    tasks_are_woken_for_topics,
    tasks_are_woken_for_queues,
);

const IDLE_MODES: [Idle; 3] = [Idle::Spin, Idle::Backoff, Idle::Block];

fn background_loops_work_in_every_idle_mode(io: Io) {
    let net = Network::pair().unwrap();
    net[0].enter();
    for idle in IDLE_MODES {
        let background = Background::start(idle, None).unwrap();
        let (group, unicast) = (io.group("loss=2%"), io.channel("rum://10.0.0.1:0", "loss=2%"));
        let mut subscriber = Subscriber::open_on(&background, &group, "#").unwrap();
        let mut publisher = Publisher::open_on(&background, &group, "topic").unwrap();
        let mut listener = Listener::open_on(&background, &unicast, "#").unwrap();
        let unicast = io.channel(&format!("rum://{}", listener.local_address().unwrap()), "");
        let mut connection = Connection::open_on(&background, &unicast).unwrap();
        drop(background);
        publisher.wait_for_subscribers(1, PATIENCE).unwrap();
        stream(&mut publisher, [&mut subscriber], 0..2000);
        stream(&mut connection.queue("q").unwrap(), [&mut listener], 0..2000);
    }
    assert_says(Background::start(Idle::Block, Some(100_000)), &["core 100000"]);
}

/// Relays a topic into a queue on one thread, as a strategy turns prices into orders.
fn inline_loops_work_in_every_idle_mode(io: Io) {
    for idle in IDLE_MODES {
        let (net, group, unicast) = (Network::pair().unwrap(), io.group("loss=2%"), io.unicast(""));
        let (mut publisher, mut listener) =
            (publisher(&net[0], &group), listener(&net[0], &unicast));
        let relay = net[1].thread(move || {
            let event_loop = EventLoop::new(idle).unwrap();
            let mut connection = inline::Connection::open(&event_loop, &unicast).unwrap();
            let queue = connection.queue("q").unwrap();
            connection.wait_until_connected().unwrap();
            let mut subscriber = inline::Subscriber::open(&event_loop, &group, "#").unwrap();
            drive(&event_loop, &mut subscriber, &mut connection, |subscriber, connection| {
                while let Some(event) = subscriber.try_recv() {
                    match event {
                        Event::Message(got) => _ = connection.try_send(queue, &got).unwrap(),
                        Event::SourceEnded(_) => return true,
                        _ => {}
                    }
                }
                false
            });
            drop(subscriber);
            connection.close().unwrap();
        });
        publisher.wait_for_subscribers(1, PATIENCE).unwrap();
        for first in (0..500).step_by(50) {
            stream(&mut publisher, [&mut listener], first..first + 50);
        }
        publisher.close().unwrap();
        assert!(expect_disconnect(&mut listener).in_doubt.is_empty());
        relay.join().unwrap();
    }
}

/// With so long a timeout, no idle timer would come to the rescue of a thread that overslept.
fn sleeping_loops_miss_no_wake_up(io: Io) {
    let net = Network::pair().unwrap();
    let (mut publisher, mut subscriber) = joined(&net, &io.group("peer-timeout=1day"));
    let (mut listener, mut connection) = connected(&net, &io.unicast("peer-timeout=1day"));
    let mut queue = connection.queue("q").unwrap();
    for sequence in 0..2000 {
        let start = Instant::now();
        publisher.send_run(sequence..sequence + 1);
        subscriber.expect_run(sequence..sequence + 1);
        queue.send_run(sequence..sequence + 1);
        listener.expect_run(sequence..sequence + 1);
        assert!(start.elapsed() < PATIENCE, "a wait ended only by its timeout");
    }
}

fn a_loop_nests_in_another_poll(io: Io) {
    for idle in [Idle::Backoff, Idle::Block] {
        let (net, event_loop) = (Network::pair().unwrap(), EventLoop::new(idle).unwrap());
        let (mut outer, mut events) = (mio::Poll::new().unwrap(), mio::Events::with_capacity(1));
        let source = &mut SourceFd(&event_loop.as_raw_fd());
        outer.registry().register(source, mio::Token(0), mio::Interest::READABLE).unwrap();
        let channel = io.unicast("peer-timeout=1day&loss=10%");
        net[0].enter();
        let mut echo = inline::Listener::open(&event_loop, &channel, "#").unwrap();
        let client = net[1].thread(move || {
            let mut connection = Connection::open(&channel).unwrap();
            for sequence in 0..200 {
                connection.queue("ping").unwrap().send_run(sequence..sequence + 1);
                connection.expect_run(sequence..sequence + 1);
            }
            connection
        });
        let start = Instant::now();
        while !client.is_finished() && echo.counters().messages_sent < 200 {
            while let Some(event) = echo.try_recv() {
                if let LinkEvent::Message(peer, got) = event {
                    let (peer, payload) = (peer.clone(), got.to_vec());
                    let queue = echo.queue(&peer, "pong").unwrap();
                    echo.try_send(queue, &payload).unwrap();
                }
            }
            if event_loop.poll(&mut [&mut echo]) == 0 {
                let timeout = event_loop.timeout(&mut [&mut echo]).unwrap_or(PATIENCE);
                outer.poll(&mut events, Some(timeout.min(PATIENCE))).unwrap();
            }
            assert!(start.elapsed() < PATIENCE, "the outer loop overslept");
        }
        event_loop.run_until(&mut echo, PATIENCE, |_| client.is_finished().then_some(()));
        crash((client.join().unwrap(), echo));
    }
}

/// A task that runs again only when its waker is called.
struct Task {
    waker: Waker,
    wakes: mpsc::Receiver<()>,
    pendings: usize,
}

struct SendWake(mpsc::Sender<()>);

impl Wake for SendWake {
    fn wake(self: Arc<Self>) {
        // The task may have finished.
        let _ = self.0.send(());
    }
}

impl Task {
    fn new() -> Self {
        let (sender, wakes) = mpsc::channel();
        Self { waker: Arc::new(SendWake(sender)).into(), wakes, pendings: 0 }
    }

    fn block_on(&mut self, mut poll: impl FnMut(&Context<'_>) -> Poll<()>) {
        while poll(&Context::from_waker(&self.waker)).is_pending() {
            self.pendings += 1;
            self.wakes.recv_timeout(PATIENCE).expect("the task was never woken");
        }
    }
}

/// Has both sides wait through their wakers: the receiver while there is nothing, then the sender
/// while the receiver dawdles.
fn run_tasks<S: Sink, T: Tap>(
    sink: &mut S,
    poll_sink: fn(&mut S, &Context<'_>, usize) -> Poll<()>,
    tap: &mut T,
    poll_tap: fn(&mut T, &Context<'_>) -> Poll<()>,
) {
    stream(sink, [&mut *tap], 0..1);
    assert!(poll_tap(tap, &Context::from_waker(Waker::noop())).is_pending());
    let (filled, fill) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut task = Task::new();
            task.block_on(|context| poll_tap(tap, context));
            fill.recv().unwrap();
            for sequence in 1..40_000 {
                task.block_on(|context| poll_tap(tap, context));
                tap.expect_run(sequence..sequence + 1);
            }
        });
        let mut task = Task::new();
        for sequence in 1..40_000 {
            let message = message(sequence);
            task.block_on(|context| {
                let poll = poll_sink(sink, context, message.len());
                let _ = poll.is_pending().then(|| filled.send(()));
                poll
            });
            let sent = sink.offer(&message, Duration::ZERO);
            assert!(!matches!(sent, Err(Error::WouldBlock)), "ready, but with no room");
        }
        assert!(task.pendings > 0);
    });
}

fn tasks_are_woken_for_topics(io: Io) {
    let net = Network::pair().unwrap();
    let (mut publisher, mut subscriber) = joined(&net, &io.group(""));
    run_tasks(&mut publisher, Publisher::poll_ready, &mut subscriber, Subscriber::poll_ready);
    assert_eq!(publisher.next_sequence(Topic::FIRST), 40_000);
}

fn tasks_are_woken_for_queues(io: Io) {
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast(""));
    let mut queue = connection.queue("q").unwrap();
    run_tasks(&mut queue, Queue::poll_ready, &mut listener, Listener::poll_ready);
}
