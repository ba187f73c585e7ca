//! A short look at everything, with the bare floor beside it.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::entrant::Protocol::{self, Rmm, Rum, Shm, Udp};
use super::{Args, DEFAULT_RATE as RATE, DEFAULT_RECEIVERS, Runs, Usage, print_json};
use crate::{Contender, Plan, Report, Testbed, Workload};

const RUN_TIME: Duration = Duration::from_secs(1);
const DEFAULT_LOSS: f64 = 0.01;

/// A plan, and those who run it.
type Stop = (Plan, Vec<Box<dyn Contender>>);

pub(super) fn run(args: &Args, testbed: &Testbed, out: &mut impl Write) -> Result<Vec<Report>> {
    let has_hosts = testbed.refusal().is_none() && testbed.responders.is_empty();
    let stops = itinerary(args, has_hosts).map_err(Usage)?;
    testbed.progress.expect_runs(stops.iter().map(|(_, contenders)| contenders.len()).sum());
    let mut runs = Vec::new();
    for (plan, contenders) in &stops {
        for (index, contender) in contenders.iter().enumerate() {
            let report = contender.measure(plan, testbed)?;
            if !args.json {
                print_run(&report, index == 0, out)?;
            }
            runs.push(report);
        }
    }
    if args.json {
        print_json(&Runs { first: runs.first(), runs: &runs }, out)?;
    }
    Ok(runs)
}

fn itinerary(args: &Args, has_hosts: bool) -> Result<Vec<Stop>> {
    ensure!(args.offload.is_none(), "the tour sets --offload itself; use it with a workload");
    let has_link = has_hosts && args.transport != Some(Shm);
    let can_lose = has_link || matches!(args.transport, None | Some(Rmm | Rum));
    let loss = args.loss.unwrap_or(if can_lose { DEFAULT_LOSS } else { 0.0 });
    let plan = |workload, loss, offload| {
        let duration = args.duration.unwrap_or(RUN_TIME);
        Plan { duration, loss, offload, ..args.plan(workload) }
    };
    let fanout = Workload::Fanout { receivers: args.receivers_or(DEFAULT_RECEIVERS), rate: RATE };
    // The last of each row says whether the stop is possible, and would not just repeat another.
    let stops: [(Plan, &[Protocol], bool); 6] = [
        (plan(Workload::PingPong, 0.0, None), &[Rmm, Rum, Udp, Shm], true),
        (plan(Workload::OpenLoop { rate: RATE }, 0.0, None), &[Rmm, Udp], true),
        (plan(Workload::Throughput, 0.0, None), &[Rmm, Rum, Udp, Shm], true),
        (plan(Workload::Throughput, 0.0, Some(true)), &[Rmm, Rum, Udp], has_link),
        (plan(Workload::PingPong, loss, None), &[Rmm, Rum], loss > 0.0),
        (plan(fanout, loss, None), &[Rmm], true),
    ];

    let entrant = args.entrant();
    let is_in_reach = |protocol: &&Protocol| **protocol != Shm || args.responders.is_empty();
    let mut itinerary = Vec::new();
    for (plan, protocols, _) in stops.into_iter().filter(|(.., is_wanted)| *is_wanted) {
        plan.check()?;
        let entrants = match args.transport {
            Some(_) => vec![entrant.clone()],
            None => {
                protocols.iter().filter(is_in_reach).map(|&protocol| entrant.on(protocol)).collect()
            }
        };
        let contenders =
            entrants.iter().map(|each| each.contender(&plan)).collect::<Result<_>>()?;
        itinerary.push((plan, contenders));
    }
    Ok(itinerary)
}

fn print_run(report: &Report, is_first: bool, out: &mut impl Write) -> Result<()> {
    if is_first {
        writeln!(
            out,
            "\n{}, {}-byte messages\n({})",
            report.workload, report.size, report.setting
        )?;
    }
    writeln!(out, "  {}", report.headline())?;
    if matches!(report.workload, Workload::Fanout { .. }) {
        let mut rows = String::new();
        report.write_receivers(&mut rows)?;
        write!(out, "{rows}")?;
    }
    Ok(())
}
