//! Channels with a pre-shared key.

use crate::rig::{MOMENT, PATIENCE, Rig, Transport, expect, message, send, stream};
use std::net::{Ipv4Addr, UdpSocket};
use std::time::Instant;
use tempfile::TempDir;
use tickwire::{Connection, Counters, LinkEvent, Listener, create_key_file};
use tickwire_hosts::require_hosts;

on_each!(network: only_the_right_key_gets_anything);

/// A new key, and the option that names it.
fn key() -> (TempDir, String) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("key");
    create_key_file(&path).unwrap();
    (directory, format!("key-file={}", path.display()))
}

#[track_caller]
fn wait_until(is_true: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_true() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(MOMENT / 50);
    }
}

fn only_the_right_key_gets_anything(rig: &Rig) {
    let ((_right, right), (_wrong, wrong)) = (key(), key());
    let [mut wrong, mut none] = [&wrong, ""].map(|options| rig.subscriber(options));
    let lossy = format!("{right}&loss=3%");
    let (mut publisher, [mut subscriber]) = rig.joined(&lossy, [&lossy]);
    stream(&mut publisher, &mut subscriber, 0..5000);
    assert!(publisher.counters().repairs_sent > 0);
    wait_until(|| match rig.transport {
        Transport::Multicast => wrong.counters().wrong_key > 0 && none.counters().no_key > 0,
        _ => matches!(publisher.counters(), Counters { wrong_key: 1.., not_encrypted: 1.., .. }),
    });
    assert!(wrong.try_recv().is_none() && none.try_recv().is_none());
    assert_eq!(publisher.subscribers(tickwire::Topic::FIRST).len(), 1);
}

#[test]
fn a_recording_shows_nothing_and_delivers_nothing() {
    require_hosts!();
    let (rig, (_key, key)) = (Rig::new(Transport::Multicast, "sockets"), key());
    let (group, mut recording) = (Ipv4Addr::new(239, 1, 1, 1), Vec::new());
    let recorder = rig.net[0].run(|| {
        let socket = UdpSocket::bind((group, 5000)).unwrap();
        socket.join_multicast_v4(&group, &rig.net[0].ipv4()).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    });
    let (mut publisher, [mut old]) = rig.joined(&key, [&key]);
    send(&mut publisher, 0..20);
    expect(&mut old, 0..20);
    publisher.close().unwrap();
    let mut buffer = [0; 2000];
    while let Ok(len) = recorder.recv(&mut buffer) {
        recording.push(buffer[..len].to_vec());
    }
    let shows = |text: &[u8]| recording.concat().windows(text.len()).any(|bytes| bytes == text);
    assert!(recording.concat().len() > 1500 && !shows(b"secret") && !shows(b"topic"));

    let mut new = rig.subscriber(&format!("{key}&from=oldest"));
    let player = rig.net[0].run(|| UdpSocket::bind((rig.net[0].ipv4(), 0)).unwrap());
    recording.iter().for_each(|datagram| _ = player.send_to(datagram, (group, 5000)).unwrap());
    let count = recording.len() as u64;
    wait_until(|| old.counters().replayed >= count && new.counters().strangers >= count);
    assert_eq!(crate::rig::next_event(&mut old), "ended");
    assert!(old.recv_timeout(MOMENT).is_none() && new.try_recv().is_none());
}

#[test]
fn connections_are_encrypted_too() {
    require_hosts!();
    let (rig, (_key, key)) = (Rig::new(Transport::Unicast, "sockets"), key());
    let channel = rig.channel(0, &format!("{key}&loss=3%"));
    let mut listener = rig.net[0].run(|| Listener::open(&channel, "#").unwrap());
    assert!(rig.net[1].run(|| Connection::open(&rig.channel(0, "connect-timeout=300ms"))).is_err());
    wait_until(|| listener.counters().not_encrypted > 0);
    let mut connection = rig.net[1].run(|| Connection::open(&channel).unwrap());
    let mut queue = connection.queue("orders").unwrap();
    (0..200).for_each(|sequence| _ = queue.send(&message(sequence)).unwrap());
    assert!(matches!(listener.recv_timeout(PATIENCE), Some(LinkEvent::Connected(_))));
    for sequence in 0..200 {
        let event = listener.recv_timeout(PATIENCE);
        assert!(matches!(event, Some(LinkEvent::Message(_, got)) if *got == message(sequence)));
    }
}
