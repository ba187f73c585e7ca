//! Who hears which publisher, from where on, and who holds whom up.

use crate::support::*;
use std::collections::{BTreeSet, HashMap};
use std::thread;
use std::time::Duration;
use tickwire::{
    Endpoint, Error, Event, EventLoop, Idle, Publisher, Quorum, Subscriber, Topic, inline,
};
use tickwire_hosts::{Host, Network};
use tickwire_protocol::Time;

on_each_backend!(
    patterns_select_topics,
    every_subscriber_hears_every_publisher,
    topics_of_one_publisher_count_apart,
    one_host_works_in_any_start_order,
    the_first_message_survives_a_lost_start,
    a_subscriber_that_stalls_in_mid_turn_starts_where_it_opened,
    a_publisher_waits_for_its_subscribers,
    a_slow_subscriber_holds_the_publisher_and_is_named + xdp,
);

/// Reads until `sources` have ended, and returns each one's topic and count of messages.
fn read_to_end(subscriber: &mut Subscriber, sources: usize) -> Vec<(String, u64)> {
    let (mut counts, mut ended) = (HashMap::new(), Vec::new());
    while ended.len() < sources {
        match subscriber.recv_timeout(PATIENCE) {
            Some(Event::SourceUp(source)) => assert!(counts.insert(source, 0).is_none()),
            Some(Event::Message(got)) => {
                let count = counts.get_mut(got.source).unwrap();
                check(&got, *count);
                *count += 1;
            }
            Some(Event::SourceEnded(source)) => ended.push((source.name.clone(), counts[&source])),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(counts.len(), sources);
    ended.sort();
    ended
}

fn patterns_select_topics(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.group("join-time=1s"));
    let topics = ["fx", "fx/eur", "fx/eur/bid", "fx/gbp/bid", "rates/eur"];
    let cases: [(_, &[_]); 5] = [
        ("#", &topics),
        ("fx/#", &topics[..4]),
        ("fx/+/bid", &["fx/eur/bid", "fx/gbp/bid"]),
        ("+/eur", &["fx/eur", "rates/eur"]),
        ("fx/eur", &["fx/eur"]),
    ];
    let mut subscribers =
        net[1].run(|| cases.map(|(pattern, _)| Subscriber::open(&channel, pattern).unwrap()));
    let mut publishers =
        net[0].run(|| topics.map(|topic| Publisher::open(&channel, topic).unwrap()));
    for (publisher, topic) in publishers.iter_mut().zip(topics) {
        let wanted_by = cases.iter().filter(|(_, selected)| selected.contains(&topic)).count();
        publisher.wait_for_subscribers(wanted_by, PATIENCE).unwrap();
        publisher.send_run(0..3);
        publisher.end();
    }
    for (subscriber, (pattern, selected)) in subscribers.iter_mut().zip(cases) {
        let expected: Vec<_> = selected.iter().map(|topic| (topic.to_string(), 3)).collect();
        assert_eq!(read_to_end(subscriber, selected.len()), expected, "{pattern}");
        assert!(subscriber.try_recv().is_none());
    }
}

fn every_subscriber_hears_every_publisher(io: Io) {
    let (net, channel) = (Network::bridged(4).unwrap(), io.group("loss=1%"));
    thread::scope(|scope| {
        for host in net.hosts().iter().flat_map(|host| [host; 2]) {
            let mut subscriber = subscriber(host, &channel);
            let expected = vec![("topic".to_owned(), 1000); 4];
            scope.spawn(move || assert_eq!(read_to_end(&mut subscriber, 4), expected));
        }
        for host in net.hosts() {
            let mut publisher = publisher(host, &channel);
            scope.spawn(move || {
                publisher.wait_for_subscribers(8, PATIENCE).unwrap();
                publisher.send_run(0..1000);
                publisher.close().unwrap();
            });
        }
    });
}

fn topics_of_one_publisher_count_apart(io: Io) {
    let net = Network::pair().unwrap();
    let (mut publisher, mut subscriber) = joined(&net, &io.group("loss=2%"));
    let [often, seldom] = ["often", "seldom"].map(|name| publisher.add_topic(name).unwrap());
    publisher.wait_for_subscribers(1, PATIENCE).unwrap();
    let reader = thread::spawn(move || read_to_end(&mut subscriber, 3));
    for round in 0..1000 {
        assert_eq!(publisher.send_to(often, &message(round), PATIENCE).unwrap(), round);
        if round % 10 == 0 {
            publisher.send_to(seldom, &message(round / 10), PATIENCE).unwrap();
        }
    }
    publisher.close().unwrap();
    let expected = [("often".into(), 1000), ("seldom".into(), 100), ("topic".into(), 0)];
    assert_eq!(reader.join().unwrap(), expected);
}

fn one_host_works_in_any_start_order(io: Io) {
    let (net, isolated) = (Network::pair().unwrap(), Host::isolated().unwrap());
    for (host, interface) in [(&net[0], "iface=eth0"), (&isolated, "iface=lo")] {
        let channel = io.channel("rmm://239.1.1.1:5000", interface);
        for earlier in 0..=3 {
            let mut subscribers: Vec<_> =
                (0..earlier).map(|_| subscriber(host, &channel)).collect();
            let mut publisher = publisher(host, &channel);
            subscribers.resize_with(3, || subscriber(host, &channel));
            stream(&mut publisher, &mut subscribers, 0..200);
            publisher.close().unwrap();
            subscribers.iter_mut().for_each(expect_end);
        }
    }
}

fn the_first_message_survives_a_lost_start(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.group(""));
    let mut subscriber = subscriber(&net[1], &channel);
    net[1].set_udp_loss(1.0).unwrap();
    let mut publisher = publisher(&net[0], &channel);
    publisher.send_run(0..1);
    wait_until(|| {
        publisher.counters().frames_sent == 1 && publisher.counters().heartbeats_sent > 2
    });
    assert_eq!(subscriber.counters().frames_received, 0);
    net[1].set_udp_loss(0.0).unwrap();
    subscriber.expect_run(0..1);
}

