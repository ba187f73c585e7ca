//! Finding the network interface that a channel names.

use ipnet::IpNet;
use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};

/// One address of one interface.
#[derive(Clone, Debug)]
pub(crate) struct Interface {
    pub name: String,
    pub index: u32,
    pub address: IpAddr,
}

impl Interface {
    /// The interfaces with an address of `like`'s family; link-local addresses come last.
    pub fn all(like: IpAddr) -> io::Result<Vec<Self>> {
        let mut found = if_addrs::get_if_addrs()?;
        found.retain(|found| found.ip().is_ipv4() == like.is_ipv4());
        found.sort_by_key(if_addrs::Interface::is_link_local);
        let convert = |found: if_addrs::Interface| {
            // An alias such as eth0:1 is an address's label, not a device.
            let name = found.name.split(':').next()?.into();
            Some(Self { name, index: found.index?, address: found.ip() })
        };
        Ok(found.into_iter().filter_map(convert).collect())
    }

    /// Picks the interface that `wanted` names: by name, by address or by subnet.
    pub fn choose(all: &[Self], wanted: Option<&str>) -> Result<Self, String> {
        let describe = |interface: &Self| format!("{} ({})", interface.name, interface.address);
        let candidates = all.iter().map(describe).collect::<Vec<_>>().join(", ");
        let candidates = if all.is_empty() { "there are none" } else { &candidates };
        let wanted = wanted.ok_or(format!(
            "name the interface with ?iface=NAME (lo keeps traffic on this host); candidates: {candidates}"
        ))?;
        let subnet =
            wanted.parse::<IpNet>().ok().or(wanted.parse::<IpAddr>().ok().map(IpNet::from));
        let mut matches = all.iter().filter(|interface| {
            interface.name == wanted || subnet.is_some_and(|net| net.contains(&interface.address))
        });
        let first = matches.next().ok_or(format!(
            "iface={wanted:?} matches no interface with an address of this family; candidates: {candidates}"
        ))?;
        match matches.find(|other| other.index != first.index) {
            Some(other) => Err(format!(
                "iface={wanted} matches both {} and {}: name one",
                describe(first),
                describe(other)
            )),
            None => Ok(first.clone()),
        }
    }

    /// `address` as it is bound or dialled through this interface: link-local ones need its index.
    pub fn scope(&self, address: SocketAddr) -> SocketAddr {
        match address {
            SocketAddr::V6(v6) if v6.ip().is_unicast_link_local() => {
                SocketAddrV6::new(*v6.ip(), v6.port(), 0, self.index).into()
            }
            other => other,
        }
    }
}
