//! Hosts, and the cables between them.

use std::io;
use std::ops::Index;

use netlink_packet_route::link::{
    InfoBridge, InfoData, InfoKind, InfoVeth, LinkAttribute, LinkInfo,
};

use crate::error::Attempt;
use crate::host::has_ipv6;
use crate::interface::link_named;
use crate::{Host, Interface, Result};

/// Bridge ports pass jumbo frames, so that a host's own MTU is the only limit until a test says
/// otherwise.
const PORT_MTU: u32 = 16_000;

/// Hosts that reach each other through `eth0`, and nothing else. `network[i]` is a [`Host`].
///
/// Host `i` has the addresses `10.0.0.{i + 1}/24` and `fd00::{i + 1}/64`, and no default route.
/// Everything works as soon as the constructor returns.
#[derive(Debug)]
pub struct Network {
    hosts: Vec<Host>,
    /// The namespace that holds the bridge. A pair has none.
    switch: Option<Host>,
    queues: u32,
    subnets: u8,
}

impl Network {
    /// The most hosts that one network can have.
    pub const MAX_HOSTS: usize = 254;

    /// Two hosts joined by one cable: the shortest path, for benchmarks.
    pub fn pair() -> Result<Self> {
        Self::pair_with_queues(1)
    }

    /// Two hosts whose interfaces have that many queues in each direction.
    pub fn pair_with_queues(queues: u32) -> Result<Self> {
        Self::build(2, None, queues)
    }

    /// Hosts on a bridge that floods multicast to all of them.
    pub fn bridged(hosts: usize) -> Result<Self> {
        if hosts > Self::MAX_HOSTS {
            return Err(io::Error::other(format!("the limit is {}", Self::MAX_HOSTS)))
                .trying_to(format!("make {hosts} test hosts"));
        }
        let switch = Host::isolated()?;
        if has_ipv6() {
            switch.sysctl("net.ipv6.conf.default.disable_ipv6", "1")?;
        }
        Self::build(hosts as u8, Some(switch), 1)
    }

    fn build(hosts: u8, switch: Option<Host>, queues: u32) -> Result<Self> {
        let hosts = (1..=hosts).map(Host::numbered).collect::<Result<_>>()?;
        let mut network = Self { hosts, switch, queues, subnets: 0 };
        network.add_subnet()?;
        Ok(network)
    }

    /// All the hosts, in order.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// The far end of the cable in a host's `eth0`: a bridge port, or the other host's `eth0`.
    ///
    /// Take it down to unplug the host, lower its MTU to narrow the path, or limit its rate to
    /// put a bottleneck in front of the host.
    pub fn far_end(&self, host: usize) -> Interface {
        match &self.switch {
            Some(switch) => switch.interface(&port_name(0, host)),
            None => self.hosts[1 - host].eth0(),
        }
    }

    /// Sets [segmentation offload](Interface::set_segmentation_offload) on every host's `eth0`.
    pub fn set_segmentation_offload(&self, on: bool) -> Result<()> {
        self.hosts.iter().try_for_each(|host| host.eth0().set_segmentation_offload(on))
    }

    /// Sets [random loss](Host::set_udp_loss) on every host.
    pub fn set_udp_loss(&self, fraction: f64) -> Result<()> {
        self.hosts.iter().try_for_each(|host| host.set_udp_loss(fraction))
    }

    /// Gives every host one more interface, on a separate network of the same shape: first `eth1`,
    /// in `10.0.1.0/24` and `fd00:0:0:1::/64`.
    pub fn add_subnet(&mut self) -> Result<()> {
        let subnet = self.subnets;
        let name = format!("eth{subnet}");
        let mut ends: Vec<_> = self.hosts.iter().map(|host| host.interface(&name)).collect();
        match &self.switch {
            Some(switch) => ends.extend(self.lay_bridge(switch, subnet, &name)?),
            None => ends[0].create(self.cable_to(&self.hosts[1], &name))?,
        }
        ends.iter().try_for_each(|end| end.set_up(true))?;
        ends.iter().try_for_each(Interface::wait_until_running)?;

        for (host, end) in self.hosts.iter().zip(&ends) {
            let (ipv4, ipv6) = host.addresses_on(subnet);
            end.add_address(ipv4.into(), 24)?;
            if has_ipv6() {
                end.add_address(ipv6.into(), 64)?;
            }
        }
        self.subnets += 1;
        Ok(())
    }

    /// Makes a bridge with a cable to each host, and returns its ports.
    fn lay_bridge(&self, switch: &Host, subnet: u8, far_name: &str) -> Result<Vec<Interface>> {
        let bridge = switch.interface(&format!("bridge{subnet}"));
        bridge.create(vec![LinkAttribute::LinkInfo(vec![
            LinkInfo::Kind(InfoKind::Bridge),
            LinkInfo::Data(InfoData::Bridge(vec![InfoBridge::MulticastSnooping(false)])),
        ])])?;
        bridge.set_up(true)?;
        let on_bridge = [LinkAttribute::Controller(bridge.index()?), LinkAttribute::Mtu(PORT_MTU)];

        let plug_in = |(index, host)| {
            let port = switch.interface(&port_name(subnet, index));
            port.create([&self.cable_to(host, far_name)[..], &on_bridge].concat())?;
            Ok(port)
        };
        self.hosts.iter().enumerate().map(plug_in).collect()
    }

    /// Describes a veth whose other end appears in `host` under `name`.
    fn cable_to(&self, host: &Host, name: &str) -> Vec<LinkAttribute> {
        let queues =
            [LinkAttribute::NumTxQueues(self.queues), LinkAttribute::NumRxQueues(self.queues)];
        let mut peer = link_named(name, queues.clone());
        peer.attributes.push(LinkAttribute::NetNsFd(host.descriptor()));
        let kind = LinkAttribute::LinkInfo(vec![
            LinkInfo::Kind(InfoKind::Veth),
            LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer))),
        ]);
        queues.into_iter().chain([kind]).collect()
    }
}

impl Index<usize> for Network {
    type Output = Host;

    fn index(&self, host: usize) -> &Host {
        &self.hosts[host]
    }
}

fn port_name(subnet: u8, host: usize) -> String {
    format!("port{subnet}-{host}")
}
