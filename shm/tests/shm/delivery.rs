use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::thread;

use rustix::io::ioctl_fionread;
use tickwire_protocol::{Event, Labels, MAX_MESSAGE_LEN, Refusal};
use tickwire_shm::Location;

use crate::support::*;

#[test]
fn a_subscriber_that_never_ran_gets_all_of_a_publisher_that_has_gone() {
    let channel = Channel::new();
    let mut subscriber = channel.subscriber("prices/#");
    for topic in ["prices/eur", "orders"] {
        let mut publisher = channel.publisher(topic);
        send(&mut publisher, b"one");
        send(&mut publisher, b"");
    }
    let expected = ["prices/eur up at 0", "prices/eur 0 one", "prices/eur 1 ", "prices/eur ended"];
    assert_eq!(drain(&mut subscriber), expected);
    assert_eq!(entries(&channel.location.path()).len(), 3, "the roster and the subscriber's two");
    drop(subscriber);
    assert!(entries(&channel.root).is_empty());
}

#[test]
fn a_later_subscriber_starts_where_it_opens() {
    let channel = Channel::new();
    let mut publisher = channel.publisher("a/b");
    (0..2000).for_each(|sequence| send(&mut publisher, &numbered(sequence)));
    let (mut subscriber, mut other) = (channel.subscriber("+/b"), channel.subscriber("a"));
    assert_eq!(publisher.subscribers().count(), 1);
    send(&mut publisher, b"after");
    assert_eq!(drain(&mut subscriber), ["a/b up at 2000", "a/b 2000 after"]);
    assert!(drain(&mut other).is_empty());
}

#[test]
fn channels_are_separate_and_private() {
    let channel = Channel::new();
    let mut elsewhere = Channel::at(&channel.root, "other").subscriber("#");
    let (_subscriber, mut publisher) = (channel.subscriber("#"), channel.publisher("a"));
    send(&mut publisher, b"secret");
    assert!(drain(&mut elsewhere).is_empty());

    let mut paths = entries(&channel.location.path());
    paths.push(channel.location.path());
    assert_eq!(paths.len(), 6);
    assert!(paths.iter().all(|path| path.metadata().unwrap().mode() & 0o077 == 0));
    assert!(Location::new("../etc").is_err());
}

#[test]
fn the_longest_message_arrives_whole_and_a_longer_one_is_refused() {
    let channel = Channel::new();
    let (mut subscriber, mut publisher) = (channel.subscriber("a"), channel.publisher("a"));
    let mut message = vec![0; MAX_MESSAGE_LEN];
    fastrand::Rng::with_seed(1).fill(&mut message);
    publisher.claim(Some(5), message.len()).unwrap().unwrap().copy_from_slice(&message);
    publisher.commit();
    let too_long = MAX_MESSAGE_LEN + 1;
    assert_eq!(publisher.check_room(None, too_long), Err(Refusal::TooLarge(too_long)));

    recv(&mut subscriber);
    let Event::Message(received) = recv(&mut subscriber) else { panic!("not a message") };
    assert!(received.payload == message && received.label == Some(5));
}

#[test]
fn one_thread_can_send_and_read_long_messages_in_turn() {
    let channel = Channel::new();
    let (mut subscriber, mut publisher) = (channel.subscriber("a"), channel.publisher("a"));
    recv(&mut subscriber);
    for byte in 0..20 {
        let message = vec![byte; 60_000 + 5000 * usize::from(byte)];
        try_send(&mut publisher, &message).unwrap();
        assert!(matches!(recv(&mut subscriber), Event::Message(it) if it.payload == message));
    }
}

#[test]
fn a_claim_that_is_not_committed_leaves_no_trace() {
    let channel = Channel::new();
    let (mut subscriber, mut publisher) = (channel.subscriber("a"), channel.publisher("a"));
    publisher.claim(None, 500).unwrap().unwrap().fill(1);
    send(&mut publisher, b"kept");
    publisher.claim(None, 500).unwrap().unwrap().fill(1);
    publisher.end();
    publisher.commit();
    assert_eq!(try_send(&mut publisher, b"late"), Err(Refusal::Ended));
    assert_eq!(drain(&mut subscriber), ["a up at 0", "a 0 kept", "a ended"]);
}

