//! `doctor`, on hosts with one fault each.

use crate::support::{GROUP, LISTENER, Run, eventually, numbered_lines};
use serde_json::Value;
use tickwire_hosts::{Host, Network, require_hosts};

fn findings(host: &Host, via: &str) -> Vec<Value> {
    let ended = Run::start(host, &format!("doctor --json --wait 1200ms --via {via}")).finish();
    let report: Value = serde_json::from_slice(&ended.output).expect(&ended.log);
    assert_eq!(ended.status, Some(i32::from(report["problems"] != 0)));
    report["findings"].as_array().unwrap().clone()
}

/// Waits for a finding of this level that holds `text`, and returns its fix.
#[track_caller]
fn expect(host: &Host, via: &str, level: &str, text: &str) -> String {
    let is_it =
        |it: &&Value| it["level"] == level && it["finding"].as_str().unwrap().contains(text);
    let mut all = Vec::new();
    let look = || {
        all = findings(host, via);
        all.iter().any(|it| is_it(&it))
    };
    assert!(eventually(look), "no {text:?} in {all:#?}");
    all.iter().find(is_it).unwrap()["fix"].as_str().unwrap_or_default().into()
}

/// Publishes messages of 1,000 bytes for a minute, slowly.
fn publish(host: &Host, via: &str) -> Run {
    let arguments = format!("pub prices --via {via} --rate 200 --repeat 12000");
    Run::start_on(host, &arguments, &[b'x'; 1000])
}

#[test]
fn every_check_is_made_and_each_finding_has_a_fix() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let host = &network[0];
    host.sysctl("net.ipv4.conf.eth0.rp_filter", "1").unwrap();
    host.sysctl("net.ipv4.conf.all.rp_filter", "0").unwrap();
    host.eth0().set_mtu(1400).unwrap();
    host.eth0().set_feature("tx-generic-segmentation", false).unwrap();
    let text = String::from_utf8(Run::start(host, "doctor").finish().expect(0, "").output).unwrap();
    for expected in [
        "socket buffers",
        "group limits",
        "fix: sudo sysctl -w net/ipv4/conf/eth0/rp_filter=2",
        "fix: sudo ip link set eth0 mtu 1500",
        "fix: sudo ethtool -K eth0 gso on",
        "clock source",
        "CPU governor",
        "CPU isolation",
        "/dev/shm",
        "io_uring",
        "AF_XDP",
    ] {
        assert!(text.contains(expected), "no {expected:?} in:\n{text}");
    }
    host.eth0().set_up(false).unwrap();
    assert_eq!(expect(host, GROUP, "problem", "eth0 is down"), "sudo ip link set eth0 up");
}

#[test]
fn a_publisher_is_heard_and_does_not_take_the_doctor_for_a_subscriber() {
    require_hosts!();
    let network = Network::pair().unwrap();
    for via in [GROUP, "rum://10.0.0.1:5001?iface=eth0"] {
        let arguments = format!("pub prices --via {via} --wait-for 1");
        let publisher = Run::start_on(&network[0], &arguments, &numbered_lines(10));
        // With io=xdp it would fail here, or take the interface over.
        expect(&network[1], &format!("{via}&io=xdp"), "ok", "prices from 10.0.0.1:");
        let all = findings(&network[1], via);
        assert!(all.iter().all(|it| it["check"] != "channel"), "{all:#?}");
        let subscriber = Run::start(&network[1], &format!("sub prices --via {via}")).finish();
        assert_eq!(subscriber.output, numbered_lines(10));
        publisher.finish().expect(0, "");
    }
}

#[test]
fn a_listener_is_found_without_a_connection() {
    require_hosts!();
    let network = Network::pair().unwrap();
    expect(&network[0], LISTENER, "problem", "10.0.0.2:5001");
    let mut listener = Run::start(&network[1], &format!("recv orders --via {LISTENER}"));
    expect(&network[0], LISTENER, "ok", "a listener answers");
    assert!(listener.is_running() && !listener.log().contains("10.0.0.1"));
}

#[test]
fn silence_is_told_from_a_wrong_port() {
    require_hosts!();
    let network = Network::pair().unwrap();
    expect(&network[1], GROUP, "problem", "no multicast reaches this host");
    let _publisher = publish(&network[0], &GROUP.replace("5000", "5002"));
    expect(&network[1], GROUP, "problem", "for a port that nobody has open");
}

#[test]
fn reverse_path_filtering_is_caught_in_the_act() {
    require_hosts!();
    let mut network = Network::pair().unwrap();
    network.add_subnet().unwrap();
    network[1].sysctl("net.ipv4.conf.all.rp_filter", "1").unwrap();
    network[1].sysctl("net.ipv4.conf.eth0.rp_filter", "0").unwrap();
    network[1].interface("eth1").add_route(network[0].ipv4().into(), 32).unwrap();
    let _publisher = publish(&network[0], GROUP);
    let fix = expect(&network[1], GROUP, "problem", "reverse-path filtering dropped");
    assert_eq!(fix, "sudo sysctl -w net/ipv4/conf/eth0/rp_filter=2");
    network[1].sysctl("net.ipv4.conf.eth0.rp_filter", "2").unwrap();
    expect(&network[1], GROUP, "ok", "prices from 10.0.0.1:");
}

#[test]
fn a_small_mtu_is_told_from_random_loss() {
    require_hosts!();
    let network = Network::pair().unwrap();
    network.set_segmentation_offload(false).unwrap();
    let _publisher = publish(&network[0], GROUP);
    expect(&network[1], &format!("{GROUP}&loss=10%"), "advice", "at the first try");
    network[1].eth0().set_mtu(900).unwrap();
    assert!(expect(&network[1], GROUP, "problem", "MTU is too small").contains("mtu="));
}

#[test]
fn a_missing_key_and_a_wrong_one_are_named() {
    require_hosts!();
    let (network, directory) = (Network::pair().unwrap(), tempfile::tempdir().unwrap());
    let [right, wrong] = ["right", "wrong"].map(|name| {
        let path = directory.path().join(name);
        tickwire::create_key_file(&path).unwrap();
        format!("{GROUP}&key-file={}", path.display())
    });
    let _publisher = publish(&network[0], &right);
    expect(&network[1], GROUP, "problem", "the channel has no key");
    expect(&network[1], &wrong, "problem", "another key");
    expect(&network[1], &right, "ok", "messages a second");
}

#[test]
#[ignore = "needs nft"]
fn a_firewall_is_found_in_either_direction() {
    let network = Network::pair().unwrap();
    let drop_input =
        "table inet t { chain in { type filter hook input priority 0; policy drop; }; }";
    let _publisher = publish(&network[0], GROUP);
    network[0].nft(drop_input).unwrap();
    expect(&network[1], GROUP, "problem", "is heard, but does not answer");
    network[1].nft(drop_input).unwrap();
    expect(&network[1], GROUP, "problem", "a firewall may drop");
}

#[test]
fn shared_memory_is_looked_into() {
    require_hosts!();
    let (host, via) = (Host::isolated().unwrap(), format!("shm://doctor-{}", std::process::id()));
    expect(&host, &via, "problem", "no process of this user publishes");
    let publisher = Run::start(&host, &format!("pub prices --via {via}"));
    expect(&host, &via, "ok", &format!("prices from tickwire[{}]", publisher.pid()));
    publisher.finish();
}
