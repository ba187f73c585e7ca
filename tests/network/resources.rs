//! What the library costs its process: allocations, memory, descriptors and idle processor time.

use crate::process::{self, alone};
use crate::support::*;
use std::thread;
use std::time::Duration;
use tickwire::{Error, Event, EventLoop, Idle, LinkEvent, Publisher, Result, Subscriber, Topic};
use tickwire_hosts::Network;

on_each_backend!(
    background_handles_do_not_allocate,
    inline_endpoints_do_not_allocate + xdp,
    statistics_do_not_allocate,
    a_topic_needs_little_memory_and_no_more_with_time,
    a_queue_needs_little_memory_and_no_more_with_time,
    reopening_a_subscription_leaks_nothing_and_spares_its_neighbour,
    a_hundred_idle_topics_cost_under_one_percent,
    a_sender_that_is_held_up_sleeps,
);

static ZEROES: [u8; 3000] = [0; 3000];

/// A message that costs the test no allocation.
fn blank(index: usize) -> &'static [u8] {
    &ZEROES[..index * 37 % ZEROES.len()]
}

/// Calls `exchange` with counts of messages to send and receive, until 25,000 in a row have
/// needed no allocation on any thread. Buffers may grow before that.
fn expect_no_allocation(mut exchange: impl FnMut(usize)) {
    let mut allocations = Vec::new();
    while !allocations.ends_with(&[0; 5]) {
        assert!(allocations.len() < 100, "allocations in each round: {allocations:?}");
        let before = process::allocations();
        [[1; 50], [99; 50]].into_iter().flatten().for_each(&mut exchange);
        let made = process::allocations() - before;
        allocations.push(made);
    }
    assert!(process::allocations() > 0, "the allocator does not count");
}

fn exchange(sink: &mut impl Sink, tap: &mut impl Tap, count: usize) {
    (0..count).for_each(|index| _ = sink.offer(blank(index), PATIENCE).unwrap());
    (0..count).for_each(|index| assert_eq!(tap.next_message(|got| got.len()), blank(index).len()));
}

fn background_handles_do_not_allocate(io: Io) {
    alone(|| {
        for loss in ["loss=0%", "loss=2%"] {
            let net = Network::pair().unwrap();
            let (mut publisher, mut subscriber) = joined(&net, &io.group(loss));
            expect_no_allocation(|count| exchange(&mut publisher, &mut subscriber, count));
            let (mut listener, mut connection) = connected(&net, &io.unicast(loss));
            let (peer, mut queue) = (expect_peer(&mut listener), connection.queue("q").unwrap());
            expect_no_allocation(|count| {
                exchange(&mut queue, &mut listener, count);
                listener.send(&peer, "replies", b"done").unwrap();
                connection.next_message(|got| assert_eq!(got.payload, b"done"));
            });
            for sent in [publisher.counters(), connection.counters()] {
                assert!(loss == "loss=0%" || sent.repairs_sent > 100);
            }
        }
    });
}

fn statistics_do_not_allocate(io: Io) {
    alone(|| {
        let net = Network::pair().unwrap();
        let (mut publisher, mut subscriber) = joined(&net, &io.group(""));
        let (mut listener, mut connection) = connected(&net, &io.unicast(""));
        let mut queue = connection.queue("q").unwrap();
        let channel = format!("shm://statistics-{}", std::process::id());
        let mut reader = Subscriber::open(&channel, "#").unwrap();
        let mut writer = Publisher::open(&channel, "t").unwrap();
        wait_until(|| {
            let before = process::allocations();
            // Every endpoint renews its figures at least twice in this time.
            for _ in 0..6 {
                exchange(&mut publisher, &mut subscriber, 1);
                exchange(&mut queue, &mut listener, 1);
                exchange(&mut writer, &mut reader, 1);
                thread::sleep(Duration::from_millis(100));
            }
            process::allocations() == before
        });
    });
}

/// Sends blank messages until `count` have been sent, or one would block.
fn send_up_to(count: usize, sent: &mut usize, mut send: impl FnMut(&[u8]) -> Result<u64>) {
    while *sent < count {
        match send(blank(*sent)) {
            Ok(_) => *sent += 1,
            Err(error) => return assert!(matches!(error, Error::WouldBlock), "{error}"),
        }
    }
}

fn inline_endpoints_do_not_allocate(io: Io) {
    alone(|| {
        for loss in ["loss=0%&close-timeout=0s", "loss=2%&close-timeout=0s"] {
            let (net, event_loop) =
                (Network::pair().unwrap(), EventLoop::new(Idle::Block).unwrap());
            let (mut publisher, mut subscriber) = inline_joined(&net, &event_loop, &io.group(loss));
            expect_no_allocation(|count| {
                let (mut sent, mut received) = (0, 0);
                drive(&event_loop, &mut publisher, &mut subscriber, |publisher, subscriber| {
                    send_up_to(count, &mut sent, |message| publisher.try_send(message));
                    while let Some(event) = subscriber.try_recv() {
                        received += usize::from(matches!(event, Event::Message(_)));
                    }
                    received == count
                });
            });
            drop((publisher, subscriber));
            let (mut listener, mut connection) = inline_ends(&net, &event_loop, &io.unicast(loss));
            let queue = connection.queue("q").unwrap();
            expect_no_allocation(|count| {
                let (mut sent, mut received) = (0, 0);
                drive(&event_loop, &mut connection, &mut listener, |connection, listener| {
                    send_up_to(count, &mut sent, |message| connection.try_send(queue, message));
                    while let Some(event) = listener.try_recv() {
                        received += usize::from(matches!(event, LinkEvent::Message(..)));
                    }
                    received == count
                });
            });
        }
    });
}

