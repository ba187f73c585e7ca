//! The highest rate that holds a given p99.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::sweep::print_row;
use super::{Args, DEFAULT_RATE, Missed, Runs, Usage, print_json};
use crate::axis::Axis;
use crate::text::count;
use crate::workload::FellBehind;
use crate::{Plan, Report, Testbed, Workload};

/// The step until one rate has held and another has not.
const STRIDE: u64 = 4;
/// The search ends when those two are within one part in this many.
const PRECISION: u64 = 20;
/// A p99 needs 100 samples, and means little with so few.
const LEAST_SAMPLES: f64 = 200.0;

#[derive(Serialize)]
struct Capacity<'a> {
    highest_rate: Option<u64>,
    max_p99_ns: u64,
    /// A run that held the highest rate comes first.
    #[serde(flatten)]
    runs: Runs<'a>,
}

pub(super) fn run(
    args: &Args,
    receivers: Option<usize>,
    testbed: &Testbed,
    out: &mut impl Write,
) -> Result<Vec<Report>> {
    let limit = args.max_p99.context("say what must hold, as in --max-p99 50us").map_err(Usage)?;
    let plan_at = |rate| match receivers.unwrap_or(args.receivers_or(1)) {
        1 => args.plan(Workload::OpenLoop { rate }),
        receivers => args.plan(Workload::Fanout { receivers, rate }),
    };
    let plan = plan_at(DEFAULT_RATE);
    let contender = plan.check().and_then(|()| args.entrant().contender(&plan)).map_err(Usage)?;
    let lowest = ((LEAST_SAMPLES / plan.duration.as_secs_f64()).ceil() as u64).min(Plan::MAX_RATE);

    let mut runs = Vec::new();
    let mut trial = |rate| {
        let run = match contender.measure(&plan_at(rate), testbed) {
            Err(error) if error.is::<FellBehind>() => return Ok(false),
            outcome => outcome?,
        };
        if !args.json {
            print_row(&run, runs.last(), &[Axis::Rate], out)?;
        }
        let has_held = holds(&run, limit);
        runs.push(run);
        anyhow::Ok(has_held)
    };
    let highest_rate = search(lowest, |rate| best_of_three(|| trial(rate)))?;

    let finding = match highest_rate {
        Some(rate) => format!("The highest rate with p99 within {limit:?} is {}/s", count(rate)),
        None => format!("No rate from {}/s up keeps p99 within {limit:?}", count(lowest)),
    };
    if args.json {
        let best = runs.iter().find(|run| run.workload.rate() == highest_rate && holds(run, limit));
        let runs = Runs { first: best.or(runs.last()), runs: &runs };
        print_json(&Capacity { highest_rate, max_p99_ns: limit.as_nanos() as u64, runs }, out)?;
    } else if highest_rate.is_some() {
        writeln!(out, "{finding}")?;
    }
    runs.sort_by_key(|run| run.workload.rate());
    args.write_runs(&runs, Some(&finding))?;
    if highest_rate.is_none() && !runs.iter().any(Report::broke_promise) {
        bail!(Missed(finding));
    }
    Ok(runs)
}

/// A message that never came is later than any limit.
fn holds(run: &Report, limit: Duration) -> bool {
    run.lost + run.invalid == 0
        && run.latencies().all(|latency| latency.p99_at_most().is_some_and(|p99| p99 <= limit))
}

/// One stall of the machine, or one lucky run, must not turn the search.
fn best_of_three(mut trial: impl FnMut() -> Result<bool>) -> Result<bool> {
    let first = trial()?;
    if trial()? == first { Ok(first) } else { trial() }
}

fn search(lowest: u64, mut holds: impl FnMut(u64) -> Result<bool>) -> Result<Option<u64>> {
    let (mut held, mut failed) = (None, None);
    let mut rate = DEFAULT_RATE.max(lowest);
    loop {
        *(if holds(rate)? { &mut held } else { &mut failed }) = Some(rate);
        rate = match (held, failed) {
            (Some(low), Some(high)) if high - low > (low / PRECISION).max(1) => {
                (low * high).isqrt().max(low + 1)
            }
            (Some(low), None) if low < Plan::MAX_RATE => (low * STRIDE).min(Plan::MAX_RATE),
            (None, Some(high)) if high > lowest => (high / STRIDE).max(lowest),
            _ => return Ok(held),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_ends_just_below_the_limit_in_few_steps() {
        for limit in [1, 2, 3, 137, 9_999, 10_000, 654_321, Plan::MAX_RATE] {
            let mut steps = 0;
            let found = search(1, |rate| {
                steps += 1;
                Ok(rate <= limit)
            });
            let found = found.unwrap().unwrap();
            assert!(found <= limit && limit - found <= limit / PRECISION, "{found} for {limit}");
            assert!(steps <= 15);
        }
        assert_eq!(search(100, |rate| Ok(rate < 100)).unwrap(), None);
    }

    #[test]
    fn one_odd_trial_is_outvoted() {
        for (trials, verdict) in [([false, true, true], true), ([true, false, false], false)] {
            let mut trials = trials.into_iter();
            assert_eq!(best_of_three(|| Ok(trials.next().unwrap())).unwrap(), verdict);
        }
    }
}
