//! Bytes written out from docs/protocol.md. A change here is a new protocol version.

use crate::encode;
use std::net::SocketAddr;
use tickwire_protocol::wire::{
    Body, FRAME_SIZES, FrameHeader, Gone, Heartbeat, Join, MAX_NACK_RANGES, Malformed, Nack, Names,
    Offer, Packet, Status, Welcome,
};
use tickwire_protocol::{Origin, Outputs, Pace, Sender, Settings, Tag, Time, Wire};

const SESSION: u64 = 0x1122_3344_5566_7788;
const NAMES: Names = Names { name: "a/b", failover_group: "g" };

/// The common header for stream 9 of [`SESSION`], then `rest`.
fn datagram(kind: u8, rest: &str) -> Vec<u8> {
    let text = format!("5457 01 {kind:02x} 09000000 8877665544332211 {rest}");
    hex::decode(text.replace([' ', '\n'], "")).unwrap()
}

#[track_caller]
fn check(body: Body<'_>, kind: u8, rest: &str) {
    let (packet, bytes) = (Packet { session: SESSION, stream: 9, body }, datagram(kind, rest));
    assert_eq!(hex::encode(encode(packet)), hex::encode(&bytes));
    assert_eq!(Packet::decode(&bytes), Ok(packet));
}

#[test]
fn a_senders_packets() {
    let frame = FrameHeader { number: 1, sequence: 2, offset: 3 };
    check(Body::Frame(frame, b"xyz"), 1, "0100000000000000 0200000000000000 0300 78797a");
    let flags = Heartbeat::ASK | Heartbeat::ENDED;
    let heartbeat =
        Heartbeat { time: 1, next_frame: 2, next_sequence: 3, round_trip: 4, audience: 5, flags };
    let bytes = "0100000000000000 0200000000000000 0300000000000000 04000000 05000000 03
                 03 612f62 67";
    check(Body::Heartbeat(heartbeat, NAMES), 2, bytes);
    let flags = Welcome::UNRELIABLE;
    let welcome = Welcome { cookie: 1, token: 2, frame: 3, sequence: 4, frame_size: 1472, flags };
    let bytes = "0100000000000000 02000000 0300000000000000 0400000000000000 c005 01 03 612f62 67";
    check(Body::Welcome(welcome, NAMES), 5, bytes);
    check(Body::Gone(Gone { frame: 1, sequence: 2 }), 7, "0100000000000000 0200000000000000");
}

#[test]
fn a_receivers_packets() {
    check(Body::Query, 3, "");
    let join = Join { receiver: 1, cookie: 2, echo: 3, start_at: 4, start: 3 };
    let bytes = "0100000000000000 0200000000000000 0300000000000000 0400000000000000 03
                 03 612f62 67";
    check(Body::Join(join, NAMES), 4, bytes);
    let status = Status {
        receiver: 1,
        token: 2,
        tag: 3,
        echo: 4,
        received: 5,
        limit: 6,
        seen: 7,
        intact_from: 8,
        processed: 9,
        held: 10,
        flags: Status::ASK | Status::PASSIVE | Status::STARVED,
    };
    let bytes = "0100000000000000 02000000 0300000000000000 0400000000000000 0500000000000000
                 0600000000000000 0700000000000000 0800000000000000 0900000000000000 0a000000 15
                 0b00000000000000 0c000000";
    check(Body::Status(status, &[Nack { first: 11, count: 12 }]), 6, bytes);
    check(Body::Refuse, 8, "");
}

#[test]
fn a_connections_packets() {
    let offer = Offer { cookie: 1, frame_size: 1472 };
    check(Body::Dial(offer, "me"), 16, "0100000000000000 c005 6d65");
    check(Body::Challenge(1), 17, "0100000000000000");
    check(Body::Subscribe(1), 9, "0100000000000000");
    check(Body::Accept(offer, ""), 18, "0100000000000000 c005");
    for (body, kind) in [(Body::Ping, 19), (Body::Pong, 20), (Body::Close, 21), (Body::Reset, 22)] {
        check(body, kind, "");
    }
}

#[test]
fn what_breaks_a_rule_is_refused() {
    let zero = "0000000000000000";
    let heartbeat = format!("{zero} {zero} {zero} {zero} 00");
    for (why, kind, rest) in [
        ("unknown kind", 0, String::new()),
        ("empty frame", 1, format!("{zero} {zero} 0000")),
        ("offset past the end", 1, format!("{zero} {zero} 0200 00")),
        ("number too large", 1, format!("0000000000000040 {zero} 0000 00")),
        ("no name", 2, format!("{heartbeat} 00")),
        ("name cut short", 2, format!("{heartbeat} 02 61")),
        ("escape in a name", 2, format!("{heartbeat} 01 1b")),
        ("wildcard for a name", 2, format!("{heartbeat} 01 23")),
        ("name not UTF-8", 2, format!("{heartbeat} 01 ff")),
        ("bytes after a query", 3, "00".into()),
        ("unknown start", 4, format!("{zero} {zero} {zero} {zero} 04 01 61")),
        ("frames too small", 16, format!("{zero} 7f02")),
    ] {
        assert_eq!(Packet::decode(&datagram(kind, &rest)), Err(Malformed::Invalid), "{why}");
    }
}

#[test]
fn the_longest_control_packets_fit_the_smallest_frame() {
    let (name, nacks) = ("n".repeat(255), [Nack::default(); MAX_NACK_RANGES]);
    let names = Names { name: &name, failover_group: &name };
    for body in [Body::Status(Status::default(), &nacks), Body::Join(Join::default(), names)] {
        assert!(encode(Packet::about(0, body)).len() <= *FRAME_SIZES.start());
    }
}

#[test]
fn a_tag_is_the_same_everywhere() {
    assert_eq!(format!("{:?}", Tag::new("core")), "Tag(6300533058171941671)");
}

#[derive(Default)]
struct Frames(Vec<Vec<u8>>);

impl Wire for Frames {
    fn send(&mut self, _: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        self.0.extend(run.chunks(frame_size).map(<[u8]>::to_vec));
        run.len().div_ceil(frame_size)
    }
}

#[test]
fn messages_are_packed_behind_their_prefixes_and_span_frames() {
    let settings = Settings { frame_size: 640, pace: Pace::None, ..Settings::default() };
    let mut sender = Sender::new(SESSION, ([239, 1, 1, 1], 1).into(), settings);
    let origin = Origin { frame: 5, sequence: 7 };
    let stream = (0..10).map(|_| sender.open(Time::ZERO, "a", origin).unwrap()).last().unwrap();
    for (label, message) in [(None, &b""[..]), (Some(1), b"hi"), (None, &[0; 0xFF00])] {
        sender.send(stream, label, message).unwrap();
    }
    let mut frames = Frames::default();
    sender.poll_transmit(Time::ZERO, &mut Outputs::default(), &mut frames);
    let (last, full) = frames.0.split_last().unwrap();
    let first = "0500000000000000 0700000000000000 0000
                 0000  feff 0100000000000000 0200 6869  ffff 00ff0000";
    assert!(full[0].starts_with(&datagram(1, first)));
    assert!(full[1].starts_with(&datagram(1, "0600000000000000 0a00000000000000 5e02")));
    assert!(full.iter().all(|frame| frame.len() == 640));
    assert!(last.starts_with(&datagram(1, "7000000000000000 0a00000000000000 cc01")));
    assert_eq!(last.len(), 34 + 0x1cc);
}
