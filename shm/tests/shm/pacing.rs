use std::io::ErrorKind;

use rustix::io::ioctl_fionread;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickwire_protocol::{Pattern, Refusal};
use tickwire_ring::broadcast::MAX_READERS;
use tickwire_shm::{DEFAULT_RING_SIZE, Publisher, Subscriber};

use crate::support::*;

fn unconfirmed(publisher: &Publisher) -> Vec<(u64, u64)> {
    publisher.unconfirmed().iter().map(|it| (it.sequences.start, it.sequences.end)).collect()
}

#[test]
fn the_slowest_subscriber_holds_the_publisher_and_is_named() {
    let channel = Channel::new();
    let mut publisher = channel.publisher("a");
    let (mut fast, mut slow) = (channel.subscriber("a"), channel.subscriber("a"));
    let accepted = fill(&mut publisher);
    assert_eq!(accepted, DEFAULT_RING_SIZE / 1024);
    assert_eq!(drain(&mut fast).len(), 1 + accepted);
    assert_eq!(try_send(&mut publisher, b""), Err(Refusal::WouldBlock));
    let standing: Vec<_> = publisher.subscribers().map(|it| (it.received, it.is_holding)).collect();
    assert_eq!(standing, [(accepted as u64, false), (0, true)]);

    publisher.prepare_to_sleep();
    assert_eq!(drain(&mut slow).len(), 1 + accepted);
    assert_eq!(ioctl_fionread(&publisher), Ok(1), "it was woken");
    assert_eq!(try_send(&mut publisher, b""), Ok(accepted as u64));
}

#[test]
fn a_subscriber_that_closes_lets_go_and_is_owed_nothing() {
    let channel = Channel::new();
    let subscriber = channel.subscriber("a");
    let mut publisher = channel.publisher("a");
    fill(&mut publisher);
    drop(subscriber);
    assert!(try_send(&mut publisher, b"").is_ok());
    assert_eq!(publisher.unconfirmed(), []);
}

#[test]
fn a_message_is_confirmed_when_the_application_has_it() {
    let channel = Channel::new();
    let (mut publisher, mut subscriber) = (channel.publisher("a"), channel.subscriber("a"));
    (0..3).for_each(|_| send(&mut publisher, b""));
    publisher.end();
    recv(&mut subscriber);
    for first in 0..3 {
        assert!(!publisher.is_settled());
        assert_eq!(unconfirmed(&publisher), [(first, 3)]);
        recv(&mut subscriber);
    }
    assert!(publisher.is_settled());
    assert_eq!(unconfirmed(&publisher), []);
}

#[test]
fn one_subscriber_too_many_is_refused_and_harms_nobody() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let channel = Channel::new();
    let mut publisher = Publisher::open(&channel.location, "a", 4096).unwrap();
    let mut subscribers: Vec<_> = (0..MAX_READERS).map(|_| channel.subscriber("a")).collect();
    let error = Subscriber::open(&channel.location, &[Pattern::new("a").unwrap()]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::QuotaExceeded);
    send(&mut publisher, b"all");
    assert!(subscribers.iter_mut().all(|it| drain(it) == ["a up at 0", "a 0 all"]));
}
