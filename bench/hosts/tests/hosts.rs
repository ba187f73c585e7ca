//! Test hosts, checked with plain sockets.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddrV6, UdpSocket};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

use socket2::SockRef;
use tickwire_hosts::{Host, Network, require_hosts};

const PORT: u16 = 5000;

/// A socket for both IPv4 and IPv6.
fn socket(host: &Host) -> UdpSocket {
    let socket = host.run(|| UdpSocket::bind((Ipv6Addr::UNSPECIFIED, PORT))).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    socket
}

fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = [0; 10_000];
    let length = socket.recv(&mut buffer).unwrap();
    buffer[..length].to_vec()
}

#[test]
fn the_first_datagram_crosses_a_pair_and_a_bridge_on_each_subnet_and_family() {
    require_hosts!();
    for mut network in [Network::pair().unwrap(), Network::bridged(2).unwrap()] {
        network.add_subnet().unwrap();
        let (from, to) = (socket(&network[0]), socket(&network[1]));
        for address in ["10.0.0.2", "fd00::2", "10.0.1.2", "fd00:0:0:1::2"] {
            from.send_to(address.as_bytes(), (address, PORT)).unwrap();
            assert_eq!(receive(&to), address.as_bytes());
        }
    }
}

#[test]
fn the_first_multicast_datagram_reaches_sixty_three_hosts() {
    require_hosts!();
    let network = Network::bridged(64).unwrap();
    let (group4, group6) = (Ipv4Addr::new(239, 1, 1, 1), "ff02::99".parse().unwrap());
    let join = |host: &Host| {
        let socket = socket(host);
        socket.join_multicast_v4(&group4, &host.ipv4()).unwrap();
        socket.join_multicast_v6(&group6, host.eth0().index().unwrap()).unwrap();
        socket
    };
    let receivers: Vec<_> = network.hosts()[1..].iter().map(join).collect();

    let sender = socket(&network[0]);
    SockRef::from(&sender).set_multicast_if_v4(&network[0].ipv4()).unwrap();
    sender.send_to(b"four", (group4, PORT)).unwrap();
    receivers.iter().for_each(|receiver| assert_eq!(receive(receiver), b"four"));
    let scope = network[0].eth0().index().unwrap();
    sender.send_to(b"six", SocketAddrV6::new(group6, PORT, 0, scope)).unwrap();
    receivers.iter().for_each(|receiver| assert_eq!(receive(receiver), b"six"));
}

#[test]
fn loss_drops_its_fraction_and_can_be_ended() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    let socket = socket(&host);
    let survivors_of_100 = |fraction| {
        host.set_udp_loss(fraction).unwrap();
        (0..100).for_each(|_| drop(socket.send_to(b"x", ("127.0.0.1", PORT))));
        host.set_udp_loss(0.0).unwrap();
        socket.send_to(b"end", ("127.0.0.1", PORT)).unwrap();
        std::iter::repeat_with(|| receive(&socket)).take_while(|data| data == b"x").count()
    };
    assert_eq!(survivors_of_100(1.0), 0);
    assert_eq!(survivors_of_100(0.0), 100);
    // Seven standard deviations either way.
    let survivors: usize = (0..10).map(|_| survivors_of_100(0.25)).sum();
    assert!((654..=846).contains(&survivors), "{survivors}");
    assert!(host.set_udp_loss(1.5).unwrap_err().to_string().contains("from 0 to 1"));
}

#[test]
fn a_link_goes_down_and_comes_back_with_its_addresses() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (from, to) = (socket(&network[0]), socket(&network[1]));
    network[0].eth0().set_up(false).unwrap();
    let refused = from.send_to(b"lost", (network[1].ipv4(), PORT)).unwrap_err();
    assert_eq!(refused.kind(), io::ErrorKind::NetworkUnreachable);

    network[0].eth0().set_up(true).unwrap();
    network.hosts().iter().for_each(|host| host.eth0().wait_until_running().unwrap());
    from.send_to(b"back", (network[1].ipv4(), PORT)).unwrap();
    assert_eq!(receive(&to), b"back");
    let addresses = network[0].run(|| fs::read_to_string("/proc/thread-self/net/if_inet6"));
    assert!(addresses.unwrap().contains("fd000000000000000000000000000001"));
}

