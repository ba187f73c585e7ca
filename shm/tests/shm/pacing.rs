use std::io::ErrorKind;

use rustix::io::ioctl_fionread;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickwire_protocol::{Quorum, Refusal};
use tickwire_ring::broadcast::MAX_READERS;
use tickwire_shm::{DEFAULT_RING_SIZE, Publisher};

use crate::peer::Peer;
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
fn a_subscriber_in_another_process_confirms_by_reading_and_one_in_this_at_once() {
    let channel = Channel::new();
    let (mut publisher, _here) = (channel.publisher("a"), channel.subscriber("a"));
    let peer = Peer::start(&channel, "pause before reading");
    let sent = fill(&mut publisher) as u64;
    let quorums = [Quorum::AtLeast(1), Quorum::AtLeast(2), Quorum::AtLeast(3), Quorum::All];
    assert_eq!(quorums.map(|quorum| publisher.confirmed(quorum).end), [sent, 0, 0, 0]);
    assert_eq!((publisher.is_settled(), unconfirmed(&publisher)), (false, vec![(0, sent)]));

    peer.finish();
    assert_eq!(quorums.map(|quorum| publisher.confirmed(quorum).end), [sent, sent, 0, sent]);
    assert_eq!((publisher.is_settled(), unconfirmed(&publisher)), (true, vec![]));
}

#[test]
fn one_subscriber_too_many_is_refused_and_harms_nobody() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let channel = Channel::new();
    let mut publisher = channel.publisher("a");
    let mut subscribers: Vec<_> = (0..MAX_READERS).map(|_| channel.subscriber("a")).collect();
    let error = channel.try_subscriber("a").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::QuotaExceeded);
    send(&mut publisher, b"all");
    assert!(subscribers.iter_mut().all(|it| drain(it) == ["a up at 0", "a 0 all"]));
}