fn a_subscriber_that_stalls_in_mid_turn_starts_where_it_opened(io: Io) {
    /// Stands for the thread being preempted after the loop has read the clock.
    struct Stall<F>(Option<F>);

    impl<F: FnOnce()> Endpoint for Stall<F> {
        fn transmit(&mut self, _: Time) -> usize {
            0
        }

        fn receive(&mut self, _: Time) -> usize {
            self.0.take().map(|stall| stall()).iter().count()
        }

        fn prepare_to_sleep(&mut self, _: Time) -> Time {
            Time::NEVER
        }
    }

    let (net, channel) = (Network::pair().unwrap(), io.group("close-timeout=0s"));
    let mut publisher = publisher(&net[0], &channel);
    net[1].enter();
    net[1].set_udp_loss(1.0).unwrap();
    let event_loop = EventLoop::new(Idle::Block).unwrap();
    let mut subscriber = inline::Subscriber::open(&event_loop, &channel, "#").unwrap();
    let mut stall = Stall(Some(|| {
        publisher.send_run(0..1);
        thread::sleep(MOMENT);
        net[1].set_udp_loss(0.0).unwrap();
        let heartbeats = publisher.counters().heartbeats_sent;
        wait_until(|| publisher.counters().heartbeats_sent > heartbeats);
    }));
    event_loop.poll(&mut [&mut stall, &mut subscriber]);
    let first = event_loop.run_until(&mut subscriber, PATIENCE, |subscriber| {
        match subscriber.try_recv()? {
            Event::SourceUp(source) => Some(source.first_sequence),
            other => panic!("{other:?}"),
        }
    });
    assert_eq!(first, Some(0));
}

fn a_publisher_waits_for_its_subscribers(io: Io) {
    let (net, channel) = (Network::bridged(3).unwrap(), io.group(""));
    let (mut publisher, _first) = joined(&net, &channel);
    assert_says(publisher.wait_for_subscribers(2, MOMENT), &["2 subscribers", "1 joined"]);
    let second = subscriber(&net[2], &channel);
    publisher.wait_for_subscribers(2, PATIENCE).unwrap();
    let hosts = |publisher: &Publisher| -> BTreeSet<_> {
        let statuses = publisher.subscribers(Topic::FIRST);
        statuses.iter().map(|status| status.address.unwrap().ip().to_string()).collect()
    };
    assert!(hosts(&publisher).iter().eq(["10.0.0.2", "10.0.0.3"]));

    publisher.send_run(0..10);
    publisher.wait_until_confirmed(Topic::FIRST, 0..10, Quorum::AtLeast(2), PATIENCE).unwrap();
    assert_eq!(publisher.confirmed(Topic::FIRST, Quorum::All), 0..10);
    drop(second);
    wait_until(|| hosts(&publisher).iter().eq(["10.0.0.2"]));
}

fn a_slow_subscriber_holds_the_publisher_and_is_named(io: Io) {
    let (net, channel) = (Network::bridged(3).unwrap(), io.group(""));
    let (mut publisher, mut slow) = joined(&net, &channel);
    let mut quick = subscriber(&net[2], &channel);
    publisher.wait_for_subscribers(2, PATIENCE).unwrap();
    let reader = thread::spawn(move || read_to_end(&mut quick, 1));

    let mut accepted = 0;
    wait_until(|| {
        accepted = publisher.fill(accepted);
        let statuses = publisher.subscribers(Topic::FIRST);
        let holding = statuses.iter().filter(|status| status.is_holding);
        holding.map(|status| status.address.unwrap().ip()).eq([net[1].ipv4()])
    });
    accepted = publisher.fill(accepted);
    let outcome =
        publisher.wait_until_confirmed(Topic::FIRST, 0..accepted, Quorum::All, Duration::ZERO);
    assert!(matches!(outcome, Err(Error::TimedOut(_))), "{outcome:?}");

    slow.expect_run(0..accepted);
    publisher.close().unwrap();
    expect_end(&mut slow);
    assert_eq!(reader.join().unwrap(), [("topic".into(), accepted)]);
}
