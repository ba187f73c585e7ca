//! The Wireshark dissector, as tshark runs it.

use crate::captures::{RAW, ipv4, pcap};
use crate::support::{GROUP, LISTENER, Run, eventually, numbered_lines};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::NamedTempFile;
use tickwire_hosts::{Network, require_hosts};
use tickwire_protocol::wire::{
    Body, FrameHeader, Gone, Heartbeat, Join, Nack, Names, Offer, Packet, Status, Welcome,
};

const DISSECTOR: &str =
    concat!("lua_script:", env!("CARGO_MANIFEST_DIR"), "/wireshark/tickwire.lua");
/// A kind or flag that is added to these must be added to the dissector.
const KINDS_SOURCE: &str = include_str!("../../../core/protocol/src/wire/mod.rs");
const FLAGS_SOURCE: &str = include_str!("../../../core/protocol/src/wire/layout.rs");
const NAMES: Names = Names { name: "prices/é", failover_group: "east" };

/// The values of each field of one datagram, by name without `tickwire.`, or after `other `.
#[derive(Debug, Default)]
struct Fields(BTreeMap<String, Vec<String>>);

impl Fields {
    fn gather(&mut self, name: &str, value: &Value) {
        assert!(!name.contains("lua.error"), "{value}");
        let key = name.strip_prefix("tickwire.").map_or(format!("other {name}"), String::from);
        let values = self.0.entry(key).or_default();
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.gather(name, item)),
            Value::Object(fields) => {
                fields.iter().for_each(|(name, value)| self.gather(name, value))
            }
            value => values.extend(value.as_str().map(String::from)),
        }
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn texts(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    fn numbers(&self, name: &str) -> Vec<u64> {
        let parse = |text: &String| match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
            None => text.parse().unwrap(),
        };
        self.texts(name).iter().map(parse).collect()
    }
}

fn dissect_file(path: &Path) -> Vec<Fields> {
    let mut tshark = Command::new("tshark");
    tshark.args(["-n", "-X", DISSECTOR, "-Y", "udp && !icmp", "-T", "json", "--no-duplicate-keys"]);
    // A port that the kernel picks may be one that Wireshark gives to another protocol.
    let output =
        tshark.args(["-o", "udp.try_heuristic_first:true", "-r"]).arg(path).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains("Lua"), "{log}");
    let packets: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let flatten = |packet| {
        let mut fields = Fields::default();
        fields.gather("", packet);
        fields
    };
    packets.iter().map(flatten).collect()
}

fn dissect(datagrams: &[Vec<u8>]) -> Vec<Fields> {
    let packets: Vec<_> = datagrams.iter().map(|datagram| ipv4(datagram)).collect();
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, pcap(u32::to_le_bytes, RAW, 65_535, &packets)).unwrap();
    let dissected = dissect_file(file.path());
    assert_eq!(dissected.len(), datagrams.len());
    dissected
}

fn encode(body: Body) -> Vec<u8> {
    let mut bytes = Vec::new();
    Packet { session: u64::MAX - 1, stream: 9, body }.encode(&mut bytes);
    bytes
}

/// The `u8` constants in the block of `source` that starts with `opening`.
fn constants(source: &str, opening: &str) -> Vec<(String, u8)> {
    let block = source.split_once(opening).unwrap().1.split_once("\n}").unwrap().0;
    let parse = |line: &str| {
        let (name, value) = line.trim().strip_prefix("pub const ")?.split_once(": u8 = ")?;
        Some((name.to_lowercase(), value.trim_end_matches(';').parse().unwrap()))
    };
    let constants: Vec<_> = block.lines().filter_map(parse).collect();
    assert!(!constants.is_empty());
    constants
}

/// One of each kind in the clear. No two fields of one have the same value.
fn samples() -> Vec<Body<'static>> {
    let (offer, big) = (Offer { cookie: 1, frame_size: 1472 }, (1 << 61) + 1);
    let heartbeat = Heartbeat {
        time: big,
        next_frame: 2,
        next_sequence: 3,
        round_trip: 4,
        audience: 5,
        flags: 1,
    };
    let status = Status {
        receiver: 1,
        token: 2,
        tag: 3,
        echo: 4,
        received: 5,
        limit: 6,
        seen: 7,
        intact_from: u64::MAX,
        processed: 9,
        held: 10,
        flags: 21,
    };
    vec![
        Body::Frame(FrameHeader { number: 1, sequence: big, offset: 3 }, b"xyz"),
        Body::Heartbeat(heartbeat, NAMES),
        Body::Query,
        Body::Join(Join { receiver: 1, cookie: 2, echo: 5, start_at: 4, start: 3 }, NAMES),
        Body::Welcome(
            Welcome { cookie: 5, token: 2, frame: 3, sequence: 4, frame_size: 640, flags: 1 },
            NAMES,
        ),
        Body::Status(status, &[Nack { first: 11, count: 12 }, Nack { first: 30, count: 1 }]),
        Body::Gone(Gone { frame: 1, sequence: 2 }),
        Body::Refuse,
        Body::Subscribe(7),
        Body::Dial(offer, "me"),
        Body::Challenge(8),
        Body::Accept(offer, ""),
        Body::Ping,
        Body::Pong,
        Body::Close,
        Body::Reset,
    ]
}

