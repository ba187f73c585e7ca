//! Groups, interfaces, routes and MTUs.

use crate::process::alone;
use crate::support::*;
use std::net::{IpAddr, Ipv4Addr};
use tickwire::{Listener, Notice, Publisher, Subscriber};
use tickwire_hosts::Network;

on_each_backend!(
    groups_that_share_a_port_stay_apart,
    a_hundred_groups_work_on_one_loop + xdp,
    a_source_specific_join_hears_only_its_sources,
    an_interface_is_named_by_name_address_or_subnet,
    a_wrong_interface_is_refused_with_the_candidates,
    all_traffic_uses_the_named_interface,
    link_local_addresses_work,
    a_wildcard_listener_is_reached_at_any_address,
    frames_follow_the_mtu,
    connections_agree_on_the_smaller_mtu,
    a_narrow_path_is_diagnosed,
);

fn groups_that_share_a_port_stay_apart(io: Io) {
    for groups in [["239.1.1.1", "239.1.1.2"], ["[ff15::1]", "[ff15::2]"]] {
        let net = Network::pair().unwrap();
        let channels = groups.map(|group| io.channel(&format!("rmm://{group}:5000"), "iface=eth0"));
        let mut pairs = channels.map(|channel| joined(&net, &channel));
        for (publisher, subscriber) in &mut pairs {
            stream(publisher, [subscriber], 0..100);
        }
        for (publisher, mut subscriber) in pairs {
            assert_eq!(subscriber.counters().frames_received, publisher.counters().frames_sent);
            publisher.close().unwrap();
            expect_end(&mut subscriber);
            assert!(subscriber.try_recv().is_none());
        }
    }
}

fn a_hundred_groups_work_on_one_loop(io: Io) {
    let net = Network::pair().unwrap();
    net[1].sysctl("net.ipv4.igmp_max_memberships", "20").unwrap();
    let channels = (1..=100).map(|n| io.channel(&format!("rmm://239.1.1.{n}:5000"), "iface=eth0"));
    let subscribe = |channel: String| Subscriber::open(&channel, "#").unwrap();
    let mut subscribers: Vec<_> = net[1].run(|| channels.clone().map(subscribe).collect());
    let publish =
        |(n, channel): (usize, String)| Publisher::open(&channel, &n.to_string()).unwrap();
    let mut publishers: Vec<_> = net[0].run(|| channels.enumerate().map(publish).collect());
    publishers.iter_mut().for_each(|publisher| publisher.send_run(0..1));
    for (n, subscriber) in subscribers.iter_mut().enumerate() {
        assert_eq!(subscriber.next_source().name, n.to_string());
    }
}

fn a_source_specific_join_hears_only_its_sources(io: Io) {
    for (group, sources) in
        [("232.1.1.1", ["10.0.0.1", "10.0.0.3"]), ("[ff35::8000:1]", ["fd00::1", "fd00::3"])]
    {
        let (net, group) = (Network::bridged(4).unwrap(), format!("rmm://{group}:5000"));
        let (any, [first, second]) = (io.channel(&group, "iface=eth0"), sources);
        let only = io.channel(&group, &format!("iface=eth0&source={first},{second},{first}"));
        let [mut choosy, mut open] = [&only, &any].map(|channel| subscriber(&net[3], channel));
        let _publishers = [(1, 1), (0, 2), (2, 2)].map(|(host, audience)| {
            let mut publisher = publisher(&net[host], &any);
            publisher.wait_for_subscribers(audience, PATIENCE).unwrap();
            publisher.send_run(0..1);
            assert_eq!(open.next_source().address.unwrap().ip(), address(&net, host, first));
            publisher
        });
        let mut heard = [(); 2].map(|()| choosy.next_source().address.unwrap().ip().to_string());
        heard.sort();
        assert_eq!(heard, sources);
        assert_eq!(choosy.sources().len(), 2);
    }
}

fn address(net: &Network, host: usize, like: &str) -> IpAddr {
    if like.contains(':') { net[host].ipv6().into() } else { net[host].ipv4().into() }
}

fn two_subnets() -> Network {
    let mut net = Network::pair().unwrap();
    net.add_subnet().unwrap();
    net
}

