use super::*;
use crate::Outputs;
use crate::wire::{Body, Packet};

#[derive(Default)]
struct Capture(Vec<Vec<u8>>);

impl Wire for Capture {
    fn send(&mut self, _: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        self.0.extend(run.chunks(frame_size).map(Vec::from));
        run.len().div_ceil(frame_size)
    }
}

fn group(port: u16) -> SocketAddr {
    ([239, 1, 1, 1], port).into()
}

fn endpoint(key: u8, port: u16, salt: u128) -> (Sealer, Opener) {
    seal(Key::new([key; 32]), Some(group(port)), salt)
}

fn sealed(sealer: &mut Sealer, run: &[u8], frame_size: usize) -> Vec<Vec<u8>> {
    let mut capture = Capture::default();
    sealer.around(&mut capture).send(group(1), run, frame_size);
    capture.0
}

#[test]
fn each_frame_of_a_run_opens_once_in_any_order_and_across_epochs() {
    let ((mut sealer, _), (_, mut opener)) = (endpoint(1, 1, 1), endpoint(1, 1, 2));
    sealer.counter = (1 << EPOCH_BITS) - 1;
    let datagrams = sealed(&mut sealer, b"aaaabbbbcc", 4);
    let mut counters = Counters::default();
    for (index, plain) in [(1, &b"bbbb"[..]), (0, b"aaaa"), (2, b"cc")] {
        assert_eq!(datagrams[index].len(), plain.len() + SEAL_OVERHEAD);
        assert_eq!(opener.open(&datagrams[index], &mut counters), Some(plain));
        assert_eq!(opener.open(&datagrams[index], &mut counters), None);
    }
    assert_eq!(counters, Counters { replayed: 3, ..Counters::default() });
}

#[test]
fn a_repair_or_a_restart_never_repeats_a_ciphertext() {
    let (mut first, mut restarted) = (endpoint(1, 1, 1).0, endpoint(1, 1, 2).0);
    let text = |sealer: &mut Sealer| {
        sealed(sealer, &[0; 32], 32)[0][size_of::<SealHeader>()..][..32].to_vec()
    };
    let texts = [text(&mut first), text(&mut first), text(&mut restarted), vec![0; 32]];
    assert_eq!(texts.iter().collect::<std::collections::HashSet<_>>().len(), 4);
}

#[test]
fn any_changed_or_missing_byte_is_refused_and_leaves_no_state() {
    let ((mut sealer, _), (_, mut opener)) = (endpoint(1, 1, 1), endpoint(1, 1, 2));
    let (datagram, mut counters) =
        (sealed(&mut sealer, b"order", 5).remove(0), Counters::default());
    for at in 0..datagram.len() {
        let mut changed = datagram.clone();
        changed[at] ^= 1;
        assert_eq!(opener.open(&changed, &mut counters), None);
        assert_eq!(opener.open(&datagram[..at], &mut counters), None);
    }
    assert!(opener.senders.is_empty());
    assert_eq!(opener.open(&datagram, &mut counters), Some(&b"order"[..]));
}

#[test]
fn the_counters_say_why_a_datagram_was_dropped() {
    let (mut sealer, mut own_opener) = endpoint(1, 1, 1);
    let mut plain = Vec::new();
    Packet::about(7, Body::Ping).encode(&mut plain);
    let datagram = sealed(&mut sealer, &plain, plain.len()).remove(0);
    let mut outputs = Outputs::default();
    assert_eq!(endpoint(2, 1, 2).1.open(&datagram, &mut outputs.counters), None);
    assert_eq!(endpoint(1, 2, 2).1.open(&datagram, &mut outputs.counters), None);
    assert_eq!(own_opener.open(&datagram, &mut outputs.counters), None);
    assert_eq!(own_opener.open(&plain, &mut outputs.counters), None);
    assert_eq!(outputs.decode(&datagram), None);
    let expected =
        Counters { wrong_key: 2, replayed: 1, not_encrypted: 1, no_key: 1, ..Counters::default() };
    assert_eq!(outputs.counters, expected);
}

#[test]
fn a_key_survives_the_ways_in_which_files_are_saved() {
    let key = Key::new([0xAB; 32]);
    let text = key.reveal();
    for saved in [format!("{text}\n"), format!("\u{feff}{}\r\n", text.to_uppercase())] {
        assert_eq!(saved.parse(), Ok(key.clone()));
    }
    assert_eq!(text[2..].parse::<Key>(), Err(BadKey));
    assert!(!format!("{key:?}").contains("ab"));
}

/// The bytes were worked out from docs/protocol.md with another library, Python's `cryptography`.
#[test]
fn a_sealed_packet_is_as_specified() {
    let (mut sealer, _) = endpoint(1, 5000, 1);
    sealer.counter = (1 << EPOCH_BITS) + 5;
    let expected = "54570120 01000000000000000000000000000000 0500800000000000 \
        ed0bf8ad1a ecc8df7eed3efaa5437d56a51e435825";
    assert_eq!(hex::encode(&sealed(&mut sealer, b"order", 5)[0]), expected.replace(' ', ""));
}
