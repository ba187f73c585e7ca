//! A real market-data capture crosses a bridge on which every host drops datagrams.

use crate::support::{GROUP, LISTENER, Run};
use sha2::{Digest, Sha256};
use tickwire_hosts::{Host, Network, require_hosts};

const INPUT: &str = "--format pcap --input ../shared/data/iex-tops-1.6.pcap";
const SHA_256: &str = "b6736314f9b671a6be75f25c5a98787499eaec0e807672191c20d971b14f5f9d";
const LOSS: &str = "add table inet lossy; \
    add chain inet lossy input { type filter hook input priority 0; }; \
    add rule inet lossy input meta l4proto udp numgen random mod 100 < 2 counter drop";

fn lossy_network(hosts: usize) -> Network {
    let network = Network::bridged(hosts).unwrap();
    network.set_segmentation_offload(false).unwrap();
    for host in network.hosts() {
        host.nft(LOSS).unwrap();
    }
    network
}

fn send_capture(host: &Host, command: &str) -> Run {
    Run::start_with(host, &format!("{command} {INPUT}"), |command| {
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    })
}

fn expect_capture(host: &Host, receiver: Run) {
    let output = receiver.finish().expect(0, "wrote 13022 messages").output;
    assert_eq!(format!("{:x}", Sha256::digest(output)), SHA_256);
    let rules = host.nft("list ruleset").unwrap();
    assert!(rules.contains("packets ") && !rules.contains("packets 0 "), "no drops: {rules}");
}

#[test]
#[ignore = "needs nft and ../shared"]
fn a_capture_reaches_three_subscribers_through_loss() {
    require_hosts!();
    let network = lossy_network(4);
    let publisher = send_capture(&network[0], &format!("pub iex --via {GROUP} --wait-for 3"));
    let subscribe = format!("sub iex --via {GROUP} --format framed");
    let subscribers = [1, 2, 3].map(|host| (host, Run::start(&network[host], &subscribe)));
    publisher.finish().expect(0, "published 13022 messages");
    for (host, subscriber) in subscribers {
        expect_capture(&network[host], subscriber);
    }
}

#[test]
#[ignore = "needs nft and ../shared"]
fn a_capture_reaches_a_queue_through_loss() {
    require_hosts!();
    let network = lossy_network(2);
    let receiver = Run::start(&network[1], &format!("recv iex --via {LISTENER} --format framed"));
    let sender = send_capture(&network[0], &format!("send iex --via {LISTENER}"));
    sender.finish().expect(0, "13022 processed, 0 in doubt");
    expect_capture(&network[1], receiver);
}
