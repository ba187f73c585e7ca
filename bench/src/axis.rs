//! The quantities in which runs differ, and the names that tell runs apart.

use std::mem::discriminant;

use crate::text::{count, percent};
use crate::{Report, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Axis {
    Rate,
    Size,
    Receivers,
    Loss,
}

impl Axis {
    pub(crate) const ALL: [Self; 4] = [Self::Rate, Self::Size, Self::Receivers, Self::Loss];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Rate => "rate",
            Self::Size => "size",
            Self::Receivers => "receivers",
            Self::Loss => "loss",
        }
    }

    pub(crate) fn of(self, run: &Report) -> Option<f64> {
        match self {
            Self::Rate => run.workload.rate().map(|rate| rate as f64),
            Self::Size => Some(run.size as f64),
            Self::Receivers => Some(run.workload.receivers() as f64),
            Self::Loss => Some(run.setting.loss),
        }
    }

    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::Rate => format!("{}/s", count(value as u64)),
            Self::Size => format!("{} B", count(value as u64)),
            Self::Receivers => format!("1 to {value}"),
            Self::Loss => format!("{} loss", percent(value)),
        }
    }

    pub(crate) fn varies_in(self, runs: &[&Report]) -> bool {
        differ(runs.iter().filter_map(|run| self.of(run)))
    }
}

fn differ<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|other| other != first))
}

/// For each run, its contender and whatever sets it apart from the others, `except` for one axis.
pub(crate) fn labels(runs: &[&Report], except: Option<Axis>) -> Vec<String> {
    let axes = Axis::ALL.into_iter().filter(|&axis| Some(axis) != except && axis.varies_in(runs));
    let axes: Vec<_> = axes.collect();
    let workloads_differ = differ(runs.iter().map(|run| discriminant(&run.workload)));
    let offloads_differ = differ(runs.iter().filter_map(|run| run.setting.offload));
    let label = |run: &&Report| {
        let mut words = vec![run.contender()];
        words.extend(workloads_differ.then(|| family(run.workload).to_owned()));
        words.extend(axes.iter().filter_map(|axis| Some(axis.show(axis.of(run)?))));
        words.extend(
            (offloads_differ && run.setting.offload == Some(true)).then(|| "offload".to_owned()),
        );
        words.join(", ")
    };
    runs.iter().map(label).collect()
}

pub(crate) fn family(workload: Workload) -> &'static str {
    match workload {
        Workload::PingPong => "ping-pong",
        Workload::OpenLoop { .. } => "open loop",
        Workload::Throughput => "throughput",
        Workload::Fanout { .. } => "fan-out",
    }
}
