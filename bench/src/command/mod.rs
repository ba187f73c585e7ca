//! `tickwire bench`.

mod args;
mod entrant;
mod queue;
mod tour;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

pub use self::args::Args;
use self::args::Command;
use crate::{Contender, Plan, Report, Testbed, Workload, compare};

const WRONG_USAGE: u8 = 2;
const LOST: u8 = 3;

/// The options contradict each other or are out of range.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Usage(anyhow::Error);

/// Runs `tickwire bench`, printing results to standard output.
///
/// The status is 2 for wrong usage, and 3 if a reliable transport lost, repeated or reordered a
/// message. Call this before the process starts any thread, or only root gets test hosts.
pub fn run(args: &Args) -> Result<ExitCode> {
    let testbed = Testbed::detect();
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
        let workload = match self.command {
            None => return tour::run(self, testbed, out),
            Some(Command::Latency { rate: None }) => Workload::PingPong,
            Some(Command::Latency { rate: Some(rate) }) => Workload::OpenLoop { rate },
            Some(Command::Queue { ref peer }) => {
                return queue::run(self, peer.as_deref(), testbed, out);
            }
            Some(Command::Throughput) => Workload::Throughput,
            Some(Command::Fanout { receivers, rate }) => Workload::Fanout { receivers, rate },
        };
        let plan = self.plan(workload);
        let contenders = self.contenders(&plan).map_err(Usage)?;
        if let [only] = &contenders[..] {
            let report = only.measure(&plan, testbed)?;
            self.print(&report, out)?;
            return Ok(vec![report]);
        }
        let contenders: Vec<_> = contenders.iter().map(Box::as_ref).collect();
        let comparison = compare(&contenders, &plan, testbed, self.pairs.into())?;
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
