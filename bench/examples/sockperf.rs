//! Checks the floor against sockperf: runs the two ping-pongs in turn on like test hosts, and
//! prints their median round trips. It needs `sockperf`, `taskset` and two cores.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tickwire_bench::{Contender, Plan, Testbed, Udp, Workload};
use tickwire_hosts::Network;

const PAIRS: usize = 5;
/// Our 120-byte message, and the 8 bytes of the floor's framing.
const DATAGRAM: &str = "128";
const TOLERANCE: f64 = 0.1;

fn main() -> Result<()> {
    let testbed = Testbed::detect();
    let plan = Plan { duration: Duration::from_secs(1), ..Plan::new(Workload::PingPong) };
    let mut ratios = Vec::new();
    for _ in 0..PAIRS {
        let theirs = sockperf()?;
        let latency = Udp::Unicast.measure(&plan, &testbed)?.latency_ns;
        let ours =
            latency.and_then(|all| all.exceeded_by_one_in(2)).context("no echo came")? as f64 / 1e3;
        println!("udp {ours:.2} µs, sockperf {theirs:.2} µs, ratio {:.3}", ours / theirs);
        ratios.push(ours / theirs);
    }
    ratios.sort_by(f64::total_cmp);
    let median = ratios[PAIRS / 2];
    println!("median ratio {median:.3}");
    ensure!((median - 1.0).abs() <= TOLERANCE, "they differ by more than a tenth");
    Ok(())
}

/// Its median in microseconds, with both ends pinned and spinning as ours are.
fn sockperf() -> Result<f64> {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let [server_core, client_core] =
        cores.last_chunk().context("this needs two cores")?.map(|core| core.id.to_string());
    let network = Network::pair()?;
    let shared = ["--ip", &network[1].ipv4().to_string(), "--nonblocked"];

    let mut server = Command::new("taskset");
    server.args(["-c", &server_core, "sockperf", "server"]).args(shared).stdout(Stdio::null());
    let _server = network[1].spawn(&mut server)?;
    let client =
        ["-c", &client_core, "sockperf", "ping-pong", "--full-rtt", "-m", DATAGRAM, "-t", "1"];
    let output = network[0].execute("taskset", &[&client[..], &shared].concat())?;
    let median = output.lines().find_map(|line| line.split_once("percentile 50.000 ="));
    Ok(median.with_context(|| format!("sockperf gave no median:\n{output}"))?.1.trim().parse()?)
}
