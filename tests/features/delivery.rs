//! Late join, confirmation, filters and aborting.

use crate::rig::{MOMENT, PATIENCE, Rig, Transport, account_for, expect, next_event, send, stream};
use std::thread;
use tickwire::{Connection, DisconnectReason, Error, Event, Labels, LinkEvent, Listener};
use tickwire::{Publisher, Quorum, Subscriber, Topic};
use tickwire_hosts::{Host, require_hosts};

on_each!(transport:
    late_subscribers_merge_into_the_live_stream,
    a_start_that_is_too_old_is_loss,
    a_late_subscriber_vouches_only_for_what_it_has,
    labels_can_be_changed_and_are_not_loss,
    a_publisher_that_aborts_vanishes_at_once,
);
on_each!(network: thousands_of_topics_share_a_channel);

fn late_subscribers_merge_into_the_live_stream(rig: &Rig) {
    let (mut publisher, [mut live]) = rig.joined("history=16MiB", [""]);
    stream(&mut publisher, &mut live, 0..1000);
    publisher.mark(Topic::FIRST).unwrap();
    stream(&mut publisher, &mut live, 1000..2000);
    thread::scope(|scope| {
        for (from, first) in [("oldest", 0), ("mark", 1000), ("1500", 1500)] {
            let mut late = rig.subscriber(&format!("from={from}"));
            scope.spawn(move || expect(&mut late, first..6000));
        }
        stream(&mut publisher, &mut live, 2000..6000);
    });
}

fn a_start_that_is_too_old_is_loss(rig: &Rig) {
    let (mut publisher, [mut live]) = rig.joined("history=64KiB", [""]);
    // So much that it cannot all go out before the time in which nothing is forgotten is over.
    stream(&mut publisher, &mut live, 0..16_000);
    let mut late = rig.subscriber("from=5");
    let losses = account_for(&mut late, 5..16_000);
    assert!(matches!(&losses[..], [lost] if lost.start == 5 && lost.end < 16_000), "{losses:?}");
}

fn a_late_subscriber_vouches_only_for_what_it_has(rig: &Rig) {
    let (mut publisher, [mut early]) = rig.joined("", [""]);
    stream(&mut publisher, &mut early, 0..10);
    let mut late = rig.subscriber("from=10");
    publisher.wait_for_subscribers(2, PATIENCE).unwrap();
    stream(&mut publisher, &mut early, 10..20);
    expect(&mut late, 10..20);
    let wait =
        |run, quorum, timeout| publisher.wait_until_confirmed(Topic::FIRST, run, quorum, timeout);
    wait(10..20, Quorum::All, PATIENCE).unwrap();
    let quorums = [Quorum::AtLeast(1), Quorum::AtLeast(2), Quorum::All, Quorum::AtLeast(3)];
    let confirmed = quorums.map(|quorum| publisher.confirmed(Topic::FIRST, quorum));
    assert_eq!(confirmed, [0..20, 10..20, 10..20, 0..0]);
    assert!(matches!(wait(9..10, Quorum::AtLeast(2), MOMENT), Err(Error::TimedOut(_))));
}

fn labels_can_be_changed_and_are_not_loss(rig: &Rig) {
    for options in ["", "failover-group=feed"] {
        let (mut publisher, [mut subscriber]) = rig.joined(options, [""]);
        for (labels, expected) in [
            (Labels::only([1, 4]), vec!["1", "4", "5"]),
            (Labels::any_bit(2), vec!["8", "9", "11"]),
        ] {
            subscriber.set_labels(labels);
            for label in 0..5 {
                publisher.send_to(Topic::FIRST.labelled(label), b"", PATIENCE).unwrap();
            }
            publisher.send(b"for all").unwrap();
            assert_eq!([(); 3].map(|()| next_event(&mut subscriber))[..], expected);
        }
        publisher.close().unwrap();
        assert_eq!(next_event(&mut subscriber), "ended");
    }
}

fn a_publisher_that_aborts_vanishes_at_once(rig: &Rig) {
    let (mut publisher, [mut subscriber]) = rig.joined("", [""]);
    send(&mut publisher, 0..3);
    crate::rig::flush(&publisher);
    publisher.abort().unwrap();
    expect(&mut subscriber, 0..3);
    assert_eq!(next_event(&mut subscriber), "vanished");
}

fn thousands_of_topics_share_a_channel(rig: &Rig) {
    const TOPICS: usize = 2000;
    let (mut publisher, [mut subscriber]) = rig.joined("", [""]);
    for name in 1..TOPICS {
        let topic = publisher.add_topic(&name.to_string()).unwrap();
        publisher.send_to(topic, name.to_string().as_bytes(), PATIENCE).unwrap();
    }
    let mut heard = std::collections::HashSet::new();
    while heard.len() < TOPICS - 1 {
        match subscriber.recv_timeout(PATIENCE).unwrap() {
            Event::Message(got) => {
                assert_eq!(got.payload, got.source.name.as_bytes());
                assert!(heard.insert(got.source.stream));
            }
            other => assert!(matches!(other, Event::SourceUp(_)), "{other:?}"),
        }
    }
}

#[test]
fn a_publisher_on_port_0_says_where_to_dial() {
    require_hosts!();
    Host::isolated().unwrap().run(|| {
        let mut publisher = Publisher::open("rum://127.0.0.1:0", "topic").unwrap();
        let channel = format!("rum://{}", publisher.local_address().unwrap());
        let mut subscriber = Subscriber::open(&channel, "#").unwrap();
        stream(&mut publisher, &mut subscriber, 0..100);
    });
}

#[test]
fn a_connection_that_aborts_is_reset_at_once() {
    require_hosts!();
    let rig = Rig::new(Transport::Unicast, "sockets");
    let mut listener = rig.net[0].run(|| Listener::open(&rig.channel(0, ""), "#").unwrap());
    let connection = rig.net[1].run(|| Connection::open(&rig.channel(0, "")).unwrap());
    connection.abort().unwrap();
    assert!(matches!(listener.recv_timeout(PATIENCE), Some(LinkEvent::Connected(_))));
    let event = listener.recv_timeout(PATIENCE);
    let Some(LinkEvent::Disconnected(end)) = event else { panic!("{event:?}") };
    assert_eq!(end.reason, DisconnectReason::Reset);
}
