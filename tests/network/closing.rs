//! Closing and dropping, in every state.

use crate::process::alone;
use crate::support::*;
use std::thread;
use std::time::Instant;
use tickwire::{
    Connection, DisconnectReason, Error, Event, EventLoop, Idle, InDoubt, LinkEvent, Listener,
    Publisher, Quorum, Refusal, Result, Topic, inline,
};
use tickwire_hosts::Network;

on_each_backend!(
    closing_a_publisher_repairs_its_last_message,
    closing_a_publisher_reports_what_a_dead_subscriber_lacks,
    a_publisher_that_panics_vanishes,
    closing_a_connection_repairs_its_last_message,
    closing_a_connection_reports_what_is_in_doubt,
    a_hasty_close_never_passes_for_a_whole_stream,
    closing_with_no_queue_served_is_no_clean_end,
    closing_an_empty_publisher_waits_to_be_met,
    closing_reports_a_disconnect_that_was_never_read,
    dropping_is_bounded_when_peers_are_dead,
    dropping_does_not_confirm_the_message_in_hand,
    closing_ends_a_send_that_is_waiting,
    dialling_nobody_times_out_and_says_so,
    a_taken_port_is_refused_until_it_is_freed,
);

fn in_doubt(outcome: Result<()>) -> Vec<InDoubt> {
    let Err(Error::InDoubt(mut ended)) = outcome else { panic!("{outcome:?}") };
    assert_eq!(ended.len(), 1);
    ended.remove(0).in_doubt
}

fn closing_a_publisher_repairs_its_last_message(io: Io) {
    let net = Network::pair().unwrap();
    let (mut publisher, mut subscriber) = joined(&net, &io.group("peer-timeout=1m"));
    net[1].set_udp_loss(1.0).unwrap();
    publisher.send_run(0..1);
    wait_until(|| publisher.counters().frames_sent == 1);
    let closing = thread::spawn(|| publisher.close());
    thread::sleep(MOMENT);
    assert!(!closing.is_finished());
    net[1].set_udp_loss(0.0).unwrap();
    closing.join().unwrap().unwrap();
    subscriber.expect_run(0..1);
    expect_end(&mut subscriber);
}

fn closing_a_publisher_reports_what_a_dead_subscriber_lacks(io: Io) {
    let net = Network::pair().unwrap();
    let (mut publisher, _subscriber) = joined(&net, &io.group("close-timeout=100ms"));
    publisher.send_run(0..10);
    publisher.wait_until_confirmed(Topic::FIRST, 0..10, Quorum::All, PATIENCE).unwrap();
    net[1].set_udp_loss(1.0).unwrap();
    let accepted = publisher.fill(10);
    let outcome = publisher.close();
    let Err(Error::Unconfirmed(open)) = &outcome else { panic!("{outcome:?}") };
    let open: Vec<_> =
        open.iter().map(|open| (open.address.unwrap().ip(), &open.sequences)).collect();
    assert_eq!(open, [(net[1].ipv4().into(), &(10..accepted))]);
}

fn a_publisher_that_panics_vanishes(io: Io) {
    let net = Network::pair().unwrap();
    let (mut publisher, mut subscriber) = joined(&net, &io.group("peer-timeout=1h"));
    stream(&mut publisher, [&mut subscriber], 0..10);
    crash(publisher);
    let event = subscriber.recv_timeout(PATIENCE);
    assert!(matches!(event, Some(Event::SourceVanished(_))), "{event:?}");
}

fn closing_a_connection_repairs_its_last_message(io: Io) {
    let endings: [fn(Connection); 2] = [|connection| connection.close().unwrap(), drop];
    for end in endings {
        let net = Network::pair().unwrap();
        let (mut listener, mut connection) = connected(&net, &io.unicast("peer-timeout=1m"));
        stream(&mut connection.queue("q").unwrap(), [&mut listener], 0..1);
        net[0].set_udp_loss(1.0).unwrap();
        connection.queue("q").unwrap().send_run(1..2);
        wait_until(|| connection.counters().frames_sent == 2);
        let closing = thread::spawn(move || end(connection));
        net[0].set_udp_loss(0.0).unwrap();
        listener.expect_run(1..2);
        assert_eq!(expect_disconnect(&mut listener).reason, DisconnectReason::Closed);
        closing.join().unwrap();
    }
}

fn closing_a_connection_reports_what_is_in_doubt(io: Io) {
    let net = Network::pair().unwrap();
    let channel = io.unicast("close-timeout=100ms&peer-timeout=1m");
    let (mut listener, mut connection) = connected(&net, &channel);
    let mut queue = connection.queue("q").unwrap();
    queue.send_run(0..10);
    queue.wait_until_received(PATIENCE).unwrap();
    // With no more word of the window, this can never leave whole, whoever stalls and when.
    net[1].set_udp_loss(1.0).unwrap();
    queue.send(&vec![0; tickwire::MAX_MESSAGE_LEN]).unwrap();
    let accepted = queue.fill(11);
    let [open] = &in_doubt(connection.close())[..] else { panic!("one queue is in doubt") };
    assert_eq!((&open.received, &open.unsent), (&(0..10), &(10..accepted)));
    assert!(matches!(queue.try_send(b""), Err(Error::Refused(Refusal::Ended))));

    // The listener has what is said to have reached it, and learns that this is not all.
    let (end, disconnect) = read_until_disconnect(&mut listener, 0);
    assert_eq!((end, disconnect.reason), (10, DisconnectReason::Reset));
}