/// Streams flat out to a reader that pauses, until buffers have reached their size and two million
/// more messages have added nothing. The limit holds for both ends together.
fn expect_flat_memory(sink: &mut impl Sink, tap: &mut impl Tap) {
    let mut resident = Vec::new();
    while !matches!(resident[..], [.., earlier, _, _, _, latest] if latest <= earlier + 1) {
        assert!(resident.len() < 30, "MiB after each round: {resident:?}");
        thread::scope(|scope| {
            scope.spawn(|| (0..500_000).for_each(|_| _ = sink.offer(&[7; 120], PATIENCE).unwrap()));
            thread::sleep(MOMENT);
            (0..500_000).for_each(|_| tap.next_message(|_| ()));
        });
        resident.push(process::memory("VmRSS"));
    }
    let peak = process::memory("VmHWM");
    assert!(peak < 64, "the peak was {peak} MiB");
}

fn a_topic_needs_little_memory_and_no_more_with_time(io: Io) {
    alone(|| {
        let net = Network::pair().unwrap();
        let (mut publisher, mut subscriber) = joined(&net, &io.group("loss=0.1%"));
        expect_flat_memory(&mut publisher, &mut subscriber);
    });
}

fn a_queue_needs_little_memory_and_no_more_with_time(io: Io) {
    alone(|| {
        let net = Network::pair().unwrap();
        let (mut listener, mut connection) = connected(&net, &io.unicast("loss=0.1%"));
        expect_flat_memory(&mut connection.queue("q").unwrap(), &mut listener);
    });
}

fn reopening_a_subscription_leaks_nothing_and_spares_its_neighbour(io: Io) {
    alone(|| {
        let (net, channel) = (Network::pair().unwrap(), io.group("history=64KiB"));
        let mut publisher = publisher(&net[0], &channel);
        net[1].enter();
        let mut neighbour = Subscriber::open(&channel, "#").unwrap();
        publisher.wait_for_subscribers(1, PATIENCE).unwrap();
        let mut reopen = |sequence| {
            let mut passing = Subscriber::open(&channel, "#").unwrap();
            publisher.send_run(sequence..sequence + 1);
            neighbour.expect_run(sequence..sequence + 1);
            while passing.next_message(|got| got.sequence) < sequence {}
        };
        (0..100).for_each(&mut reopen);
        let held = || (process::descriptors().len(), process::threads().len());
        let (before, resident) = (held(), process::memory("VmRSS"));
        (100..1000).for_each(&mut reopen);
        assert_eq!(held(), before);
        assert!(process::memory("VmRSS") <= resident + 8);
        wait_until(|| publisher.subscribers(Topic::FIRST).len() == 1);
        publisher.close().unwrap();
    });
}

/// Waits for a second in which the process uses less than `percent` of a core.
fn expect_quiet_second(percent: u32) {
    let mut seconds = (0..15).map(|_| {
        let before = process::processor_time();
        thread::sleep(Duration::from_secs(1));
        let used = process::processor_time() - before;
        eprintln!("processor time in one second: {used:?}");
        used
    });
    assert!(seconds.any(|used| used < Duration::from_millis(10) * percent));
}

fn a_hundred_idle_topics_cost_under_one_percent(io: Io) {
    alone(|| {
        let (net, channel) = (Network::pair().unwrap(), io.group(""));
        let mut subscriber = subscriber(&net[1], &channel);
        let open = |n: u32| Publisher::open(&channel, &n.to_string()).unwrap();
        let mut publishers: Vec<_> = net[0].run(|| (0..100).map(open).collect());
        publishers.iter().for_each(|each| each.wait_for_subscribers(1, PATIENCE).unwrap());
        expect_quiet_second(1);
        for (n, publisher) in publishers.iter_mut().enumerate() {
            publisher.send_run(0..1);
            assert_eq!(subscriber.next_source().name, n.to_string());
        }
    });
}

fn a_sender_that_is_held_up_sleeps(io: Io) {
    alone(|| {
        let net = Network::pair().unwrap();
        let (mut publisher, _subscriber) = joined(&net, &io.group("close-timeout=0s"));
        let (_listener, mut connection) = connected(&net, &io.unicast("close-timeout=0s"));
        publisher.fill(0);
        connection.queue("q").unwrap().fill(0);
        expect_quiet_second(3);
    });
}
