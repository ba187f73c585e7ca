//! Every message arrives once, whole and in order, whatever its size and the loss on the way.

use crate::support::*;
use std::thread;
use tickwire::{Error, Event, EventLoop, Idle, LinkEvent, MAX_MESSAGE_LEN, Message, Result, Topic};
use tickwire_hosts::Network;

on_each_backend!(
    a_topic_arrives_whole_under_loss,
    a_queue_arrives_whole_under_loss,
    a_topic_carries_every_size + xdp,
    a_queue_carries_every_size + xdp,
    inline_topics_carry_every_size + xdp,
    inline_queues_carry_every_size + xdp,
    a_small_socket_buffer_never_overflows,
);

fn lossy(net: Network) -> Network {
    net.set_segmentation_offload(false).unwrap();
    net.set_udp_loss(0.03).unwrap();
    net
}

fn a_topic_arrives_whole_under_loss(io: Io) {
    for group in ["rmm://239.1.1.1:5000", "rmm://[ff15::1]:5000"] {
        let (net, channel) = (lossy(Network::bridged(3).unwrap()), io.channel(group, "iface=eth0"));
        let mut subscribers = [0, 1, 2].map(|host| subscriber(&net[host], &channel));
        let mut publisher = publisher(&net[0], &channel);
        publisher.wait_for_subscribers(3, PATIENCE).unwrap();
        stream(&mut publisher, &mut subscribers, 0..3000);
        assert!(publisher.counters().repairs_sent > 0);
        assert_eq!(publisher.backend().to_string(), io.0);
        publisher.close().unwrap();
        subscribers.iter_mut().for_each(expect_end);
    }
}

fn a_queue_arrives_whole_under_loss(io: Io) {
    for place in ["rum://10.0.0.1:5001", "rum://[fd00::1]:5001"] {
        let net = lossy(Network::pair().unwrap());
        let (mut listener, mut connection) = connected(&net, &io.channel(place, ""));
        stream(&mut connection.queue("q").unwrap(), [&mut listener], 0..3000);
        assert!(connection.counters().repairs_sent > 0);
        assert_eq!(connection.backend().to_string(), io.0);
        assert!(listener.try_recv().is_none());
        connection.close().unwrap();
    }
}

/// Each edge of a prefix, a frame, a run and a ring, twice: for `send`, then for `claim`.
fn every_size() -> Vec<Vec<u8>> {
    let edges = [64, 128, 1436, 2876, 16_384, 65_536, 262_136].map(|edge| edge - 9..edge + 9);
    let sizes = edges.into_iter().flatten().chain([0, 1, 1 << 20, MAX_MESSAGE_LEN, 0]);
    sizes.flat_map(|len| [len; 2]).zip(0..).map(|(len, seed)| bytes(seed, len)).collect()
}

fn is_claimed(sequence: usize) -> bool {
    sequence % 2 == 1
}

fn check_among(messages: &[Vec<u8>], sequence: usize, got: &Message<'_>) {
    assert_eq!((got.sequence, got.len()), (sequence as u64, messages[sequence].len()));
    assert!(got.payload == messages[sequence], "message {sequence} was altered");
}

fn carry_every_size<S: Sink>(mut sink: S, tap: &mut impl Tap, claim: fn(&mut S, &[u8]) -> u64) {
    let messages = every_size();
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..messages.len())
                .for_each(|at| tap.next_message(|got| check_among(&messages, at, got)));
        });
        for (sequence, message) in messages.iter().enumerate() {
            let sent = match is_claimed(sequence) {
                true => claim(&mut sink, message),
                false => sink.offer(message, PATIENCE).unwrap(),
            };
            assert_eq!(sent, sequence as u64);
        }
    });
}

fn a_topic_carries_every_size(io: Io) {
    let net = Network::pair().unwrap();
    let (publisher, mut subscriber) = joined(&net, &io.group("loss=1%"));
    carry_every_size(publisher, &mut subscriber, |publisher, message| {
        publisher.claim(Topic::FIRST, 9, PATIENCE).unwrap().bytes().copy_from_slice(b"abandoned");
        let mut claim = publisher.claim(Topic::FIRST, message.len(), PATIENCE).unwrap();
        claim.bytes().copy_from_slice(message);
        claim.commit()
    });
    expect_end(&mut subscriber);
}

