//! `tickwire bench queue`: streaming queues between processes, beside crossbeam's queues between
//! threads and the shared-memory transport.

mod costs;
mod crossbeam;
mod peer;

use std::fmt::{self, Display, Formatter};

use anyhow::{Result, ensure};
use serde::Serialize;
use tickwire::streamq::{Error, QueueManager, Reason};

use self::costs::{DepthCosts, PutCosts};
pub(crate) use self::peer::serve;
use self::peer::{Flow, Peer};
use crate::{Contender, Latency, LatencyKind, Plan, Report, Spread, Testbed, Workload};

/// How many messages a batched put or get moves.
const BATCH: usize = 64;
/// How often each rival runs, in turn with the queues. Each run gets that share of the duration.
const ROUNDS: u32 = 7;
const DEPTHS: [u32; 2] = [5_000, 500_000];

const DEFINITIONS: &str = "
    DEFINE QLOCAL(COPY); DEFINE QLOCAL(STREAMED) STREAMQ(COPY) STRMQOS(MUSTDUP)
    DEFINE QLOCAL(PLAIN); DEFINE QLOCAL(DEEP) MAXDEPTH(999999999)
    DEFINE QLOCAL(PING); DEFINE QLOCAL(PONG); DEFINE QLOCAL(ORDERS); DEFINE QLOCAL(COUNTS)";

/// Our figures and a rival's, from runs made in turn.
#[derive(Debug, Serialize)]
pub(crate) struct Versus {
    ours: Spread,
    theirs: Spread,
    ratio: Spread,
}

impl Versus {
    pub(crate) fn of(pairs: &[[f64; 2]]) -> Self {
        let spread = |figure: fn(&[f64; 2]) -> f64| Spread::of(pairs.iter().map(figure).collect());
        Self {
            ours: spread(|pair| pair[0]),
            theirs: spread(|pair| pair[1]),
            ratio: spread(|pair| pair[0] / pair[1]),
        }
    }

    pub(crate) fn write(
        &self,
        f: &mut Formatter<'_>,
        names: [&str; 2],
        scale: f64,
        unit: &str,
    ) -> fmt::Result {
        for (name, figures) in names.into_iter().zip([self.ours, self.theirs]) {
            writeln!(f, "  {name:<58}{:>8.1} {unit}", figures.median / scale)?;
        }
        let Spread { median, min, max } = self.ratio;
        writeln!(f, "  {:<58}{median:>8.2} ({min:.2} to {max:.2})", "ratio")
    }
}

/// The batched runs' totals come first, so that whatever reads one run can read this too.
#[derive(Debug, Serialize)]
pub(crate) struct QueueReport {
    #[serde(flatten)]
    pub(crate) totals: Report,
    msgs_per_sec_against_crossbeam: Versus,
    round_trip_p50_ns_against_shm: Versus,
    #[serde(flatten)]
    put: PutCosts,
    by_depth: Vec<DepthCosts>,
}

pub(crate) fn check(plan: &Plan) -> Result<()> {
    let sizes = crossbeam::SIZES;
    ensure!(
        sizes.contains(&plan.size),
        "--size must be one of {sizes:?}, as crossbeam's queues need a fixed one"
    );
    Ok(())
}

/// `shm` is the shared-memory transport, and `plan` a ping-pong.
pub(crate) fn measure(plan: &Plan, shm: &dyn Contender, testbed: &Testbed) -> Result<QueueReport> {
    let directory = tempfile::Builder::new().prefix("tickwire-bench-").tempdir()?;
    let manager = QueueManager::open_or_create(directory.path())?;
    let mut peer = Peer::start(&manager, plan.size)?;

    let plan = Plan { duration: plan.duration / ROUNDS, ..plan.clone() };
    let (mut rates, mut round_trips) = (Vec::new(), Vec::new());
    let (mut total, mut latency) = (Flow::default(), Latency::new(LatencyKind::RoundTrip));
    let mut shm_run = None;
    for _ in 0..ROUNDS {
        let ours = on_core(0, || peer.stream(plan.duration))?;
        rates.push([ours.rate(), crossbeam::stream(plan.size, plan.duration)?.rate()]);
        total = total + ours;

        let ours = on_core(0, || peer.ping_pong(plan.duration))?;
        let theirs = shm_run.insert(shm.measure(&plan, testbed)?).latency_ns.as_ref();
        if let [Some(ours), Some(theirs)] =
            [Some(&ours), theirs].map(|run| run?.exceeded_by_one_in(2))
        {
            round_trips.push([ours as f64, theirs as f64]);
        }
        latency = latency.merged(ours);
    }
    ensure!(!round_trips.is_empty(), "--duration is too short for a round trip");
    let totals = Report {
        workload: Workload::Throughput,
        transport: "queue".into(),
        seconds: total.time.as_secs_f64(),
        sent: total.sent,
        received: total.received,
        lost: total.sent.saturating_sub(total.received),
        msgs_per_sec: total.rate().round() as u64,
        latency_ns: Some(latency),
        ..shm_run.expect("there is at least one round")
    };

    Ok(QueueReport {
        totals,
        msgs_per_sec_against_crossbeam: Versus::of(&rates),
        round_trip_p50_ns_against_shm: Versus::of(&round_trips),
        put: on_core(0, || costs::of_streaming(&manager, plan.size))?,
        by_depth: by_depth(&manager, plan.size)?,
    })
}

/// A small `/dev/shm` costs the deep row, and not the other results.
fn by_depth(manager: &QueueManager, size: usize) -> Result<Vec<DepthCosts>> {
    let mut rows = Vec::new();
    for depth in DEPTHS {
        match on_core(0, || costs::at_depth(manager, depth, size)) {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|why: &Error| why.reason() == Reason::NoSpace) =>
            {
                eprintln!("note: depth {depth} was not measured: {error}");
            }
            row => rows.push(row?),
        }
    }
    Ok(rows)
}

/// Runs `work` on a thread that is pinned to the `nth` core that this process may use, if any.
fn on_core<T: Send>(nth: usize, work: impl FnOnce() -> T + Send) -> T {
    let pinned = || {
        core_affinity::get_core_ids()
            .unwrap_or_default()
            .get(nth)
            .map(|&core| core_affinity::set_for_current(core));
        work()
    };
    std::thread::scope(|scope| scope.spawn(pinned).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Display for QueueReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { size, sent, lost, .. } = self.totals;
        writeln!(f, "queues, {size}-byte messages; medians of runs made in turn\n")?;
        writeln!(f, "each message into two queues and out of both ({sent} sent, {lost} lost)")?;
        let names = [
            &format!("MUSTDUP between processes, in batches of {BATCH}"),
            "two crossbeam ArrayQueues between threads",
        ];
        self.msgs_per_sec_against_crossbeam.write(f, names, 1e6, "M msg/s")?;
        writeln!(f, "round trip to a spinning getter, p50")?;
        let names = ["single puts and gets between processes", "the shared-memory transport"];
        self.round_trip_p50_ns_against_shm.write(f, names, 1.0, "ns")?;
        write!(f, "{}", self.put)?;
        costs::write_depths(f, &self.by_depth)
    }
}
