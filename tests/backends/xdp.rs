//! AF_XDP among the other users of a host.

use crate::support::*;
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::{Command, Stdio};
use tickwire::{Idle, Listener, Subscriber};
use tickwire_hosts::{Host, Network, require_hosts};

fn has_program(host: &Host) -> bool {
    let _starting = STARTING_CHILD.write().unwrap();
    host.execute("ip", &["link", "show", "eth0"]).unwrap().contains("xdp")
}

fn refusal(host: &Host, channel: &str) -> String {
    host.run(|| Subscriber::open(channel, "#")).unwrap_err().to_string()
}

/// Repeats `work` until a hundred goes at it have passed both hosts' UDP stacks by.
fn assert_bypasses_the_kernel(hosts: &[Host], mut work: impl FnMut()) {
    let counts = |host| udp_count(host, "InDatagrams") + udp_count(host, "OutDatagrams");
    until(|| {
        let before: Vec<_> = hosts.iter().map(counts).collect();
        (0..100).for_each(|_| work());
        hosts.iter().map(counts).eq(before)
    });
}

#[test]
#[ignore = "needs root"]
fn it_bypasses_the_kernel_and_says_how() {
    for (options, mode) in [("io=xdp", "native"), ("io=xdp&xdp-mode=generic", "generic")] {
        for (group, listener) in GROUPS.into_iter().zip(LISTENERS) {
            let net = Network::pair().unwrap();
            let mut topic = Topic::open(net.hosts(), [&rmm(group, options); 2], Idle::Spin);
            let reason = topic.subscriber.backend_reason();
            assert!(reason.ends_with(&format!("eth0: {mode} program, copy mode, 1 queue")));
            assert_bypasses_the_kernel(net.hosts(), || topic.carry(b"tick"));
            drop(topic);

            let channel = rum(listener, options);
            let mut echo = Echo::open([(&net[0], &channel), (&net[1], &channel)]);
            assert_bypasses_the_kernel(net.hosts(), || echo.round_trip(b"order"));
        }
    }
}

#[test]
#[ignore = "needs root and ip"]
fn it_reaches_a_peer_behind_a_router_and_one_whose_address_has_moved() {
    let net = Network::bridged(3).unwrap();
    let ip = |host: usize, command: &str| {
        let _starting = STARTING_CHILD.write().unwrap();
        net[host].execute("ip", &command.split(' ').collect::<Vec<_>>()).unwrap();
    };
    net[2].sysctl("net.ipv4.ip_forward", "1").unwrap();
    net[2].sysctl("net.ipv4.conf.all.send_redirects", "0").unwrap();
    net[2].sysctl("net.ipv4.conf.eth0.send_redirects", "0").unwrap();
    ip(1, "route add 10.0.0.1/32 via 10.0.0.3");
    let channel = rum(LISTENERS[0], "io=xdp");
    let mut echo = Echo::open([(&net[0], &channel), (&net[1], &channel)]);
    assert_bypasses_the_kernel(&net.hosts()[..2], || echo.round_trip(b"routed"));

    ip(2, "link set eth0 address 02:00:00:00:00:99");
    ip(1, "neighbour flush all");
    assert_bypasses_the_kernel(&net.hosts()[..2], || echo.round_trip(b"moved"));
}

#[test]
#[ignore = "needs root"]
fn all_queues_are_read_and_other_traffic_passes() {
    let net = Network::pair_with_queues(4).unwrap();
    let groups: Vec<_> = (1..=16).map(|index| format!("239.3.0.{index}")).collect();
    let subscribe = |group: &String| Subscriber::open(&rmm(group, "io=xdp"), "#").unwrap();
    let mut subscribers: Vec<_> = net[1].run(|| groups.iter().map(subscribe).collect());
    assert!(subscribers[0].backend_reason().ends_with("4 queues"));
    // The sender's kernel spreads flows over the queues.
    for (group, subscriber) in groups.iter().zip(subscribers.chunks_mut(1)) {
        broadcast(&mut publisher(&net[0], &rmm(group, "io=sockets")), subscriber, 50);
    }
    assert_eq!(udp_count(&net[1], "InDatagrams"), 0);

    for host in ["10.0.0.2", "[fd00::2]"] {
        // The groups' port, on another address.
        let address = format!("{host}:5000");
        let (udp, tcp) = net[1]
            .run(|| (UdpSocket::bind(&address).unwrap(), TcpListener::bind(&address).unwrap()));
        net[0].run(|| {
            TcpStream::connect(&address).unwrap().write_all(b"tcp").unwrap();
            let any = if host.contains(':') { "[::]:0" } else { "0.0.0.0:0" };
            let sender = UdpSocket::bind(any).unwrap();
            // The second is cut into fragments.
            for len in [3, 4000] {
                sender.send_to(&vec![0; len], &address).unwrap();
            }
        });
        udp.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut lengths = [(); 2].map(|()| udp.recv(&mut [0; 5000]).unwrap());
        lengths.sort_unstable();
        assert_eq!(lengths, [3, 4000]);
        let mut text = [0; 3];
        tcp.accept().unwrap().0.read_exact(&mut text).unwrap();
        assert_eq!(&text, b"tcp");
    }
}

