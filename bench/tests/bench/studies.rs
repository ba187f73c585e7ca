//! Sweeps, searches, captures, and the files that they write and read.

use std::fs;

use etherparse::PacketBuilder;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tickwire_bench::{Replay, Testbed};
use tickwire_hosts::require_hosts;

use crate::command::{hosts, json, number, print_on, print_untimed};

fn column(result: &Value, field: &str) -> Value {
    result["runs"].as_array().unwrap().iter().map(|run| run[field].clone()).collect()
}

/// A pcap file of raw IP with nanosecond times. Each packet is a time and a payload length.
fn capture(packets: &[(u32, usize)]) -> Vec<u8> {
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let mut file = words(&[0xa1b2_3c4d, 4 << 16 | 2, 0, 0, 65_535, 101]);
    for &(millis, len) in packets {
        let headers = PacketBuilder::ipv4([10, 0, 0, 1], [10, 0, 0, 2], 1).udp(1, 2);
        let whole = headers.size(len) as u32;
        file.extend(words(&[77, millis * 1_000_000, whole, whole]));
        headers.write(&mut file, &vec![7; len]).unwrap();
    }
    file
}

fn saved(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

#[test]
fn a_sweep_runs_every_combination_and_draws_it() {
    require_hosts!();
    let [page, log] = [""; 2].map(saved);
    let files = format!("--report {} --hdr-log {}", page.path().display(), log.path().display());
    let result = json(&format!("fanout --sweep receivers=2,3 --sweep rate=1k,2k {files}"));
    assert_eq!(column(&result, "sent"), json!([100, 200, 100, 200]));

    let page = fs::read_to_string(page).unwrap();
    for title in ["by percentile", "against rate", "against receivers", "over time", "Receivers"] {
        assert!(page.contains(&format!("{title}</h2>")), "{title}");
    }
    for foreign in ["<script", "src=", "href=", "url(", "NaN", "inf,"] {
        assert!(!page.contains(foreign), "{foreign}");
    }
    let log = fs::read(log).unwrap();
    let tags = IntervalLogIterator::new(&log).filter_map(|entry| match entry.unwrap() {
        LogEntry::Interval(interval) => Some(interval.tag().unwrap().as_str()),
        _ => None,
    });
    let tags: Vec<_> = tags.collect();
    assert_eq!((tags.len(), tags[9]), (10, "rmm_sockets_2000/s_1_to_3_receiver_3"));
}

#[test]
fn size_loss_and_back_end_can_be_swept() {
    require_hosts!();
    let result = json("latency --sweep size=8,2000 --sweep loss=0,1% --sweep io=sockets");
    assert_eq!(column(&result, "size"), json!([8, 8, 2000, 2000]));
    assert_eq!(column(&result, "loss"), json!([0.0, 0.01, 0.0, 0.01]));
    let table = print_on(&hosts(), "latency --sweep transport=rum,udp --sweep size=16").unwrap();
    assert!(table.contains("16 B  rum sockets") && table.contains("16 B  udp sockets"), "{table}");
}

#[test]
fn a_search_that_no_rate_satisfies_says_so() {
    require_hosts!();
    let error = print_on(&hosts(), "capacity --transport udp --max-p99 1ns").unwrap_err();
    assert_eq!(error.to_string(), "No rate from 2,000/s up keeps p99 within 1ns");
}

#[test]
fn a_capture_keeps_its_sizes_and_bursts_and_its_name_stays_text() {
    require_hosts!();
    let directory = TempDir::new().unwrap();
    let [file, page] = ["<b>&.pcap", "page.html"].map(|name| directory.path().join(name));
    fs::write(&file, capture(&[(0, 3), (1, 2_000), (0, 100), (2, 20), (400, 12)])).unwrap();
    let options = format!("--capture {} --report {}", file.display(), page.display());

    // Evenly spaced at 10 a second, only one would fall in these 100 ms.
    let run = json(&format!("latency --speed 1x {options}"));
    assert_eq!([&run["rate"], &run["sent"], &run["received"], &run["size"]], [10, 4, 4, 428]);
    // A hundred times as fast, a cycle takes 5 ms.
    assert_eq!(json(&format!("latency --speed 100x {options}"))["received"], 100);
    for workload in ["latency", "throughput --transport rum"] {
        let run = json(&format!("{workload} {options}"));
        assert_eq!([&run["lost"], &run["invalid"]], [0, 0]);
    }
    let page = fs::read_to_string(page).unwrap();
    assert!(page.contains("&#60;b&#62;&#38;.pcap") && !page.contains("<b>&"));
}

#[test]
fn a_file_that_is_no_use_as_a_capture_is_refused() {
    for (bytes, cause) in [
        (capture(&[]), "no UDP payload"),
        (vec![b'x'; 99], "not a pcap"),
        (Vec::new(), "too short"),
    ] {
        let error = Replay::load(saved(bytes).path()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(Replay::load(saved(capture(&[(5, 9)])).path()).unwrap().rate(), None);
}

#[test]
fn jitter_has_a_row_for_each_core() {
    let line = "jitter --duration 20ms --json";
    let jitter: Value =
        serde_json::from_str(&print_untimed(&Testbed::loopback(), line).unwrap()).unwrap();
    let cores = jitter["each_core"].as_array().unwrap();
    assert_eq!(cores.len() as f64, number(&jitter["cores"]));
    assert!(cores.iter().all(|core| core["latency_ns"]["samples"] == 2_000));
}

fn compare(before: &Value, after: &Value, options: &str) -> Result<String, String> {
    let [before, after] = [before, after].map(|result| saved(result.to_string()));
    let line = format!("compare {} {} {options}", before.path().display(), after.path().display());
    print_untimed(&Testbed::loopback(), &line).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_threshold_judges_each_figure_in_its_own_direction() {
    require_hosts!();
    let with = |run: &Value, pointer: &str, figure: u64| {
        let mut run = run.clone();
        *run.pointer_mut(pointer).unwrap() = figure.into();
        run
    };
    let (latency, throughput) = (json("latency --rate 2k"), json("throughput"));
    for (run, pointer, better, tolerable, worse) in [
        (&latency, "/latency_ns/p50", 500, 1_099, 1_101),
        (&latency, "/latency_ns/p99", 500, 1_099, 1_101),
        (&latency, "/lost", 500, 1_099, 1_101),
        (&throughput, "/msgs_per_sec", 2_000, 901, 899),
    ] {
        let to = |figure, options| {
            compare(&with(run, pointer, 1_000), &with(run, pointer, figure), options)
        };
        assert!(to(better, "--threshold 10%").is_ok() && to(tolerable, "--threshold 10%").is_ok());
        assert!(to(worse, "--threshold 10%").unwrap_err().contains("1 of the figures"));
        assert!(to(worse, "").unwrap().contains("10.1%"));
    }

    let mut both = latency.clone();
    both["runs"] = json!([latency, throughput]);
    assert!(compare(&both, &latency, "--threshold 10%").unwrap_err().contains("lacks some runs"));
    assert!(compare(&latency, &both, "--threshold 0").unwrap().contains("only after: throughput"));
    assert!(compare(&latency, &throughput, "").unwrap_err().contains("no workload in common"));
    assert!(compare(&latency, &json!({}), "").unwrap_err().contains("not the output of"));
}
