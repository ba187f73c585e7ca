//! The Ethernet, IP and UDP headers, which the kernel does not write or check for AF_XDP.

use std::net::{IpAddr, SocketAddr};

const ETHERNET: usize = 14;
const UDP: usize = 8;
pub(super) const IPV4_HEADERS: usize = ETHERNET + 20 + UDP;
pub(super) const IPV6_HEADERS: usize = ETHERNET + 40 + UDP;
const IPV4_TYPE: [u8; 2] = (libc::ETH_P_IP as u16).to_be_bytes();
const IPV6_TYPE: [u8; 2] = (libc::ETH_P_IPV6 as u16).to_be_bytes();
const PROTOCOL: u8 = libc::IPPROTO_UDP as u8;

pub(super) type Mac = [u8; 6];

/// The Ethernet address of a multicast group.
pub(super) fn group_mac(group: IpAddr) -> Mac {
    match group {
        IpAddr::V4(group) => {
            let [_, b, c, d] = group.octets();
            [0x01, 0x00, 0x5e, b & 0x7f, c, d]
        }
        IpAddr::V6(group) => {
            let [.., a, b, c, d] = group.octets();
            [0x33, 0x33, a, b, c, d]
        }
    }
}

/// The headers of all datagrams between two addresses, but for lengths and checksums.
#[derive(Clone, Copy, Debug)]
pub(super) struct Headers {
    bytes: [u8; IPV6_HEADERS],
    len: usize,
}

impl Headers {
    /// Nothing if the addresses are of different families.
    pub fn new(from: (Mac, SocketAddr), to: (Mac, SocketAddr), ttl: u8) -> Option<Self> {
        let mut headers = Self { bytes: [0; IPV6_HEADERS], len: 0 };
        headers.append(&[&to.0, &from.0]);
        match (from.1.ip(), to.1.ip()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                const DONT_FRAGMENT: u8 = 0x40;
                let fixed = [0x45, 0, 0, 0, 0, 0, DONT_FRAGMENT, 0, ttl, PROTOCOL, 0, 0];
                headers.append(&[&IPV4_TYPE, &fixed, &from.octets(), &to.octets()]);
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                let fixed = [0x60, 0, 0, 0, 0, 0, PROTOCOL, ttl];
                headers.append(&[&IPV6_TYPE, &fixed, &from.octets(), &to.octets()]);
            }
            _ => return None,
        }
        headers.append(&[&from.1.port().to_be_bytes(), &to.1.port().to_be_bytes(), &[0; 4]]);
        Some(headers)
    }

    fn append(&mut self, fields: &[&[u8]]) {
        for field in fields {
            self.bytes[self.len..][..field.len()].copy_from_slice(field);
            self.len += field.len();
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Writes the packet that carries `payload`, and returns its length.
    #[inline]
    pub fn write(&self, payload: &[u8], packet: &mut [u8]) -> usize {
        let (udp, end) = (self.len - UDP, self.len + payload.len());
        let udp_len = (UDP + payload.len()) as u16;
        packet[..IPV6_HEADERS].copy_from_slice(&self.bytes);
        packet[self.len..end].copy_from_slice(payload);
        let mut put =
            |at: usize, field: u16| packet[at..][..2].copy_from_slice(&field.to_be_bytes());
        let addresses = if self.len == IPV4_HEADERS {
            let ip_len = (end - ETHERNET) as u16;
            put(16, ip_len);
            put(24, !add(sum(&self.bytes[ETHERNET..udp]), ip_len));
            &self.bytes[26..udp]
        } else {
            put(18, udp_len);
            &self.bytes[22..udp]
        };
        let header = add(sum(&self.bytes[udp..self.len]), udp_len);
        let checksum = !add(add(pseudo_sum(addresses, udp_len), header), sum(payload));
        put(udp + 4, udp_len);
        // Zero would say that there is no checksum.
        put(udp + 6, if checksum == 0 { 0xffff } else { checksum });
        end
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Datagram<'a> {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub payload: &'a [u8],
}

impl<'a> Datagram<'a> {
    /// Reads a packet that the XDP program let through. Nothing if it is cut short or damaged.
    #[inline]
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let is_ipv4 = packet.get(12..ETHERNET)? == IPV4_TYPE;
        let (start, udp) =
            if is_ipv4 { (26, IPV4_HEADERS - UDP) } else { (22, IPV6_HEADERS - UDP) };
        let (addresses, rest) = (packet.get(start..udp)?, &packet[udp..]);
        let header: &[u8; UDP] = rest.first_chunk()?;
        let [from_port, to_port, len, checksum] =
            [0, 2, 4, 6].map(|at| u16::from_be_bytes([header[at], header[at + 1]]));
        let whole = rest.get(..len.into())?;
        let pseudo = pseudo_sum(addresses, len);
        // Over a virtual link, a kernel's checksum arrives as it was left for the device to finish.
        let is_sound =
            checksum == pseudo || (checksum == 0 && is_ipv4) || add(pseudo, sum(whole)) == 0xffff;
        let (from, to) = addresses.split_at(addresses.len() / 2);
        let (from, to) = ((ip(from)?, from_port).into(), (ip(to)?, to_port).into());
        is_sound.then_some(Self { from, to, payload: whole.get(UDP..)? })
    }
}

/// The address that 4 or 16 bytes stand for.
#[inline]
pub(super) fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

#[inline]
fn pseudo_sum(addresses: &[u8], udp_len: u16) -> u16 {
    add(add(sum(addresses), PROTOCOL.into()), udp_len)
}

#[inline]
fn add(left: u16, right: u16) -> u16 {
    let (sum, carry) = left.overflowing_add(right);
    sum + u16::from(carry)
}

/// The ones' complement sum of 16-bit words. It is the same in any byte order and any grouping, so
/// it is taken in the form that vectorises.
#[inline]
fn sum(bytes: &[u8]) -> u16 {
    let (words, rest) = bytes.as_chunks();
    let last = rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let total = words.iter().map(|&word| u64::from(u32::from_le_bytes(word))).sum::<u64>() + last;
    [0, 16, 32, 48].into_iter().fold(0, |sum, shift| add(sum, (total >> shift) as u16)).swap_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sum_is_that_of_rfc_1071() {
        assert_eq!(sum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), 0xddf2);
        assert_eq!(sum(&[0x01, 0x02, 0x03]), 0x0402);
    }

    #[test]
    fn only_a_whole_and_undamaged_packet_is_read() {
        for ends in [["10.0.0.1:7", "239.1.1.1:5000"], ["[fd00::1]:7", "[ff15::1]:5000"]] {
            let [from, to] = ends.map(|end| end.parse().unwrap());
            let headers = Headers::new(([2; 6], from), ([4; 6], to), 1).unwrap();
            let (payload, mut packet) = (b"an odd length", [0; 128]);
            let len = headers.write(payload, &mut packet);

            // Ethernet pads short packets.
            assert_eq!(Datagram::parse(&packet), Some(Datagram { from, to, payload }));
            assert!((0..len).all(|cut| Datagram::parse(&packet[..cut]).is_none()));
            for at in headers.len() - 16..len {
                let mut damaged = packet;
                damaged[at] ^= 0x10;
                assert_eq!(Datagram::parse(&damaged), None, "byte {at}");
            }
        }
    }
}
