//! The wire format: its exact bytes, and that reading and writing agree.

mod golden;
mod round_trip;

use tickwire_protocol::wire::Packet;

fn encode(packet: Packet<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.encode(&mut bytes);
    bytes
}
