//! The options in a channel's query. docs/channels.md describes each.

use super::{Address, Use};
use std::collections::BTreeSet;
use std::fmt::{self, Debug};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use tickwire_protocol::wire::MAX_NUMBER;
use tickwire_protocol::{Pace, Settings, Start, Tag, check_name};

/// How datagrams get in and out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// UDP sockets.
    Sockets,
    /// UDP sockets, driven through io_uring.
    Uring,
    /// AF_XDP, which bypasses the kernel's network stack.
    Xdp,
    /// Shared memory, which `shm://` channels use in place of datagrams.
    Shm,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sockets => "sockets",
            Self::Uring => "uring",
            Self::Xdp => "xdp",
            Self::Shm => "shm",
        })
    }
}

/// Where the XDP program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XdpMode {
    /// In the driver.
    Native,
    /// In the kernel's common code, which works with any driver and is slower.
    Generic,
}

impl fmt::Display for XdpMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "native",
            Self::Generic => "generic",
        })
    }
}

/// When a queue's message counts as processed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acknowledge {
    /// When the application asks for the next event, or calls `close`.
    Auto,
    /// When the application marks its receipt.
    Manual,
}

/// The options that concern the host rather than the protocol.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// `iface`: a name, an address or a subnet.
    pub interface: Option<String>,
    /// `io`, unless it is `auto`.
    pub backend: Option<Backend>,
    /// `sqpoll`: whether a kernel thread drives the io_uring.
    pub sqpoll: bool,
    /// `napi`: whether the io_uring polls the device's queue.
    pub napi: bool,
    /// `xdp-mode`, unless the best is wanted.
    pub xdp_mode: Option<XdpMode>,
    /// `ttl`.
    pub ttl: u8,
    /// `source`: the only publishers to hear; empty for any.
    pub sources: Vec<IpAddr>,
    /// `mtu`.
    pub mtu: Option<usize>,
    /// `socket-buffer`: bytes to ask the kernel for.
    pub socket_buffer: usize,
    /// `ring-size`: bytes by which a subscriber in shared memory may be behind.
    pub ring_size: Option<usize>,
    /// `loss`: the fraction of arriving datagrams to drop, for tests.
    pub loss: f64,
    /// `connect-timeout`.
    pub connect_timeout: Duration,
    /// `close-timeout`.
    pub close_timeout: Duration,
    /// `ack`.
    pub acknowledge: Acknowledge,
    /// `key-file`.
    pub key_file: Option<PathBuf>,
    /// `first-sequence`.
    pub first_sequence: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interface: None,
            backend: None,
            sqpoll: false,
            napi: false,
            xdp_mode: None,
            ttl: 1,
            sources: Vec::new(),
            mtu: None,
            socket_buffer: 4 << 20,
            ring_size: None,
            loss: 0.0,
            connect_timeout: Duration::from_secs(10),
            close_timeout: Duration::from_secs(5),
            acknowledge: Acknowledge::Auto,
            key_file: None,
            first_sequence: 0,
        }
    }
}

type Problem = String;
type Setter = fn(&mut Options, &mut Settings, &str) -> Result<(), Problem>;

/// Topics over the network, with a group or without.
const RMM: u8 = 1;
/// Queues.
const RUM: u8 = 2;
const SHM: u8 = 4;
/// Topics in a multicast group only.
const GROUP: u8 = 8;
const DAY: Duration = Duration::from_secs(86_400);
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(10);

