//! Which of a port's destinations AF_XDP can reach, and with what headers.
//!
//! The rest are left to the kernel socket: peers on this host, groups with a member on this host,
//! routes through other interfaces, and neighbours that the kernel has yet to resolve.

use super::device::Device;
use super::packet::{Headers, group_mac};
use socket2::Socket;
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use tickwire_protocol::Time;

/// Well within the time that a publisher allows a new subscriber to join.
const LIFETIME: Duration = Duration::from_millis(20);
const MAX_PATHS: usize = 4096;

#[derive(Debug)]
pub(super) struct Paths {
    own: SocketAddr,
    is_bound_to_device: bool,
    ttl: u8,
    group_ttl: u8,
    known: BTreeMap<SocketAddr, Path>,
    /// The destinations since the last renewal.
    used: Vec<SocketAddr>,
}

#[derive(Debug)]
struct Path {
    headers: Option<Headers>,
    expires: Time,
}

impl Paths {
    /// The paths that datagrams from `socket`, which is bound to `own`, would take.
    pub fn new(socket: &Socket, own: SocketAddr, group_ttl: u8) -> io::Result<Self> {
        let ttl = if own.is_ipv4() { socket.ttl_v4() } else { socket.unicast_hops_v6() }?;
        Ok(Self {
            own,
            is_bound_to_device: socket.device()?.is_some(),
            ttl: ttl as u8,
            group_ttl,
            known: BTreeMap::new(),
            used: Vec::with_capacity(64),
        })
    }

    /// The headers for `to`, unless the kernel must send there.
    #[inline]
    pub fn headers(&mut self, to: SocketAddr) -> Option<&Headers> {
        if self.used.last() != Some(&to) {
            self.used.push(to);
        }
        self.known.get(&to)?.headers.as_ref()
    }

    /// Looks up the paths just used that are new or old. This comes after sending, so that no
    /// message waits for it.
    #[inline]
    pub fn renew(&mut self, device: &mut Device) {
        let now = crate::now();
        while let Some(to) = self.used.pop() {
            if self.known.get(&to).is_none_or(|path| path.expires <= now) {
                if self.known.len() == MAX_PATHS {
                    self.known.clear();
                }
                let headers = self.look_up(to, device);
                self.known.insert(to, Path { headers, expires: now + LIFETIME });
            }
        }
    }

    #[cold]
    fn look_up(&self, to: SocketAddr, device: &mut Device) -> Option<Headers> {
        let (link, mut from) = (device.link, self.own);
        if to.ip().is_multicast() {
            // The first two never leave the host.
            let is_interface_local =
                matches!(to, SocketAddr::V6(to) if to.ip().octets()[1] & 0xf <= 1);
            if self.group_ttl == 0 || is_interface_local || device.tables.is_joined(to.ip())? {
                return None;
            }
            return Headers::new((link.mac, from), (group_mac(to.ip()), to), self.group_ttl);
        }
        let bound = self.is_bound_to_device.then_some(link.index);
        let route = device.tables.route(from.ip(), bound, to.ip());
        let route = route.filter(|route| route.interface == link.index)?;
        if from.ip().is_unspecified() {
            from.set_ip(route.source?);
        }
        let mac = device.tables.neighbour(link.index, route.next_hop)?;
        Headers::new((link.mac, from), (mac, to), self.ttl)
    }
}
