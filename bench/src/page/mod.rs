//! Results as one self-contained HTML page, with no script.

mod chart;
mod markup;
mod plots;

use std::time::SystemTime;

use self::markup::{definitions, document, section, table};
use self::plots::Named;
use crate::axis::{Axis, family, labels};
use crate::jitter::{Core, Jitter};
use crate::text::{ABSENT, count, time};
use crate::{Latency, LatencyKind, Machine, Report};

/// `finding` is the headline, if the runs were made to answer a question.
pub(crate) fn of_runs(runs: &[&Report], finding: Option<&str>) -> String {
    let mut sections = Vec::new();
    for (subject, kind) in [
        ("Round trip", Some(LatencyKind::RoundTrip)),
        ("One-way latency", Some(LatencyKind::OneWay)),
        ("Throughput", None),
    ] {
        let is_of_kind = |run: &&Report| run.latency_ns.as_ref().map(Latency::kind) == kind;
        sections
            .extend(charts(subject, &runs.iter().copied().filter(is_of_kind).collect::<Vec<_>>()));
    }
    let names = labels(runs, None);
    sections.push(summary(runs, &names));
    let fan_outs = runs.iter().zip(&names).filter(|(run, _)| run.receivers.len() > 1);
    sections.extend(fan_outs.map(|(run, name)| receivers(run, name)));
    sections.push(section("Environment", "", definitions(&environment(runs))));
    document(&finding.map_or_else(|| title(runs), str::to_owned), &made(runs.len()), &sections)
}

pub(crate) fn of_jitter(jitter: &Jitter) -> String {
    let cores = jitter.each_core.iter();
    let latencies: Vec<_> =
        cores.clone().map(|each| (format!("core {}", each.core), &each.latency_ns)).collect();
    let sections = [
        plots::percentiles("Lateness by percentile", &latencies),
        plots::over_time("Lateness over time", &latencies),
        section("Cores", "", table(Jitter::COLUMNS, cores.map(Core::cells))),
        section(
            "Environment",
            "",
            definitions(&[("Machine".to_owned(), describe(&jitter.machine))]),
        ),
    ];
    document("The host's own stalls", &made(1), &sections)
}

fn title(runs: &[&Report]) -> String {
    match runs {
        [run] => format!("{}: {}, {}-byte messages", run.contender(), run.workload, run.size),
        _ => {
            let families = distinct(runs.iter().map(|run| family(run.workload)));
            let transports = distinct(runs.iter().map(|run| run.transport.as_str()));
            format!("{}: {}", transports.join(", "), families.join(", "))
        }
    }
}

fn made(runs: usize) -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    format!("{runs} {}, {now}", if runs == 1 { "run" } else { "runs" })
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

/// For runs of one kind. A lone fan-out gets a line for each receiver.
fn charts(subject: &str, runs: &[&Report]) -> Vec<String> {
    let latencies: Vec<Named> = match runs {
        [run] if run.receivers.len() > 1 => {
            (0..).map(|index| run.receiver_name(index)).zip(run.latencies()).collect()
        }
        _ => labels(runs, None)
            .into_iter()
            .zip(runs.iter().filter_map(|run| run.latency_ns.as_ref()))
            .collect(),
    };
    let mut sections: Vec<_> =
        Axis::ALL.into_iter().filter_map(|axis| plots::against(subject, axis, runs)).collect();
    if !latencies.is_empty() {
        sections.insert(0, plots::percentiles(&format!("{subject} by percentile"), &latencies));
    }
    if latencies.iter().any(|(_, latency)| latency.timeline().moments().next().is_some()) {
        sections.push(plots::over_time(&format!("{subject} over time"), &latencies));
    }
    sections
}

/// p50, p99, p99.9, the maximum and the clock error.
fn figures(latency: Option<&Latency>) -> [String; 5] {
    let percentile = |one_in| latency?.exceeded_by_one_in(one_in);
    let (max, error) = (latency.and_then(Latency::max), latency.and_then(Latency::clock_error));
    [percentile(2), percentile(100), percentile(1_000), max, error].map(time)
}

fn summary(runs: &[&Report], names: &[String]) -> String {
    let row = |(run, name): (&&Report, &String)| {
        let [p50, p99, p99_9, max, error] = figures(run.latency_ns.as_ref());
        let [sent, lost, invalid, rate] =
            [run.sent, run.lost, run.invalid, run.msgs_per_sec].map(count);
        [name.clone(), sent, lost, invalid, rate, p50, p99, p99_9, max, error]
    };
    let columns =
        ["", "sent", "lost", "invalid", "msg/s", "p50", "p99", "p99.9", "max", "clock error"];
    section("Runs", "", table(columns, runs.iter().zip(names).map(row)))
}

fn receivers(run: &Report, name: &str) -> String {
    let rows = run.receivers.iter().enumerate().map(|(index, each)| {
        let [p50, p99, p99_9, max, error] = figures(each.latency_ns.as_ref());
        let counts = each.counts.map(|counts| [counts.repairs, counts.nacks].map(count));
        let [repairs, nacks] = counts.unwrap_or_else(|| [ABSENT; 2].map(String::from));
        let [received, lost] = [each.received, each.lost].map(count);
        [run.receiver_name(index), received, lost, repairs, nacks, p50, p99, p99_9, max, error]
    });
    let columns =
        ["", "received", "lost", "repairs", "NACKs", "p50", "p99", "p99.9", "max", "clock error"];
    section("Receivers", name, table(columns, rows))
}

fn environment(runs: &[&Report]) -> Vec<(String, String)> {
    let facts = |term: &str, of: fn(&Report) -> Option<String>| -> Vec<_> {
        runs.iter().filter_map(|run| Some((term.to_owned(), of(run)?))).collect()
    };
    let responders = runs.iter().flat_map(|run| &run.setting.responders).map(|each| {
        (each.address.to_string(), format!("{}; back end {}", describe(&each.machine), each.io))
    });
    let all = [
        facts("Machine", |run| Some(describe(&run.setting.machine))),
        responders.collect(),
        facts("Messages", |run| Some(format!("{} bytes", run.size))),
        facts("Setting", |run| Some(run.setting.to_string())),
        facts("Back end", |run| {
            Some(format!("{}: {}", run.transport, run.io_reason.as_ref().unwrap_or(&run.io)))
        }),
    ];
    distinct(all.into_iter().flatten())
}

fn describe(machine: &Machine) -> String {
    format!("{}: {} cores, {machine}", machine.host, machine.cores)
}
