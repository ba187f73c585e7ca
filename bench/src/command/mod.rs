//! `tickwire bench`.

mod args;
mod capacity;
mod entrant;
mod outputs;
mod queue;
mod saved;
mod scope;
mod sweep;
mod tour;
mod values;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

pub use self::args::Args;
use self::args::Command;
use crate::jitter::Jitter;
use crate::progress::Progress;
use crate::remote::Responder;
use crate::{Contender, Plan, Report, Testbed, Workload, compare};

const WRONG_USAGE: u8 = 2;
const LOST: u8 = 3;
const MISSED: u8 = 4;

const DEFAULT_RATE: u64 = 10_000;
const DEFAULT_RECEIVERS: usize = 4;

/// The options contradict each other or are out of range.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Usage(anyhow::Error);

/// The measurement worked, and a figure is beyond the limit that the user set.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Missed(String);

/// Runs `tickwire bench`, printing results to standard output.
///
/// The status is 2 for wrong usage, 3 if a reliable transport lost, repeated or reordered a
/// message, and 4 if a figure is beyond its limit. Call this before the process starts any thread,
/// or only root gets test hosts.
pub fn run(args: &Args) -> Result<ExitCode> {
    let mut testbed = match args.needs_test_hosts() {
        true => Testbed::detect(),
        false => Testbed::with_responders(args.responders.clone()),
    };
    testbed.progress = Progress::shown();
    if let Some(capture) = &args.capture {
        capture.omissions().iter().for_each(|line| eprintln!("note: {}: {line}", capture.name()));
    }
    if let Some(refusal) = testbed.refusal() {
        eprintln!("note: using lo with TTL 0: {refusal}");
    }
    match args.run_on(&testbed, &mut io::stdout()) {
        Ok(runs) if runs.iter().any(Report::broke_promise) => Ok(LOST.into()),
        Ok(_) => Ok(ExitCode::SUCCESS),
        Err(error) if error.is::<Usage>() => {
            eprintln!("error: {error:#}");
            Ok(WRONG_USAGE.into())
        }
        Err(error) if error.is::<Missed>() => {
            eprintln!("missed: {error}");
            Ok(MISSED.into())
        }
        // As in `tickwire bench | head`.
        Err(error) if error.downcast_ref().is_some_and(is_hang_up) => Ok(ExitCode::SUCCESS),
        Err(error) => Err(error),
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

impl Args {
    /// Does what the options ask, prints to `out`, and returns every run that it made.
    pub fn run_on(&self, testbed: &Testbed, out: &mut impl Write) -> Result<Vec<Report>> {
        self.check_scope().map_err(Usage)?;
        self.prepare_files()?;
        let runs = match self.command {
            None => tour::run(self, testbed, out)?,
            Some(Command::Latency { .. } | Command::Throughput | Command::Fanout { .. }) => {
                let plan = self.plan(self.workload().map_err(Usage)?);
                match self.sweeps[..] {
                    [] => self.measure(&plan, testbed, out)?,
                    _ => sweep::run(self, &plan, testbed, out)?,
                }
            }
            Some(Command::Queue { ref peer }) => queue::run(self, peer.as_deref(), testbed, out)?,
            Some(Command::Capacity { receivers }) => {
                return capacity::run(self, receivers, testbed, out);
            }
            Some(Command::Jitter) => return self.jitter(testbed, out).map(|()| Vec::new()),
            Some(Command::Respond { listen, max_duration }) => {
                let options = self.entrant().channel_options();
                return Responder { testbed, max_duration, options }
                    .serve(listen)
                    .map(|()| Vec::new());
            }
            Some(Command::Compare { ref before, ref after, threshold }) => {
                return saved::compare(self, [before, after], threshold, out).map(|()| Vec::new());
            }
            Some(Command::Storage(ref storage)) => {
                let plan = self.plan(Workload::Throughput);
                plan.check().map_err(Usage)?;
                return self.print(&storage.measure(&plan)?, out).map(|()| Vec::new());
            }
        };
        self.write_runs(&runs, None)?;
        // A loss is the graver news, and has its own status.
        if !runs.iter().any(Report::broke_promise) {
            runs.iter().try_for_each(|run| self.judge(&run.contender(), run.latencies()))?;
        }
        Ok(runs)
    }

    fn workload(&self) -> Result<Workload> {
        let workload = match self.command {
            Some(Command::Latency { rate }) => {
                self.rate(rate)?.map_or(Workload::PingPong, |rate| Workload::OpenLoop { rate })
            }
            Some(Command::Fanout { receivers, rate }) => Workload::Fanout {
                receivers: receivers.unwrap_or(self.receivers_or(DEFAULT_RECEIVERS)),
                rate: self.rate(rate)?.unwrap_or(DEFAULT_RATE),
            },
            _ => Workload::Throughput,
        };
        ensure!(
            self.responders.len() <= 1 || matches!(workload, Workload::Fanout { .. }),
            "this workload takes one --responder; `fanout` takes several"
        );
        Ok(workload)
    }

    /// The rate that `--rate` or `--speed` asks for.
    fn rate(&self, given: Option<u64>) -> Result<Option<u64>> {
        let Some(speed) = self.speed else { return Ok(given) };
        ensure!(given.is_none(), "give --rate or --speed, not both");
        let capture = self.capture.as_ref().context("--speed needs --capture")?;
        let rate = capture.rate().context("the capture spans no time; use --rate")?;
        Ok(Some((rate * speed).round().max(1.0) as u64))
    }

    fn receivers_or(&self, default: usize) -> usize {
        if self.responders.is_empty() { default } else { self.responders.len() }
    }

    fn jitter(&self, testbed: &Testbed, out: &mut impl Write) -> Result<()> {
        let plan = self.plan(Workload::Throughput);
        plan.check().map_err(Usage)?;
        let jitter = Jitter::measure(plan.duration, testbed)?;
        self.print(&jitter, out)?;
        self.write_jitter(&jitter)?;
        self.judge("jitter", jitter.each_core.iter().map(|core| &core.latency_ns))
    }

    /// One run, or the runs of a comparison.
    fn measure(&self, plan: &Plan, testbed: &Testbed, out: &mut impl Write) -> Result<Vec<Report>> {
        let contenders = self.contenders(plan).map_err(Usage)?;
        if let [only] = &contenders[..] {
            let report = only.measure(plan, testbed)?;
            self.print(&report, out)?;
            return Ok(vec![report]);
        }
        let contenders: Vec<_> = contenders.iter().map(Box::as_ref).collect();
        testbed.progress.expect_runs(contenders.len() * usize::from(self.pairs));
        let comparison = compare(&contenders, plan, testbed, self.pairs.into())?;
        self.print(&comparison, out)?;
        Ok(comparison.runs.concat())
    }

    /// The subject, then its rivals.
    fn contenders(&self, plan: &Plan) -> Result<Vec<Box<dyn Contender>>> {
        plan.check()?;
        let subject = self.entrant();
        let rivals = self.against.iter().map(|words| subject.rival(words)?.contender(plan));
        [subject.contender(plan)].into_iter().chain(rivals).collect()
    }

    fn print(&self, result: &(impl Serialize + Display), out: &mut impl Write) -> Result<()> {
        if self.json { print_json(result, out) } else { Ok(write!(out, "{result}")?) }
    }
}

fn print_json(result: &impl Serialize, out: &mut impl Write) -> Result<()> {
    Ok(writeln!(out, "{}", serde_json::to_string(result)?)?)
}

/// The first run's fields come first, so that whatever reads one run can read this too.
#[derive(Serialize)]
struct Runs<'a> {
    #[serde(flatten)]
    first: Option<&'a Report>,
    runs: &'a [Report],
}
