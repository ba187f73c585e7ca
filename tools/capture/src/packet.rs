//! The UDP payload of one captured packet.

use anyhow::{Result, bail};
use etherparse::{EtherType, IpNumber, LaxSlicedPacket, UdpSlice};
use pcap_parser::Linktype;
use std::fmt;

/// Why a packet gives no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omission {
    NotUdp,
    Fragment,
    Snapped,
    Malformed,
}

impl Omission {
    pub const ALL: [Self; 4] = [Self::NotUdp, Self::Fragment, Self::Snapped, Self::Malformed];
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotUdp => "not UDP",
            Self::Fragment => "IP fragments, which are not reassembled",
            Self::Snapped => "snapped short; capture with `tcpdump -s 0`",
            Self::Malformed => "malformed headers",
        })
    }
}

/// The whole payload, or why there is none. It is an error if the link type is unknown.
pub fn udp_payload(
    link: Linktype,
    data: &[u8],
    is_snapped: bool,
) -> Result<Result<&[u8], Omission>> {
    let damage = if is_snapped { Omission::Snapped } else { Omission::Malformed };
    Ok(slice(link, data)?.ok_or(damage).and_then(|packet| match packet.ip_payload() {
        None if packet.stop_err.is_some() => Err(damage),
        None => Err(Omission::NotUdp),
        Some(ip) if ip.ip_number.is_ipv6_ext_header_value() && packet.stop_err.is_some() => {
            Err(damage)
        }
        Some(ip) if ip.ip_number != IpNumber::UDP => Err(Omission::NotUdp),
        Some(ip) if ip.fragmented => Err(Omission::Fragment),
        Some(ip) if ip.incomplete => Err(damage),
        Some(ip) => UdpSlice::from_slice(ip.payload).map(|udp| udp.payload()).or(Err(damage)),
    }))
}

fn slice(link: Linktype, data: &[u8]) -> Result<Option<LaxSlicedPacket<'_>>> {
    let cooked = |type_at: usize, header_len: usize| {
        let (header, rest) = data.split_at_checked(header_len)?;
        let ether_type = u16::from_be_bytes([header[type_at], header[type_at + 1]]);
        Some(LaxSlicedPacket::from_ether_type(EtherType(ether_type), rest))
    };
    let ip_after = |header_len: usize| LaxSlicedPacket::from_ip(data.get(header_len..)?).ok();
    Ok(match link {
        Linktype::ETHERNET => LaxSlicedPacket::from_ethernet(data).ok(),
        Linktype::LINUX_SLL => cooked(14, 16),
        Linktype::LINUX_SLL2 => cooked(0, 20),
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => ip_after(0),
        Linktype::NULL | Linktype::LOOP => ip_after(4),
        Linktype(other) => {
            bail!("link type {other} is not Ethernet, Linux cooked, BSD loopback or raw IP")
        }
    })
}
