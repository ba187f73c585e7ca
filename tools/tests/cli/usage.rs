//! Mistakes on the command line, and inputs that cannot be read at all.

use crate::support::Run;
use tickwire_hosts::{Host, require_hosts};

const LOCAL: &str = "rmm://239.1.1.1:5000?iface=lo";

#[test]
fn a_bad_channel_name_or_option_is_wrong_usage() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    for (arguments, cause) in [
        ("pub t --via tcp://127.0.0.1:1", "is not a transport"),
        ("sub t --via rmm://239.1.1.1:5000?ifcae=lo", "the nearest known one is iface"),
        (&format!("pub prices/# --via {LOCAL}"), "wildcard"),
        (&format!("sub t --via {LOCAL} --from yesterday"), "or a sequence number"),
        (&format!("pub t --via {LOCAL} --rate 0"), "--rate"),
        (&format!("send q --via {LOCAL}"), "queues need a rum:// channel"),
        ("send q/+ --via rum://127.0.0.1:5001", "wildcard"),
        ("recv q", "--via"),
        ("recv q\x1b[2J --via rum://127.0.0.1:5001", "control character"),
    ] {
        let log = Run::start(&host, arguments).finish().expect(2, cause).log;
        assert!(!log.contains('\x1b'));
    }
}

#[test]
fn an_unreadable_input_fails_before_anything_is_announced() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    let subscriber = Run::start(&host, &format!("sub # --via {LOCAL}"));
    subscriber.wait_for_log("subscribed");
    for (options, input, cause) in [
        ("--input /no/such\x1b[2J", &b""[..], "cannot read /no/such\\u{1b}[2J: No such file"),
        ("--input /", b"", "Is a directory"),
        ("--format pcap", b"", "too short to be a pcap"),
        ("--format pcap", b"this is text, and no capture at all", "not a pcap or pcapng capture"),
        ("--format framed", b"text", "little-endian"),
        ("--format lines", b"one\rtwo\r", "CR alone"),
        ("--format lines", b"\xff\xfea\0\n\0", "UTF-16"),
    ] {
        let publish = format!("pub bad --via {LOCAL} --wait-for 1 {options}");
        Run::start_on(&host, &publish, input).finish().expect(1, cause);
    }
    let _good = Run::start_on(&host, &format!("pub good --via {LOCAL} --wait-for 1"), b"x");
    subscriber.finish().expect(0, "from 1 source:");
}

#[test]
fn waiting_and_dialling_time_out() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    for (arguments, cause) in [
        (format!("pub t --via {LOCAL} --wait-for 2").as_str(), "0 joined"),
        (&format!("sub t --via {LOCAL}"), "no source appeared within 100ms"),
        ("send q --via rum://127.0.0.1:5001", "check that a listener runs there"),
        ("recv q --via rum://127.0.0.1:5001", "no source appeared within 100ms"),
    ] {
        Run::start(&host, &format!("{arguments} --timeout 100ms")).finish().expect(1, cause);
    }
}

#[test]
fn bench_is_part_of_the_command() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    let bench = Run::start(&host, "bench latency --transport udp --duration 50ms --json");
    assert!(String::from_utf8(bench.finish().expect(0, "").output).unwrap().contains("round_trip"));
}

#[test]
fn completions_cover_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tickwire"));
        let script =
            String::from_utf8(command.args(["completions", shell]).output().unwrap().stdout);
        assert!(script.is_ok_and(|script| script.contains("recv") && script.contains("wait-for")));
    }
}
