//! Each language feeds the others across a link that loses datagrams.

use crate::{C, JAVA, under_valgrind};
use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;
use tickwire::{Event, Publisher, Subscriber};
use tickwire_bindings_check::Dialect;
use tickwire_hosts::Network;

/// The timeouts allow for valgrind on a busy machine.
const CHANNEL: &str = "rmm://239.1.1.1:5000?iface=eth0&peer-timeout=60s&close-timeout=60s";
const PATIENCE: Duration = Duration::from_secs(60);

/// Lines from empty to many frames long.
fn lines() -> String {
    let mut random = fastrand::Rng::with_seed(8);
    let line = |number| {
        let len = random.usize(..if number % 500 == 0 { 100_000 } else { 200 });
        String::from_iter((0..len).map(|_| random.alphanumeric())) + "\n"
    };
    (0..10_000).map(line).collect()
}

fn lossy_network(hosts: usize) -> Network {
    let network = Network::bridged(hosts).unwrap();
    network.set_segmentation_offload(false).unwrap();
    network.set_udp_loss(0.03).unwrap();
    network
}

fn example(c_source: &str, java_class: &str) -> [Command; 2] {
    let mut java = JAVA.java();
    java.arg(java_class);
    [under_valgrind(&C.compile(c_source, Dialect::C).unwrap()), java]
}

#[test]
#[ignore = "needs a C compiler, pkg-config, valgrind and a JDK"]
fn rust_feeds_c_and_java_under_loss() {
    let (network, lines) = (lossy_network(3), lines());
    let mut hosts = network.hosts()[1..].iter();
    let subscribers = example("c/examples/subscribe.c", "Subscribe").map(|mut command| {
        let output = tempfile::NamedTempFile::new().unwrap();
        command.args([CHANNEL, "lines"]).stdout(output.reopen().unwrap());
        (hosts.next().unwrap().spawn(&mut command).unwrap(), output)
    });

    let mut publisher = network[0].run(|| Publisher::open(CHANNEL, "lines")).unwrap();
    publisher.wait_for_subscribers(2, PATIENCE).unwrap();
    lines.lines().for_each(|line| _ = publisher.send(line.as_bytes()).unwrap());
    publisher.end();
    assert!(publisher.wait_until_finished(PATIENCE));
    assert!(publisher.counters().repairs_sent > 0);
    publisher.close().unwrap();

    for (mut subscriber, output) in subscribers {
        assert!(subscriber.wait().unwrap().success());
        assert!(fs::read_to_string(output).unwrap() == lines, "the output differs");
    }
}

#[test]
#[ignore = "needs a C compiler, pkg-config, valgrind and a JDK"]
fn c_and_java_feed_rust_under_loss() {
    let (network, lines) = (lossy_network(2), lines());
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, &lines).unwrap();

    for mut command in example("c/examples/publish.c", "Publish") {
        let mut subscriber = network[0].run(|| Subscriber::open(CHANNEL, "lines")).unwrap();
        command.args([CHANNEL, "lines", "1"]).stdin(File::open(&input).unwrap());
        let mut publisher = network[1].spawn(&mut command).unwrap();
        let mut output = Vec::new();
        loop {
            match subscriber.recv_timeout(PATIENCE).unwrap() {
                Event::Message(message) => output.extend([message.payload, b"\n"].concat()),
                Event::SourceUp(_) => {}
                Event::SourceEnded(_) => break,
                other => panic!("{other:?}"),
            }
        }
        assert!(publisher.wait().unwrap().success());
        assert!(subscriber.counters().repairs_received > 0);
        assert!(output == lines.as_bytes(), "the output of {command:?} differs");
    }
}
