//! Who is heard on one channel, and why data does not arrive there.

use super::listen::{Heard, Stream, listen};
use super::{Check, Finding, Root, quoted};
use crate::report::counted;
use crate::stat::{Entry, Kind, Monitor, Sample, table};
use anyhow::Result;
use std::net::SocketAddr;
use std::time::Duration;
use tickwire::{Address, Channel, Counters};
use tickwire_protocol::wire::{FRAME_SIZES, Heartbeat};
use tickwire_reactor::probe;

const CHANNEL: Check = Check("channel");
const HEARD: Check = Check("heard");
const MOST_LISTED: usize = 50;
/// Fewer frames than this say nothing of the path, and fewer questions nothing of the way back.
const ENOUGH: u64 = 5;

pub fn check(root: Root, channel: &Channel, wait: Duration) -> Result<Vec<Finding>> {
    let mut monitor = Monitor::new(Vec::new(), None);
    let (Address::Group(address) | Address::Unicast(address)) = channel.address else {
        let sample = monitor.measure(wait.min(Duration::from_secs(1)))?;
        return Ok(in_memory(channel, &sample).chain(on_this_host(channel, &sample)).collect());
    };
    monitor.sample()?;
    let before = KernelDrops::read(root);
    let heard = match listen(channel, wait) {
        Err(error @ tickwire::Error::Io { .. }) => {
            return Ok(vec![CHANNEL.problem(error, "correct that, and the problems above")]);
        }
        heard => heard?,
    };
    let mut findings = Vec::from_iter(unreadable(&heard.counters));
    if heard.has_listener {
        findings.push(HEARD.ok(format!("a listener answers at {address}")));
    }
    findings.extend(publishers(&heard, address, channel));
    if findings.is_empty() {
        let drops = KernelDrops::read(root).since(before);
        findings.push(silence(root, channel, address, &heard, drops));
    }
    findings.extend(on_this_host(channel, &monitor.sample()?));
    Ok(findings)
}

/// What arrived, and could not be read.
fn unreadable(counters: &Counters) -> impl Iterator<Item = Finding> {
    let causes = [
        (
            counters.no_key,
            "encrypted, and the channel has no key",
            "add the sender's key-file=PATH",
        ),
        (
            counters.not_encrypted,
            "not encrypted, and the channel has a key",
            "give both sides the same key-file=, or neither",
        ),
        (
            counters.wrong_key,
            "encrypted with another key",
            "copy the sender's key file to this host",
        ),
        (
            counters.other_version,
            "of another protocol version",
            "run the same release on both sides",
        ),
        (
            counters.malformed,
            "not Tickwire's",
            "choose a group and port that no other program uses",
        ),
    ];
    causes.into_iter().filter(|it| it.0 > 0).map(|(count, cause, fix)| {
        CHANNEL.problem(format!("dropped {} as {cause}", counted(count, "datagram")), fix)
    })
}

fn publishers(heard: &Heard, address: SocketAddr, channel: &Channel) -> Vec<Finding> {
    let mut findings = Vec::from_iter(heard.streams.values().take(MOST_LISTED).map(introduce));
    let unlisted = heard.streams.len().saturating_sub(MOST_LISTED);
    findings.extend((unlisted > 0).then(|| HEARD.ok(format!("and {unlisted} more topics"))));
    if address.ip().is_multicast() {
        let is_deaf = |it: &&Stream| !it.answers && it.questions >= ENOUGH;
        findings.extend(heard.streams.values().find(is_deaf).map(|it| way_back(it, heard)));
        let gaps = heard.streams.values().filter_map(|it| gaps(it, heard, channel));
        findings.extend(gaps.take(MOST_LISTED));
    } else if heard.has_publisher && findings.is_empty() {
        findings.push(HEARD.ok(format!("a publisher answers at {address}")));
    }
    findings
}

