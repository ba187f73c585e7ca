//! Bad channels, names, messages and datagrams: a clear error or a count, and never a panic.

use crate::process::{self, alone};
use crate::support::*;
use std::net::{SocketAddr, UdpSocket};
use tickwire::{
    Address, Channel, Connection, EventLoop, Idle, Listener, MAX_MESSAGE_LEN, Publisher,
    Subscriber, Topic,
};
use tickwire_hosts::Network;
use tickwire_protocol::wire::{Body, FrameHeader, Heartbeat, Join, Names, Offer, Packet, Status};

on_each_backend!(
    bad_names_are_refused,
    oversized_messages_are_refused_and_nothing_is_lost,
    junk_datagrams_are_counted_and_harm_nothing,
);

const GROUP: &str = "rmm://239.1.1.1:5000?";
const UNICAST: &str = "rum://127.0.0.1:5001?";

#[rustfmt::skip]
const BAD_OPTIONS: &[(&str, &str, &[&str])] = &[
    (GROUP, "ifce=lo", &["\"ifce\"", "nearest known one is iface"]),
    (GROUP, "TTL=1", &["\"TTL\"", "nearest known one is ttl"]),
    (UNICAST, "peer_timeout=1s", &["nearest known one is peer-timeout"]),
    (GROUP, "iface", &["iface needs a value"]),
    (GROUP, "ttl=1&ttl=2", &["ttl is given twice"]),
    (GROUP, "iface=lo?ttl=1", &["iface=", "`&`"]),
    (UNICAST, "ttl=1", &["ttl has no meaning on rum://"]),
    (GROUP, "ack=manual", &["ack has no meaning on rmm://"]),
    (GROUP, "ttl=256", &["ttl=", "0 to 255"]),
    (GROUP, "io=dpdk", &["io=", "sockets"]),
    (GROUP, "mtu=100", &["mtu=", "9216"]),
    (GROUP, "socket-buffer=lots", &["socket-buffer=", "4MiB"]),
    (GROUP, "history=-1", &["history=", "size"]),
    (GROUP, "rate=0", &["rate=", "size"]),
    (GROUP, "repair-rate=0", &["repair-rate=", "number"]),
    (GROUP, "loss=0.01", &["loss=", "1%"]),
    (GROUP, "loss=NaN%", &["loss=", "1%"]),
    (GROUP, "source=239.1.1.1", &["source=", "publishers"]),
    (GROUP, "source=0.0.0.0", &["source=", "publishers"]),
    (GROUP, "source=fd00::1", &["source", "IPv4"]),
    (GROUP, "peer-timeout=5", &["peer-timeout=", "unit"]),
    (GROUP, "peer-timeout=1ms", &["peer-timeout=", "10ms"]),
    (GROUP, "close-timeout=2years", &["close-timeout=", "a day"]),
    (UNICAST, "connect-timeout=soon", &["connect-timeout=", "unit"]),
    (GROUP, "join-time=2s&peer-timeout=1s", &["join-time", "peer-timeout"]),
    (GROUP, "max-lag=1s&pace=none", &["max-lag", "pace=none"]),
    (GROUP, "from=oldest&reliable=off", &["from", "reliable=off"]),
    (GROUP, "from=yesterday", &["from=", "oldest"]),
    (GROUP, "first-sequence=18446744073709551615", &["first-sequence=", "number"]),
    (GROUP, "pace=fastest", &["pace=", "slowest"]),
    (GROUP, "passive=maybe", &["passive=", "on, off"]),
    (GROUP, "tag=a/+", &["tag=", "wildcard"]),
    (UNICAST, "ack=never", &["ack=", "auto, manual"]),
    (UNICAST, "name=\x1b[2J", &["name=", "control character"]),
];

/// The error for `text`, less the copy of the channel that it starts with.
fn problem(text: &str) -> String {
    match text.parse::<Channel>() {
        Err(tickwire::Error::Channel { problem, .. }) => problem,
        other => panic!("{text}: {other:?}"),
    }
}

#[test]
fn a_bad_option_is_named() {
    for (place, options, words) in BAD_OPTIONS {
        let problem = problem(&format!("{place}{options}"));
        assert!(words.iter().all(|word| problem.contains(word)), "{options}: {problem}");
    }
}

#[test]
fn a_bad_address_is_explained() {
    for (text, words) in [
        ("", "write it like rmm://"),
        ("239.1.1.1:5000", "write it like rmm://"),
        ("aeron://239.1.1.1:5000", "not a transport"),
        ("rmm://239.1.1.1", "a group and a port"),
        ("rmm://ff15::1:5000", "[ff15::1]:5000"),
        ("rmm://239.1.1.1:0", "port other than 0"),
        ("rmm://10.0.0.1:5000", "use rum://"),
        ("rum://239.1.1.1:5000", "use rmm://"),
        ("rum://127.0.0.1", "a host and a port"),
        ("rum://127.0.0.1:65536", "a host and a port"),
        ("shm://../etc", "not a name"),
    ] {
        assert!(problem(text).contains(words), "{text}: {}", problem(text));
    }
    assert_says(Connection::open("rum://127.0.0.1:0"), &["port 0"]);
    assert_says(Listener::open("rmm://239.1.1.1:5000?iface=lo", "#"), &["rum://"]);
}

#[test]
fn a_channel_may_be_typed_loosely() {
    let channel: Channel = " RMM://239.1.1.1:5000/?iface=lo&&passive=ON&\r\n".parse().unwrap();
    assert_eq!(channel.address, Address::Group("239.1.1.1:5000".parse().unwrap()));
    assert!(channel.settings.passive);
}

