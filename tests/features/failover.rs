//! Redundant publishers, and A and B feeds.

use crate::rig::{
    PATIENCE, Rig, Transport, account_for, expect, flush, message, next_event, send, stream,
};
use tickwire::{Error, Event, EventLoop, Idle, Publisher, Subscriber, inline};

on_each!(transport:
    either_publisher_may_go_without_a_gap_or_a_duplicate,
    an_inline_subscriber_arbitrates_too,
    a_channel_is_not_subscribed_twice,
    a_start_before_a_restarted_publishers_first_message_is_a_loss,
);
on_each!(network: each_feed_fills_the_gaps_of_the_other);

/// Two publishers of one group, each on a channel of its own, and a subscriber to both.
fn a_and_b(rig: &Rig, options: &str, receiving: &str) -> ([Publisher; 2], Subscriber) {
    let mut subscriber = rig.subscriber(receiving);
    subscriber.add_channel(&rig.channel(1, receiving)).unwrap();
    let publishers = [0, 1].map(|feed| {
        let publisher = rig.publisher_on(feed, &format!("failover-group=feed&{options}"));
        publisher.wait_for_subscribers(1, PATIENCE).unwrap();
        publisher
    });
    (publishers, subscriber)
}

fn either_publisher_may_go_without_a_gap_or_a_duplicate(rig: &Rig) {
    for is_leader_the_victim in [true, false] {
        let ([mut leader, mut follower], mut subscriber) = a_and_b(rig, "", "");
        stream(&mut leader, &mut subscriber, 0..200);
        send(&mut follower, 0..100);
        let (victim, mut survivor, next) =
            if is_leader_the_victim { (leader, follower, 100) } else { (follower, leader, 200) };
        let _ = victim.abort();
        std::thread::scope(|scope| {
            scope.spawn(|| expect(&mut subscriber, 200..3000));
            send(&mut survivor, next..3000);
        });
        survivor.close().unwrap();
        assert_eq!(next_event(&mut subscriber), "ended");
        let counters = subscriber.counters();
        assert_eq!((counters.messages_received, counters.messages_lost), (3000, 0));
    }
}

fn each_feed_fills_the_gaps_of_the_other(rig: &Rig) {
    // The host drops datagrams at a point that XDP would bypass.
    let (mut publishers, mut subscriber) = a_and_b(rig, "reliable=off", "io=sockets");
    for (round, cut) in [0, 1, 0].into_iter().enumerate() {
        let run = round as u64 * 20..round as u64 * 20 + 10;
        rig.net[1].set_udp_loss(1.0).unwrap();
        send(&mut publishers[cut], run.clone());
        while publishers[cut].counters().messages_sent < run.end {}
        rig.net[1].set_udp_loss(0.0).unwrap();
        send(&mut publishers[1 - cut], run.clone());
        for publisher in &mut publishers {
            send(publisher, run.end..run.end + 10);
            flush(publisher);
        }
        expect(&mut subscriber, run.start..run.end + 10);
    }
    assert!(subscriber.sources().iter().all(|publisher| publisher.lost > 0));
}

fn an_inline_subscriber_arbitrates_too(rig: &Rig) {
    // Two publishers can share a group or a directory, but not a port.
    let second = u8::from(rig.transport == Transport::Unicast);
    let event_loop = EventLoop::new(Idle::Block).unwrap();
    rig.net[1].enter();
    let mut subscriber = inline::Subscriber::open(&event_loop, &rig.channel(0, ""), "#").unwrap();
    if second > 0 {
        subscriber.add_channel(&rig.channel(second, "")).unwrap();
    }
    let mut publishers = [0, second].map(|feed| rig.publisher_on(feed, "failover-group=feed"));
    let (mut sent, mut next) = ([0; 2], 0);
    while next < 2000 {
        for (publisher, sent) in publishers.iter_mut().zip(&mut sent) {
            match publisher.try_send(&message(*sent)) {
                Ok(_) => *sent += 1,
                Err(error) => assert!(matches!(error, Error::WouldBlock), "{error}"),
            }
        }
        event_loop.wait(&mut [&mut subscriber], std::time::Duration::from_millis(1));
        while let Some(event) = subscriber.try_recv() {
            match event {
                Event::Message(got) => {
                    assert!(got.sequence == next && got.payload == message(next));
                    next += 1;
                }
                other => assert!(next == 0 && matches!(other, Event::SourceUp(_)), "{other:?}"),
            }
        }
    }
    drop(subscriber);
}

fn a_channel_is_not_subscribed_twice(rig: &Rig) {
    let (mut publisher, [mut subscriber]) = rig.joined("", [""]);
    let refusal = subscriber.add_channel(&rig.channel(0, "tag=again")).unwrap_err();
    assert!(refusal.to_string().contains("twice"), "{refusal}");
    stream(&mut publisher, &mut subscriber, 0..100);
}

fn a_start_before_a_restarted_publishers_first_message_is_a_loss(rig: &Rig) {
    for group in ["", "&failover-group=feed"] {
        let mut publisher = rig.publisher(&format!("first-sequence=40{group}"));
        send(&mut publisher, 40..50);
        let losses = account_for(&mut rig.subscriber("from=30"), 30..50);
        assert!(losses.into_iter().flatten().eq(30..40));
    }
}
