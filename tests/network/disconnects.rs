//! Losing a connection: who hears of it, what is in doubt, and dialling again.

use crate::process::alone;
use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};
use tickwire::{DisconnectReason, Error, EventLoop, Idle, InDoubt, LinkEvent, Refusal};
use tickwire_hosts::Network;

on_each_backend!(
    a_silent_peer_is_noticed_with_the_exact_messages_in_doubt,
    every_send_from_another_thread_fails_or_is_accounted_for + xdp,
    a_restarted_listener_gets_nothing_that_was_meant_for_the_old_one,
    a_listener_can_send_a_peer_away + xdp,
    one_dead_peer_costs_the_others_nothing,
);

fn a_silent_peer_is_noticed_with_the_exact_messages_in_doubt(io: Io) {
    // On one loop, a stall of the machine stops both ends alike.
    let (net, event_loop) = (Network::pair().unwrap(), EventLoop::new(Idle::Block).unwrap());
    let channel = io.unicast("peer-timeout=200ms&ack=manual");
    let (mut listener, mut connection) = inline_ends(&net, &event_loop, &channel);
    let (queue, mut sent) = (connection.queue("q").unwrap(), 0);
    drive(&event_loop, &mut listener, &mut connection, |listener, connection| {
        sent += u64::from(sent < 10 && connection.try_send(queue, b"order").is_ok());
        while let Some(event) = listener.try_recv() {
            if let LinkEvent::Message(_, got) = event
                && got.sequence == 3
            {
                got.receipt().mark_processed();
            }
        }
        connection.progress(queue).is_some_and(|known| (known.processed, known.received) == (4, 10))
    });
    net.set_udp_loss(1.0).unwrap();
    let cut = Instant::now();
    (0..5).for_each(|_| _ = connection.try_send(queue, b"order").unwrap());
    // Too large for any window, so that neither it nor what follows can leave whole.
    connection.try_send(queue, &vec![0; tickwire::MAX_MESSAGE_LEN]).unwrap();

    let mut ended = None;
    drive(&event_loop, &mut listener, &mut connection, |_, connection| {
        while let Some(event) = connection.try_recv() {
            if let LinkEvent::Disconnected(disconnect) = event {
                ended = Some(disconnect);
            }
        }
        ended.is_some()
    });
    assert!(cut.elapsed() < Duration::from_secs(4), "the default timeout of 5 s was used");
    let ended = ended.unwrap();
    let expected = InDoubt { queue: "q".into(), received: 4..10, sent: 10..15, unsent: 15..16 };
    assert_eq!((ended.reason, ended.in_doubt), (DisconnectReason::TimedOut, vec![expected]));
}

fn every_send_from_another_thread_fails_or_is_accounted_for(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.unicast("close-timeout=0s"));
    let (mut listener, mut connection) = connected(&net, &channel);
    let (mut queue, is_over) = (connection.queue("q").unwrap(), AtomicBool::new(false));
    let (accepted, accounted) = thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let (mut next, start) = (0, Instant::now());
            while !is_over.load(Relaxed) && start.elapsed() < PATIENCE {
                match queue.send_timeout(&message(next), MOMENT) {
                    Ok(sequence) => assert_eq!(sequence, next),
                    Err(Error::WouldBlock | Error::Refused(Refusal::Disconnected)) => continue,
                    Err(error) => panic!("{error}"),
                }
                next += 1;
            }
            next
        });
        let mut first = 0;
        for round in 1..=20 {
            let peer = wait_for(|| listener.peers().pop());
            let read = first + round * 7;
            listener.expect_run(first..read);
            listener.disconnect(&peer);
            let (delivered, _) = read_until_disconnect(&mut listener, read);
            // After the last round the sender stops before its queue opens again.
            is_over.store(round == 20, Relaxed);
            wait_until(|| round < 20 || sender.is_finished());
            let in_doubt = expect_disconnect(&mut connection).in_doubt;
            let [open] = &in_doubt[..] else { panic!("{in_doubt:?}") };
            assert_eq!(open.received.start, read - 1);
            assert!((open.sent.start..=open.sent.end).contains(&delivered), "{delivered}: {open}");
            first = open.unsent.end;
        }
        (sender.join().unwrap(), first)
    });
    assert_eq!(accepted, accounted);
}

