//! The workloads against transports whose faults are known.

use std::cell::Cell;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tickwire_bench::{
    Contender, Idle, Latency, LatencyKind, Plan, Report, Spread, Testbed, Workload, compare,
};

use crate::scripted::{Script, Scripted, unharmed};

fn measure(workload: Workload, millis: u64, script: Script) -> Result<Report> {
    let duration = Duration::from_millis(millis);
    let plan = Plan { duration, idle: Some(Idle::Block), ..Plan::new(workload) };
    Scripted::new(script).measure(&plan, &Testbed::loopback())
}

#[test]
fn a_stall_counts_against_every_message_that_it_delayed() {
    let stall_once: Script = |number, message| {
        if number == 500 {
            sleep(Duration::from_secs(1));
        }
        unharmed(number, message)
    };
    let report = measure(Workload::OpenLoop { rate: 200 }, 10_000, stall_once).unwrap();
    assert_eq!((report.sent, report.received), (2_000, 2_000));

    // A busy machine can only add to these, so the upper bounds are loose.
    let latency = report.latency_ns.unwrap();
    let seconds = |nanos: Option<u64>| nanos.unwrap() as f64 / 1e9;
    assert!((1.0..3.0).contains(&seconds(latency.max())), "{latency}");
    assert!((0.89..2.9).contains(&seconds(latency.exceeded_by_one_in(100))), "{latency}");
    assert!(seconds(latency.exceeded_by_one_in(2)) < 0.5, "{latency}");
}

#[test]
fn ten_samples_support_no_p99() {
    let mut latency = Latency::new(LatencyKind::RoundTrip);
    assert_eq!((latency.exceeded_by_one_in(2), latency.max()), (None, None));
    (1..=10).for_each(|step| latency.record(Duration::from_nanos(step * 10)));
    let expected = json!({"kind": "round_trip", "samples": 10, "p50": 50, "p90": 90,
                          "p99": null, "p99_9": null, "p99_99": null, "max": 100});
    assert_eq!(serde_json::to_value(&latency).unwrap(), expected);
    assert_eq!(latency.to_string(), "p50 50 ns  p90 90 ns  max 100 ns  (10 samples)");
}

#[test]
fn every_kind_of_wrong_delivery_is_counted() {
    let misdeliver: Script = |number, message| match number {
        3 | 4 => Ok(Vec::new()),
        10 => Ok(vec![message.to_vec(); 2]),
        20 => Ok(vec![message[..100].to_vec()]),
        _ => unharmed(number, message),
    };
    let report = measure(Workload::OpenLoop { rate: 1_000 }, 50, misdeliver).unwrap();
    assert_eq!((report.sent, report.received, report.lost, report.invalid), (50, 47, 3, 2));
    assert_eq!(report.latency_ns.as_ref().unwrap().histogram().len(), 47);
    assert!(report.broke_promise());
    assert!(!measure(Workload::OpenLoop { rate: 1_000 }, 50, unharmed).unwrap().broke_promise());
}

#[test]
fn an_end_that_fails_stops_the_run_with_its_own_error() {
    let fail: Script = |number, message| {
        ensure!(number != 0, "the cable melted");
        unharmed(number, message)
    };
    for workload in [Workload::PingPong, Workload::Throughput, Workload::OpenLoop { rate: 100 }] {
        let error = measure(workload, 20, fail).unwrap_err();
        assert!(format!("{error:#}").ends_with("over scripted: the cable melted"), "{error:#}");
    }
}

/// Reports the next of its rates each time that it runs.
struct Canned(Report, [u64; 3], Cell<usize>);

impl Contender for Canned {
    fn measure(&self, _: &Plan, _: &Testbed) -> Result<Report> {
        let msgs_per_sec = self.1[self.2.replace(self.2.get() + 1)];
        Ok(Report { msgs_per_sec, ..self.0.clone() })
    }
}

#[test]
fn ratios_are_taken_pair_by_pair() {
    let report = measure(Workload::Throughput, 1, unharmed).unwrap();
    let ours = Canned(report.clone(), [10, 90, 40], Cell::new(0));
    let theirs = Canned(report, [20, 30, 10], Cell::new(0));
    let plan = Plan::new(Workload::Throughput);
    let comparison = compare(&[&ours, &theirs], &plan, &Testbed::loopback(), 3).unwrap();

    let [ratio] = &comparison.ratios[..] else { panic!("{:?}", comparison.ratios) };
    assert_eq!(ratio.ratio, Spread { median: 3.0, min: 0.5, max: 4.0 });
    assert_eq!((ratio.ours.median, ratio.theirs.median), (40.0, 20.0));
    assert_eq!(comparison.typical().msgs_per_sec, 40);
}
