//! One workload, run for every combination of some settings.

use std::io::Write;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use clap::ValueEnum;

use super::entrant::{Entrant, Io, Protocol};
use super::values::{parse_percent, parse_rate};
use super::{Args, Runs, Usage, print_json};
use crate::axis::{Axis, family};
use crate::{Contender, Plan, Report, Testbed, Workload};

const MAX_RUNS: usize = 1_000;

/// The values of one setting.
#[derive(Clone, Debug)]
pub(super) struct Sweep {
    name: String,
    changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Rate(u64),
    Size(usize),
    Receivers(usize),
    Loss(f64),
    Io(Io),
    Transport(Protocol),
}

impl FromStr for Sweep {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, values) =
            text.split_once('=').context("write WHAT=A,B, such as rate=10k,100k")?;
        let parse = |value: &str| {
            // Otherwise 10,000 would be a sweep of 10 and 0.
            ensure!(!value.starts_with("00"), "commas separate the values: write 10000 or 10k");
            Ok(match name {
                "rate" => Change::Rate(parse_rate(value)?),
                "size" => Change::Size(value.parse()?),
                "receivers" => Change::Receivers(value.parse()?),
                "loss" => Change::Loss(parse_percent(value)?),
                "io" => Change::Io(Io::from_str(value, true).map_err(|error| anyhow!(error))?),
                "transport" => Change::Transport(
                    Protocol::from_str(value, true).map_err(|error| anyhow!(error))?,
                ),
                _ => bail!("a sweep varies rate, size, receivers, loss, io or transport"),
            })
        };
        let changes = values.split(',').map(str::trim).map(parse).collect::<Result<_>>()?;
        Ok(Self { name: name.to_owned(), changes })
    }
}

impl Change {
    fn applied_to(self, (mut plan, mut entrant): (Plan, Entrant)) -> Result<(Plan, Entrant)> {
        match (self, &mut plan.workload) {
            (Self::Rate(_), Workload::Throughput) => bail!("throughput has no rate to sweep"),
            (Self::Rate(new), Workload::Fanout { rate, .. }) => *rate = new,
            (Self::Rate(rate), workload) => *workload = Workload::OpenLoop { rate },
            (Self::Receivers(new), Workload::Fanout { receivers, .. }) => *receivers = new,
            (Self::Receivers(_), _) => bail!("a sweep of receivers needs fanout"),
            (Self::Size(_), _) if plan.capture.is_some() => bail!("a capture has its own sizes"),
            (Self::Size(size), _) => plan.size = size,
            (Self::Loss(loss), _) => plan.loss = loss,
            (Self::Io(io), _) => entrant.io = Some(io),
            (Self::Transport(protocol), _) => entrant = entrant.on(protocol),
        }
        Ok((plan, entrant))
    }
}

pub(super) fn run(
    args: &Args,
    plan: &Plan,
    testbed: &Testbed,
    out: &mut impl Write,
) -> Result<Vec<Report>> {
    let points = points(args, plan).map_err(Usage)?;
    testbed.progress.expect_runs(points.len());
    let axes = Axis::ALL
        .into_iter()
        .filter(|axis| args.sweeps.iter().any(|sweep| sweep.name == axis.name()));
    let axes: Vec<_> = axes.collect();
    let mut runs: Vec<Report> = Vec::new();
    for (plan, contender) in &points {
        let run = match contender.measure(plan, testbed) {
            Ok(run) => run,
            Err(error) if runs.is_empty() => return Err(error),
            // The runs so far are worth keeping.
            Err(error) => {
                return print_all(args, &runs, out)
                    .and(args.write_runs(&runs, None))
                    .and(Err(error));
            }
        };
        if !args.json {
            print_row(&run, runs.last(), &axes, out)?;
        }
        runs.push(run);
    }
    print_all(args, &runs, out).map(|()| runs)
}

fn print_all(args: &Args, runs: &[Report], out: &mut impl Write) -> Result<()> {
    if args.json { print_json(&Runs { first: runs.first(), runs }, out) } else { Ok(()) }
}

/// The last sweep varies fastest.
fn points(args: &Args, plan: &Plan) -> Result<Vec<(Plan, Box<dyn Contender>)>> {
    let mut points = vec![(plan.clone(), args.entrant())];
    for (index, Sweep { name, changes }) in args.sweeps.iter().enumerate() {
        ensure!(
            args.sweeps[..index].iter().all(|other| other.name != *name),
            "{name} is swept twice"
        );
        ensure!(points.len() * changes.len() <= MAX_RUNS, "a sweep has at most {MAX_RUNS} runs");
        let varied = points
            .iter()
            .flat_map(|point| changes.iter().map(|change| change.applied_to(point.clone())));
        points = varied.collect::<Result<_>>()?;
    }
    let enter = |(plan, entrant): (Plan, Entrant)| {
        plan.check()?;
        entrant.contender(&plan).map(|contender| (plan, contender))
    };
    points.into_iter().map(enter).collect()
}

/// A run's line in a table, after a heading for whatever differs from the `previous` run's setting.
pub(super) fn print_row(
    run: &Report,
    previous: Option<&Report>,
    axes: &[Axis],
    out: &mut impl Write,
) -> Result<()> {
    let cells = |axes: &mut dyn Iterator<Item = &Axis>| -> Vec<_> {
        axes.filter_map(|axis| Some(axis.show(axis.of(run)?))).collect()
    };
    let conditions = |run: &Report| {
        let loss = if axes.contains(&Axis::Loss) { 0.0 } else { run.setting.loss };
        crate::Setting { loss, ..run.setting.clone() }.to_string()
    };
    if previous.is_none() {
        let fixed = cells(
            &mut [Axis::Rate, Axis::Size, Axis::Receivers]
                .iter()
                .filter(|axis| !axes.contains(axis)),
        );
        writeln!(out, "{}, {}\n({})", family(run.workload), fixed.join(", "), run.setting.machine)?;
    }
    if previous.map(conditions) != Some(conditions(run)) {
        writeln!(out, "({})", conditions(run))?;
    }
    cells(&mut axes.iter()).iter().try_for_each(|cell| write!(out, "{cell:>13}"))?;
    Ok(writeln!(out, "  {}", run.headline())?)
}
