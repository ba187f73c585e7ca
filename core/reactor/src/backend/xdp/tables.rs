//! Reading the kernel's routes, neighbours and group memberships, without allocating.

use super::packet::{self, Mac};
use socket2::{Domain, Socket, Type};
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::IpAddr;

const NETLINK_HEADER: usize = size_of::<libc::nlmsghdr>();
/// The length of both `rtmsg` and `ndmsg`.
const FAMILY_HEADER: usize = 12;
/// A next hop in the other address family.
const RTA_VIA: u16 = 18;

#[derive(Debug)]
pub(super) struct Tables {
    netlink: Socket,
    message: Vec<u8>,
    /// The groups that the host has joined, for IPv4 and IPv6, where the kernel lists them.
    memberships: [Option<File>; 2],
    listing: String,
    wanted: String,
}

/// The way to a unicast address.
#[derive(Debug)]
pub(super) struct Route {
    pub interface: u32,
    pub next_hop: IpAddr,
    pub source: Option<IpAddr>,
}

impl Tables {
    pub fn open() -> io::Result<Self> {
        let kind = Type::from(libc::SOCK_RAW).nonblocking();
        let list = |name| File::open(format!("/proc/thread-self/net/{name}")).ok();
        Ok(Self {
            netlink: Socket::new(Domain::from(libc::AF_NETLINK), kind, None)?,
            message: Vec::with_capacity(1024),
            memberships: ["igmp", "igmp6"].map(list),
            listing: String::with_capacity(4096),
            wanted: String::with_capacity(32),
        })
    }

    /// Whether anything on this host has joined `group`. Nothing if that cannot be told.
    pub fn is_joined(&mut self, group: IpAddr) -> Option<bool> {
        let mut file = self.memberships[usize::from(group.is_ipv6())].as_ref()?;
        self.listing.clear();
        file.rewind().and_then(|()| file.read_to_string(&mut self.listing)).ok()?;
        self.wanted.clear();
        let written = match group {
            IpAddr::V4(group) => write!(self.wanted, "{:08X}", u32::from_ne_bytes(group.octets())),
            IpAddr::V6(group) => write!(self.wanted, "{:032x}", group.to_bits()),
        };
        written.ok().map(|()| self.listing.contains(&self.wanted))
    }

    /// The route that a socket bound to `from` and `device` would take. Nothing if there is none,
    /// or if `to` is on this host.
    pub fn route(&mut self, from: IpAddr, device: Option<u32>, to: IpAddr) -> Option<Route> {
        self.begin(libc::RTM_GETROUTE, to, 0);
        self.add_address(libc::RTA_DST, to);
        // The prefix lengths of the destination and the source.
        let bits = if to.is_ipv4() { 32 } else { 128 };
        self.message[NETLINK_HEADER + 1] = bits;
        if !from.is_unspecified() {
            self.add_address(libc::RTA_SRC, from);
            self.message[NETLINK_HEADER + 2] = bits;
        }
        if let Some(device) = device {
            self.add(libc::RTA_OIF, &device.to_ne_bytes());
        }
        let (&[.., kind, _, _, _, _], attributes) = self.ask(libc::RTM_NEWROUTE)?;
        if kind != libc::RTN_UNICAST || find(attributes, RTA_VIA).is_some() {
            return None;
        }
        Some(Route {
            interface: u32::from_ne_bytes(*find(attributes, libc::RTA_OIF)?.first_chunk()?),
            next_hop: find(attributes, libc::RTA_GATEWAY).and_then(packet::ip).unwrap_or(to),
            source: find(attributes, libc::RTA_PREFSRC).and_then(packet::ip),
        })
    }

    /// A neighbour's Ethernet address. Nothing if it is unknown or stale: the kernel looks into
    /// those only when it has something to send there itself.
    pub fn neighbour(&mut self, interface: u32, address: IpAddr) -> Option<Mac> {
        const USABLE: u16 = libc::NUD_REACHABLE
            | libc::NUD_DELAY
            | libc::NUD_PROBE
            | libc::NUD_NOARP
            | libc::NUD_PERMANENT;
        self.begin(libc::RTM_GETNEIGH, address, interface);
        self.add_address(libc::NDA_DST, address);
        let (&[.., low, high, _, _], attributes) = self.ask(libc::RTM_NEWNEIGH)?;
        let mac = find(attributes, libc::NDA_LLADDR)?.try_into().ok();
        mac.filter(|_| u16::from_ne_bytes([low, high]) & USABLE != 0)
    }

    fn begin(&mut self, kind: u16, family_of: IpAddr, interface: u32) {
        let family = if family_of.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        self.message.clear();
        self.message.resize(NETLINK_HEADER + FAMILY_HEADER, 0);
        self.message[4..6].copy_from_slice(&kind.to_ne_bytes());
        self.message[6..8].copy_from_slice(&(libc::NLM_F_REQUEST as u16).to_ne_bytes());
        self.message[NETLINK_HEADER] = family as u8;
        self.message[NETLINK_HEADER + 4..][..4].copy_from_slice(&interface.to_ne_bytes());
    }

    fn add_address(&mut self, kind: u16, address: IpAddr) {
        match address {
            IpAddr::V4(address) => self.add(kind, &address.octets()),
            IpAddr::V6(address) => self.add(kind, &address.octets()),
        }
    }

    fn add(&mut self, kind: u16, value: &[u8]) {
        self.message.extend((4 + value.len() as u16).to_ne_bytes());
        self.message.extend(kind.to_ne_bytes());
        self.message.extend(value);
    }

    /// Sends the request. Returns the answer's header and attributes, if it is as `expected`.
    fn ask(&mut self, expected: u16) -> Option<(&[u8; FAMILY_HEADER], &[u8])> {
        let len = self.message.len() as u32;
        self.message[..4].copy_from_slice(&len.to_ne_bytes());
        // The kernel has answered by the time the send returns.
        self.netlink.send(&self.message).ok()?;
        self.message.resize(self.message.capacity(), 0);
        let len = self.netlink.read(&mut self.message).ok()?;
        let (header, body) = self.message[..len].split_at_checked(NETLINK_HEADER)?;
        body.split_first_chunk().filter(|_| header[4..6] == expected.to_ne_bytes())
    }
}

fn find(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let &[len_low, len_high, kind_low, kind_high] = attributes.first_chunk()?;
        let len = usize::from(u16::from_ne_bytes([len_low, len_high]));
        let value = attributes.get(4..len)?;
        if u16::from_ne_bytes([kind_low, kind_high]) == wanted {
            return Some(value);
        }
        attributes = attributes.get(len.next_multiple_of(4)..)?;
    }
}