/// Set in the copy of this program that the next test starts and kills.
const VICTIM: &str = "TICKWIRE_TEST_VICTIM";

#[test]
#[ignore = "needs root and ip"]
fn a_second_process_is_refused_and_a_killed_one_leaves_nothing() {
    let channel = rmm(GROUP, "io=xdp");
    if std::env::var_os(VICTIM).is_some() {
        let _subscriber = Subscriber::open(&channel, "#").unwrap();
        println!("\nattached");
        return std::thread::sleep(PATIENCE);
    }
    let net = Network::pair().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"]);
    let starting = STARTING_CHILD.write().unwrap();
    let mut victim = net[1].spawn(command.env(VICTIM, "1").stdout(Stdio::piped())).unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "attached"));
    drop(starting);
    assert!(has_program(&net[1]));
    assert!(refusal(&net[1], &channel).contains("another process or loop has XDP on it"));

    victim.kill().unwrap();
    victim.wait().unwrap();
    assert!(!has_program(&net[1]));
    let mut subscribers = [subscriber(&net[1], &channel)];
    broadcast(&mut publisher(&net[0], &channel), &mut subscribers, 20);
    drop(subscribers);
    assert!(!has_program(&net[1]));
}

#[test]
#[ignore = "needs root"]
fn peers_on_the_same_host_get_everything() {
    for (group, listener) in GROUPS.into_iter().zip(LISTENERS) {
        let net = Network::pair().unwrap();
        let [xdp, sockets] = ["io=xdp", "io=sockets"].map(|io| rmm(group, io));
        let open = || Subscriber::open(&xdp, "#").unwrap();
        let mut subscribers = net[1].run(|| vec![open(), open()]);
        let mut publisher = publisher(&net[0], &xdp);
        broadcast(&mut publisher, &mut subscribers, 20);
        subscribers.push(subscriber(&net[0], &sockets));
        broadcast(&mut publisher, &mut subscribers, 20);
        drop((publisher, subscribers));

        let [xdp, sockets] = ["io=xdp", "io=sockets"].map(|io| rum(listener, io));
        Echo::open([(&net[0], &xdp), (&net[0], &sockets)]).round_trip(b"next door");
    }
}

#[test]
#[ignore = "needs root"]
fn a_group_is_never_taken_from_another_subscriber() {
    for [first, second] in [["io=xdp", "io=sockets"], ["io=sockets", "io=xdp"]] {
        let net = Network::pair().unwrap();
        let mut subscribers = [subscriber(&net[1], &rmm(GROUP, first))];
        assert!(refusal(&net[1], &rmm(GROUP, second)).contains("cannot share it"));
        broadcast(&mut publisher(&net[0], &rmm(GROUP, "")), &mut subscribers, 20);
    }
}

#[test]
fn where_it_cannot_run_the_error_has_the_remedy() {
    require_hosts!();
    let net = Network::pair().unwrap();
    let on_loopback = refusal(&net[0], "rmm://239.1.1.1:5000?iface=lo&io=xdp");
    assert!(on_loopback.contains("not an Ethernet interface; name another"), "{on_loopback}");
    net[0].run(|| {
        let anywhere = Listener::open("rum://0.0.0.0:5001?io=xdp", "#").unwrap_err().to_string();
        assert!(anywhere.contains("add iface=NAME"), "{anywhere}");

        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        set_capabilities(None, sets).unwrap();
        let powerless = Subscriber::open(&rmm(GROUP, "io=xdp"), "#").unwrap_err().to_string();
        assert!(powerless.contains("CAP_BPF"), "{powerless}");
    });
}
