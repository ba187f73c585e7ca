//! Random loss in the kernel, as an nftables rule (`linux/netfilter/nf_tables.h`):
//!
//! ```text
//! table inet random_loss {
//!     chain input {
//!         type filter hook input priority 0
//!         meta l4proto udp numgen random mod 1000000 < DROPPED drop
//!     }
//! }
//! ```

use std::io;

use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE};
use rustix::net::netlink::NETFILTER;

use crate::netlink::Attribute::{self, Bytes, Nested};
use crate::netlink::{body, exchange, request};

const TABLE: &str = "random_loss";
const CHAIN: &str = "input";
const MILLION: i32 = 1_000_000;
const REGISTER: i32 = libc::NFT_REG_1;

/// Replaces the rule in one transaction. Zero removes the hook too, so that it costs nothing.
pub(crate) fn set_udp_loss(fraction: f64) -> io::Result<()> {
    if !(0.0..=1.0).contains(&fraction) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "give a fraction from 0 to 1"));
    }
    let table = || vec![Attribute::text(1, TABLE)];
    // Adding first makes the deletion succeed whether or not the table was there.
    let mut changes = vec![(libc::NFT_MSG_NEWTABLE, table()), (libc::NFT_MSG_DELTABLE, table())];
    if fraction > 0.0 {
        changes.push((libc::NFT_MSG_NEWTABLE, table()));
        changes.push((libc::NFT_MSG_NEWCHAIN, input_chain()));
        changes.push((libc::NFT_MSG_NEWRULE, rule((fraction * f64::from(MILLION)).round() as i32)));
    }
    commit(&changes)
}

fn commit(changes: &[(i32, Vec<Attribute>)]) -> io::Result<()> {
    let subsystem = libc::NFNL_SUBSYS_NFTABLES as u16;
    let [high, low] = subsystem.to_be_bytes();
    let mark = |kind: i32| request(kind as u16, 0, &body([0, 0, high, low], &[]));

    let mut batch = mark(libc::NFNL_MSG_BATCH_BEGIN);
    for (index, (kind, attributes)) in changes.iter().enumerate() {
        let create = if *kind == libc::NFT_MSG_DELTABLE { 0 } else { NLM_F_CREATE };
        let acknowledge = if index + 1 == changes.len() { NLM_F_ACK } else { 0 };
        let body = body([libc::NFPROTO_INET as u8, 0, 0, 0], attributes);
        batch.extend(request(subsystem << 8 | *kind as u16, create | acknowledge, &body));
    }
    batch.extend(mark(libc::NFNL_MSG_BATCH_END));
    exchange(Some(NETFILTER), &batch).map(drop)
}

fn input_chain() -> Vec<Attribute> {
    let hook_and_priority = numbers(&[libc::NF_INET_LOCAL_IN, 0]);
    vec![Attribute::text(1, TABLE), Attribute::text(3, CHAIN), Nested(4, hook_and_priority)]
}

fn rule(dropped_per_million: i32) -> Vec<Attribute> {
    let steps = vec![
        expression("meta", numbers(&[REGISTER, libc::NFT_META_L4PROTO])),
        compare(libc::NFT_CMP_EQ, &[libc::IPPROTO_UDP as u8]),
        expression("numgen", numbers(&[REGISTER, MILLION, libc::NFT_NG_RANDOM])),
        // Comparisons go byte by byte, so the number must be big-endian first.
        expression("byteorder", numbers(&[REGISTER, REGISTER, libc::NFT_BYTEORDER_HTON, 4, 4])),
        compare(libc::NFT_CMP_LT, &dropped_per_million.to_be_bytes()),
        verdict(libc::NF_DROP),
    ];
    vec![Attribute::text(1, TABLE), Attribute::text(2, CHAIN), Nested(4, steps)]
}

fn compare(operator: i32, value: &[u8]) -> Attribute {
    let mut fields = numbers(&[REGISTER, operator]);
    fields.push(Nested(3, vec![Bytes(1, value.to_vec())]));
    expression("cmp", fields)
}

fn verdict(code: i32) -> Attribute {
    let mut fields = numbers(&[libc::NFT_REG_VERDICT]);
    fields.push(Nested(2, vec![Nested(2, numbers(&[code]))]));
    expression("immediate", fields)
}

fn expression(name: &str, fields: Vec<Attribute>) -> Attribute {
    Nested(1, vec![Attribute::text(1, name), Nested(2, fields)])
}

/// Big-endian attributes numbered from 1, in the order in which the header file lists them.
fn numbers(values: &[i32]) -> Vec<Attribute> {
    (1..).zip(values).map(|(kind, value)| Bytes(kind, value.to_be_bytes().to_vec())).collect()
}
