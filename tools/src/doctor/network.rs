//! The kernel's limits on sockets, and the settings of each interface.

use super::{Check, Finding, Root, quoted};
use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketType, socket, sockopt};
use rustix::process::{Resource, getrlimit};
use tickwire::{Address, Channel};
use tickwire_reactor::Options;
use tickwire_reactor::probe::{self, Device};

const USUAL_MTU: usize = 1500;
/// A subscriber has two sockets for each group.
const AMPLE_FILES: u64 = 4096;

pub fn check(root: Root, channel: Option<&Channel>) -> Result<Vec<Finding>> {
    let options = channel.map(|channel| channel.options.clone()).unwrap_or_default();
    let mut findings = vec![
        socket_buffers(options.socket_buffer).context("cannot try out a socket's buffers")?,
        group_limits(root, &options, getrlimit(Resource::Nofile).current),
    ];
    let mut devices = probe::devices().context("cannot list the interfaces")?;
    match channel.and_then(probe::interface_of) {
        Some(named) => devices.retain(|device| device.name == named),
        None if devices.iter().all(|device| device.is_loopback) => {}
        None => devices.retain(|device| !device.is_loopback),
    }
    let is_named = options.interface.is_some() && devices.len() == 1;
    let is_group = channel.is_some_and(|channel| matches!(channel.address, Address::Group(_)));
    for device in &devices {
        findings.extend(is_named.then(|| link(device, is_group)));
        findings.extend([reverse_path(root, &device.name), mtu(device), offloads(device)]);
    }
    Ok(findings)
}

/// What a socket is really granted counts, since a container may not show the settings.
fn socket_buffers(wanted: usize) -> Result<Finding> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    sockopt::set_socket_recv_buffer_size(&socket, wanted)?;
    sockopt::set_socket_send_buffer_size(&socket, wanted)?;
    // The kernel reports twice what it grants.
    let receive = sockopt::socket_recv_buffer_size(&socket)? / 2;
    let send = sockopt::socket_send_buffer_size(&socket)? / 2;
    Ok(judge_buffers(wanted, receive, send))
}

fn judge_buffers(wanted: usize, receive: usize, send: usize) -> Finding {
    let check = Check("socket buffers");
    let short = [("rmem_max", receive), ("wmem_max", send)].into_iter().filter(|it| it.1 < wanted);
    let settings = String::from_iter(short.map(|(name, _)| format!(" net.core.{name}={wanted}")));
    let [wanted, receive, send] = [wanted, receive, send].map(|bytes| bytes >> 10);
    if settings.is_empty() {
        return check.ok(format!("the {wanted} KiB that a channel asks for are granted"));
    }
    check.advice(
        format!(
            "{receive} KiB to receive and {send} KiB to send are granted, of {wanted} KiB: \
             windows shrink to fit, which limits throughput"
        ),
        format!("sudo sysctl -w{settings}"),
    )
}

/// Each group has a socket of its own, so `igmp_max_memberships` never binds, but `ulimit -n` does.
fn group_limits(root: Root, options: &Options, files: Option<u64>) -> Finding {
    let check = Check("group limits");
    let sources = options.sources.len() as u64;
    let setting = match options.sources.first() {
        Some(source) if source.is_ipv6() => "net/ipv6/mld_max_msf",
        _ => "net/ipv4/igmp_max_msf",
    };
    if let Some(most) = root.sysctl(setting).filter(|&most| most < sources) {
        return check.problem(
            format!("source= lists {sources} publishers, and a socket may list {most}"),
            format!("sudo sysctl -w {}={sources}", setting.replace('/', ".")),
        );
    }
    if root.sysctl("net/ipv4/igmp_max_memberships") == Some(0) {
        return check.problem(
            "no socket may join a group",
            "sudo sysctl -w net.ipv4.igmp_max_memberships=20",
        );
    }
    let room = |files| format!("each group has two sockets of its own, so about {} fit", files / 2);
    match files {
        Some(files @ ..AMPLE_FILES) => {
            check.advice(room(files), format!("ulimit -n {AMPLE_FILES}"))
        }
        Some(files) => check.ok(room(files)),
        None => check.ok("any number fit"),
    }
}

