//! `tickwire mqsc`.

use super::ManagerArgs;
use crate::report::{counted, say};
use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use tickwire::streamq::QueueManager;
use tickwire::streamq::mqsc::{MAX_SCRIPT, Outcome, Response, is_unfinished};

const NOT_ALL_APPLIED: u8 = 10;
const COULD_NOT_RUN: u8 = 20;

#[derive(Debug, clap::Args)]
#[command(after_help = "Exit status: 0 all applied; 10 a command failed or was not wholly \
    applied; 20 the script could not be run.")]
pub struct Mqsc {
    /// The script [default: standard input, with a prompt on a terminal]
    file: Option<PathBuf>,
    #[command(flatten)]
    manager: ManagerArgs,
}

/// How many commands had each outcome.
#[derive(Debug, Default)]
struct Totals {
    done: u64,
    partly: u64,
    not_applied: u64,
    failed: u64,
}

impl Mqsc {
    pub fn run(self) -> ExitCode {
        match self.run_commands() {
            Ok(Totals { done, partly, not_applied, failed }) => {
                let all = done + partly + not_applied + failed;
                let read = counted(all, "command");
                if done == all {
                    say(format_args!("{read} applied"));
                    return ExitCode::SUCCESS;
                }
                say(format_args!(
                    "{read}: {done} applied, {partly} partly applied, {not_applied} not applied, {failed} failed"
                ));
                NOT_ALL_APPLIED.into()
            }
            Err(error) => {
                say(format_args!("error: {error:#}"));
                COULD_NOT_RUN.into()
            }
        }
    }

    fn run_commands(&self) -> Result<Totals> {
        let read = |source: &mut dyn Read| {
            let mut script = Vec::new();
            source.take(MAX_SCRIPT as u64 + 1).read_to_end(&mut script).map(|_| script)
        };
        let script = match self.file.as_deref().filter(|path| path.as_os_str() != "-") {
            Some(path) => {
                let script = File::open(path).and_then(|mut file| read(&mut file));
                Some(script.with_context(|| format!("cannot read {}", path.display()))?)
            }
            None if io::stdin().is_terminal() => None,
            None => Some(read(&mut io::stdin()).context("cannot read standard input")?),
        };
        let manager = QueueManager::open_or_create(self.manager.directory()?)?;
        let mut totals = Totals::default();
        match script {
            Some(script) => totals.run(&manager, &script, 0).map(drop),
            None => totals.converse(&manager),
        }?;
        Ok(totals)
    }
}

impl Totals {
    /// Runs a script that follows `lines_before` others, and says whether it said END.
    fn run(&mut self, manager: &QueueManager, script: &[u8], lines_before: usize) -> Result<bool> {
        let report = manager.mqsc(script)?;
        let mut text = String::new();
        for response in report.responses {
            *match response.outcome {
                Outcome::Done(_) => &mut self.done,
                Outcome::Partly(..) => &mut self.partly,
                Outcome::NotApplied(_) => &mut self.not_applied,
                Outcome::Failed(_) => &mut self.failed,
            } += 1;
            text += &format!("{}\n", Response { line: lines_before + response.line, ..response });
        }
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(error).context("the script was run, but its responses could not be written")
            }
            _ => Ok(report.ended),
        }
    }

    fn converse(&mut self, manager: &QueueManager) -> Result<()> {
        say(format_args!("MQSC for {}. END or Ctrl-D leaves.", manager.directory().display()));
        let (mut command, mut lines_before) = (Vec::new(), 0);
        for line in 1.. {
            let _ = io::stderr().write_all(if command.is_empty() { b"mqsc> " } else { b"    > " });
            let is_last = io::stdin().lock().read_until(b'\n', &mut command)? == 0;
            if is_last || !is_unfinished(&String::from_utf8_lossy(&command)) {
                if self.run(manager, &command, lines_before)? || is_last {
                    break;
                }
                (command, lines_before) = (Vec::new(), line);
            }
        }
        Ok(())
    }
}
