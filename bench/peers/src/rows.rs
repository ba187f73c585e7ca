//! The table: who runs against whom, on what work, and to what target.

use std::time::Duration;

use anyhow::{Result, ensure};
use tickwire_bench::Scheme::{Rmm, Rum, Shm};
use tickwire_bench::Workload::{OpenLoop, PingPong, Throughput};
use tickwire_bench::{Api, Contender, Plan, Scheme, Tickwire, Udp, Workload};

use crate::products::{Aeron, Iceoryx, ZeroMq};
use crate::target::Metric::{self, P50, P99, Rate};
use crate::target::Target::{self, AtLeast, AtMost, BelowMicros};

const LOSS: f64 = 0.01;
/// Each of Tickwire's network protocols, with its counterpart.
const NETWORKS: [(&str, Scheme, Aeron); 2] =
    [("rmm", Rmm, Aeron::Multicast), ("rum", Rum, Aeron::Unicast)];

/// One comparison.
pub struct Row {
    /// Words joined by hyphens, from the general to the particular.
    pub name: String,
    /// The work and its conditions.
    pub plan: Plan,
    /// Whose figures are divided by the rivals'.
    pub subject: Box<dyn Contender>,
    /// Each is held to the same targets, so meeting them all means matching the best rival.
    pub rivals: Vec<Box<dyn Contender>>,
    /// What to report. A metric without a target is there for context.
    pub checks: Vec<(Metric, Option<Target>)>,
}

impl Row {
    fn new(name: impl Into<String>, plan: Plan, subject: impl Contender + 'static) -> Self {
        let subject = Box::new(subject);
        Self { name: name.into(), plan, subject, rivals: Vec::new(), checks: Vec::new() }
    }

    fn against(mut self, rival: impl Contender + 'static) -> Self {
        self.rivals.push(Box::new(rival));
        self
    }

    fn wants(mut self, metric: Metric, target: Target) -> Self {
        self.checks.push((metric, Some(target)));
        self
    }

    fn shows(mut self, metric: Metric) -> Self {
        self.checks.push((metric, None));
        self
    }

    /// Whether `words` occur in the name, whole and in a run: `rtt`, `xdp` or `rtt-xdp-rmm`.
    fn answers_to(&self, words: &str) -> bool {
        format!("-{}-", self.name).contains(&format!("-{words}-"))
    }
}

/// What the command line sets for every row.
pub struct Table<'a> {
    /// The measured time of one run.
    pub duration: Duration,
    /// Channel options for Tickwire.
    pub options: &'a [String],
}