/// The command that stops strict filtering on an interface, if that is in force.
pub fn loosen_reverse_path(root: Root, interface: &str) -> Option<String> {
    let setting = |name| format!("net/ipv4/conf/{name}/rp_filter");
    // The kernel goes by the higher of the two, so 2 (loose) on the interface overrides 1.
    let mode = root.sysctl(&setting("all")).max(root.sysctl(&setting(interface)));
    (mode == Some(1)).then(|| format!("sudo sysctl -w {}=2", quoted(&setting(interface))))
}

fn reverse_path(root: Root, name: &str) -> Finding {
    let check = Check("reverse path");
    match loosen_reverse_path(root, name) {
        Some(fix) => check.advice(
            format!(
                "{name} drops datagrams from senders that are routed through another interface"
            ),
            fix,
        ),
        None => check.ok(format!("{name} does not filter strictly")),
    }
}

fn link(device: &Device, is_group: bool) -> Finding {
    let (check, name, word) = (Check("link"), &device.name, quoted(&device.name));
    if !device.is_up {
        check.problem(format!("{name} is down"), format!("sudo ip link set {word} up"))
    } else if !device.has_carrier {
        check.problem(format!("{name} has no carrier"), "check its cable and the switch's port")
    } else if is_group && !device.has_multicast && !device.is_loopback {
        let fix = format!("sudo ip link set {word} multicast on");
        check.advice(format!("{name} has multicast turned off"), fix)
    } else {
        check.ok(format!("{name} is up"))
    }
}

fn mtu(Device { name, mtu, is_loopback, .. }: &Device) -> Finding {
    let check = Check("MTU");
    match *mtu {
        ..USUAL_MTU => check.advice(
            format!("{name} has {mtu}, so full frames from hosts with {USUAL_MTU} do not arrive"),
            format!(
                "sudo ip link set {} mtu {USUAL_MTU}, or add mtu={mtu} to every sender's channel",
                quoted(name)
            ),
        ),
        _ if *mtu == USUAL_MTU || *is_loopback => check.ok(format!("{name} has {mtu}")),
        _ => check.ok(format!("{name} has {mtu}; frames use {USUAL_MTU} unless mtu= says more")),
    }
}

fn offloads(device: &Device) -> Finding {
    let (check, name) = (Check("offloads"), &device.name);
    let features = [("tx", device.checksums), ("gso", device.segments), ("gro", device.coalesces)];
    let off = Vec::from_iter(features.iter().filter(|it| !it.1).map(|it| it.0));
    if off.is_empty() {
        return check.ok(format!("{name} has tx, gso and gro on"));
    }
    check.advice(
        format!("{name} has {} off, which limits throughput", off.join(" and ")),
        format!("sudo ethtool -K {} {} on", quoted(name), off.join(" on ")),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::tests::fixes;

    #[test]
    fn only_the_buffer_that_is_short_is_raised() {
        let fix = |receive, send| judge_buffers(4096, receive, send).fix;
        assert_eq!(fix(4096, 4096), None);
        assert_eq!(fix(2048, 4096).unwrap(), "sudo sysctl -w net.core.rmem_max=4096");
    }

    #[test]
    fn groups_are_limited_by_files_and_by_listed_sources() {
        let mut options = Options::default();
        options.sources = vec![[10, 0, 0, 1].into(); 3];
        let fix = |most, files| {
            let host = [("proc/sys/net/ipv4/igmp_max_msf", most)];
            fixes(&host, |root| group_limits(root, &options, Some(files)))
        };
        assert_eq!(fix("3", 4096), None);
        assert_eq!(fix("3", 1024).unwrap(), "ulimit -n 4096");
        assert_eq!(fix("2", 4096).unwrap(), "sudo sysctl -w net.ipv4.igmp_max_msf=3");
    }

    #[test]
    fn the_higher_of_two_settings_decides_on_filtering() {
        let fix = |all, own| {
            let host = [
                ("proc/sys/net/ipv4/conf/all/rp_filter", all),
                ("proc/sys/net/ipv4/conf/eth0.7/rp_filter", own),
            ];
            fixes(&host, |root| reverse_path(root, "eth0.7"))
        };
        assert_eq!([fix("0", "0"), fix("1", "2")], [None, None]);
        assert_eq!(fix("1", "0").unwrap(), "sudo sysctl -w net/ipv4/conf/eth0.7/rp_filter=2");
    }
}
