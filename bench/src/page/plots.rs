//! The charts of a page, each as a section.

use super::chart::{COLOURS, Chart, Scale, Series};
use super::markup::section;
use crate::axis::{Axis, labels};
use crate::text::{percent, time};
use crate::{Latency, Report, Spread};

/// Points on a percentile curve for each further nine.
const POINTS_PER_DECADE: f64 = 40.0;
/// More lines than this over time hide each other.
const MAX_TIMELINES: usize = 4;

pub(super) type Named<'a> = (String, &'a Latency);

/// At most `most` of the items, evenly chosen, and a sentence that says so if some are left out.
fn some_of<T>(items: &[T], most: usize) -> (Vec<&T>, String) {
    if items.len() <= most {
        return (items.iter().collect(), String::new());
    }
    let chosen = (0..most).map(|index| &items[index * (items.len() - 1) / (most - 1)]);
    (chosen.collect(), format!(" {most} of {} are drawn.", items.len()))
}

fn clock_error<'a>(latencies: impl Iterator<Item = &'a Latency>) -> String {
    let error = latencies.filter_map(Latency::clock_error).max();
    error.map_or(String::new(), |error| format!(" Clock error: up to {}.", time(Some(error))))
}

/// A tick of a time axis, which is a round number.
fn round_time(nanos: f64) -> String {
    scaled(nanos, &[" ns", " µs", " ms", " s"])
}

fn round_number(number: f64) -> String {
    scaled(number, &["", "k", "M", "G"])
}

fn scaled(value: f64, units: &[&str; 4]) -> String {
    let thousands = (value.max(1.0).round() as u64).ilog(1_000).min(3);
    format!("{}{}", (value / 1e3_f64.powi(thousands as i32)) as f32, units[thousands as usize])
}

pub(super) fn percentiles(title: &str, latencies: &[Named]) -> String {
    let (chosen, omission) = some_of(latencies, COLOURS);
    let curve = |(name, latency): &&Named| {
        let histogram = latency.histogram();
        let one_ins = (0..).map(|step| 10f64.powf(f64::from(step) / POINTS_PER_DECADE));
        let supported = one_ins.take_while(|&one_in| one_in <= histogram.len() as f64);
        let point = |one_in: f64| (one_in, histogram.value_at_quantile(1.0 - 1.0 / one_in) as f64);
        Series { name: name.clone(), major: supported.map(point).collect(), minor: Vec::new() }
    };
    let most = chosen.iter().map(|(_, latency)| latency.histogram().len()).max().unwrap_or(0);
    let nines = (most.max(10) - 1).ilog10() as i32 + 1;
    let ticks = (0..=nines).map(|power| 10f64.powi(power)).collect();
    let x = Scale::marked(true, ticks, |one_in| {
        let decimals = (one_in.log10().round() as usize).saturating_sub(2);
        format!("{:.decimals$}%", 100.0 - 100.0 / one_in)
    });
    let error = clock_error(latencies.iter().map(|&(_, latency)| latency));
    let note = format!("Each curve ends where its samples do.{omission}{error}");
    section(title, &note, Chart::new(x, chosen.iter().map(curve).collect(), round_time))
}

pub(super) fn over_time(title: &str, latencies: &[Named]) -> String {
    let (chosen, omission) = some_of(latencies, MAX_TIMELINES);
    let course = |(name, latency): &&Named| {
        let moments = latency.timeline().moments();
        let (major, minor) = moments
            .map(|at| ((at.seconds * 1e9, at.max as f64), (at.seconds * 1e9, at.mean as f64)))
            .unzip();
        Series { name: name.clone(), major, minor }
    };
    let series: Vec<_> = chosen.iter().map(course).collect();
    let end =
        series.iter().filter_map(|each| each.major.last()).fold(1e6, |end, &(at, _)| at.max(end));
    let error = clock_error(latencies.iter().map(|&(_, latency)| latency));
    let note =
        format!("The longest (solid) and the mean (dashed) of each moment.{omission}{error}");
    section(title, &note, Chart::new(Scale::linear(end, round_time), series, round_time))
}

/// Latency or throughput against an axis, if some runs differ only in that. The runs are all of
/// one kind, and repeated ones give their median.
pub(super) fn against(subject: &str, axis: Axis, runs: &[&Report]) -> Option<String> {
    let mut groups: Vec<(String, Vec<&Report>)> = Vec::new();
    for (label, &run) in labels(runs, Some(axis)).into_iter().zip(runs) {
        match groups.iter_mut().find(|(known, _)| *known == label) {
            Some((_, group)) => group.push(run),
            None => groups.push((label, vec![run])),
        }
    }
    groups.retain(|(_, group)| axis.varies_in(group));
    let has_latency = groups.first()?.1[0].latency_ns.is_some();
    let (chosen, omission) = some_of(&groups, COLOURS);
    let line = |(name, group): &&(String, Vec<&Report>)| {
        let percentile = |one_in| {
            medians(axis, group, |run| run.latency_ns.as_ref()?.exceeded_by_one_in(one_in))
        };
        let major = if has_latency {
            percentile(100)
        } else {
            medians(axis, group, |run| Some(run.msgs_per_sec))
        };
        Series { name: name.clone(), major, minor: percentile(2) }
    };

    let values = chosen.iter().flat_map(|(_, group)| group).filter_map(|run| axis.of(run));
    let x = match axis {
        Axis::Loss => Scale::linear(values.fold(0.0, f64::max), percent),
        Axis::Rate => Scale::logarithmic(values, |rate| round_number(rate) + "/s"),
        Axis::Size => Scale::logarithmic(values, |size| scaled(size, &[" B", " kB", " MB", " GB"])),
        Axis::Receivers => Scale::logarithmic(values, round_number),
    };
    let (legend, show_y): (_, fn(f64) -> String) = match has_latency {
        true => ("p99 (solid) and p50 (dashed).", round_time),
        false => ("Messages a second.", round_number),
    };
    let error = clock_error(runs.iter().filter_map(|run| run.latency_ns.as_ref()));
    let chart = Chart::new(x, chosen.iter().map(line).collect(), show_y);
    Some(section(
        &format!("{subject} against {}", axis.name()),
        &format!("{legend}{omission}{error}"),
        chart,
    ))
}

fn medians(
    axis: Axis,
    runs: &[&Report],
    figure: impl Fn(&Report) -> Option<u64>,
) -> Vec<(f64, f64)> {
    let mut points: Vec<_> =
        runs.iter().filter_map(|run| Some((axis.of(run)?, figure(run)? as f64))).collect();
    points.sort_by(|one, other| one.0.total_cmp(&other.0));
    let median = |same: &[(f64, f64)]| {
        (same[0].0, Spread::of(same.iter().map(|point| point.1).collect()).median)
    };
    points.chunk_by(|one, next| one.0 == next.0).map(median).collect()
}