fn a_queue_carries_every_size(io: Io) {
    let net = Network::pair().unwrap();
    let (mut listener, mut connection) = connected(&net, &io.unicast("loss=1%"));
    carry_every_size(connection.queue("q").unwrap(), &mut listener, |queue, message| {
        queue.claim(9, PATIENCE).unwrap().bytes().copy_from_slice(b"abandoned");
        let mut claim = queue.claim(message.len(), PATIENCE).unwrap();
        claim.bytes().copy_from_slice(message);
        claim.commit().unwrap()
    });
}

/// Offers messages from `*sent` on, until one would block.
fn offer_rest(
    messages: &[Vec<u8>],
    sent: &mut usize,
    mut send: impl FnMut(bool, &[u8]) -> Result<u64>,
) {
    while let Some(message) = messages.get(*sent) {
        match send(is_claimed(*sent), message) {
            Err(Error::WouldBlock) => return,
            outcome => assert_eq!(outcome.unwrap(), *sent as u64),
        }
        *sent += 1;
    }
}

fn inline_topics_carry_every_size(io: Io) {
    let (net, event_loop) = (Network::pair().unwrap(), EventLoop::new(Idle::Block).unwrap());
    let (mut publisher, mut subscriber) =
        inline_joined(&net, &event_loop, &io.group("loss=1%&close-timeout=0s"));

    let (messages, mut sent, mut received) = (every_size(), 0, 0);
    drive(&event_loop, &mut publisher, &mut subscriber, |publisher, subscriber| {
        offer_rest(&messages, &mut sent, |is_claimed, message| {
            if !is_claimed {
                return publisher.try_send(message);
            }
            publisher.try_claim(Topic::FIRST, 9)?.bytes().copy_from_slice(b"abandoned");
            let mut claim = publisher.try_claim(Topic::FIRST, message.len())?;
            claim.bytes().copy_from_slice(message);
            Ok(claim.commit())
        });
        while let Some(event) = subscriber.try_recv() {
            if let Event::Message(got) = event {
                check_among(&messages, received, &got);
                received += 1;
            }
        }
        received == messages.len()
    });
}

fn inline_queues_carry_every_size(io: Io) {
    let (net, event_loop) = (Network::pair().unwrap(), EventLoop::new(Idle::Block).unwrap());
    let (mut listener, mut connection) =
        inline_ends(&net, &event_loop, &io.unicast("loss=1%&close-timeout=0s"));
    let queue = connection.queue("q").unwrap();

    let (messages, mut sent, mut received) = (every_size(), 0, 0);
    drive(&event_loop, &mut connection, &mut listener, |connection, listener| {
        offer_rest(&messages, &mut sent, |is_claimed, message| {
            if !is_claimed {
                return connection.try_send(queue, message);
            }
            connection.try_claim(queue, 9)?.bytes().copy_from_slice(b"abandoned");
            let mut claim = connection.try_claim(queue, message.len())?;
            claim.bytes().copy_from_slice(message);
            Ok(claim.commit())
        });
        while let Some(event) = listener.try_recv() {
            if let LinkEvent::Message(_, got) = event {
                check_among(&messages, received, &got);
                received += 1;
            }
        }
        connection.progress(queue).unwrap().processed == messages.len() as u64
    });
    connection.close().unwrap();
}

/// The kernel grants what `socket-buffer` asks for as it would grant an untuned `rmem_max`.
fn a_small_socket_buffer_never_overflows(io: Io) {
    for offload in [true, false] {
        let net = Network::pair().unwrap();
        net.set_segmentation_offload(offload).unwrap();
        let (mut publisher, mut subscriber) = joined(&net, &io.group("socket-buffer=212992"));
        stream(&mut publisher, [&mut subscriber], 0..10_000);
        assert_eq!(subscriber.counters().socket_drops, 0);

        let (mut listener, mut connection) = connected(&net, &io.unicast("socket-buffer=212992"));
        stream(&mut connection.queue("q").unwrap(), [&mut listener], 0..10_000);
        assert_eq!(listener.counters().socket_drops, 0);
    }
}
