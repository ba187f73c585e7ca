//! Asking the kernel what it would allow, for diagnosis. Nothing here changes or attaches anything.

use super::socket::{check, interface_mtu, interface_request};
use crate::interface::Interface;
use crate::{Address, Backend, Channel, EventLoop, Options};
use socket2::{Domain, Socket, Type};
use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsRawFd;

/// An interface's settings.
#[derive(Clone, Debug)]
pub struct Device {
    /// Its name.
    pub name: String,
    /// Its MTU.
    pub mtu: usize,
    /// Whether it has been set up.
    pub is_up: bool,
    /// Whether its link works.
    pub has_carrier: bool,
    /// Whether multicast is turned on.
    pub has_multicast: bool,
    /// Whether it leads only to this host.
    pub is_loopback: bool,
    /// Whether it computes the checksums of what it sends: ethtool's `tx`.
    pub checksums: bool,
    /// Whether it takes a run of datagrams at once: ethtool's `gso`.
    pub segments: bool,
    /// Whether it hands arriving datagrams over in runs: ethtool's `gro`.
    pub coalesces: bool,
}

/// The interfaces that have an address.
pub fn devices() -> io::Result<Vec<Device>> {
    let socket = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
    let (v4, v6) = (Interface::all([0_u8; 4].into())?, Interface::all([0_u8; 16].into())?);
    let names = BTreeSet::from_iter(v4.into_iter().chain(v6).map(|interface| interface.name));
    names.into_iter().map(|name| inspect(&socket, name)).collect()
}

fn inspect(socket: &Socket, name: String) -> io::Result<Device> {
    const ETHTOOL_GTXCSUM: u32 = 0x16;
    const ETHTOOL_GGSO: u32 = 0x23;
    const ETHTOOL_GGRO: u32 = 0x2b;
    let mut request = interface_request(&name);
    // SAFETY: the call reads the name, which ends in NUL, and sets this member of the union.
    let flags = libc::c_int::from(unsafe {
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFFLAGS, &raw mut request))?;
        request.ifr_ifru.ifru_flags
    });
    let mut feature = |command| {
        let mut value = [command, 0];
        request.ifr_ifru.ifru_data = value.as_mut_ptr().cast();
        // SAFETY: the request points at the two words of an `ethtool_value`.
        check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL, &raw mut request) })
            .map(|_| value[1] != 0)
    };
    Ok(Device {
        mtu: interface_mtu(socket, &name)?,
        is_up: flags & libc::IFF_UP != 0,
        has_carrier: flags & libc::IFF_RUNNING != 0,
        has_multicast: flags & libc::IFF_MULTICAST != 0,
        is_loopback: flags & libc::IFF_LOOPBACK != 0,
        checksums: feature(ETHTOOL_GTXCSUM)?,
        segments: feature(ETHTOOL_GGSO)?,
        coalesces: feature(ETHTOOL_GGRO)?,
        name,
    })
}

/// The name of the interface that a channel's `iface` selects, if it selects one.
pub fn interface_of(channel: &Channel) -> Option<String> {
    let (Address::Group(address) | Address::Unicast(address)) = channel.address else {
        return None;
    };
    let all = Interface::all(address.ip()).ok()?;
    Some(Interface::choose(&all, channel.options.interface.as_deref()).ok()?.name)
}

/// Starts an io_uring as the back end would. An error gives the cause, then `; ` and the remedy.
pub fn io_uring(event_loop: &EventLoop) -> Result<(), String> {
    let options = Options { backend: Some(Backend::Uring), ..Options::default() };
    event_loop.backends().choose(&options, None).map(drop)
}

/// Does all that the AF_XDP back end does short of touching an interface.
pub fn af_xdp() -> io::Result<()> {
    super::xdp::rehearse()
}