#[test]
fn a_narrow_path_drops_large_datagrams_only() {
    require_hosts!();
    let network = Network::bridged(2).unwrap();
    network.hosts().iter().for_each(|host| host.eth0().set_mtu(9000).unwrap());
    let (from, to) = (socket(&network[0]), socket(&network[1]));
    let send = |length| from.send_to(&vec![0; length], (network[1].ipv4(), PORT)).unwrap();
    send(8000);
    assert_eq!(receive(&to).len(), 8000);

    network.far_end(1).set_mtu(1280).unwrap();
    send(8000);
    send(1000);
    assert_eq!(receive(&to).len(), 1000);
}

#[test]
fn hosts_have_no_route_out_until_given_one() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let socket = network[0].run(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
    assert!(socket.connect(("10.0.9.9", PORT)).is_err());
    network[0].eth0().add_route(IpAddr::from([0; 4]), 0).unwrap();
    socket.connect(("10.0.9.9", PORT)).unwrap();
    assert_eq!(socket.local_addr().unwrap().ip(), network[0].ipv4());
}

#[test]
fn programs_and_threads_see_their_own_hosts_settings() {
    require_hosts!();
    const PATH: &str = "/proc/sys/net/ipv4/igmp_max_memberships";
    let network = Network::pair().unwrap();
    network[0].sysctl("net.ipv4.igmp_max_memberships", "7").unwrap();
    network[1].sysctl("net.ipv4.igmp_max_memberships", "8").unwrap();

    let cat = network[0].spawn(Command::new("cat").arg(PATH).stdout(Stdio::piped())).unwrap();
    assert_eq!(cat.wait_with_output().unwrap().stdout, b"7\n");
    assert_eq!(network[1].thread(|| fs::read(PATH)).join().unwrap().unwrap(), b"8\n");
    assert!(network[0].sysctl("no.such", "1").unwrap_err().to_string().contains("only net.*"));
}

#[test]
fn a_dropped_process_is_killed() {
    require_hosts!();
    let sleeper = Host::isolated().unwrap().spawn(Command::new("sleep").arg("60")).unwrap();
    let entry = format!("/proc/{}", sleeper.id());
    assert!(fs::exists(&entry).unwrap());
    drop(sleeper);
    assert!(!fs::exists(&entry).unwrap());
}

#[test]
#[ignore = "needs ethtool"]
fn ethtool_agrees_about_offloads_and_queues() {
    require_hosts!();
    let network = Network::pair_with_queues(4).unwrap();
    let ethtool = |option| network[1].execute("ethtool", &[option, "eth0"]).unwrap();
    assert!(ethtool("-k").contains("tx-udp-segmentation: on"));
    network.set_segmentation_offload(false).unwrap();
    network[1].eth0().set_checksum_offload(false).unwrap();
    assert!(ethtool("-k").contains("tx-udp-segmentation: off"));
    assert!(ethtool("-k").contains("tx-checksum-ip-generic: off"));
    assert_eq!(ethtool("-l").matches("RX:\t\t4").count(), 2, "{}", ethtool("-l"));
}

#[test]
#[ignore = "needs nft and tc"]
fn rules_and_bottlenecks_apply() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (from, to) = (socket(&network[0]), socket(&network[1]));
    let rules = "add table inet t; add chain inet t c { type filter hook input priority 0; }; \
                 add rule inet t c udp length 9 drop";
    network[1].nft(rules).unwrap();
    network.far_end(1).limit_rate(1_000_000, Duration::from_secs(2)).unwrap();

    let start = Instant::now();
    for length in [1].into_iter().chain([1000; 60]) {
        from.send_to(&vec![0; length], (network[1].ipv4(), PORT)).unwrap();
    }
    (0..60).for_each(|_| assert_eq!(receive(&to).len(), 1000));
    assert!(start.elapsed() > Duration::from_millis(200));
}