fn introduce(Stream { name, address, first, last, .. }: &Stream) -> Finding {
    let messages = last.next_sequence.saturating_sub(first.next_sequence);
    let activity = match last.time.saturating_sub(first.time) {
        _ if last.flags & Heartbeat::ENDED != 0 => "it has ended".into(),
        nanos @ 1.. if messages > 0 => {
            format!("{} messages a second", table::short(messages as f64 * 1e9 / nanos as f64))
        }
        _ => "it sends nothing now, so it is idle, held up or waiting for subscribers".into(),
    };
    let (next, audience) = (last.next_sequence, counted(last.audience.into(), "subscriber"));
    HEARD.ok(format!("{name} from {address}, at message {next}, with {audience}: {activity}"))
}

fn way_back(stream: &Stream, heard: &Heard) -> Finding {
    let (host, port) = (stream.address.ip(), stream.address.port());
    let cause = heard.send_error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
    CHANNEL.problem(
        format!("{} is heard, but does not answer, so nothing here can join{cause}", stream.address),
        format!(
            "let unicast UDP pass both ways between this host and {host}, whose port ({port}) is new \
             at each start; check `ip route get {host}` here, and the firewalls and the route back"
        ),
    )
}

fn gaps(stream: &Stream, heard: &Heard, channel: &Channel) -> Option<Finding> {
    let sent = stream.last.next_frame.saturating_sub(stream.first.next_frame);
    let missing = sent.saturating_sub(stream.frames);
    // Nobody waits for this listener, so what overflows its own socket says nothing of the path.
    if missing == 0 || heard.counters.socket_drops > 0 {
        return None;
    }
    let finding = format!("{missing} of {sent} frames of {} did not arrive", stream.name);
    let interface = quoted(&probe::interface_of(channel).unwrap_or_default());
    if missing >= ENOUGH && missing * 2 > sent && stream.longest_payload < *FRAME_SIZES.start() {
        let host = stream.address.ip();
        return Some(CHANNEL.problem(
            format!("{finding}, though small datagrams do: the path's MTU is too small for them"),
            format!("set mtu= on the publisher's channel to the smallest on the path, which `tracepath {host}` shows"),
        ));
    }
    Some(CHANNEL.advice(
        format!("{finding} at the first try, and each repair takes a round trip"),
        format!("look for drops in `ip -s link show {interface}` and on the switch, or set rate= on the publisher"),
    ))
}

/// The kernel's counts of datagrams that reached this host and no socket.
#[derive(Clone, Copy)]
struct KernelDrops {
    reverse_path: u64,
    no_port: u64,
    multicast_arrived: u64,
}

impl KernelDrops {
    fn read(root: Root) -> Self {
        // These files hold pairs of lines: the names, then the values.
        let figure = |file, name| {
            let text = root.read(&format!("proc/thread-self/net/{file}"))?;
            let lines = Vec::from_iter(text.lines().map(str::split_whitespace));
            let mut pairs = lines.chunks_exact(2).flat_map(|it| it[0].clone().zip(it[1].clone()));
            pairs.find(|pair| pair.0 == name)?.1.parse::<u64>().ok()
        };
        Self {
            reverse_path: figure("netstat", "IPReversePathFilter").unwrap_or(0),
            no_port: figure("snmp", "IgnoredMulti").unwrap_or(0),
            multicast_arrived: figure("netstat", "InMcastPkts").unwrap_or(0),
        }
    }

    fn since(self, before: Self) -> Self {
        Self {
            reverse_path: self.reverse_path.saturating_sub(before.reverse_path),
            no_port: self.no_port.saturating_sub(before.no_port),
            multicast_arrived: self.multicast_arrived.saturating_sub(before.multicast_arrived),
        }
    }
}

