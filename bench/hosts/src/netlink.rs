//! Blocking netlink requests to the network stack of the calling thread.

use std::io;
use std::os::fd::OwnedFd;

use netlink_packet_core::{
    Emitable, NLA_F_NESTED, NLM_F_ACK, NLM_F_REQUEST, NetlinkBuffer, NetlinkHeader, Nla,
};
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

/// An attribute of the families that have no typed messages here: ethtool and nftables.
pub(crate) enum Attribute {
    Bytes(u16, Vec<u8>),
    Nested(u16, Vec<Attribute>),
}

impl Attribute {
    pub(crate) fn text(kind: u16, text: &str) -> Self {
        Self::Bytes(kind, [text.as_bytes(), b"\0"].concat())
    }
}

impl Nla for Attribute {
    fn value_len(&self) -> usize {
        match self {
            Self::Bytes(_, bytes) => bytes.len(),
            Self::Nested(_, inner) => inner.as_slice().buffer_len(),
        }
    }

    fn kind(&self) -> u16 {
        match self {
            Self::Bytes(kind, _) => *kind,
            Self::Nested(kind, _) => kind | NLA_F_NESTED,
        }
    }

    fn emit_value(&self, buffer: &mut [u8]) {
        match self {
            Self::Bytes(_, bytes) => buffer.copy_from_slice(bytes),
            Self::Nested(_, inner) => inner.as_slice().emit(buffer),
        }
    }
}

fn to_bytes(value: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; value.buffer_len()];
    value.emit(&mut bytes);
    bytes
}

/// A family's four-byte header, then its attributes.
pub(crate) fn body(header: [u8; 4], attributes: &[Attribute]) -> Vec<u8> {
    [&header[..], &to_bytes(&attributes)].concat()
}

/// A whole request, ready to send.
pub(crate) fn request(kind: u16, flags: u16, body: &[u8]) -> Vec<u8> {
    let mut header = NetlinkHeader::default();
    header.length = (header.buffer_len() + body.len()) as u32;
    header.message_type = kind;
    header.flags = NLM_F_REQUEST | flags;
    [&to_bytes(&header), body].concat()
}

/// Sends one request about links, addresses or routes, and returns the body of its reply.
pub(crate) fn route(kind: u16, flags: u16, message: &impl Emitable) -> io::Result<Vec<u8>> {
    exchange(None, &request(kind, flags | NLM_F_ACK, &to_bytes(message)))
}

/// Sends requests of which exactly one asks for an acknowledgement. Returns the body of the reply
/// that came before it, if there was one.
pub(crate) fn exchange(family: Option<Protocol>, requests: &[u8]) -> io::Result<Vec<u8>> {
    let (domain, flags) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
    let socket: OwnedFd = rustix::net::socket_with(domain, SocketType::RAW, flags, family)?;
    rustix::net::send(&socket, requests, SendFlags::empty())?;

    let mut reply = Vec::new();
    let mut datagram = vec![0; 32 * 1024];
    loop {
        let (length, _) = rustix::net::recv(&socket, &mut datagram[..], RecvFlags::empty())?;
        let message = NetlinkBuffer::new_checked(&datagram[..length]).map_err(io::Error::other)?;
        if i32::from(message.message_type()) != libc::NLMSG_ERROR {
            reply = message.payload().to_vec();
            continue;
        }
        return match message.payload().first_chunk().map(|code| i32::from_ne_bytes(*code)) {
            Some(0) => Ok(reply),
            Some(code) => Err(io::Error::from_raw_os_error(-code)),
            None => Err(io::ErrorKind::UnexpectedEof.into()),
        };
    }
}
