//! Comparing two results that were saved as JSON.

use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Args, Missed, Usage};
use crate::text::{count, percent, printable, time};
use crate::{Machine, Spread};

/// As much of a run as a comparison needs.
#[derive(Deserialize)]
struct Run {
    workload: String,
    transport: String,
    io: String,
    #[serde(default)]
    variant: Vec<String>,
    rate: Option<u64>,
    size: Option<u64>,
    capture: Option<String>,
    #[serde(default)]
    receivers: Vec<Value>,
    #[serde(default)]
    loss: f64,
    offload: Option<bool>,
    lost: u64,
    msgs_per_sec: u64,
    latency_ns: Option<Percentiles>,
    #[serde(flatten)]
    machine: Option<Machine>,
    /// Of a tour, a sweep or the like, whose own fields repeat one of these.
    runs: Option<Vec<Run>>,
    /// The limit of a search for the highest rate, and what it found.
    max_p99_ns: Option<u64>,
    highest_rate: Option<u64>,
}

#[derive(Deserialize)]
struct Percentiles {
    p50: Option<u64>,
    p99: Option<u64>,
}

/// The runs of one file that measured the same thing.
struct Case {
    name: String,
    runs: Vec<Run>,
}

type Metric = fn(&Run) -> Option<u64>;

const RATE: &str = "msgs_per_sec";
const LOST: &str = "lost";
const METRICS: [(&str, Metric); 4] = [
    ("p50", |run| run.latency_ns.as_ref()?.p50),
    ("p99", |run| run.latency_ns.as_ref()?.p99),
    (RATE, |run| run.latency_ns.is_none().then_some(run.msgs_per_sec)),
    (LOST, |run| Some(run.lost)),
];

#[derive(Serialize)]
struct Differences {
    changes: Vec<Change>,
    /// Cases that only the earlier result has.
    missing: Vec<String>,
    /// Cases that only the later one has.
    new: Vec<String>,
    /// The earlier machine and the later, if they differ.
    machines: Option<[String; 2]>,
}

#[derive(Serialize)]
struct Change {
    case: String,
    metric: &'static str,
    before: u64,
    after: Option<u64>,
    is_beyond_threshold: bool,
}

pub(super) fn compare(
    args: &Args,
    paths: [&PathBuf; 2],
    threshold: Option<f64>,
    out: &mut impl Write,
) -> Result<()> {
    if threshold.is_some_and(|threshold| !(0.0..).contains(&threshold)) {
        bail!(Usage(anyhow::anyhow!("--threshold must be at least 0%")));
    }
    let [before, after] =
        paths.map(|path| read(path).with_context(|| format!("cannot read {}", path.display())));
    let differences = Differences::between(&before?, &after?, threshold)?;
    args.print(&differences, out)?;

    let Some(threshold) = threshold.map(percent) else { return Ok(()) };
    let worse = differences.changes.iter().filter(|change| change.is_beyond_threshold).count();
    ensure!(
        worse == 0,
        Missed(format!("{worse} of the figures got worse by more than {threshold}"))
    );
    ensure!(differences.missing.is_empty(), Missed("the later result lacks some runs".to_owned()));
    Ok(())
}

fn read(path: &Path) -> Result<Vec<Case>> {
    let mut whole: Run = serde_json::from_reader(BufReader::new(File::open(path)?))
        .context("it is not the output of `tickwire bench --json`")?;
    if whole.max_p99_ns.is_some() {
        whole = whole.into_capacity();
    }
    let mut cases: Vec<Case> = Vec::new();
    for run in whole.runs.take().unwrap_or_else(|| vec![whole]) {
        let name = run.name();
        match cases.iter_mut().find(|case| case.name == name) {
            Some(case) => case.runs.push(run),
            None => cases.push(Case { name, runs: vec![run] }),
        }
    }
    Ok(cases)
}

impl Run {
    /// Two searches try different rates, so only what they found can be compared.
    fn into_capacity(self) -> Self {
        let (workload, msgs_per_sec) = ("capacity".to_owned(), self.highest_rate.unwrap_or(0));
        Self { workload, msgs_per_sec, rate: None, latency_ns: None, lost: 0, runs: None, ..self }
    }

