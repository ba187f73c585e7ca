//! Contenders run in turn. A machine's speed drifts, so only ratios of neighbouring runs are
//! worth quoting.

use anyhow::{Result, ensure};
use serde::{Serialize, Serializer};

use crate::{Contender, Plan, Report, Testbed};

/// The result of running one contender in turn with others.
#[derive(Debug)]
pub struct Comparison {
    /// For each contender, its runs in order. The first contender is the subject.
    pub runs: Vec<Vec<Report>>,
    /// The subject against each of the others, for each metric that every run could support.
    pub ratios: Vec<Ratio>,
}

/// One metric of the subject, against one other contender.
#[derive(Debug, Serialize)]
pub struct Ratio {
    /// The other contender.
    pub against: String,
    /// `p50`, `p99` or `msgs_per_sec`.
    pub metric: &'static str,
    /// The subject's figures.
    pub ours: Spread,
    /// The other's figures.
    pub theirs: Spread,
    /// Ours over theirs, pair by pair.
    pub ratio: Spread,
}

/// The middle and the extremes of some figures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    /// The middle figure, or the mean of the middle two.
    pub median: f64,
    /// The least.
    pub min: f64,
    /// The most.
    pub max: f64,
}

type Metric = fn(&Report) -> Option<u64>;

const METRICS: [(&str, Metric); 3] = [
    ("p50", |run| run.latency_ns.as_ref()?.exceeded_by_one_in(2)),
    ("p99", |run| run.latency_ns.as_ref()?.exceeded_by_one_in(100)),
    ("msgs_per_sec", |run| run.latency_ns.is_none().then_some(run.msgs_per_sec)),
];

/// Runs every contender `pairs` times, in turn, and compares the first with each of the others.
/// The order reverses each round, so that drift favours nobody.
pub fn compare(
    contenders: &[&dyn Contender],
    plan: &Plan,
    testbed: &Testbed,
    pairs: usize,
) -> Result<Comparison> {
    ensure!(contenders.len() >= 2 && pairs >= 1, "a comparison needs two contenders and a pair");
    let mut runs = vec![Vec::new(); contenders.len()];
    let mut order: Vec<_> = (0..contenders.len()).collect();
    for _ in 0..pairs {
        for &index in &order {
            runs[index].push(contenders[index].measure(plan, testbed)?);
        }
        order.reverse();
    }
    let ours = &runs[0];
    let ratios = runs[1..]
        .iter()
        .flat_map(|theirs| METRICS.iter().filter_map(|metric| Ratio::of(metric, ours, theirs)))
        .collect();
    Ok(Comparison { runs, ratios })
}

impl Comparison {
    /// The subject's middle run, by its main metric.
    pub fn typical(&self) -> &Report {
        let mut runs: Vec<_> = self.runs[0].iter().collect();
        runs.sort_by_key(|run| METRICS.iter().find_map(|(_, metric)| metric(run)));
        runs[runs.len() / 2]
    }
}

/// The typical run's fields come first, so that whatever reads one run can read this too.
impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            #[serde(flatten)]
            typical: &'a Report,
            ratios: &'a [Ratio],
            runs: Vec<&'a Report>,
        }
        let runs = self.runs.iter().flatten().collect();
        Fields { typical: self.typical(), ratios: &self.ratios, runs }.serialize(serializer)
    }
}

impl Ratio {
    fn of(
        &(name, metric): &(&'static str, Metric),
        ours: &[Report],
        theirs: &[Report],
    ) -> Option<Self> {
        let figures = |runs: &[Report]| -> Option<Vec<f64>> {
            runs.iter().map(|run| Some(metric(run)? as f64)).collect()
        };
        let against = theirs[0].contender();
        let (ours, theirs) = (figures(ours)?, figures(theirs)?);
        let ratio = Spread::of(ours.iter().zip(&theirs).map(|(our, their)| our / their).collect());
        Some(Self {
            against,
            metric: name,
            ours: Spread::of(ours),
            theirs: Spread::of(theirs),
            ratio,
        })
    }
}

impl Spread {
    pub(crate) fn of(mut figures: Vec<f64>) -> Self {
        figures.sort_by(f64::total_cmp);
        let last = figures.len() - 1;
        let median = figures[last / 2].midpoint(figures[last.div_ceil(2)]);
        Self { median, min: figures[0], max: figures[last] }
    }
}
