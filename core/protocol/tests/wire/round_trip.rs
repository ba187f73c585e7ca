//! Properties of reading and writing, over seeded random packets.

use crate::encode;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tickwire_protocol::wire::{
    Body, FrameHeader, Gone, Heartbeat, Join, MAX_NACK_RANGES, MAX_NUMBER, Malformed, Nack, Names,
    Offer, Packet, Status, Welcome,
};

const NAME: &str = "[a-zé€/ ]{1,80}";

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_packet_reads_back_as_it_was_written(
        (session, stream, word, short, flags) in any::<(u64, u32, u64, u32, u8)>(),
        [a, b, c, d] in [0..MAX_NUMBER, 0..MAX_NUMBER, 0..MAX_NUMBER, 0..MAX_NUMBER],
        (name, failover_group) in (NAME, "[a-z]{0,255}"),
        payload in prop::collection::vec(any::<u8>(), 1..200),
        nacks in prop::collection::vec((0..MAX_NUMBER, any::<u32>()), 0..=MAX_NACK_RANGES),
        frame_size in 640..=9216_u16,
    ) {
        let names = Names { name: &name, failover_group: &failover_group };
        let nacks: Vec<_> = nacks.into_iter().map(|(first, count)| Nack { first, count }).collect();
        let offset = frame_size % (payload.len() as u16 + 1);
        let (round_trip, audience, offer) = (short, !short, Offer { cookie: word, frame_size });
        let heartbeat =
            Heartbeat { time: word, next_frame: a, next_sequence: b, round_trip, audience, flags };
        let join = Join { receiver: word, cookie: !word, echo: a, start_at: b, start: flags % 4 };
        let welcome = Welcome { cookie: word, token: short, frame: a, sequence: b, frame_size, flags };
        let status = Status { received: a, limit: b, seen: c, processed: d, ..Status::default() };
        for body in [
            Body::Frame(FrameHeader { number: a, sequence: b, offset }, &payload),
            Body::Heartbeat(heartbeat, names),
            Body::Join(join, names),
            Body::Welcome(welcome, names),
            Body::Status(Status { receiver: word, token: short, flags, ..status }, &nacks),
            Body::Gone(Gone { frame: a, sequence: b }),
            Body::Dial(offer, &name),
            Body::Accept(offer, &failover_group),
            Body::Challenge(word),
            Body::Subscribe(word),
        ] {
            let packet = Packet { session, stream, body };
            let bytes = encode(packet);
            prop_assert_eq!(Packet::decode(&bytes), Ok(packet));
            // Whatever a truncated packet is taken for, it has only that one spelling.
            for len in 0..bytes.len() {
                if let Ok(shorter) = Packet::decode(&bytes[..len]) {
                    prop_assert_eq!(encode(shorter), &bytes[..len]);
                }
            }
        }
    }

    #[test]
    fn any_bytes_are_refused_or_written_back_unchanged(
        rest in prop::collection::vec(prop_oneof![Just(0), Just(3), any::<u8>()], 12..120),
        version in 2..=u8::MAX,
    ) {
        for kind in 0..=u8::MAX {
            let mut bytes = [b"TW\x01", &[kind][..], &rest].concat();
            if let Ok(packet) = Packet::decode(&bytes) {
                prop_assert_eq!(&encode(packet), &bytes);
            }
            bytes[2] = version;
            prop_assert_eq!(Packet::decode(&bytes), Err(Malformed::OtherVersion));
        }
    }
}