fn an_interface_is_named_by_name_address_or_subnet(io: Io) {
    let net = two_subnets();
    for (group, own, names) in [
        ("rmm://239.1.1.1:5000", "10.0.1.1", ["eth1", "10.0.1.1", "10.0.1.0/24"]),
        ("rmm://[ff15::1]:5000", "fd00:0:0:1::1", ["eth1", "fd00:0:0:1::1", "fd00:0:0:1::/64"]),
    ] {
        for name in names {
            let mut elsewhere = subscriber(&net[1], &io.channel(group, "iface=eth0"));
            let mut subscriber = subscriber(&net[1], &io.channel(group, "iface=eth1"));
            let mut publisher = publisher(&net[0], &io.channel(group, &format!("iface={name}")));
            publisher.send_run(0..1);
            assert_eq!(subscriber.next_source().address.unwrap().ip().to_string(), own);
            publisher.close().unwrap();
            assert!(elsewhere.try_recv().is_none());
        }
    }
}

fn a_wrong_interface_is_refused_with_the_candidates(io: Io) {
    let net = two_subnets();
    net[0].enter();
    let open = |options| Subscriber::open(&io.channel("rmm://239.1.1.1:5000", options), "#");
    for options in ["", "iface=eth9", "iface=10.0.0.2", "iface=fd00::1", "iface=\x1b[2J"] {
        assert_says(open(options), &["iface=", "lo (127.0.0.1)", "eth0 (10.0.0.1)", "eth1"]);
    }
    assert_says(open("iface=10.0.0.0/8"), &["eth0", "eth1", "name one"]);
    assert_says(open("iface=eth0&mtu=9000"), &["mtu=9000", "1500"]);
    let on_loopback = io.channel("rmm://[ff15::1]:5000", "iface=lo");
    assert_says(Publisher::open(&on_loopback, "topic"), &["on lo", "IPv4 group"]);
    let elsewhere = io.channel("rum://10.0.0.2:5001", "");
    assert_says(Listener::open(&elsewhere, "#"), &["10.0.0.2:5001", "this host's own addresses"]);
}

fn all_traffic_uses_the_named_interface(io: Io) {
    let net = two_subnets();
    for (host, other) in [(0, 1), (1, 0)] {
        // Every route points at eth0, where nothing gets through.
        net[host].sysctl("net.ipv4.conf.all.rp_filter", "0").unwrap();
        net[host].sysctl("net.ipv4.conf.eth1.rp_filter", "0").unwrap();
        net[host].sysctl("net.ipv4.conf.eth0.arp_ignore", "8").unwrap();
        net[host].eth0().add_route(Ipv4Addr::UNSPECIFIED.into(), 0).unwrap();
        net[host].eth0().add_route(net[other].addresses_on(1).0.into(), 32).unwrap();
    }
    let channel = io.channel("rmm://239.1.1.1:5000", "iface=eth1&loss=5%");
    let (mut publisher, mut subscriber) = joined(&net, &channel);
    stream(&mut publisher, [&mut subscriber], 0..1000);
    assert!(publisher.counters().nacks_received > 0);

    let channel = io.channel("rum://10.0.1.1:5001", "iface=eth1&loss=5%");
    let (mut listener, mut connection) = connected(&net, &channel);
    stream(&mut connection.queue("q").unwrap(), [&mut listener], 0..1000);
}

fn link_local_addresses_work(io: Io) {
    let net = two_subnets();
    let (mut publisher, mut subscriber) =
        joined(&net, &io.channel("rmm://[ff12::1]:5000", "iface=eth1"));
    stream(&mut publisher, [&mut subscriber], 0..100);

    net[0].interface("eth1").add_address("fe80::1".parse().unwrap(), 64).unwrap();
    let (mut listener, mut connection) =
        connected(&net, &io.channel("rum://[fe80::1]:5001", "iface=eth1"));
    stream(&mut connection.queue("q").unwrap(), [&mut listener], 0..100);
    assert_says(
        net[0].run(|| Listener::open(&io.channel("rum://[fe80::1]:5002", ""), "#")),
        &["iface="],
    );
}