/// Each key, the transports on which it has a meaning, and what it sets.
#[rustfmt::skip]
const KEYS: &[(&str, u8, Setter)] = &[
    ("iface", RMM | RUM, |o, _, v| set(&mut o.interface, Ok(Some(v.into())))),
    ("io", RMM | RUM, |o, _, v| set(&mut o.backend, backend(v))),
    ("sqpoll", RMM | RUM, |o, _, v| set(&mut o.sqpoll, switch(v))),
    ("napi", RMM | RUM, |o, _, v| set(&mut o.napi, switch(v))),
    ("xdp-mode", RMM | RUM, |o, _, v| set(&mut o.xdp_mode, word(v, [("native", XdpMode::Native), ("generic", XdpMode::Generic)]).map(Some))),
    ("ttl", GROUP, |o, _, v| set(&mut o.ttl, number(v, 0..=255))),
    ("source", GROUP, |o, _, v| set(&mut o.sources, addresses(v))),
    ("mtu", RMM | RUM, |o, _, v| set(&mut o.mtu, number(v, 700..=9216).map(Some))),
    ("socket-buffer", RMM | RUM, |o, _, v| set(&mut o.socket_buffer, size(v, 64 << 10..=1 << 29))),
    ("ring-size", SHM, |o, _, v| set(&mut o.ring_size, size(v, 4 << 10..=1 << 29).map(Some))),
    ("loss", RMM | RUM, |o, _, v| set(&mut o.loss, percentage(v))),
    ("key-file", RMM | RUM, |o, _, v| set(&mut o.key_file, Ok(Some(v.into())))),
    ("connect-timeout", RUM, |o, _, v| set(&mut o.connect_timeout, time(v, Duration::ZERO))),
    ("close-timeout", RMM | RUM | SHM, |o, _, v| set(&mut o.close_timeout, time(v, Duration::ZERO))),
    ("ack", RUM, |o, _, v| set(&mut o.acknowledge, word(v, [("auto", Acknowledge::Auto), ("manual", Acknowledge::Manual)]))),
    ("first-sequence", RMM | SHM, |o, _, v| set(&mut o.first_sequence, sequence(v))),
    ("peer-timeout", RMM | RUM, |_, s, v| set(&mut s.peer_timeout, time(v, SHORTEST_TIMEOUT))),
    ("join-time", RMM, |_, s, v| set(&mut s.join_time, time(v, Duration::from_millis(1)))),
    ("history", RMM | SHM, |_, s, v| set(&mut s.history, size(v, 0..=1 << 36))),
    ("repair-rate", RMM | RUM, |_, s, v| set(&mut s.repair_rate, number(v, 1..=100_000_000))),
    ("rate", RMM | RUM, |_, s, v| set(&mut s.rate, size(v, 1000..=1 << 40).map(|n| Some(n as u64)))),
    ("pace", RMM | SHM, |_, s, v| set(&mut s.pace, pace(v))),
    ("max-lag", RMM | SHM, |_, s, v| set(&mut s.max_lag, time(v, Duration::from_millis(1)).map(Some))),
    ("reliable", RMM, |_, s, v| set(&mut s.reliable, switch(v))),
    ("from", RMM | SHM, |_, s, v| set(&mut s.start, start(v))),
    ("passive", RMM | SHM, |_, s, v| set(&mut s.passive, switch(v))),
    ("tag", RMM | SHM, |_, s, v| set(&mut s.tag, name(v).map(|name| Some(Tag::new(&name))))),
    ("failover-group", RMM | SHM, |_, s, v| set(&mut s.failover_group, name(v))),
    ("name", RUM, |_, s, v| set(&mut s.name, name(v))),
];

pub(super) fn parse(query: &str, address: &Address) -> Result<(Options, Settings), Problem> {
    let (transport, scheme) = match address {
        Address::Group(_) => (RMM | GROUP, "rmm"),
        Address::Unicast(_) => (RMM | RUM, "rum"),
        Address::Memory(_) => (SHM, "shm"),
    };
    let (mut options, mut settings) = (Options::default(), Settings::default());
    let mut given = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let &(_, transports, setter) =
            KEYS.iter().find(|(known, ..)| *known == key).ok_or_else(|| unknown(key, transport))?;
        if transports & transport == 0 {
            return Err(format!("the option {key} has no meaning on {scheme}://: remove it"));
        }
        if given.contains(&key) {
            return Err(format!("the option {key} is given twice: keep one"));
        }
        if value.is_empty() {
            return Err(format!("the option {key} needs a value: write {key}=VALUE"));
        }
        if value.contains('?') {
            return Err(format!("{key}={value:?}: put `&` between options, not `?`"));
        }
        given.push(key);
        setter(&mut options, &mut settings, value)
            .map_err(|why| format!("{key}={value:?}: {why}"))?;
    }
    if !given.contains(&"join-time") {
        settings.join_time = settings.join_time.min(settings.peer_timeout / 2);
    }
    if transport == SHM && !given.contains(&"history") {
        // Unless more is asked for, history is whatever the ring still holds.
        settings.history = 0;
    }
    check_together(&options, &settings, address)?;
    Ok((options, settings))
}

/// The first key in a valid `query` of a `rum://` channel that has no meaning for `purpose`.
pub(super) fn first_unused(query: &str, purpose: Use) -> Option<&str> {
    let transport = if purpose == Use::Topics { RMM } else { RUM };
    let mut keys = query.split('&').filter_map(|pair| Some(pair.split_once('=')?.0));
    keys.find(|key| {
        KEYS.iter().any(|(known, transports, _)| known == key && transports & transport == 0)
    })
}

fn unknown(key: &str, transport: u8) -> Problem {
    let likeness = |known: &&str| (strsim::jaro_winkler(&key.to_lowercase(), known) * 1e6) as u32;
    let usable = KEYS.iter().filter(|(_, transports, _)| transports & transport != 0);
    let nearest = usable.map(|&(known, ..)| known).max_by_key(likeness).unwrap_or_default();
    format!("unknown option {key:?}; the nearest known one is {nearest}")
}

