//! Tickwire's own transports under every workload.

use serde_json::Value;
use tickwire_bench::Testbed;
use tickwire_hosts::{Host, require_hosts};

use crate::command::{json, json_on, number};

fn assert_complete(run: &Value) {
    assert!(number(&run["sent"]) > 0.0, "{run}");
    assert_eq!((&run["received"], &run["invalid"]), (&run["sent"], &0.into()), "{run}");
}

#[test]
fn every_workload_delivers_everything_through_both_apis_despite_loss() {
    require_hosts!();
    for transport in ["rmm", "rum"] {
        for api in ["inline", "background"] {
            for workload in ["latency", "latency --rate 2000", "throughput", "fanout --rate 2000"] {
                let run =
                    json(&format!("{workload} --transport {transport} --api {api} --loss 2%"));
                assert_complete(&run);
                assert_eq!(run["transport"], transport);
            }
        }
    }
}

#[test]
fn shared_memory_runs_every_workload_without_a_link() {
    require_hosts!();
    for api in ["inline", "background"] {
        for workload in ["latency", "latency --rate 2000", "throughput", "fanout --rate 2000"] {
            let run = json(&format!("{workload} --transport shm --api {api}"));
            assert_complete(&run);
            assert_eq!((&run["hosts"], &run["io"]), (&"shared_memory".into(), &"shm".into()));
        }
    }
}

#[test]
fn the_tour_visits_every_transport_and_ends_with_a_lossy_fan_out() {
    require_hosts!();
    let tour = json("");
    let runs = tour["runs"].as_array().unwrap();
    for transport in ["rmm", "rum", "shm", "udp"] {
        assert!(runs.iter().any(|run| run["transport"] == transport), "{transport}");
    }
    runs.iter().filter(|run| run["reliable"] == true).for_each(assert_complete);
    let last = runs.last().unwrap();
    assert_eq!((&last["workload"], &last["loss"]), (&"fanout".into(), &0.01.into()));
    assert_eq!(tour["latency_ns"]["kind"], "round_trip");
}

#[test]
fn the_smallest_and_very_large_messages_cross() {
    require_hosts!();
    for size in [8, 1 << 20] {
        assert_complete(&json(&format!("throughput --size {size}")));
        assert_complete(&json(&format!("latency --transport rum --size {size}")));
    }
}

#[test]
fn a_fan_out_shows_that_frames_leave_once_and_who_needed_repairs() {
    require_hosts!();
    let run = json("fanout --receivers 8 --rate 2000 --size 1400 --loss 10%");
    assert_complete(&run);
    // 200 messages, each of which nearly fills a frame.
    assert!((190.0..=400.0).contains(&number(&run["sender"]["frames"])), "{run}");
    assert!(number(&run["sender"]["repairs_per_lost_frame"]) > 0.5, "{run}");
    let rows = run["receivers"].as_array().unwrap();
    assert_eq!(rows.len(), 8);
    assert!(rows.iter().map(|row| number(&row["repairs"])).sum::<f64>() > 0.0, "{run}");
}

#[test]
fn the_report_names_the_back_end_and_every_departure_from_the_defaults() {
    require_hosts!();
    let run = json("latency --io sockets --idle-groups 30 --option mtu=1280");
    assert_complete(&run);
    assert_eq!(run["io"], "sockets");
    assert_eq!(run["variant"], serde_json::json!(["idle-groups=30", "mtu=1280"]));
}

#[test]
fn on_lo_the_library_injects_the_loss_itself() {
    require_hosts!();
    Host::isolated().unwrap().run(|| {
        for line in ["latency", "fanout --rate 500", "throughput --transport rum"] {
            assert_complete(&json_on(&Testbed::loopback(), line));
        }
        let lossy = json_on(&Testbed::loopback(), "fanout --rate 2000 --size 1400 --loss 10%");
        assert_complete(&lossy);
        assert!(number(&lossy["sender"]["repairs_per_lost_frame"]) > 0.3, "{lossy}");
    });
}
