//! Faults of the host and the network, and recovery from them.

use crate::process::{self, alone};
use crate::support::*;
use std::thread;
use std::time::{Duration, Instant, SystemTime};
use tickwire::{DisconnectReason, Error, Event, Notice, Topic};
use tickwire_hosts::{Host, Network};

on_each_backend!(
    failing_offload_falls_back_with_one_notice,
    signals_disturb_nothing,
    steps_of_the_wall_clock_disturb_nothing,
    a_short_outage_is_noticed_and_loses_nothing,
    #[ignore = "needs nft"]
    a_firewall_that_refuses_for_a_while_loses_nothing,
    a_publisher_that_cannot_be_joined_is_named,
    a_topic_recovers_from_a_long_outage + xdp,
    a_connection_recovers_from_a_long_outage + xdp,
    #[ignore = "needs tc"]
    a_bottleneck_carries_goodput,
);

fn failing_offload_falls_back_with_one_notice(io: Io) {
    alone(|| {
        for sent_before in [0, 3000] {
            let net = Network::pair().unwrap();
            let (mut publisher, mut subscriber) = joined(&net, &io.group(""));
            stream(&mut publisher, [&mut subscriber], 0..sent_before);
            assert_eq!(publisher.notice(), None);
            process::break_segmentation_offload();
            stream(&mut publisher, [&mut subscriber], sent_before..sent_before + 1000);
            assert!(matches!(publisher.notice(), Some(Notice::OffloadDisabled { .. })));
            assert_eq!(publisher.notice(), None);
            let counters = publisher.counters();
            assert_eq!((counters.send_errors, counters.repairs_sent), (0, 0));
        }
    });
}

/// Streams on a topic and a queue for as long as `disturb` runs.
fn stream_during(io: Io, disturb: impl FnOnce() + Send) {
    let net = Network::pair().unwrap();
    let (mut publisher, mut subscriber) = joined(&net, &io.group("loss=2%"));
    let (mut listener, mut connection) = connected(&net, &io.unicast("loss=2%"));
    let mut queue = connection.queue("q").unwrap();
    thread::scope(|scope| {
        let disturbance = scope.spawn(disturb);
        for first in (0..).step_by(100) {
            let is_last = disturbance.is_finished();
            stream(&mut publisher, [&mut subscriber], first..first + 100);
            stream(&mut queue, [&mut listener], first..first + 100);
            if is_last {
                break;
            }
        }
    });
    let start = Instant::now();
    assert!(subscriber.recv_timeout(MOMENT).is_none() && listener.try_recv().is_none());
    assert!(start.elapsed() >= MOMENT);
    assert_eq!((publisher.notice(), connection.notice()), (None, None));
    publisher.close().unwrap();
    connection.close().unwrap();
}

fn signals_disturb_nothing(io: Io) {
    alone(|| {
        stream_during(io, || {
            for _ in 0..300 {
                process::interrupt_threads();
                thread::sleep(Duration::from_millis(1));
            }
        });
    });
}

fn steps_of_the_wall_clock_disturb_nothing(io: Io) {
    alone(|| {
        stream_during(io, || {
            for seconds in [3600, -7200, 3600, -3600] {
                thread::sleep(MOMENT);
                let before = SystemTime::now();
                process::step_wall_clock(seconds);
                let step = before.elapsed().unwrap_or_else(|backwards| backwards.duration());
                assert!(step > Duration::from_secs(3000), "the step did not take");
            }
        });
    });
}

/// Has the first host's sends fail for a while, which is well within the peer timeout.
fn ride_out(io: Io, net: &Network, cause: &str, set_failing: impl Fn(bool)) {
    let (mut publisher, mut subscriber) = joined(net, &io.group("peer-timeout=20s"));
    let (mut listener, mut connection) = connected(net, &io.unicast("peer-timeout=20s"));
    let peer = expect_peer(&mut listener);
    let mut queue = listener.queue(&peer, "q").unwrap();
    set_failing(true);
    publisher.send_run(0..100);
    queue.send_run(0..100);
    let notices: [&dyn Fn() -> _; 2] = [&|| publisher.notice(), &|| listener.notice()];
    for next in notices {
        let notice = expect_notice(next, |notice| matches!(notice, Notice::SendsFailing { .. }));
        assert!(notice.to_string().contains(cause), "{notice}");
    }
    set_failing(false);
    subscriber.expect_run(0..100);
    connection.expect_run(0..100);
    for next in notices {
        expect_notice(next, |notice| *notice == Notice::SendsRecovered);
    }
}

fn a_short_outage_is_noticed_and_loses_nothing(io: Io) {
    let net = Network::bridged(2).unwrap();
    ride_out(io, &net, "unreachable", |is_down| net[0].eth0().set_up(!is_down).unwrap());
}