fn a_wildcard_listener_is_reached_at_any_address(io: Io) {
    alone(|| {
        for (wildcard, first, second) in
            [("0.0.0.0", "10.0.0.1", "10.0.0.9"), ("[::]", "[fd00::1]", "[fd00::9]")]
        {
            let net = Network::pair().unwrap();
            net[0]
                .eth0()
                .add_address(second.trim_matches(['[', ']']).parse().unwrap(), 24)
                .unwrap();
            let at = |host: &str| io.channel(&format!("rum://{host}:5001"), "");
            for dialled in [first, second] {
                let mut anywhere = listener(&net[0], &at(wildcard));
                let mut connection = connection(&net[1], &at(dialled));
                let port = connection.local_address().unwrap().port();
                let mut queue = connection.queue("q").unwrap();
                stream(&mut queue, [&mut anywhere], 0..100);
                anywhere.close().unwrap();
                expect_disconnect(&mut connection);

                // Its successor may answer from another address than it did.
                let mut exact = listener(&net[0], &at(dialled));
                stream(&mut queue, [&mut exact], 100..200);
                exact.close().unwrap();
                expect_disconnect(&mut connection);
                let mut anywhere = listener(&net[0], &at(wildcard));
                stream(&mut queue, [&mut anywhere], 200..300);
                assert_eq!(connection.local_address().unwrap().port(), port);
            }
        }
    });
}

/// Hosts on a bridge, whose links drop what is larger than their MTUs.
fn with_mtus(mtus: [u32; 2]) -> Network {
    let net = Network::bridged(2).unwrap();
    net.set_segmentation_offload(false).unwrap();
    (0..2).for_each(|host| net[host].eth0().set_mtu(mtus[host]).unwrap());
    net
}

fn frames_follow_the_mtu(io: Io) {
    for (mtu, option, used) in
        [(1280, "", 1280), (1460, "", 1460), (9000, "", 1500), (9000, "mtu=9000", 9000)]
    {
        let net = with_mtus([mtu; 2]);
        for (group, headers) in [("rmm://239.1.1.1:5000", 28), ("rmm://[ff15::1]:5000", 48)] {
            let channel = io.channel(group, &format!("iface=eth0&{option}"));
            let (mut publisher, mut subscriber) = joined(&net, &channel);
            let large = bytes(1, 1 << 20);
            publisher.send(&large).unwrap();
            assert!(subscriber.next_message(|got| got.payload == large));
            let sent = publisher.counters();
            assert_eq!(sent.frames_sent, sent.bytes_sent.div_ceil(used - headers));
        }
    }
}

fn connections_agree_on_the_smaller_mtu(io: Io) {
    for mtus in [[1280, 9000], [9000, 1280]] {
        let net = with_mtus(mtus);
        let [first, second] = mtus.map(|mtu| io.unicast(&format!("mtu={mtu}")));
        let (mut listener, mut connection) =
            (listener(&net[0], &first), connection(&net[1], &second));
        let peer = expect_peer(&mut listener);
        stream(&mut connection.queue("up").unwrap(), [&mut listener], 0..200);
        stream(&mut listener.queue(&peer, "down").unwrap(), [&mut connection], 0..200);
    }
}

fn a_narrow_path_is_diagnosed(io: Io) {
    let net = with_mtus([1500; 2]);
    net.far_end(1).set_mtu(1280).unwrap();
    let is_diagnosis =
        |notice: &Notice| matches!(notice, Notice::FramesBlocked { frame_size: 1472, .. });
    let (mut publisher, subscriber) = joined(&net, &io.group("close-timeout=0s"));
    let (listener, mut connection) = connected(&net, &io.unicast("close-timeout=0s"));
    publisher.send(&[0; 5000]).unwrap();
    connection.queue("q").unwrap().send(&[0; 5000]).unwrap();
    assert!(expect_notice(|| publisher.notice(), is_diagnosis).to_string().contains("mtu="));
    expect_notice(|| subscriber.notice(), is_diagnosis);
    expect_notice(|| connection.notice(), is_diagnosis);
    expect_notice(|| listener.notice(), is_diagnosis);
    drop((publisher, subscriber));

    let (mut publisher, mut subscriber) = joined(&net, &io.group("mtu=1280"));
    stream(&mut publisher, [&mut subscriber], 0..200);
}
