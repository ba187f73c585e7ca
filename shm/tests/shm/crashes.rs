//! Processes that are killed, stopped or out of sight.

use std::thread;
use std::time::{Duration, Instant};

use tickwire_protocol::Refusal;
use tickwire_shm::Subscriber;

use crate::peer::Peer;
use crate::support::*;

/// Long enough for several looks at whether a peer is alive.
const SEVERAL_PATROLS: Duration = Duration::from_secs(1);

const OTHER_PID_NAMESPACE: &[&str] = &["unshare", "--pid", "--fork", "--kill-child"];

/// Kills a process that does nothing but open, send and close, at a random point of that.
fn kill_at_random(channel: &Channel, random: &mut fastrand::Rng) {
    let _peer = Peer::start(channel, "open and close");
    thread::sleep(Duration::from_micros(random.u64(..3000)));
}

fn events_during(time: Duration, subscriber: &mut Subscriber) -> Vec<String> {
    let (start, mut events) = (Instant::now(), Vec::new());
    while start.elapsed() < time {
        events.extend(drain(subscriber));
        subscriber.sleep(time);
    }
    events
}

#[test]
fn a_survivor_of_many_kills_sees_nothing_torn_and_keeps_nothing() {
    let (channel, mut random) = (Channel::new(), fastrand::Rng::with_seed(1));
    let (mut subscriber, mut ledger) = (channel.subscriber("a"), Ledger::default());
    for _ in 0..100 {
        kill_at_random(&channel, &mut random);
        while let Some(event) = subscriber.try_recv() {
            ledger.check(event);
        }
    }
    let (restarted, before) = (Peer::start(&channel, "stream"), ledger.messages);
    while ledger.messages < before + 20_000 || !ledger.open.is_empty() {
        ledger.check(recv(&mut subscriber));
    }
    restarted.finish();
    assert_eq!(entries(&channel.location.path()).len(), 3, "the roster and the subscriber's two");
}

#[test]
fn kills_with_no_survivor_pile_nothing_up() {
    let (channel, mut random) = (Channel::new(), fastrand::Rng::with_seed(2));
    for _ in 0..100 {
        kill_at_random(&channel, &mut random);
        let files: usize = entries(&channel.root).iter().map(|dir| entries(dir).len()).sum();
        assert!(files <= 5, "{files} files are more than one process leaves");
    }
    drop(Peer::start(&channel, "pause in mid-write"));
    drop(Channel::at(&channel.root, "another").subscriber("#"));
    assert!(entries(&channel.root).is_empty());
}

#[test]
fn a_writer_killed_in_mid_write_vanishes_after_its_last_whole_message() {
    let channel = Channel::new();
    let mut subscriber = channel.subscriber("a");
    drop(Peer::start(&channel, "pause in mid-write"));
    // Others come and go, and must leave the dead writer's ring for the subscriber.
    drop(channel.publisher("b"));
    let events = [(); 3].map(|()| describe(recv(&mut subscriber)));
    assert_eq!(events, ["a up at 0", "a 0 first", "a vanished"]);
}

#[test]
fn a_killed_subscriber_lets_go_and_is_reported() {
    let channel = Channel::new();
    let mut publisher = channel.publisher("a");
    let peer = Peer::start(&channel, "pause before reading");
    let accepted = fill(&mut publisher) as u64;
    drop(peer);
    assert_eq!(publisher.subscribers().count(), 0);
    send(&mut publisher, b"");
    assert!(publisher.is_settled());
    assert_eq!(publisher.unconfirmed()[0].sequences, 0..accepted + 1);
}

fn check_writer_is_not_taken_for_dead(wrapper: &[&str]) {
    let channel = Channel::new();
    let mut subscriber = channel.subscriber("a");
    let peer = Peer::start_under(wrapper, &channel, "pause in mid-write");
    peer.stop();
    drop(channel.publisher("b"));
    assert_eq!(events_during(SEVERAL_PATROLS, &mut subscriber), ["a up at 0", "a 0 first"]);
    peer.finish();
    assert_eq!(drain(&mut subscriber), ["a 1 second", "a ended"]);
}

fn check_subscriber_is_not_taken_for_dead(wrapper: &[&str]) {
    let channel = Channel::new();
    let peer = Peer::start_under(wrapper, &channel, "pause before reading");
    peer.stop();
    let mut publisher = channel.publisher("a");
    fill(&mut publisher);
    let start = Instant::now();
    while start.elapsed() < SEVERAL_PATROLS {
        assert_eq!(try_send(&mut publisher, b""), Err(Refusal::WouldBlock));
        publisher.sleep(publisher.prepare_to_sleep());
    }
    peer.finish();
    assert_eq!(publisher.unconfirmed(), []);
}

#[test]
fn a_writer_stopped_in_mid_write_is_not_taken_for_dead() {
    check_writer_is_not_taken_for_dead(&["env"]);
}

#[test]
fn a_stopped_subscriber_is_not_taken_for_dead() {
    check_subscriber_is_not_taken_for_dead(&["env"]);
}

#[test]
#[ignore = "needs root and unshare"]
fn peers_in_another_pid_namespace_are_not_taken_for_dead() {
    check_writer_is_not_taken_for_dead(OTHER_PID_NAMESPACE);
    check_subscriber_is_not_taken_for_dead(OTHER_PID_NAMESPACE);
}