#[test]
fn mangled_options_never_panic_or_drive_a_terminal() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<char> = "&=?%,:/.-+ e9\0\x1b\u{9b}é€".chars().collect();
    for _ in 0..20_000 {
        let (place, options, _) = random.choice(BAD_OPTIONS).unwrap();
        let mut options: Vec<char> = options.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..options.len());
            options.splice(at..at + random.usize(..2), random.choice(&noise).copied());
        }
        if let Err(error) = format!("{place}{}", String::from_iter(options)).parse::<Channel>() {
            assert_says(Err::<(), _>(error), &["channel"]);
        }
    }
}

fn bad_names_are_refused(io: Io) {
    let (net, group, long) = (Network::pair().unwrap(), io.group(""), "x".repeat(256));
    let (mut publisher, _subscriber) = joined(&net, &group);
    let (_listener, mut connection) = connected(&net, &io.unicast(""));
    net[0].enter();
    for (name, why) in [("", "empty"), (&long, "255"), ("a\x1b[2J", "control"), ("a/#", "wildcard")]
    {
        assert_says(Publisher::open(&group, name), &[why]);
        assert_says(publisher.add_topic(name), &[why]);
        assert_says(connection.queue(name), &[why]);
        if why != "wildcard" {
            assert_says(Subscriber::open(&group, name), &[why]);
            assert_says(Listener::open(&io.channel("rum://10.0.0.1:0", ""), name), &[why]);
        }
    }
}

fn oversized_messages_are_refused_and_nothing_is_lost(io: Io) {
    let (net, event_loop) = (Network::pair().unwrap(), EventLoop::new(Idle::Block).unwrap());
    let (mut publisher, mut subscriber) = joined(&net, &io.group(""));
    let (mut listener, mut connection) = connected(&net, &io.unicast(""));
    let mut queue = connection.queue("q").unwrap();
    net[1].enter();
    let group = io.channel("rmm://239.1.1.2:5000", "iface=eth0");
    let mut inline_publisher = tickwire::inline::Publisher::open(&event_loop, &group, "t").unwrap();
    let mut inline_connection =
        tickwire::inline::Connection::open(&event_loop, &io.unicast("")).unwrap();
    inline_connection.wait_until_connected().unwrap();
    let inline_queue = inline_connection.queue("q").unwrap();

    let (oversized, why) = (vec![0; MAX_MESSAGE_LEN + 1], &["too large", "16777216"]);
    assert_says(publisher.send(&oversized), why);
    assert_says(queue.send(&oversized), why);
    assert_says(inline_publisher.try_send(&oversized), why);
    assert_says(inline_connection.try_send(inline_queue, &oversized), why);
    for len in [oversized.len(), usize::MAX] {
        assert_says(publisher.claim(Topic::FIRST, len, PATIENCE), why);
        assert_says(queue.claim(len, PATIENCE), why);
        assert_says(inline_publisher.try_claim(Topic::FIRST, len), why);
        assert_says(inline_connection.try_claim(inline_queue, len), why);
    }
    stream(&mut publisher, [&mut subscriber], 0..10);
    stream(&mut queue, [&mut listener], 0..10);
}

/// A packet of a session that does not exist: whole, cut short, of the next version, or noise.
fn junk(random: &mut fastrand::Rng) -> Vec<u8> {
    let names = Names { name: "topic", failover_group: "" };
    let bodies = [
        Body::Frame(FrameHeader::default(), b"made up"),
        Body::Heartbeat(Heartbeat::default(), names),
        Body::Join(Join::default(), names),
        Body::Status(Status::default(), &[]),
        Body::Dial(Offer { cookie: random.u64(..), frame_size: 1472 }, "made up"),
    ];
    let mut datagram = Vec::new();
    Packet::about(random.u64(..), random.choice(bodies).unwrap()).encode(&mut datagram);
    match random.u8(..6) {
        0 => datagram.truncate(random.usize(..datagram.len())),
        1 => datagram[2] += 1,
        2 => datagram = bytes(random.u64(..), random.usize(..1400)),
        _ => {}
    }
    datagram
}

fn junk_datagrams_are_counted_and_harm_nothing(io: Io) {
    alone(|| {
        let net = Network::bridged(3).unwrap();
        let (mut publisher, mut subscriber) = joined(&net, &io.group("history=64KiB"));
        let (mut listener, mut connection) = connected(&net, &io.unicast(""));
        let mut queue = connection.queue("q").unwrap();
        stream(&mut publisher, [&mut subscriber], 0..1000);
        let targets: [SocketAddr; 4] = [
            "239.1.1.1:5000".parse().unwrap(),
            subscriber.sources()[0].source.address.unwrap(),
            publisher.subscribers(Topic::FIRST)[0].address.unwrap(),
            listener.local_address().unwrap(),
        ];
        net[2].eth0().add_route(targets[0].ip(), 32).unwrap();
        let stranger = net[2].run(|| UdpSocket::bind("10.0.0.3:0").unwrap());
        let (mut random, resident) = (fastrand::Rng::with_seed(1), process::memory("VmRSS"));
        for round in 0..30 {
            for target in targets.repeat(200) {
                stranger.send_to(&junk(&mut random), target).unwrap();
            }
            stream(&mut publisher, [&mut subscriber], 1000 + round * 10..1010 + round * 10);
            stream(&mut queue, [&mut listener], round * 10..round * 10 + 10);
        }
        for counters in [publisher.counters(), subscriber.counters(), listener.counters()] {
            let counts = [counters.malformed, counters.other_version, counters.strangers];
            assert!(counts.iter().all(|&count| count > 100), "{counters:?}");
        }
        assert_eq!((subscriber.sources().len(), listener.peers().len()), (1, 1));
        assert_eq!(publisher.subscribers(Topic::FIRST).len(), 1);
        assert!(process::memory("VmRSS") <= resident + 12);
    });
}
