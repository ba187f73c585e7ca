//! `--format pcap`.

use crate::support::{framed, relay};
use etherparse::{PacketBuilder, VlanId};
use tickwire_hosts::require_hosts;

const ETHERNET: u32 = 1;
pub const RAW: u32 = 101;
const COOKED: u32 = 113;
const COOKED_2: u32 = 276;

type Order = fn(u32) -> [u8; 4];

macro_rules! packet {
    ($builder:expr, $payload:expr) => {{
        let mut bytes = Vec::new();
        $builder.write(&mut bytes, $payload).unwrap();
        bytes
    }};
}

pub fn ipv4(payload: &[u8]) -> Vec<u8> {
    packet!(PacketBuilder::ipv4([10, 0, 0, 1], [10, 0, 0, 2], 1).udp(1, 2), payload)
}

fn ipv6(payload: &[u8]) -> Vec<u8> {
    packet!(PacketBuilder::ipv6([1; 16], [2; 16], 1).udp(1, 2), payload)
}

fn ethernet(ether_type: u16, payload: &[u8]) -> Vec<u8> {
    [&[2; 12], &ether_type.to_be_bytes()[..], payload].concat()
}

fn words(order: Order, words: &[u32]) -> Vec<u8> {
    words.iter().copied().flat_map(order).collect()
}

/// Two 16-bit fields that share a word.
fn halves(order: Order, first: u32, second: u32) -> u32 {
    if order(1)[0] == 1 { first | second << 16 } else { first << 16 | second }
}

pub fn pcap(order: Order, link: u32, snap_len: usize, packets: &[Vec<u8>]) -> Vec<u8> {
    let mut file = words(order, &[0xa1b2_c3d4, halves(order, 2, 4), 0, 0, snap_len as u32, link]);
    for packet in packets {
        let kept = &packet[..packet.len().min(snap_len)];
        file.extend(words(order, &[0, 0, kept.len() as u32, packet.len() as u32]));
        file.extend(kept);
    }
    file
}

/// One section, with an interface for each packet.
fn pcapng(order: Order, packets: &[(u32, Vec<u8>)]) -> Vec<u8> {
    let block = |kind: u32, fields: &[u32], data: &[u8]| {
        let mut body = [&words(order, fields), data].concat();
        body.resize(body.len().next_multiple_of(4), 0);
        let len = body.len() as u32 + 12;
        [words(order, &[kind, len]), body, words(order, &[len])].concat()
    };
    let mut file = block(0x0a0d_0d0a, &[0x1a2b_3c4d, halves(order, 1, 0), !0, !0], &[]);
    for (interface, (link, packet)) in packets.iter().enumerate() {
        let len = packet.len() as u32;
        file.extend(block(1, &[halves(order, *link, 0), 0], &[]));
        file.extend(block(6, &[interface as u32, 0, 0, len, len], packet));
    }
    file
}

#[test]
fn every_link_type_gives_its_payload_in_either_byte_order() {
    require_hosts!();
    let tagged = PacketBuilder::ethernet2([2; 6], [4; 6]).single_vlan(VlanId::try_new(7).unwrap());
    let packets = [
        (ETHERNET, [ethernet(0x0800, &ipv4(b"padded")), vec![0; 12]].concat()),
        (ETHERNET, packet!(tagged.ipv6([1; 16], [2; 16], 1).udp(1, 2), b"vlan")),
        (COOKED, [vec![0; 14], vec![0x08, 0x00], ipv4(b"cooked")].concat()),
        (COOKED_2, [vec![0x86, 0xdd], vec![0; 18], ipv6(b"cooked 2")].concat()),
        (RAW, ipv4(b"")),
        (RAW, ipv6(b"raw")),
    ];
    let sections = [pcapng(u32::to_le_bytes, &packets), pcapng(u32::to_be_bytes, &packets)];
    let (publisher, subscriber) = relay("--format pcap", &sections.concat());
    assert!(!publisher.expect(0, "published 12 messages").log.contains("left out"));
    let payloads = framed(&[b"padded", b"vlan", b"cooked", b"cooked 2", b"", b"raw"]);
    assert_eq!(subscriber.output, payloads.repeat(2));
}

#[test]
fn packets_that_give_no_message_are_counted_by_cause() {
    require_hosts!();
    let tcp = packet!(PacketBuilder::ipv4([1; 4], [2; 4], 1).tcp(1, 2, 3, 4), &[0; 200]);
    let mut fragment = ipv4(b"first of several");
    fragment[6] = 0x20;
    let mut overlong = ipv4(b"short");
    overlong[25] = 99;
    let ip = [ipv4(b"whole"), tcp, fragment, ipv4(&[0; 200]), overlong];
    let mut packets = ip.map(|packet| ethernet(0x0800, &packet)).to_vec();
    packets.push(ethernet(0x88cc, &[0; 40]));
    let (publisher, subscriber) =
        relay("--format pcap", &pcap(u32::to_be_bytes, ETHERNET, 96, &packets));
    publisher
        .expect(0, "left out 2 of 6 packets: not UDP")
        .expect(0, "left out 1 of 6 packets: IP fragments")
        .expect(0, "left out 1 of 6 packets: snapped short")
        .expect(0, "left out 1 of 6 packets: malformed");
    assert_eq!(subscriber.output, framed(&[b"whole"]));
}

#[test]
fn a_capture_cut_off_in_its_last_record_delivers_the_rest() {
    require_hosts!();
    let packets = [ipv4(b"one"), ipv4(b"two")];
    let old = pcap(u32::to_le_bytes, RAW, 9000, &packets);
    let new = pcapng(u32::to_le_bytes, &packets.map(|packet| (RAW, packet)));
    for cut in [&old[..old.len() - 1], &old[..old.len() - 40], &new[..new.len() - 9]] {
        let (publisher, subscriber) = relay("--format pcap --repeat 2", cut);
        let log = publisher.expect(0, "after 1 packet").log;
        assert_eq!(log.matches("cut off in its last record").count(), 1);
        assert_eq!(subscriber.expect(0, "source ended").output, framed(&[b"one", b"one"]));
    }
}

#[test]
fn a_damaged_length_is_not_taken_for_a_cut() {
    require_hosts!();
    let packets = [ipv4(b"one"), ipv4(b"two"), ipv4(b"end")];
    let old = pcap(u32::to_le_bytes, RAW, 9000, &packets);
    let new = pcapng(u32::to_le_bytes, &packets.map(|packet| (RAW, packet)));
    for (mut file, record, length_byte) in [(old, 71, 11), (new, 132, 21)] {
        file[record + length_byte] = 0x7f;
        let (publisher, subscriber) = relay("--format pcap", &file);
        publisher.expect(1, &format!("the record at byte {record}, after 1 packet, is damaged"));
        assert_eq!(subscriber.expect(3, "source vanished").output, framed(&[b"one"]));
    }
}
