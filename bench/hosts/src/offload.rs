//! Device features, set through ethtool's netlink family (`linux/ethtool_netlink.h`).

use std::io;

use netlink_packet_core::{NLM_F_ACK, NlasIterator};
use rustix::net::netlink::GENERIC;

use crate::netlink::Attribute::{self, Bytes, Nested};
use crate::netlink::{body, exchange, request};

const VERSION: u8 = 1;
const MSG_FEATURES_SET: u8 = 12;
const FEATURES_HEADER: u16 = 1;
const FEATURES_WANTED: u16 = 3;
const HEADER_DEV_NAME: u16 = 2;
const BITSET_BITS: u16 = 3;
const BITS_BIT: u16 = 1;
const BIT_NAME: u16 = 2;
const BIT_VALUE: u16 = 3;

/// Does what `ethtool -K device feature on|off` does.
pub(crate) fn set_feature(device: &str, feature: &str, on: bool) -> io::Result<()> {
    let mut bit = vec![Attribute::text(BIT_NAME, feature)];
    bit.extend(on.then(|| Bytes(BIT_VALUE, Vec::new())));
    let attributes = [
        Nested(FEATURES_HEADER, vec![Attribute::text(HEADER_DEV_NAME, device)]),
        Nested(FEATURES_WANTED, vec![Nested(BITSET_BITS, vec![Nested(BITS_BIT, bit)])]),
    ];
    ask(ethtool_family()?, MSG_FEATURES_SET, &attributes).map(drop)
}

fn ethtool_family() -> io::Result<u16> {
    let name = Attribute::text(libc::CTRL_ATTR_FAMILY_NAME as u16, "ethtool");
    let reply = ask(libc::GENL_ID_CTRL as u16, libc::CTRL_CMD_GETFAMILY as u8, &[name])?;
    NlasIterator::new(reply.get(size_of::<libc::genlmsghdr>()..).unwrap_or_default())
        .flatten()
        .find(|attribute| attribute.kind() == libc::CTRL_ATTR_FAMILY_ID as u16)
        .and_then(|id| id.value().first_chunk().copied().map(u16::from_ne_bytes))
        .ok_or_else(|| io::Error::other("the kernel did not name its ethtool family"))
}

fn ask(family: u16, command: u8, attributes: &[Attribute]) -> io::Result<Vec<u8>> {
    let body = body([command, VERSION, 0, 0], attributes);
    exchange(Some(GENERIC), &request(family, NLM_F_ACK, &body))
}