#[test]
#[ignore = "needs tshark"]
fn every_field_of_every_kind_has_the_name_and_value_that_the_library_gives_it() {
    let (samples, mut kinds) = (samples(), constants(KINDS_SOURCE, "mod kind {"));
    let datagrams: Vec<_> = samples.iter().copied().map(encode).collect();
    for (body, fields) in samples.iter().zip(dissect(&datagrams)) {
        let number = fields.numbers("kind")[0] as u8;
        let (kind, _) = kinds.remove(kinds.iter().position(|kind| kind.1 == number).unwrap());
        assert!(!fields.has("malformed"), "{kind}");
        assert_eq!([fields.numbers("session"), fields.numbers("stream")], [[u64::MAX - 1], [9]]);

        let debug = format!("{body:?}");
        let fixed = debug.split(['{', '}']).nth(1).into_iter().flat_map(|list| list.split(','));
        for (name, value) in fixed.map(|pair| pair.trim().split_once(": ").unwrap()) {
            let expected: u64 = value.parse().unwrap();
            assert_eq!(fields.numbers(&format!("{kind}.{name}")), [expected], "{kind}.{name}");
        }
        match *body {
            Body::Heartbeat(..) | Body::Join(..) | Body::Welcome(..) => {
                assert_eq!(
                    [fields.texts("name"), fields.texts("failover_group")],
                    [[NAMES.name], ["east"]]
                );
            }
            Body::Status(..) => assert_eq!(
                [fields.numbers("nack.first"), fields.numbers("nack.count")],
                [[11, 30], [12, 1]]
            ),
            Body::Dial(_, name) => assert_eq!(fields.texts("peer"), [name]),
            Body::Subscribe(token) => assert_eq!(fields.numbers("subscribe.token"), [token]),
            Body::Challenge(cookie) => assert_eq!(fields.numbers("challenge.cookie"), [cookie]),
            _ => {}
        }
    }
    assert_eq!(kinds, [("sealed".to_owned(), 32)], "these kinds have no sample");
}

#[test]
#[ignore = "needs tshark"]
fn every_flag_has_its_bit() {
    let (mut names, mut datagrams) = (Vec::new(), Vec::new());
    for (owner, _) in FLAGS_SOURCE.split("\nimpl ").skip(1).filter_map(|rest| rest.split_once(' '))
    {
        for (name, flags) in constants(FLAGS_SOURCE, &format!("impl {owner} {{")) {
            names.push(format!("{}.flags.{name}", owner.to_lowercase()));
            datagrams.push(encode(match owner {
                "Heartbeat" => Body::Heartbeat(Heartbeat { flags, ..Heartbeat::default() }, NAMES),
                "Welcome" => Body::Welcome(Welcome { flags, ..Welcome::default() }, NAMES),
                "Status" => Body::Status(Status { flags, ..Status::default() }, &[]),
                other => panic!("no packet is made here for the flags of {other}"),
            }));
        }
    }
    assert!(names.len() >= 8);
    for (name, fields) in names.iter().zip(dissect(&datagrams)) {
        let set = fields.0.iter().filter(|(name, values)| {
            name.contains(".flags.") && !name.starts_with("other") && **values == ["1"]
        });
        assert_eq!(set.map(|(name, _)| name).collect::<Vec<_>>(), [name]);
    }
}

