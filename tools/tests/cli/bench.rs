//! `tickwire bench` between processes, which stand for real hosts.

use crate::support::{Ended, Run};
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;
use tickwire_hosts::{Host, Network, require_hosts};

fn respond(host: &Host, options: &str) -> Run {
    let responder = Run::start(host, &format!("bench respond --listen {}{options}", host.ipv4()));
    responder.wait_for_log("listening on");
    responder
}

/// Runs briefly and without spinning, since other tests share the cores.
fn bench(host: &Host, arguments: &str) -> Ended {
    Run::start(host, &format!("bench --idle block --duration 100ms {arguments}")).wait()
}

fn json(ended: Ended) -> Value {
    serde_json::from_slice(&ended.expect(0, "").output).unwrap()
}

#[test]
fn every_workload_reaches_a_responder() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let _responder = respond(&network[1], "");
    for workload in ["latency", "latency --rate 500", "throughput"] {
        let arguments =
            format!("{workload} --responder 10.0.0.2 --sweep transport=rmm,rum,udp --json");
        for run in json(bench(&network[0], &arguments))["runs"].as_array().unwrap() {
            assert_eq!(
                (&run["hosts"], &run["responders"][0]["io"]),
                (&"responders".into(), &"sockets".into())
            );
            assert!(run["received"].as_u64() > Some(0), "{run}");
            // Only figures that span two clocks have an error, and they always do.
            assert_eq!(run["latency_ns"]["clock_error"].is_u64(), workload.contains("--rate"));
        }
    }
}

#[test]
fn a_fan_out_has_a_row_and_a_clock_error_for_each_responder() {
    require_hosts!();
    let network = Network::bridged(4).unwrap();
    let _responders = [1, 2, 3].map(|index| respond(&network[index], ""));
    let fanout = "fanout --rate 1k --responder 10.0.0.2 --responder 10.0.0.3 --responder 10.0.0.4";
    for transport in ["rmm", "rum"] {
        let run =
            json(bench(&network[0], &format!("{fanout} --transport {transport} --loss 5% --json")));
        let rows = run["receivers"].as_array().unwrap();
        assert_eq!((rows.len(), &run["responders"][2]["address"]), (3, &"10.0.0.4:7471".into()));
        for latency in rows.iter().map(|row| &row["latency_ns"]) {
            assert_eq!(latency["samples"], 100);
            assert!(latency["clock_error"].as_u64() > Some(0) && latency["max"].as_u64() > Some(0));
        }
    }
    let text = String::from_utf8(bench(&network[0], fanout).expect(0, "").output).unwrap();
    assert_eq!(text.matches("clock error").count(), 4, "{text}");
}

#[test]
fn a_responder_refuses_what_it_was_not_told_to_allow_and_carries_on() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let _responder = respond(&network[1], " --max-duration 1s --option mtu=1280");
    let ask = |options| {
        Run::start(
            &network[0],
            &format!("bench latency --idle block --responder 10.0.0.2 {options}"),
        )
        .wait()
    };
    ask("--duration 2s").expect(1, "longer --max-duration");
    ask("--duration 50ms --option mtu=1400").expect(1, "allows mtu=1400 only if");
    ask("--duration 50ms --io xdp").expect(1, "allows io=xdp only if");
    ask("--duration 50ms --idle-groups 257").expect(1, "at most 256");

    let mut stranger = network[0].run(|| TcpStream::connect("10.0.0.2:7471")).unwrap();
    stranger.write_all(b"GET / HTTP/1.0\n").unwrap();
    let mut answer = String::new();
    stranger.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("does not speak"), "{answer}");
    assert!(network[1].run(|| TcpStream::connect("127.0.0.1:7471")).is_err());
    ask("--duration 50ms --option mtu=1280").expect(0, "");
}

#[test]
fn either_side_notices_when_the_other_dies() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let responder = respond(&network[1], "");
    let start_long = |transport| {
        let arguments = "bench latency --idle block --rate 100 --duration 5m --responder 10.0.0.2";
        let sender = Run::start(&network[0], &format!("{arguments} --transport {transport}"));
        responder.wait_for_log(&format!("over {transport}"));
        sender
    };
    drop(start_long("rum"));
    let sender = start_long("udp");
    drop(responder);
    sender.wait().expect(1, "the responder at 10.0.0.2:7471");
    bench(&network[0], "latency --responder 10.0.0.2").expect(1, "cannot reach a responder");
}

#[test]
fn a_missed_limit_has_its_own_status_and_crowding_draws_a_warning() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    bench(&host, "latency --rate 2k --max-p99 1ns").expect(4, "above 1ns");
    let calm = bench(&host, "latency --rate 2k --max-p99 1h").expect(0, "");
    assert_eq!(calm.log, "", "the progress bar is only for a terminal");

    let mut one_core = rustix::thread::CpuSet::new();
    one_core.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &one_core).unwrap();
    let crowded = Run::start(&host, "bench latency --transport udp --idle spin --duration 20ms");
    crowded.wait().expect(0, "spinning threads outnumber cores");
}
