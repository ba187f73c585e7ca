//! The command line, on real test hosts.

use anyhow::Result;
use clap::Parser;
use serde_json::Value;
use tickwire_bench::{Args, Testbed};
use tickwire_hosts::{Host, require_hosts};

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

/// Never the fallback, which would use the machine's own `lo`.
pub fn hosts() -> Testbed {
    let testbed = Testbed::detect();
    assert_eq!(testbed.refusal(), None);
    testbed
}

/// Runs briefly and without spinning, since other tests share the cores.
pub fn print_on(testbed: &Testbed, line: &str) -> Result<String> {
    print_untimed(testbed, &format!("--idle=block --duration=100ms {line}"))
}

pub fn print_untimed(testbed: &Testbed, line: &str) -> Result<String> {
    let command = Command::try_parse_from(["bench"].into_iter().chain(line.split_whitespace()))?;
    let mut out = Vec::new();
    command.args.run_on(testbed, &mut out)?;
    Ok(String::from_utf8(out)?)
}

pub fn json_on(testbed: &Testbed, line: &str) -> Value {
    serde_json::from_str(&print_on(testbed, &format!("{line} --json")).unwrap()).unwrap()
}

pub fn json(line: &str) -> Value {
    json_on(&hosts(), line)
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn latency_says_whether_it_is_round_trip_or_one_way() {
    require_hosts!();
    let ping_pong = json("latency --transport udp");
    assert_eq!(ping_pong["latency_ns"]["kind"], "round_trip");
    assert_eq!(ping_pong["latency_ns"]["samples"], ping_pong["sent"]);
    assert_eq!((&ping_pong["hosts"], &ping_pong["io"]), (&"veth_pair".into(), &"sockets".into()));

    let open_loop = json("latency --transport udp --rate 100");
    assert_eq!(open_loop["latency_ns"]["kind"], "one_way");
    assert_eq!((&open_loop["sent"], &open_loop["latency_ns"]["p99"]), (&10.into(), &Value::Null));
    let text = print_on(&hosts(), "latency --transport udp --rate 100").unwrap();
    assert!(text.contains("one way") && !text.contains("p99"), "{text}");
}

#[test]
fn offload_off_puts_real_datagrams_on_the_link() {
    require_hosts!();
    let bytes_per_packet = |offload| {
        let run = json(&format!("throughput --transport udp --offload {offload}"));
        assert_eq!(number(&run["sent"]), number(&run["received"]) + number(&run["lost"]));
        number(&run["sent"]) * 120.0 / number(&run["sender"]["packets"])
    };
    assert!((1_300.0..1_472.0).contains(&bytes_per_packet("off")));
    assert!(bytes_per_packet("on") > 20_000.0);
}

#[test]
fn injected_loss_shows_in_each_row_of_a_bare_fan_out() {
    require_hosts!();
    let run = json("fanout --transport udp --receivers 3 --rate 1000 --size 1000 --loss 30%");
    assert_eq!(run["sent"], 100);
    let rows = run["receivers"].as_array().unwrap();
    assert_eq!(rows.len(), 3);
    for row in rows {
        assert!(number(&row["lost"]) > 0.0 && number(&row["lost"]) <= number(&run["lost"]));
        assert_eq!(number(&row["received"]) + number(&row["lost"]), 100.0);
    }
}

#[test]
fn rivals_run_in_turn() {
    require_hosts!();
    let comparison = json("latency --transport udp --against udp-multicast --pairs 2");
    assert_eq!(comparison["runs"].as_array().unwrap().len(), 4);
    assert_eq!(comparison["ratios"][0]["against"], "udp sockets multicast");
}

#[test]
fn without_test_hosts_it_uses_lo_and_says_so() {
    require_hosts!();
    Host::isolated().unwrap().run(|| {
        let testbed = Testbed::loopback();
        let run = json_on(&testbed, "fanout --transport udp --rate 100");
        assert_eq!((&run["hosts"], &run["sent"]), (&"loopback".into(), &10.into()));
        assert!(print_on(&testbed, "latency --transport udp").unwrap().contains("lo with TTL 0"));
        for impossible in ["--loss 1%", "--offload off"] {
            let error = print_on(&testbed, &format!("throughput --transport udp {impossible}"));
            assert!(format!("{:#}", error.unwrap_err()).contains("needs test hosts"));
        }
    });
}

#[test]
fn senseless_options_are_refused_by_name() {
    require_hosts!();
    for (line, cause) in [
        ("latency --size 7", "--size must be"),
        ("latency --size 16777217", "--size must be"),
        ("latency --rate 0", "--rate must be"),
        ("latency --duration 0s", "--duration must be"),
        ("latency --loss 0.5", "with its sign"),
        ("latency --loss 100%", "--loss must be"),
        ("latency --loss NaN%", "--loss must be"),
        ("fanout --receivers 0", "--receivers must be"),
        ("fanout --receivers 254", "--receivers must be"),
        ("latency --transport udp --io uring", "--io applies only"),
        ("latency --transport shm --loss 1%", "need a network"),
        ("latency --transport rum --idle-groups 2", "only to rmm"),
        ("latency --transport udp --against tcp", "\"tcp\" is no value"),
        ("latency --option mtuu=1280", "nearest known one is mtu"),
        ("--against udp", "needs a workload"),
        ("latency --sweep rate=10,000", "commas separate the values"),
        ("latency --sweep mtu=1280", "a sweep varies"),
        ("latency --sweep size=8,7", "--size must be"),
        ("latency --sweep size=8 --sweep size=9", "swept twice"),
        ("latency --sweep receivers=2", "needs fanout"),
        ("throughput --sweep rate=1k", "no rate"),
        ("throughput --max-p99 1ms", "does not apply"),
        ("latency --speed 2x", "needs --capture"),
        ("latency --report /proc/none/page.html", "cannot write"),
        ("capacity", "--max-p99"),
    ] {
        let error = print_on(&hosts(), line).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{line}: {error:#}");
    }
}