    fn name(&self) -> String {
        let contender = [&[self.transport.clone(), self.io.clone()], &self.variant[..]].concat();
        let words = [
            Some(self.workload.replace('_', "-")),
            Some(contender.join(" ")),
            self.rate.map(|rate| format!("{}/s", count(rate))),
            self.capture.clone().or(self.size.map(|size| format!("{size} B"))),
            (self.receivers.len() > 1).then(|| format!("1 to {}", self.receivers.len())),
            (self.loss > 0.0).then(|| format!("{} loss", percent(self.loss))),
            (self.offload == Some(true)).then(|| "offload".to_owned()),
        ];
        printable(&words.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl Case {
    fn median(&self, metric: Metric) -> Option<u64> {
        let figures = self.runs.iter().map(|run| Some(metric(run)? as f64));
        Some(Spread::of(figures.collect::<Option<_>>()?).median.round() as u64)
    }

    fn changes_to(&self, later: &Self, threshold: Option<f64>) -> Vec<Change> {
        let case = if self.name == later.name {
            self.name.clone()
        } else {
            format!("{} -> {}", self.name, later.name)
        };
        let change = |(name, metric)| {
            let (before, after) = (self.median(metric)?, later.median(metric));
            let is_beyond = |threshold: f64| match after {
                Some(after) if name == RATE => (after as f64) < before as f64 * (1.0 - threshold),
                Some(after) => after as f64 > before as f64 * (1.0 + threshold),
                None => true,
            };
            let is_beyond_threshold = threshold.is_some_and(is_beyond);
            Some(Change { case: case.clone(), metric: name, before, after, is_beyond_threshold })
        };
        METRICS.into_iter().filter_map(change).collect()
    }
}

impl Differences {
    fn between(before: &[Case], after: &[Case], threshold: Option<f64>) -> Result<Self> {
        // Two lone cases of one workload are a pair whatever else differs, such as the back end.
        let is_pair = |old: &Case, new: &Case| match (before, after) {
            ([_], [_]) => old.runs[0].workload == new.runs[0].workload,
            _ => old.name == new.name,
        };
        let (mut changes, mut missing) = (Vec::new(), Vec::new());
        for old in before {
            match after.iter().find(|new| is_pair(old, new)) {
                Some(new) => changes.extend(old.changes_to(new, threshold)),
                None => missing.push(old.name.clone()),
            }
        }
        ensure!(!changes.is_empty(), "the two results have no workload in common");
        let new = after.iter().filter(|new| !before.iter().any(|old| is_pair(old, new)));
        let machine = |cases: &[Case]| cases[0].runs[0].machine.as_ref().map(Machine::to_string);
        let machines = machine(before).zip(machine(after)).filter(|(old, new)| old != new);
        let new = new.map(|case| case.name.clone()).collect();
        Ok(Self { changes, missing, new, machines: machines.map(Into::into) })
    }
}

impl Display for Differences {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some([before, after]) = &self.machines {
            writeln!(f, "before: {before}\nafter:  {after}")?;
        }
        for changes in self.changes.chunk_by(|one, next| one.case == next.case) {
            writeln!(f, "{}", changes[0].case)?;
            changes.iter().try_for_each(|change| writeln!(f, "  {change}"))?;
        }
        self.missing.iter().try_for_each(|case| writeln!(f, "only before: {case}"))?;
        self.new.iter().try_for_each(|case| writeln!(f, "only after: {case}"))
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let show = |figure: Option<u64>| match figure {
            Some(figure) if [RATE, LOST].contains(&self.metric) => count(figure),
            _ => time(figure),
        };
        write!(
            f,
            "{:<12} {:>12} -> {:>12}",
            self.metric,
            show(Some(self.before)),
            show(self.after)
        )?;
        if let Some(after) = self.after.filter(|_| self.before > 0) {
            write!(f, " {:>+8.1}%", (after as f64 / self.before as f64 - 1.0) * 100.0)?;
        }
        f.write_str(if self.is_beyond_threshold { "  WORSE" } else { "" })
    }
}
