//! What follows the runs: the files that were asked for, and the verdict of `--max-p99`.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::{Args, Missed};
use crate::axis::labels;
use crate::jitter::Jitter;
use crate::text::time;
use crate::{Latency, Report, page};

/// A histogram's name, how many seconds it covers, and its samples.
type Entry<'a> = (String, f64, &'a Latency);

impl Args {
    /// Fails now, and not after a long run. What the files hold stays until there is a result.
    pub(super) fn prepare_files(&self) -> Result<()> {
        for path in self.report.iter().chain(&self.hdr_log) {
            File::options()
                .append(true)
                .create(true)
                .open(path)
                .with_context(|| cannot_write(path))?;
        }
        Ok(())
    }

    pub(super) fn write_runs(&self, runs: &[Report], finding: Option<&str>) -> Result<()> {
        let runs: Vec<_> = runs.iter().collect();
        let mut entries = Vec::new();
        for (run, label) in runs.iter().zip(labels(&runs, None)) {
            for (index, latency) in run.latencies().enumerate() {
                let name = match run.receivers.len() {
                    0 | 1 => label.clone(),
                    _ => format!("{label} {}", run.receiver_name(index)),
                };
                entries.push((name, run.seconds, latency));
            }
        }
        self.write(|| page::of_runs(&runs, finding), &entries)
    }

    pub(super) fn write_jitter(&self, jitter: &Jitter) -> Result<()> {
        let cores = jitter.each_core.iter();
        let entries =
            cores.map(|each| (format!("core {}", each.core), jitter.seconds, &each.latency_ns));
        self.write(|| page::of_jitter(jitter), &entries.collect::<Vec<_>>())
    }

    fn write(&self, page: impl FnOnce() -> String, entries: &[Entry]) -> Result<()> {
        if let Some(path) = &self.report {
            fs::write(path, page()).with_context(|| cannot_write(path))?;
        }
        if let Some(path) = &self.hdr_log {
            fs::write(path, hdr_log(entries)?).with_context(|| cannot_write(path))?;
        }
        Ok(())
    }

    pub(super) fn judge<'a>(
        &self,
        name: &str,
        latencies: impl Iterator<Item = &'a Latency>,
    ) -> Result<()> {
        let Some(limit) = self.max_p99 else { return Ok(()) };
        for latency in latencies {
            match latency.p99_at_most() {
                Some(p99) if p99 <= limit => {}
                Some(p99) => {
                    let basis =
                        if latency.clock_error().is_some() { " with the clock error" } else { "" };
                    let p99 = time(Some(p99.as_nanos() as u64));
                    bail!(Missed(format!("{name}: p99 is {p99}{basis}, above {limit:?}")));
                }
                None => bail!(Missed(format!("{name}: p99 needs 100 samples; run for longer"))),
            }
        }
        Ok(())
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// One tagged interval for each entry.
fn hdr_log(entries: &[Entry]) -> Result<Vec<u8>> {
    let (mut bytes, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment(
            "Tickwire latencies in nanoseconds; the maximum of each line is in milliseconds",
        )
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut bytes, &mut serializer)?;
    for (name, seconds, latency) in entries {
        let tag = name.replace(',', "").replace(char::is_whitespace, "_");
        if let Some(error) = latency.clock_error() {
            log.write_comment(&format!("{tag} has a clock error of up to {error} ns"))?;
        }
        let length = Duration::from_secs_f64(*seconds);
        log.write_histogram(latency.histogram(), Duration::ZERO, length, Tag::new(&tag))?;
    }
    Ok(bytes)
}