fn a_firewall_that_refuses_for_a_while_loses_nothing(io: Io) {
    let net = Network::pair().unwrap();
    let refuse = "table inet t { chain out { type filter hook output priority 0; policy drop; }; }";
    ride_out(io, &net, "not permitted", |is_refusing| {
        net[0].nft(if is_refusing { refuse } else { "delete table inet t" }).unwrap();
    });
}

fn a_publisher_that_cannot_be_joined_is_named(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.group("peer-timeout=1s"));
    net[0].set_udp_loss(1.0).unwrap();
    let subscriber = subscriber(&net[1], &channel);
    publisher(&net[0], &channel).send_run(0..1);
    let notice = wait_for(|| subscriber.notice());
    let Notice::JoinUnanswered { topic, address } = &notice else { panic!("{notice}") };
    assert_eq!((topic.as_str(), address.ip()), ("topic", net[0].ipv4().into()));
}

fn a_topic_recovers_from_a_long_outage(io: Io) {
    let net = Network::bridged(2).unwrap();
    let (mut publisher, mut subscriber) = joined(&net, &io.group("peer-timeout=1s"));
    stream(&mut publisher, [&mut subscriber], 0..10);
    net[0].eth0().set_up(false).unwrap();
    let error = wait_for(|| {
        let sent = publisher.try_send(&message(publisher.next_sequence(Topic::FIRST)));
        sent.err().filter(|error| !matches!(error, Error::WouldBlock))
    });
    assert!(matches!(error, Error::Io { .. }), "{error}");
    assert!(error.to_string().contains("check that the link is up"), "{error}");
    expect_notice(
        || publisher.notice(),
        |notice| matches!(notice, Notice::SubscriberDropped { .. }),
    );
    let event = subscriber.recv_timeout(PATIENCE);
    assert!(matches!(event, Some(Event::SourceVanished(_))), "{event:?}");

    // The history still holds all that was accepted meanwhile.
    net[0].eth0().set_up(true).unwrap();
    let next = publisher.next_sequence(Topic::FIRST);
    subscriber.expect_run(10..next);
    stream(&mut publisher, [&mut subscriber], next..next + 100);
    publisher.close().unwrap();
}

fn a_connection_recovers_from_a_long_outage(io: Io) {
    let net = Network::bridged(2).unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast("peer-timeout=1s"));
    let mut queue = connection.queue("q").unwrap();
    stream(&mut queue, [&mut listener], 0..10);
    net[1].eth0().set_up(false).unwrap();
    assert_eq!(expect_disconnect(&mut listener).reason, DisconnectReason::TimedOut);
    assert_eq!(expect_disconnect(&mut connection).reason, DisconnectReason::TimedOut);
    net[1].eth0().set_up(true).unwrap();
    expect_peer(&mut connection);
    stream(&mut queue, [&mut listener], 10..100);
}

fn bytes_arrived(host: &Host) -> usize {
    let table = host.run(|| std::fs::read_to_string("/proc/thread-self/net/dev").unwrap());
    let (_, figures) = table.split_once("eth0:").unwrap();
    figures.split_whitespace().next().unwrap().parse().unwrap()
}

/// Streams 12 MB to `host`. A slow processor may leave the bottleneck idle, so this judges what
/// passes through it; the simulator shows that it is kept full.
fn expect_goodput(sink: &mut impl Sink, tap: &mut impl Tap, host: &Host) {
    let (before, start) = (bytes_arrived(host), Instant::now());
    stream(sink, [tap], 0..8000);
    assert!(start.elapsed() > Duration::from_millis(900), "there is no bottleneck");
    let useful: usize = (0..8000).map(|sequence| message(sequence).len()).sum();
    let passed = bytes_arrived(host) - before;
    assert!(useful * 10 >= passed * 8, "only {useful} of {passed} bytes were useful");
}

fn a_bottleneck_carries_goodput(io: Io) {
    let net = Network::bridged(2).unwrap();
    net.set_segmentation_offload(false).unwrap();
    for host in 0..2 {
        net.far_end(host).limit_rate(100_000_000, Duration::from_millis(5)).unwrap();
    }
    let (mut publisher, mut subscriber) = joined(&net, &io.group(""));
    expect_goodput(&mut publisher, &mut subscriber, &net[1]);
    let (mut listener, mut connection) = connected(&net, &io.unicast(""));
    expect_goodput(&mut connection.queue("q").unwrap(), &mut listener, &net[0]);
    for sent in [publisher.counters(), connection.counters()] {
        assert!(sent.repairs_sent * 5 < sent.frames_sent, "{sent:?}");
    }
}