/// The likeliest reason why nobody was heard.
fn silence(
    root: Root,
    channel: &Channel,
    address: SocketAddr,
    heard: &Heard,
    drops: KernelDrops,
) -> Finding {
    let (ip, port) = (address.ip(), address.port());
    let Some(interface) = probe::interface_of(channel).filter(|_| ip.is_multicast()) else {
        return match &heard.send_error {
            Some(error) => CHANNEL.problem(error, format!("check `ip route get {ip}` and the firewall here")),
            None => CHANNEL.problem(
                format!("nothing answers at {address}"),
                format!(
                    "check there that `ss -uln` lists port {port}, that the firewall lets UDP reach \
                     it, and that both sides have the same key-file=, or none"
                ),
            ),
        };
    };
    let (nobody, word) =
        (format!("nobody is heard on {address} through {interface}"), quoted(&interface));
    if drops.reverse_path > 0 {
        let off = || {
            let own = quoted(&format!("net/ipv4/conf/{interface}/rp_filter"));
            format!(
                "add a route to the publisher, or sudo sysctl -w net/ipv4/conf/all/rp_filter=0 {own}=0"
            )
        };
        let dropped = counted(drops.reverse_path, "datagram");
        let fix = super::network::loosen_reverse_path(root, &interface).unwrap_or_else(off);
        CHANNEL.problem(format!("{nobody}, and reverse-path filtering dropped {dropped}"), fix)
    } else if drops.no_port > 0 {
        CHANNEL.problem(
            format!("{nobody}, but multicast arrives for a port that nobody has open"),
            format!("use the publisher's port, which `sudo tcpdump -ni {word} host {ip}` shows"),
        )
    } else if drops.multicast_arrived > 0 {
        CHANNEL.problem(
            format!("{nobody}, though some multicast reaches this host: a firewall may drop the group's"),
            format!(
                "if `sudo tcpdump -ni {word} host {ip}` shows it, accept UDP to {ip} port {port} in \
                 the firewall; if not, check the publisher's group, iface= and ttl="
            ),
        )
    } else {
        CHANNEL.problem(
            format!("{nobody}, and no multicast reaches this host"),
            format!(
                "check that a publisher runs with this group and an iface= on {interface}'s network, \
                 that its ttl= is above the number of routers between, that any source= here names \
                 it, and that a switch that snoops IGMP has a querier"
            ),
        )
    }
}

fn is_on(channel: &Channel, entry: &Entry) -> bool {
    let place =
        |text: &str| text.split('?').next().unwrap_or_default().trim_end_matches('/').to_owned();
    place(entry.label("channel")) == place(&channel.to_string())
}

fn in_memory(channel: &Channel, sample: &Sample) -> impl Iterator<Item = Finding> {
    let (here, elsewhere): (Vec<_>, Vec<_>) = sample
        .of_kind(Kind::Topic)
        .filter(|topic| topic.label("channel").starts_with("shm:"))
        .partition(|topic| is_on(channel, topic));
    let introduce = |topic: &&Entry| {
        let (name, process, count) =
            (topic.label("name"), topic.process(), topic.value("messages"));
        let is_own =
            |it: &&Entry| ["pid", "endpoint"].iter().all(|key| it.label(key) == topic.label(key));
        let audience = sample.of_kind(Kind::Subscriber).filter(is_own).count() as u64;
        let (sent, audience) = (counted(count, "message"), counted(audience, "subscriber"));
        HEARD.ok(format!("{name} from {process}, which has sent {sent}, with {audience}"))
    };
    let nobody = here.is_empty().then(|| {
        let other = elsewhere.first().map(|topic| format!(", or use {}", topic.label("channel")));
        CHANNEL.problem(
            format!("no process of this user publishes on {channel}"),
            format!(
                "run the publisher as this user and with this /dev/shm (Docker: --ipc){}",
                other.unwrap_or_default()
            ),
        )
    });
    Vec::from_iter(here.iter().map(introduce).chain(nobody)).into_iter()
}

/// What this user's own processes on the channel are doing wrong.
fn on_this_host(channel: &Channel, sample: &Sample) -> impl Iterator<Item = Finding> {
    let entries = sample.entries.iter().enumerate().filter(|(_, entry)| is_on(channel, entry));
    entries.filter_map(|(index, entry)| {
        let trouble = table::trouble(entry, &sample.entries[index + 1..])?;
        let (what, fix) = match entry.kind {
            Kind::Topic => (entry.label("name"), "have that subscriber read faster, or set passive=on on it or max-lag= on the publisher"),
            Kind::Queue => (entry.label("name"), "have the peer process its messages faster"),
            Kind::Endpoint if entry.value("stalled") > 0 => (entry.label("role"), "let the process continue, and have it poll or receive more often"),
            Kind::Endpoint => (entry.label("role"), "watch it with `tickwire top`, and see to the advice above"),
            _ => return None,
        };
        Some(Check("this host").problem(format!("{what} in {}: {trouble}", entry.process()), fix))
    })
}
