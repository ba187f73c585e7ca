//! Channel strings, such as `rmm://239.1.1.1:5000?iface=eth0`.

mod options;

pub use options::{Acknowledge, Backend, Options, XdpMode};

use crate::{Error, Result};
use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use tickwire_protocol::Settings;

/// Where a channel leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `rmm://`: a multicast group.
    Group(SocketAddr),
    /// `rum://`: a listener.
    Unicast(SocketAddr),
    /// `shm://`: a name in this host's shared memory.
    Memory(String),
}

/// What an endpoint uses its channel for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Publishing or subscribing.
    Topics,
    /// Listening or dialling.
    Queues,
}

/// A channel string that has been checked.
#[derive(Clone, Debug)]
pub struct Channel {
    text: String,
    /// Where it leads.
    pub address: Address,
    /// The options that concern the host.
    pub options: Options,
    /// The options that concern the protocol.
    pub settings: Settings,
}

impl Channel {
    /// Refuses the channel, or an option of it, that has no meaning for `purpose`.
    pub fn check_use(&self, purpose: Use) -> Result<()> {
        let query = self.text.split_once('?').map_or("", |(_, query)| query);
        let problem = match (&self.address, purpose, options::first_unused(query, purpose)) {
            (Address::Unicast(_), Use::Topics, Some(key)) => {
                format!("the option {key} has no meaning for topics: remove it")
            }
            (Address::Unicast(_), Use::Queues, Some(key)) => {
                format!("the option {key} has no meaning for queues: remove it")
            }
            (Address::Unicast(_), ..) | (_, Use::Topics, _) => return Ok(()),
            (_, Use::Queues, _) => {
                "queues need a rum:// channel, such as rum://10.0.0.2:5001".into()
            }
        };
        Err(self.error(problem))
    }

    /// Refuses a channel on which other hosts could connect without a key.
    pub fn check_private(&self) -> Result<()> {
        let is_local = matches!(self.address, Address::Unicast(at) if at.ip().is_loopback());
        if is_local || self.options.key_file.is_some() {
            return Ok(());
        }
        Err(self.error(
            "anybody who can reach this address could connect: add key-file=PATH with a key from \
             `tickwire keygen`, or allow that with --listen-without-key",
        ))
    }

    /// The error for a `problem` with this channel.
    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::Channel { channel: self.text.clone(), problem: problem.into() }
    }
}

impl FromStr for Channel {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let parse = || {
            let (location, query) = text.split_once('?').unwrap_or((text, ""));
            let address = parse_address(location)?;
            let (options, settings) = options::parse(query, &address)?;
            Ok(Self { text: text.into(), address, options, settings })
        };
        parse().map_err(|problem| Error::Channel { channel: text.into(), problem })
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

fn parse_address(location: &str) -> Result<Address, String> {
    const FORMS: &str = "rmm://239.1.1.1:5000?iface=eth0, rum://10.0.0.2:5001 or shm://NAME";
    let (scheme, place) = location.split_once("://").ok_or(format!("write it like {FORMS}"))?;
    let place = place.trim_end_matches('/');
    match scheme.to_ascii_lowercase().as_str() {
        "rmm" => parse_group(place).map(Address::Group),
        "rum" => parse_unicast(place).map(Address::Unicast),
        "shm" => parse_memory_name(place).map(Address::Memory),
        _ => Err(format!("{scheme:?} is not a transport: write it like {FORMS}")),
    }
}

fn parse_group(place: &str) -> Result<SocketAddr, String> {
    const FORMS: &str = "such as 239.1.1.1:5000 or [ff15::1]:5000";
    let group: SocketAddr =
        place.parse().map_err(|_| format!("{place:?} is not a group and a port, {FORMS}"))?;
    if !group.ip().is_multicast() {
        return Err(format!(
            "{} is not a multicast group, {FORMS}; for one host use rum://",
            group.ip()
        ));
    }
    if group.port() == 0 {
        return Err("a group needs a port other than 0".into());
    }
    Ok(group)
}

fn parse_unicast(place: &str) -> Result<SocketAddr, String> {
    let unknown = |cause: &dyn fmt::Display| {
        format!(
            "{place:?} is not a host and a port, such as 10.0.0.2:5001 or [fd00::2]:5001: {cause}"
        )
    };
    let mut addresses = place.to_socket_addrs().map_err(|cause| unknown(&cause))?;
    let address = addresses.next().ok_or_else(|| unknown(&"it has no address"))?;
    if address.ip().is_multicast() {
        return Err(format!("{} is a multicast group: use rmm://", address.ip()));
    }
    Ok(address)
}

fn parse_memory_name(name: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) || name.starts_with('.') {
        return Err(format!(
            "{name:?} is not a name: use 1 to 64 letters, digits, `-`, `_` or `.`, with no `.` first"
        ));
    }
    Ok(name.into())
}