fn a_hasty_close_never_passes_for_a_whole_stream(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.unicast("close-timeout=0s"));
    let (mut listener, mut connection) = connected(&net, &channel);
    for _ in 0..200 {
        let peer = expect_peer(&mut listener);
        listener.send(&peer, "q", &message(0)).unwrap();
        listener.disconnect(&peer);
        expect_disconnect(&mut listener);
        let (end, disconnect) = read_until_disconnect(&mut connection, 0);
        assert!(end == 1 || disconnect.reason == DisconnectReason::Reset, "{disconnect:?}");
    }
}

fn closing_with_no_queue_served_is_no_clean_end(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.unicast(""));
    let mut listener = net[0].run(|| Listener::open(&channel, "orders").unwrap());
    let mut connection = connection(&net[1], &channel);
    connection.queue("typo").unwrap().send(b"").ok();
    wait_until(|| matches!(connection.try_recv(), Some(LinkEvent::Refused(..))));
    drop(connection);
    assert_eq!(expect_disconnect(&mut listener).reason, DisconnectReason::Reset);
}

fn closing_an_empty_publisher_waits_to_be_met(io: Io) {
    let (net, channel) =
        (Network::pair().unwrap(), io.group("join-time=1m&peer-timeout=2m&close-timeout=0s"));
    let mut subscriber = subscriber(&net[1], &channel);
    net[1].set_udp_loss(1.0).unwrap();
    let mut publisher = publisher(&net[0], &channel);
    assert!(!publisher.wait_until_finished(MOMENT));
    net[1].set_udp_loss(0.0).unwrap();
    assert!(matches!(subscriber.recv_timeout(PATIENCE), Some(Event::SourceUp(_))));
    expect_end(&mut subscriber);
}

fn closing_reports_a_disconnect_that_was_never_read(io: Io) {
    let net = Network::pair().unwrap();
    let (listener, mut connection) = connected(&net, &io.unicast(""));
    let mut queue = connection.queue("q").unwrap();
    queue.send_run(0..5);
    queue.wait_until_received(PATIENCE).unwrap();
    listener.close().unwrap();
    wait_until(|| connection.peers().is_empty());
    let expected = InDoubt { queue: "q".into(), received: 0..5, sent: 5..5, unsent: 5..5 };
    assert_eq!(in_doubt(connection.close()), [expected]);
}

fn dropping_is_bounded_when_peers_are_dead(io: Io) {
    let (net, options) = (Network::pair().unwrap(), "peer-timeout=1h&close-timeout=100ms");
    let (mut publisher, subscriber) = joined(&net, &io.group(options));
    let (mut listener, mut connection) = connected(&net, &io.unicast(options));
    let peer = expect_peer(&mut listener);
    net.set_udp_loss(1.0).unwrap();
    publisher.fill(0);
    connection.queue("up").unwrap().fill(0);
    listener.queue(&peer, "down").unwrap().fill(0);
    let dropping = thread::spawn(|| drop((publisher, subscriber, listener, connection)));
    wait_until(|| dropping.is_finished());
    dropping.join().unwrap();
}

fn dropping_does_not_confirm_the_message_in_hand(io: Io) {
    let endings: [(fn(Listener), u64); 2] = [(|listener| listener.close().unwrap(), 3), (drop, 2)];
    for (end, processed) in endings {
        let net = Network::pair().unwrap();
        let (mut listener, mut connection) = connected(&net, &io.unicast(""));
        let mut queue = connection.queue("q").unwrap();
        queue.send_run(0..5);
        listener.expect_run(0..3);
        end(listener);
        assert_eq!(expect_disconnect(&mut connection).in_doubt[0].sequences(), processed..5);
    }
}

fn closing_ends_a_send_that_is_waiting(io: Io) {
    let endings: [fn(Connection); 3] = [|connection| drop(connection.close()), drop, crash];
    for end in endings {
        let net = Network::pair().unwrap();
        let (_listener, mut connection) = connected(&net, &io.unicast("close-timeout=0s"));
        let mut queue = connection.queue("q").unwrap();
        queue.fill(0);
        let sender = thread::spawn(move || (0..).find_map(|_| queue.send(&[0; 3000]).err()));
        end(connection);
        wait_until(|| sender.is_finished());
        let error = sender.join().unwrap().unwrap();
        assert!(matches!(error, Error::Refused(Refusal::Ended | Refusal::Disconnected)), "{error}");
    }
}

fn dialling_nobody_times_out_and_says_so(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.unicast("connect-timeout=100ms"));
    net[1].enter();
    let start = Instant::now();
    assert_says(Connection::open(&channel), &["10.0.0.1:5001", "listener"]);
    assert!((MOMENT..PATIENCE).contains(&start.elapsed()));
    let unroutable = io.channel("rum://10.0.9.1:5001", "connect-timeout=100ms");
    assert_says(Connection::open(&unroutable), &["10.0.9.1:5001", "route"]);

    let mut dialling =
        inline::Connection::open(&EventLoop::new(Idle::Block).unwrap(), &channel).unwrap();
    let queue = dialling.queue("q").unwrap();
    assert!(matches!(dialling.try_send(queue, b""), Err(Error::WouldBlock)));
    assert_says(dialling.wait_until_connected(), &["10.0.0.1:5001", "listener"]);
    dialling.close().unwrap();
    Publisher::open(&io.group(""), "unheard").unwrap().close().unwrap();
}

fn a_taken_port_is_refused_until_it_is_freed(io: Io) {
    alone(|| {
        let (net, channel) = (Network::pair().unwrap(), io.unicast(""));
        net[0].enter();
        for _ in 0..20 {
            let _holder = Listener::open(&channel, "#").unwrap();
            assert_says(Listener::open(&channel, "#"), &["10.0.0.1:5001", "holds the port"]);
        }
        let (mut listener, mut connection) = connected(&net, &channel);
        stream(&mut connection.queue("q").unwrap(), [&mut listener], 0..10);
    });
}