#[test]
#[ignore = "needs tshark"]
fn records_runs_gaps_and_sealed_packets_are_taken_apart() {
    let frame = |number, offset, payload: &[u8]| {
        encode(Body::Frame(FrameHeader { number, sequence: 7, offset }, payload))
    };
    let records = b"z\0\0\xfe\xff\x01\0\0\0\0\0\0\0\x02\0hi\xff\xff\0\0\x01\0ab";
    let run = [frame(6, 606, &[0; 606]), frame(7, 606, &[0; 606]), frame(8, 1, b"z\xfe\xff\x01")];
    let sealed = [&b"TW\x01\x20"[..], &[0xaa; 16], &5u64.to_le_bytes(), &[0xbb; 16 + 16]];
    let datagrams = [
        frame(5, 1, records),
        run.concat(),
        frame(10, 1, b"z"),
        frame(9, 1, b"z"),
        sealed.concat(),
    ];
    let [records, run, early, late, sealed] = dissect(&datagrams).try_into().unwrap();

    assert_eq!(records.numbers("message.sequence"), [7, 8, 9]);
    assert_eq!(records.numbers("message.length"), [0, 2, 65_536]);
    assert_eq!(records.numbers("message.label"), [1]);
    assert_eq!(records.texts("message.data"), ["68:69", "61:62"]);
    assert_eq!(run.numbers("frame.number"), [6, 7, 8]);
    let findings =
        [&run, &early, &late].map(|each| ["gap", "repair", "malformed"].map(|name| each.has(name)));
    assert_eq!(findings, [[false; 3], [true, false, false], [false, true, false]]);
    assert_eq!(sealed.numbers("sealed.counter"), [5]);
    assert!(!sealed.has("session") && !sealed.has("malformed"));
}

#[test]
#[ignore = "needs tshark"]
fn a_packet_of_the_wrong_length_is_malformed_just_when_the_library_refuses_it() {
    let mut datagrams = Vec::new();
    for whole in samples().into_iter().map(encode) {
        datagrams.extend((16..whole.len()).map(|len| whole[..len].to_vec()));
        datagrams.push([&whole[..], b"x"].concat());
    }
    for (datagram, fields) in datagrams.iter().zip(dissect(&datagrams)) {
        assert_eq!(fields.has("malformed"), Packet::decode(datagram).is_err(), "{datagram:02x?}");
    }
    assert!(!dissect(&[b"TWO is not a version of ours".to_vec()])[0].has("kind"));
}

#[test]
#[ignore = "needs tshark"]
fn a_capture_of_our_own_traffic_shows_every_message_and_the_repairs() {
    require_hosts!();
    const MESSAGES: usize = 2_000;
    let network = Network::pair().unwrap();
    network.set_segmentation_offload(false).unwrap();
    let file = NamedTempFile::new().unwrap();
    let mut dumpcap = Command::new("dumpcap");
    dumpcap.args(["-q", "-i", "eth0", "-f", "udp", "-B", "32", "-a", "duration:120", "-w", "-"]);
    let capturing =
        network[1].spawn(dumpcap.stdout(file.reopen().unwrap()).stderr(Stdio::null())).unwrap();
    // Once a marker is in the file, so is all that came before it.
    let mark = |marker: &[u8]| {
        let socket = network[0].run(|| std::net::UdpSocket::bind("0.0.0.0:0")).unwrap();
        assert!(eventually(|| {
            socket.send_to(marker, (network[1].ipv4(), 9)).unwrap();
            memchr::memmem::find(&fs::read(&file).unwrap(), marker).is_some()
        }));
    };

    mark(b"the start");
    for (receive, send) in [
        (
            format!("sub prices --via {GROUP}&loss=10%"),
            format!("pub prices --wait-for 1 --via {GROUP}"),
        ),
        (format!("recv orders --via {LISTENER}?loss=10%"), format!("send orders --via {LISTENER}")),
    ] {
        let _receiver = Run::start(&network[1], &receive);
        Run::start_on(&network[0], &send, &numbered_lines(MESSAGES)).wait().expect(0, "");
    }
    mark(b"the end");
    kill_process(Pid::from_child(&capturing), Signal::INT).unwrap();
    capturing.wait_with_output().unwrap();

    let mut packets = dissect_file(file.path());
    packets.retain(|packet| packet.texts("other udp.dstport") != ["9"]);
    assert!(packets.iter().all(|packet| packet.has("kind") && !packet.has("malformed")));
    assert!(packets.iter().any(|packet| packet.has("nack.first")));
    for name in ["prices", "orders"] {
        let named = packets.iter().find(|packet| packet.texts("name") == [name]).unwrap();
        let session =
            packets.iter().filter(|packet| packet.texts("session") == named.texts("session"));
        assert!(
            session.clone().any(|packet| packet.has("repair") && packet.texts("name") == [name])
        );
        let sequences: BTreeSet<_> =
            session.flat_map(|packet| packet.numbers("message.sequence")).collect();
        assert_eq!(sequences.len(), MESSAGES);
    }
}