#[test]
fn labels_choose_among_messages() {
    let channel = Channel::new();
    let (mut subscriber, mut publisher) = (channel.subscriber("a"), channel.publisher("a"));
    subscriber.set_labels(Labels::only([7]));
    for label in [Some(6), Some(7), None, Some(8)] {
        publisher.claim(label, 1).unwrap().unwrap().fill(b'x');
        publisher.commit();
    }
    assert_eq!(drain(&mut subscriber), ["a up at 0", "a 1 x", "a 2 x"]);
    assert!(publisher.is_settled());
}

#[test]
fn a_busy_source_does_not_starve_another() {
    let channel = Channel::new();
    let mut subscriber = channel.subscriber("#");
    let (mut busy, mut quiet) = (channel.publisher("busy"), channel.publisher("quiet"));
    fill(&mut busy);
    send(&mut quiet, b"here");
    assert!(drain(&mut subscriber)[..100].contains(&"quiet 0 here".into()));
}

#[test]
fn only_a_subscriber_that_sleeps_is_rung_and_only_once() {
    let channel = Channel::new();
    let (mut publisher, mut subscriber) = (channel.publisher("a"), channel.subscriber("#"));
    let rings = |bell: &dyn AsFd| ioctl_fionread(bell).unwrap();
    send(&mut publisher, b"awake");
    assert_eq!(rings(&subscriber), 0);
    assert!(subscriber.prepare_to_sleep().is_zero(), "a message is waiting");

    for news in [&mut (|| send(&mut publisher, b"")) as &mut dyn FnMut(), &mut || {
        std::mem::forget(channel.publisher("b"));
    }] {
        drain(&mut subscriber);
        assert!(!subscriber.prepare_to_sleep().is_zero());
        news();
        assert_eq!(rings(&subscriber), 1);
    }
    drain(&mut subscriber);
    subscriber.prepare_to_sleep();
    (0..10).for_each(|_| send(&mut publisher, b""));
    assert_eq!(rings(&subscriber), 1);
}

#[test]
fn threads_that_open_in_any_order_lose_nothing() {
    const COUNT: u64 = 5000;
    let channel = Channel::new();
    thread::scope(|scope| {
        for topic in ["a", "b", "c"] {
            let channel = &channel;
            scope.spawn(move || {
                let mut publisher = channel.publisher(topic);
                wait_until(|| publisher.subscribers().count() == 3);
                (0..COUNT).for_each(|sequence| send(&mut publisher, &numbered(sequence)));
            });
            scope.spawn(|| {
                let (mut subscriber, mut ledger) = (channel.subscriber("#"), Ledger::default());
                while ledger.ended < 3 {
                    ledger.check(recv(&mut subscriber));
                }
                assert_eq!((ledger.messages, ledger.vanished), (3 * COUNT, 0));
            });
        }
    });
    assert!(entries(&channel.root).is_empty());
}

#[test]
fn subscribers_that_come_and_go_disturb_nobody_and_leak_nothing() {
    let channel = Channel::new();
    let (mut steady, mut publisher) = (channel.subscriber("a"), channel.publisher("a"));
    let mut ledger = Ledger::default();
    ledger.check(recv(&mut steady));
    for sequence in 0..1000 {
        let mut passing = channel.subscriber("a");
        drain(&mut passing);
        passing.prepare_to_sleep();
        send(&mut publisher, &numbered(sequence));
        ledger.check(recv(&mut steady));
        steady.poll();
    }
    assert_eq!(ledger.messages, 1000);
    assert_eq!(publisher.unconfirmed(), []);
    assert_eq!(entries(&channel.location.path()).len(), 5);
}
