//! Making and inspecting the kernel sockets that every back end starts from.

use crate::interface::Interface;
use crate::{Backend, Options};
use libc::c_int;
use socket2::{Domain, SockAddr, Socket, Type};
use std::io;
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;

/// A socket bound to `address`, and to `interface` if there is one.
pub(crate) fn bind(
    address: SocketAddr,
    interface: Option<&Interface>,
    options: &Options,
) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), None)?;
    // The kernel clamps these to rmem_max and wmem_max; windows follow what it really grants.
    socket.set_recv_buffer_size(options.socket_buffer)?;
    socket.set_send_buffer_size(options.socket_buffer)?;
    // IP must never fragment, and a frame's size is fixed, so news of the path's MTU is no use.
    if address.is_ipv4() {
        set_option(&socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, &libc::IP_PMTUDISC_PROBE)?;
        socket.set_multicast_all_v4(false)?;
    } else {
        set_option(
            &socket,
            libc::IPPROTO_IPV6,
            libc::IPV6_MTU_DISCOVER,
            &libc::IPV6_PMTUDISC_PROBE,
        )?;
        set_option(&socket, libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG, &1)?;
        socket.set_multicast_all_v6(false)?;
        socket.set_only_v6(true)?;
    }
    // Without GRO datagrams merely arrive one by one.
    let _ = set_option(&socket, libc::SOL_UDP, libc::UDP_GRO, &1);
    if let Some(interface) = interface {
        // Answers then leave by the named interface too, whatever the routes say.
        socket.bind_device(Some(interface.name.as_bytes()))?;
    }
    // Only a group's port is shared. A second listener on a unicast port must be refused.
    if address.ip().is_multicast() {
        // AF_XDP takes a group away from the host's other sockets. The kernel lets sockets share
        // a port only if they ask in the same way, so whichever kind comes second is refused.
        let is_xdp = options.backend == Some(Backend::Xdp);
        socket.set_reuse_port(is_xdp)?;
        socket.set_reuse_address(!is_xdp)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

/// Undoes `connect`, on IPv4. The kernel then forgets the device, and a port that it chose itself.
pub(super) fn disconnect(socket: &Socket) -> io::Result<()> {
    let own =
        || socket.local_addr()?.as_socket().ok_or(io::Error::from(io::ErrorKind::InvalidData));
    let (port, device) = (own()?.port(), socket.device()?);
    let nobody = libc::sockaddr { sa_family: libc::AF_UNSPEC as _, sa_data: [0; 14] };
    // SAFETY: the kernel reads the address, whose length this is.
    check(unsafe { libc::connect(socket.as_raw_fd(), &nobody, size_of_val(&nobody) as _) })?;
    socket.bind_device(device.as_deref())?;
    let mut address = own()?;
    if address.port() == port {
        return Ok(());
    }
    address.set_port(port);
    socket.bind(&address.into())
}

/// Makes `socket` send its multicast through `interface`.
pub(crate) fn send_multicast(socket: &Socket, interface: &Interface, ttl: u8) -> io::Result<()> {
    match interface.address {
        IpAddr::V4(address) => {
            socket.set_multicast_if_v4(&address)?;
            socket.set_multicast_ttl_v4(ttl.into())
        }
        IpAddr::V6(_) => {
            socket.set_multicast_if_v6(interface.index)?;
            socket.set_multicast_hops_v6(ttl.into())
        }
    }
}

/// Joins `group`, for `sources` only if there are any.
///
/// Each group has a socket of its own, so the kernel's limit of 20 for a socket is never met.
pub(crate) fn join(
    socket: &Socket,
    group: IpAddr,
    interface: &Interface,
    sources: &[IpAddr],
) -> io::Result<()> {
    let level = if group.is_ipv4() { libc::IPPROTO_IP } else { libc::IPPROTO_IPV6 };
    if sources.is_empty() {
        let request = libc::group_req { gr_interface: interface.index, gr_group: storage(group) };
        return set_option(socket, level, libc::MCAST_JOIN_GROUP, &request);
    }
    sources.iter().try_for_each(|&source| {
        let request = libc::group_source_req {
            gsr_interface: interface.index,
            gsr_group: storage(group),
            gsr_source: storage(source),
        };
        set_option(socket, level, libc::MCAST_JOIN_SOURCE_GROUP, &request)
    })
}

fn storage(address: IpAddr) -> libc::sockaddr_storage {
    let mut storage = SockAddr::from(SocketAddr::new(address, 0)).as_storage();
    // SAFETY: a `SockAddrStorage` is a `sockaddr_storage`, initialised in full.
    unsafe { *storage.view_as() }
}

/// A blank question about the interface called `name`.
pub(super) fn interface_request(name: &str) -> libc::ifreq {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *slot = byte as libc::c_char;
    }
    request
}

pub(crate) fn interface_mtu(socket: &Socket, name: &str) -> io::Result<usize> {
    let mut request = interface_request(name);
    // SAFETY: SIOCGIFMTU reads the name, which ends in NUL, and writes within the request.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFMTU, &raw mut request) })?;
    // SAFETY: the call has set this member of the union.
    Ok(unsafe { request.ifr_ifru.ifru_mtu } as usize)
}

/// Datagrams dropped for want of room. Asking on demand keeps this off the receive path.
pub(crate) fn drops(socket: &Socket) -> io::Result<u64> {
    memory_figure(socket, libc::SK_MEMINFO_DROPS)
}

/// One of the figures that the kernel keeps about a socket's memory.
pub(super) fn memory_figure(socket: &Socket, which: c_int) -> io::Result<u64> {
    type Figures = [u32; libc::SK_MEMINFO_DROPS as usize + 1];
    // SAFETY: these are integers.
    let figures: Figures = unsafe { option(socket, libc::SOL_SOCKET, libc::SO_MEMINFO) }?;
    Ok(figures[which as usize].into())
}

/// # Safety
///
/// Any bytes must make a valid `T`.
pub(super) unsafe fn option<T>(socket: &Socket, level: c_int, name: c_int) -> io::Result<T> {
    let (mut value, mut len) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    let (fd, out) = (socket.as_raw_fd(), value.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `len` bytes, which is the size of `value`.
    check(unsafe { libc::getsockopt(fd, level, name, out, &raw mut len) })?;
    // SAFETY: every byte is set, and the caller vouches for the rest.
    Ok(unsafe { value.assume_init() })
}

pub(super) fn set_option<T>(
    socket: &Socket,
    level: c_int,
    name: c_int,
    value: &T,
) -> io::Result<()> {
    let (value, len) = (std::ptr::from_ref(value).cast(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel reads `len` bytes, which is the size of `value`.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, len) }).map(drop)
}

/// The count that a system call returned, or its error.
#[inline]
pub(super) fn check(result: impl TryInto<usize>) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}
