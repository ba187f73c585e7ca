//! The host's own stalls: how late a thread that does nothing but watch the clock can be.

use std::fmt::{self, Display, Formatter};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::text::{count, time};
use crate::workload::join;
use crate::{Latency, LatencyKind, Machine, Testbed};

/// How often an imaginary message falls due.
const TICK: Duration = Duration::from_micros(10);
/// A longer gap between two readings of the clock is a stall.
const STALL: Duration = Duration::from_micros(1);

/// It has the fields that every result has, with ticks for messages.
#[derive(Serialize)]
pub(crate) struct Jitter {
    workload: &'static str,
    transport: &'static str,
    io: &'static str,
    #[serde(flatten)]
    pub(crate) machine: Machine,
    pub(crate) seconds: f64,
    sent: u64,
    received: u64,
    lost: u64,
    msgs_per_sec: u64,
    pub(crate) latency_ns: Latency,
    pub(crate) each_core: Vec<Core>,
}

#[derive(Serialize)]
pub(crate) struct Core {
    pub(crate) core: usize,
    stalls: u64,
    /// The fraction of the time that they took.
    stalled: f64,
    longest_stall_ns: u64,
    /// How late the ticks were seen.
    pub(crate) latency_ns: Latency,
}

impl Jitter {
    pub(crate) const COLUMNS: [&str; 7] =
        ["core", "stalls", "stalled", "longest", "p99", "p99.9", "p99.99"];

    /// Watches every core that the process may use, all at once.
    pub(crate) fn measure(duration: Duration, testbed: &Testbed) -> Result<Self> {
        let _bar = testbed.progress.begin("jitter".to_owned(), duration);
        let each_core = thread::scope(|scope| {
            let spawn = |&core| scope.spawn(move || Core::watch(core, duration));
            let watchers: Vec<_> = testbed.cores.iter().rev().map(spawn).collect();
            watchers.into_iter().map(join).collect::<Result<Vec<_>>>()
        })?;
        let latency_ns =
            each_core.iter().map(|core| core.latency_ns.clone()).reduce(Latency::merged);
        let latency_ns = latency_ns.context("cannot tell which cores this process may use")?;
        let (ticks, seconds) = (latency_ns.histogram().len(), duration.as_secs_f64());
        Ok(Self {
            workload: "jitter",
            transport: "none",
            io: "none",
            machine: testbed.machine.clone(),
            seconds,
            sent: ticks,
            received: ticks,
            lost: 0,
            msgs_per_sec: (ticks as f64 / seconds).round() as u64,
            latency_ns,
            each_core,
        })
    }
}

impl Core {
    fn watch(core: usize, duration: Duration) -> Result<Self> {
        let pinned = core_affinity::set_for_current(core_affinity::CoreId { id: core });
        ensure!(pinned, "cannot pin a thread to core {core}");
        let mut start = None;
        Ok(Self::read(core, duration, || start.get_or_insert_with(Instant::now).elapsed()))
    }

    fn read(core: usize, duration: Duration, mut clock: impl FnMut() -> Duration) -> Self {
        let mut latency_ns = Latency::over(LatencyKind::OneWay, duration);
        let (mut stalls, mut stalled, mut longest) = (0, Duration::ZERO, Duration::ZERO);
        let (mut before, mut due) = (clock(), Duration::ZERO);
        while due < duration {
            let now = clock();
            let gap = now - before;
            if gap > STALL {
                (stalls, stalled, longest) = (stalls + 1, stalled + gap, longest.max(gap));
            }
            // One tick for each reading, so that catching up is not itself taken for a stall.
            if due <= now {
                latency_ns.record_at(due, now - due);
                due += TICK;
            }
            before = now;
        }
        let stalled = stalled.div_duration_f64(before.max(duration));
        Self { core, stalls, stalled, longest_stall_ns: longest.as_nanos() as u64, latency_ns }
    }

    /// The cells under [`Jitter::COLUMNS`].
    pub(crate) fn cells(&self) -> [String; 7] {
        let late = |one_in| time(self.latency_ns.exceeded_by_one_in(one_in));
        [
            self.core.to_string(),
            count(self.stalls),
            format!("{:.3}%", self.stalled * 100.0),
            time(Some(self.longest_stall_ns)),
            late(100),
            late(1_000),
            late(10_000),
        ]
    }
}

impl Display for Jitter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "jitter: stalls above {STALL:?} of a spinning thread on each core")?;
        writeln!(f, "  machine     {}", self.machine)?;
        writeln!(f, "  lateness    {}", self.latency_ns)?;
        let heading = Self::COLUMNS.map(String::from);
        for cells in [heading].into_iter().chain(self.each_core.iter().map(Core::cells)) {
            cells.iter().try_for_each(|cell| write!(f, "{cell:>10}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_delays_every_tick_that_falls_in_it() {
        let (mut now, millis) = (Duration::ZERO, Duration::from_millis);
        let core = Core::read(0, millis(100), || {
            now += if now == millis(20) { millis(10) } else { Duration::from_nanos(100) };
            now
        });
        assert_eq!((core.stalls, core.longest_stall_ns, core.stalled), (1, 10_000_000, 0.1));
        let late = |one_in| core.latency_ns.exceeded_by_one_in(one_in).unwrap();
        assert!(late(2) <= 100 && (8_900_000..9_100_000).contains(&late(100)));
    }
}