impl Table<'_> {
    /// The rows that answer to any of `names`, or all of them if there are no names.
    pub fn select(&self, names: &[String]) -> Result<Vec<Row>> {
        let groups = [Self::round_trips, Self::throughput, Self::loss, Self::memory, Self::context];
        let mut rows: Vec<_> = groups.iter().flat_map(|group| group(self)).collect();
        for name in names {
            let is_known = rows.iter().any(|row| row.answers_to(name));
            ensure!(is_known, "no row is called {name:?}; --list shows the names");
        }
        rows.retain(|row| names.is_empty() || names.iter().any(|name| row.answers_to(name)));
        Ok(rows)
    }

    fn round_trips(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (io, bound) in [("xdp", 0.5), ("sockets", 0.75), ("uring", 1.0)] {
            for (name, scheme, aeron) in NETWORKS {
                let name = format!("rtt-{io}-{name}");
                let row = Row::new(name, self.plan(PingPong), self.on(scheme, io));
                let row = row.against(aeron).wants(P50, AtMost(bound));
                rows.push(if io == "sockets" { row.wants(P99, AtMost(1.0)) } else { row });
            }
        }
        let crowded = |io| Tickwire { idle_groups: 64, ..self.on(Rmm, io) };
        let at_a_million = self.plan(OpenLoop { rate: 1_000_000 });
        rows.extend([
            Row::new("rtt-uring-64groups", self.plan(PingPong), crowded("uring"))
                .against(crowded("sockets"))
                .wants(P50, AtMost(1.0)),
            Row::new("oneway-1m", at_a_million, self.tickwire(Rmm))
                .against(Aeron::Multicast)
                .wants(P50, AtMost(1.0)),
        ]);
        rows
    }

    fn throughput(&self) -> Vec<Row> {
        let flat_out = || self.plan(Throughput);
        let mut rows = Vec::new();
        for (name, scheme, aeron) in NETWORKS {
            let row = |what: &str, plan, subject, bound| {
                let row = Row::new(format!("rate-{name}-{what}"), plan, subject);
                row.against(aeron).wants(Rate, AtLeast(bound))
            };
            let inline = || self.tickwire(scheme);
            rows.extend(
                [32, 120, 1024]
                    .map(|size| row(&size.to_string(), Plan { size, ..flat_out() }, inline(), 3.5)),
            );
            rows.extend([
                row("offload", Plan { offload: Some(true), ..flat_out() }, inline(), 10.0),
                row("background", flat_out(), Tickwire { api: Api::Background, ..inline() }, 2.0),
                Row::new(format!("rate-{name}-uring"), flat_out(), self.on(scheme, "uring"))
                    .against(self.on(scheme, "sockets"))
                    .wants(Rate, AtLeast(0.9)),
            ]);
        }
        rows
    }

    fn loss(&self) -> Vec<Row> {
        let lossy = |workload| Plan { loss: LOSS, ..self.plan(workload) };
        // A p99 needs many losses, and each stalls Aeron's ping-pong for 100 ms.
        let duration = self.duration.max(Duration::from_secs(1));
        let long = |workload| Plan { duration, ..lossy(workload) };
        let mut rows = Vec::new();
        for (name, scheme, aeron) in NETWORKS {
            let row = |what: &str, plan| {
                Row::new(format!("loss-{name}-{what}"), plan, self.tickwire(scheme)).against(aeron)
            };
            rows.extend([
                row("stream", lossy(Throughput)).wants(Rate, AtLeast(3.0)),
                row("100k", long(OpenLoop { rate: 100_000 })).wants(P99, AtMost(0.5)),
                row("pingpong", long(PingPong)).wants(P99, BelowMicros(500.0)),
            ]);
        }
        rows
    }

    fn memory(&self) -> Vec<Row> {
        let row = |name, workload| {
            Row::new(name, self.plan(workload), self.tickwire(Shm))
                .against(Aeron::Ipc)
                .against(Iceoryx)
        };
        vec![
            row("shm-pingpong", PingPong).wants(P50, AtMost(1.0)),
            row("shm-stream", Throughput).wants(Rate, AtLeast(2.0)),
        ]
    }

    /// Rows without targets. Aeron against bare UDP shows whether Aeron is in good form.
    fn context(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (work, workload, metric) in [("pingpong", PingPong, P50), ("stream", Throughput, Rate)]
        {
            let plan = || self.plan(workload);
            let zeromq = Row::new(format!("zeromq-{work}"), plan(), self.tickwire(Rmm));
            let floor = |medium, aeron, udp| {
                Row::new(format!("floor-{medium}-{work}"), plan(), aeron).against(udp).shows(metric)
            };
            rows.extend([
                zeromq.against(ZeroMq).shows(metric),
                floor("multicast", Aeron::Multicast, Udp::Multicast),
                floor("unicast", Aeron::Unicast, Udp::Unicast),
                Row::new(format!("ipc-{work}"), plan(), Aeron::Ipc).against(Iceoryx).shows(metric),
            ]);
        }
        rows
    }

    fn plan(&self, workload: Workload) -> Plan {
        Plan { duration: self.duration, ..Plan::new(workload) }
    }

    fn tickwire(&self, scheme: Scheme) -> Tickwire {
        Tickwire { options: self.options.to_vec(), ..Tickwire::new(scheme) }
    }

    fn on(&self, scheme: Scheme, io: &str) -> Tickwire {
        let mut tickwire = self.tickwire(scheme);
        tickwire.options.push(format!("io={io}"));
        tickwire
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(names: &[&str]) -> Result<Vec<String>> {
        let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
        let rows = Table { duration: Duration::from_secs(1), options: &[] }.select(&names)?;
        Ok(rows.into_iter().map(|row| row.name).collect())
    }

    #[test]
    fn each_full_name_selects_one_row() {
        for name in select(&[]).unwrap() {
            assert_eq!(select(&[&name]).unwrap(), [name]);
        }
    }

    #[test]
    fn names_match_by_whole_words() {
        assert_eq!(select(&["xdp", "1m"]).unwrap(), ["rtt-xdp-rmm", "rtt-xdp-rum", "oneway-1m"]);
        assert!(select(&["rtt", "xd"]).unwrap_err().to_string().contains("\"xd\""));
    }
}
