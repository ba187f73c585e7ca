//! One end of a virtual cable: its settings and its faults.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};
use std::{io, thread};

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkHeader, LinkMessage};
use netlink_packet_route::route::{
    RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteScope, RouteType,
};

use crate::error::Attempt;
use crate::{Host, Result, netlink, offload};

/// A network interface of a test host.
#[derive(Clone, Debug)]
pub struct Interface {
    host: Host,
    name: String,
}

impl Interface {
    pub(crate) fn new(host: Host, name: &str) -> Self {
        Self { host, name: name.to_owned() }
    }

    /// The interface's index within its host, as IPv6 multicast and XDP want it.
    pub fn index(&self) -> Result<u32> {
        self.inside("find", || Ok(self.state()?.index))
    }

    /// Takes the interface down or brings it up. It keeps its addresses but loses added routes.
    /// The other end of its cable sees the carrier go and come.
    pub fn set_up(&self, up: bool) -> Result<()> {
        let mut link = link_named(&self.name, []);
        link.header.change_mask = LinkFlags::Up;
        link.header.flags.set(LinkFlags::Up, up);
        self.change(if up { "bring up" } else { "take down" }, &link)
    }

    /// Sets the MTU. The interface also drops larger datagrams that arrive, provided that their
    /// sender has segmentation offload off. Below 1280, Linux removes IPv6 from the interface.
    pub fn set_mtu(&self, mtu: u32) -> Result<()> {
        self.change("set the MTU of", &link_named(&self.name, [LinkAttribute::Mtu(mtu)]))
    }

    /// With offload on, as it starts, a segmented UDP send crosses the cable whole. With it off,
    /// the kernel cuts real datagrams first, as a wire would need.
    pub fn set_segmentation_offload(&self, on: bool) -> Result<()> {
        self.set_feature("tx-udp-segmentation", on)
    }

    /// With offload off, the kernel finishes each checksum before sending. AF_XDP receivers need
    /// that of their peers.
    pub fn set_checksum_offload(&self, on: bool) -> Result<()> {
        self.set_feature("tx-checksum-ip-generic", on)
    }

    /// Sets a feature by the name that `ethtool -k` lists.
    pub fn set_feature(&self, feature: &str, on: bool) -> Result<()> {
        self.inside(&format!("set {feature} on"), || offload::set_feature(&self.name, feature, on))
    }

    /// Adds an address, and waits until it can be used.
    pub fn add_address(&self, address: IpAddr, prefix_length: u8) -> Result<()> {
        self.inside(&format!("add {address} to"), || {
            let mut message = AddressMessage::default();
            message.header.family = family_of(address);
            message.header.prefix_len = prefix_length;
            message.header.index = self.state()?.index;
            message.attributes.push(AddressAttribute::Local(address));
            netlink::route(libc::RTM_NEWADDR, NLM_F_CREATE, &message)?;
            // Even unchecked, an IPv6 address stays tentative until a kernel worker has run.
            let mut local = SocketAddr::new(address, 0);
            if let SocketAddr::V6(local) = &mut local {
                local.set_scope_id(message.header.index);
            }
            wait_until(|| Ok(UdpSocket::bind(local).is_ok()))
        })
    }

    /// Routes a subnet out of this interface. `0.0.0.0` with length 0 is the default route, which
    /// hosts start without.
    pub fn add_route(&self, subnet: IpAddr, prefix_length: u8) -> Result<()> {
        self.inside(&format!("route {subnet}/{prefix_length} through"), || {
            let mut route = RouteMessage::default();
            route.header.address_family = family_of(subnet);
            route.header.destination_prefix_length = prefix_length;
            route.header.table = RouteHeader::RT_TABLE_MAIN;
            route.header.protocol = RouteProtocol::Static;
            route.header.scope = RouteScope::Link;
            route.header.kind = RouteType::Unicast;
            route.attributes.push(RouteAttribute::Destination(subnet.into()));
            route.attributes.push(RouteAttribute::Oif(self.state()?.index));
            netlink::route(libc::RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, &route).map(drop)
        })
    }

    /// Makes this interface a bottleneck for what it sends, with a queue that holds `queue` worth
    /// of traffic and then drops. Needs the `tc` program.
    pub fn limit_rate(&self, bits_per_second: u64, queue: Duration) -> Result<()> {
        let (name, micros) = (&self.name, queue.as_micros());
        let arguments = format!(
            "qdisc replace dev {name} root tbf rate {bits_per_second}bit burst 32kb latency {micros}us"
        );
        self.host.execute("tc", &arguments.split(' ').collect::<Vec<_>>()).map(drop)
    }

    /// Waits until the interface passes traffic. The kernel notices a carrier a little after both
    /// ends of a cable are up.
    pub fn wait_until_running(&self) -> Result<()> {
        let is_running = || Ok(self.state()?.flags.contains(LinkFlags::Running));
        self.inside("get a carrier on", || wait_until(is_running))
    }

    pub(crate) fn create(&self, attributes: Vec<LinkAttribute>) -> Result<()> {
        let link = link_named(&self.name, attributes);
        self.inside("create", || netlink::route(libc::RTM_NEWLINK, NLM_F_CREATE, &link).map(drop))
    }

    fn change(&self, action: &str, link: &LinkMessage) -> Result<()> {
        self.inside(action, || netlink::route(libc::RTM_SETLINK, 0, link).map(drop))
    }

    fn inside<T: Send>(
        &self,
        action: &str,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> Result<T> {
        self.host.run(work).trying_to(format!("{action} a test host's {}", self.name))
    }

    /// Must be called inside the host.
    fn state(&self) -> io::Result<LinkHeader> {
        let reply = netlink::route(libc::RTM_GETLINK, 0, &link_named(&self.name, []))?;
        LinkHeader::parse(&reply).map_err(io::Error::other)
    }
}

pub(crate) fn link_named(
    name: &str,
    attributes: impl IntoIterator<Item = LinkAttribute>,
) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.attributes.push(LinkAttribute::IfName(name.to_owned()));
    link.attributes.extend(attributes);
    link
}

fn family_of(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

fn wait_until(mut is_ready: impl FnMut() -> io::Result<bool>) -> io::Result<()> {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !is_ready()? {
        if Instant::now() > deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}