fn check_together(
    options: &Options,
    settings: &Settings,
    address: &Address,
) -> Result<(), Problem> {
    let refuse = |problem: &str| Err(problem.into());
    if (options.sqpoll || options.napi) && options.backend != Some(Backend::Uring) {
        return refuse("sqpoll and napi have no effect without io=uring");
    }
    if options.xdp_mode.is_some() && options.backend != Some(Backend::Xdp) {
        return refuse("xdp-mode has no effect without io=xdp");
    }
    if settings.join_time >= settings.peer_timeout {
        return refuse("join-time must be shorter than peer-timeout");
    }
    if settings.max_lag.is_some() && (settings.pace == Pace::None || !settings.reliable) {
        return refuse(
            "max-lag has no effect with pace=none or reliable=off, which wait for nobody",
        );
    }
    if !settings.reliable && settings.start != Start::Live {
        return refuse("from needs repairs to fetch history, so it cannot go with reliable=off");
    }
    if let Address::Unicast(SocketAddr::V6(host)) = address
        && host.ip().is_unicast_link_local()
        && (host.scope_id(), &options.interface) == (0, &None)
    {
        return refuse("a link-local address needs its interface: add iface=NAME");
    }
    if let Address::Group(group) = address
        && options.sources.iter().any(|source| source.is_ipv4() != group.is_ipv4())
    {
        return refuse("source and the group must both be IPv4 or both be IPv6");
    }
    Ok(())
}

fn set<T>(field: &mut T, value: Result<T, Problem>) -> Result<(), Problem> {
    value.map(|value| *field = value)
}

fn number<T: FromStr + PartialOrd + Debug>(
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, Problem> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or(format!("give a number from {:?} to {:?}", range.start(), range.end()))
}

fn sequence(text: &str) -> Result<u64, Problem> {
    number(text, 0..=MAX_NUMBER / 2)
}

fn size(text: &str, range: RangeInclusive<usize>) -> Result<usize, Problem> {
    let bytes = parse_size::parse_size(text).ok().map(|bytes| bytes as usize);
    let (least, most) = (range.start(), range.end());
    let problem = format!("give a size from {least} to {most} bytes, such as 4MiB");
    bytes.filter(|bytes| range.contains(bytes)).ok_or(problem)
}

fn time(text: &str, least: Duration) -> Result<Duration, Problem> {
    let time = humantime::parse_duration(text).ok().filter(|time| (least..=DAY).contains(time));
    time.ok_or(format!("give a time from {least:?} to a day, with its unit, such as 250ms or 5s"))
}

fn percentage(text: &str) -> Result<f64, Problem> {
    let percent = text.strip_suffix('%').and_then(|digits| number(digits, 0.0..=100.0).ok());
    percent.map(|percent| percent / 100.0).ok_or("give a percentage, such as 1%".into())
}

fn addresses(text: &str) -> Result<Vec<IpAddr>, Problem> {
    let is_host = |address: &IpAddr| !address.is_multicast() && !address.is_unspecified();
    // The kernel refuses to join the same source twice.
    let hosts: Option<BTreeSet<_>> =
        text.split(',').map(|host| host.trim().parse().ok().filter(is_host)).collect();
    hosts.map(Vec::from_iter).ok_or("give publishers' addresses, with commas between them".into())
}

fn name(text: &str) -> Result<String, Problem> {
    check_name(text).map(|()| text.into()).map_err(|error| error.to_string())
}

fn word<T: Copy, const N: usize>(text: &str, words: [(&str, T); N]) -> Result<T, Problem> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    let problem = || format!("give one of {}", words.map(|(word, _)| word).join(", "));
    found.map(|&(_, value)| value).ok_or_else(problem)
}

fn switch(text: &str) -> Result<bool, Problem> {
    word(text, [("on", true), ("off", false), ("true", true), ("false", false)])
}

fn backend(text: &str) -> Result<Option<Backend>, Problem> {
    let [sockets, uring, xdp] = [Backend::Sockets, Backend::Uring, Backend::Xdp].map(Some);
    word(text, [("auto", None), ("sockets", sockets), ("uring", uring), ("xdp", xdp)])
}

fn pace(text: &str) -> Result<Pace, Problem> {
    match text.strip_prefix("tag:") {
        Some(tag) => name(tag).map(|tag| Pace::Tagged(Tag::new(&tag))),
        None => word(text, [("slowest", Pace::Slowest), ("none", Pace::None)])
            .map_err(|problem| problem + ", tag:NAME"),
    }
}

fn start(text: &str) -> Result<Start, Problem> {
    sequence(text).map(Start::Sequence).or_else(|_| {
        word(text, [("live", Start::Live), ("oldest", Start::Oldest), ("mark", Start::Mark)])
            .map_err(|problem| problem + ", or a sequence number")
    })
}
