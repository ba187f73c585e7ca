//! Connections and their queues, while all is well.

use crate::process::alone;
use crate::support::*;
use std::collections::HashMap;
use std::thread;
use tickwire::{Connection, DisconnectReason, Error, LinkEvent, Listener, Refusal};
use tickwire_hosts::Network;

on_each_backend!(
    many_quiet_queues_miss_no_message,
    a_listener_knows_and_answers_each_of_many_peers,
    queues_run_both_ways_at_once + xdp,
    a_dialler_keeps_trying_until_the_listener_starts,
    a_flooding_peer_does_not_starve_another,
    a_slow_reader_holds_the_sender_and_loses_nothing + xdp,
    a_queue_has_one_handle_at_a_time,
    a_queue_that_is_not_served_is_refused + xdp,
    asking_for_the_next_event_confirms_the_last,
    manual_receipts_confirm_when_they_are_marked,
);

fn a_listener_knows_and_answers_each_of_many_peers(io: Io) {
    let net = Network::bridged(3).unwrap();
    let mut listener = listener(&net[0], &io.unicast("name=gateway&loss=2%"));
    let dial =
        |n: usize| Connection::open(&io.unicast(&format!("name=client{n}&loss=2%"))).unwrap();
    let mut clients: Vec<_> = net[1].run(|| (0..50).map(dial).collect());
    clients.extend(net[2].run(|| (50..100).map(dial).collect::<Vec<_>>()));
    for (n, client) in clients.iter_mut().enumerate() {
        assert_eq!(expect_peer(client).name, "gateway");
        client.queue("requests").unwrap().send(&[n as u8]).unwrap();
    }
    let mut answered = 0;
    while answered < clients.len() {
        let (peer, got) = match listener.recv_timeout(PATIENCE) {
            Some(LinkEvent::Message(peer, got)) => (peer, got),
            Some(LinkEvent::Connected(_)) => continue,
            other => panic!("{other:?}"),
        };
        let (peer, n) = (peer.clone(), got[0] as usize);
        assert_eq!((&peer.name, &*got.source.name), (&format!("client{n}"), "requests"));
        assert_eq!(peer.address.ip(), net[1 + n / 50].ipv4());
        listener.send(&peer, "replies", peer.name.as_bytes()).unwrap();
        answered += 1;
    }
    for (n, client) in clients.iter_mut().enumerate() {
        assert_eq!(client.next_message(|got| got.to_vec()), format!("client{n}").as_bytes());
    }
}

fn queues_run_both_ways_at_once(io: Io) {
    fn read_three_queues(end: &mut impl Tap) {
        let mut counts = HashMap::new();
        for _ in 0..3000 {
            end.next_message(|got| {
                let count = counts.entry(got.source.name.clone()).or_insert(0);
                check(got, *count);
                *count += 1;
            });
        }
        assert_eq!(counts, ["a", "b", "c"].map(|name| (name.to_owned(), 1000)).into());
    }
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast("loss=2%"));
    let peer = expect_peer(&mut listener);
    thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            for mut queue in [connection.queue(name).unwrap(), listener.queue(&peer, name).unwrap()]
            {
                scope.spawn(move || queue.send_run(0..1000));
            }
        }
        scope.spawn(|| read_three_queues(&mut listener));
        read_three_queues(&mut connection);
    });
}

fn a_dialler_keeps_trying_until_the_listener_starts(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.unicast("connect-timeout=30s"));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut connection = connection(&net[1], &channel);
            connection.queue("q").unwrap().send_run(0..10);
        });
        thread::sleep(MOMENT);
        let mut listener = listener(&net[0], &channel);
        listener.expect_run(0..10);
        assert_eq!(expect_disconnect(&mut listener).reason, DisconnectReason::Closed);
    });
}

fn a_flooding_peer_does_not_starve_another(io: Io) {
    let (net, channel) = (Network::pair().unwrap(), io.unicast("close-timeout=0s"));
    let (mut listener, mut flooder) = connected(&net, &channel);
    let mut modest = connection(&net[1], &channel);
    flooder.queue("flood").unwrap().fill(0);
    let flooded = flooder.queue("flood").unwrap().progress().unwrap().received;
    let mut queue = modest.queue("modest").unwrap();
    queue.send_run(0..1);
    queue.wait_until_received(PATIENCE).unwrap();

    // Only the handle's ring of 1 MiB, and one turn, may come first.
    let ahead = (0..).take_while(|_| listener.next_source().name == "flood").count() as u64;
    assert!(ahead < 900 && ahead < flooded, "{ahead} of {flooded} messages came first");
}