fn a_restarted_listener_gets_nothing_that_was_meant_for_the_old_one(io: Io) {
    alone(|| {
        let (net, channel) = (Network::pair().unwrap(), io.unicast("peer-timeout=1m"));
        let (old, mut connection) = connected(&net, &channel);
        let mut queue = connection.queue("q").unwrap();
        let accepted = queue.fill(0);
        net[1].set_udp_loss(1.0).unwrap();
        crash(old);
        net[1].set_udp_loss(0.0).unwrap();
        let mut new = listener(&net[0], &channel);
        let is_lost = |error| matches!(error, Error::Refused(Refusal::Disconnected));
        assert!(queue.wait_until_processed(PATIENCE).is_err_and(is_lost));
        assert!(queue.try_send(b"").is_err_and(is_lost));
        drop(queue);
        let mut queue = connection.queue("q").unwrap();
        assert!(queue.try_send(b"").is_err_and(is_lost), "a new handle hides the loss");

        let ended = expect_disconnect(&mut connection);
        assert_eq!(ended.reason, DisconnectReason::Reset);
        assert_eq!(ended.in_doubt[0].sequences(), 0..accepted);
        assert_ne!(expect_peer(&mut connection), ended.peer);
        assert!(queue.wait_until_processed(PATIENCE).is_err_and(is_lost), "the new peer vouches");

        stream(&mut queue, [&mut new], accepted..accepted + 10);
        new.close().unwrap();
        assert_eq!(queue.wait_until_processed(PATIENCE).unwrap().processed, accepted + 10);
        connection.close().unwrap();
    });
}

fn a_listener_can_send_a_peer_away(io: Io) {
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast(""));
    let peer = expect_peer(&mut listener);
    let mut queue = listener.queue(&peer, "q").unwrap();
    queue.send_run(0..2);
    queue.wait_until_received(PATIENCE).unwrap();
    listener.disconnect(&peer);
    let ended = expect_disconnect(&mut listener);
    assert_eq!((&ended.peer, ended.reason), (&peer, DisconnectReason::ClosedHere));
    assert_eq!(ended.in_doubt[0].received, 0..2);
    assert_says(queue.try_send(b""), &["connection was lost"]);
    assert_says(listener.send(&peer, "q", b""), &["connection was lost"]);

    let (delivered, ended) = read_until_disconnect(&mut connection, 0);
    assert_eq!((delivered, ended.reason), (2, DisconnectReason::Closed));
    assert_ne!(expect_peer(&mut listener), peer);
}

fn one_dead_peer_costs_the_others_nothing(io: Io) {
    let (net, channel) = (Network::bridged(4).unwrap(), io.unicast("peer-timeout=1s"));
    let mut listener = listener(&net[0], &channel);
    let [mut first, dying, mut third] = [1, 2, 3].map(|host| {
        let (connection, peer) = (connection(&net[host], &channel), expect_peer(&mut listener));
        (connection, listener.queue(&peer, "q").unwrap())
    });
    thread::scope(|scope| {
        let (mut connection, mut queue) = dying;
        stream(&mut queue, [&mut connection], 0..100);
        for (connection, queue) in [&mut first, &mut third] {
            scope.spawn(|| stream(queue, [connection], 0..5000));
        }
        net[2].eth0().set_up(false).unwrap();
        crash(connection);
        let accepted =
            100 + (0..).take_while(|_| queue.send_timeout(b"", PATIENCE).is_ok()).count();
        let ended = expect_disconnect(&mut listener);
        assert_eq!(ended.peer.address.ip(), net[2].ipv4());
        assert_eq!(ended.in_doubt[0].unsent.end, accepted as u64);
    });
    for (connection, queue) in [&mut first, &mut third] {
        stream(queue, [connection], 5000..5100);
    }
}