fn a_slow_reader_holds_the_sender_and_loses_nothing(io: Io) {
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast(""));
    let mut queue = connection.queue("q").unwrap();
    let accepted = queue.fill(0);
    assert!(matches!(queue.wait_until_received(MOMENT), Err(Error::TimedOut(_))));
    thread::scope(|scope| {
        scope.spawn(|| queue.send_run(accepted..accepted * 2));
        listener.expect_run(0..accepted * 2);
    });
}

fn a_queue_has_one_handle_at_a_time(io: Io) {
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast(""));
    let mut queue = connection.queue("q").unwrap();
    assert!(matches!(connection.queue("q"), Err(Error::AlreadyOpen(_))));
    let accepted = queue.fill(0);
    drop(queue);
    let accepted = connection.queue("q").unwrap().fill(accepted);
    listener.expect_run(0..accepted);
}

fn a_queue_that_is_not_served_is_refused(io: Io) {
    alone(|| {
        let (net, channel) = (Network::pair().unwrap(), io.unicast(""));
        let mut choosy = net[0].run(|| Listener::open(&channel, "orders/+").unwrap());
        let mut connection = connection(&net[1], &channel);
        expect_peer(&mut connection);
        let mut wrong = connection.queue("quotes").unwrap();
        let accepted =
            (0..).take_while(|_| wrong.send_timeout(&[0; 1000], PATIENCE).is_ok()).count();
        let event = connection.recv_timeout(PATIENCE);
        assert!(
            matches!(&event, Some(LinkEvent::Refused(_, name)) if name == "quotes"),
            "{event:?}"
        );
        assert!(matches!(wrong.try_send(b""), Err(Error::Refused(Refusal::NotServed))));
        stream(&mut connection.queue("orders/eur").unwrap(), [&mut choosy], 0..10);

        choosy.close().unwrap();
        let in_doubt = expect_disconnect(&mut connection).in_doubt;
        let unsent: u64 = in_doubt.iter().map(|open| open.unsent.end - open.unsent.start).sum();
        assert_eq!(unsent, accepted as u64);
        stream(&mut wrong, [&mut listener(&net[0], &channel)], unsent..unsent + 10);
    });
}

fn asking_for_the_next_event_confirms_the_last(io: Io) {
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast(""));
    let mut queue = connection.queue("q").unwrap();
    queue.send_run(0..3);
    let progress = queue.wait_until_received(PATIENCE).unwrap();
    assert_eq!((progress.processed, progress.received, progress.accepted), (0, 3, 3));
    listener.expect_run(0..3);
    wait_until(|| queue.progress().unwrap().processed == 2);
    assert!(matches!(queue.wait_until_processed(MOMENT), Err(Error::TimedOut(_))));
    assert!(listener.try_recv().is_none());
    assert_eq!(queue.wait_until_processed(PATIENCE).unwrap().processed, 3);
}

fn manual_receipts_confirm_when_they_are_marked(io: Io) {
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast("ack=manual"));
    let mut queue = connection.queue("q").unwrap();
    queue.send_run(0..3);
    let [_, second, third] = [(); 3].map(|()| listener.next_message(|got| got.receipt()));
    assert!(listener.recv_timeout(MOMENT).is_none());
    assert_eq!(queue.wait_until_received(PATIENCE).unwrap().processed, 0);
    second.mark_processed();
    wait_until(|| queue.progress().unwrap().processed == 2);
    thread::spawn(move || third.mark_processed());
    connection.close().unwrap();
}

/// The loop stops looking at queues that are quiet, once there are many.
fn many_quiet_queues_miss_no_message(io: Io) {
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast(""));
    let mut queues: Vec<_> =
        (0..100).map(|n| connection.queue(&format!("q{n}")).unwrap()).collect();
    for sequence in 0..3 {
        for queue in &mut queues {
            queue.send_run(sequence..sequence + 1);
            listener.expect_run(sequence..sequence + 1);
        }
        for _ in 0..3 {
            assert!(listener.recv_timeout(MOMENT).is_none());
            // Each call gives the loop a turn.
            connection.counters();
        }
    }
    queues[0].send_run(3..4);
    let closing = thread::spawn(|| connection.close());
    let (end, disconnect) = read_until_disconnect(&mut listener, 3);
    assert_eq!((end, disconnect.reason), (4, tickwire::DisconnectReason::Closed));
    closing.join().unwrap().unwrap();
    assert!(queues.iter_mut().all(|queue| queue.try_send(b"").is_err()));
}
