//! `tickwire doctor`: what on this host stands in the way of low latency, or of any delivery.
//!
//! It changes no setting, attaches no program, and joins no topic or connection.

mod channel;
mod listen;
mod machine;
mod network;

use crate::report::{Printable, counted, print};
use anyhow::Result;
use serde::Serialize;
use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use tickwire::Channel;

#[derive(Debug, clap::Args)]
pub struct Doctor {
    /// Also say who is heard on this channel, and why data would not arrive
    #[arg(long, value_name = "CHANNEL")]
    via: Option<String>,
    #[arg(hide = true, conflicts_with = "via")]
    channel: Option<String>,
    /// How long to listen there
    #[arg(long, default_value = "3s", value_name = "TIME", value_parser = crate::stat::interval)]
    wait: Duration,
    /// Print the findings as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// Messages arrive, but could be faster, or might not in some setups.
    Advice,
    /// Messages do not arrive.
    Problem,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    finding: String,
    fix: Option<String>,
}

/// Makes the findings of the check that it names.
#[derive(Clone, Copy)]
struct Check(&'static str);

impl Check {
    fn ok(self, finding: impl Display) -> Finding {
        Finding { check: self.0, level: Level::Ok, finding: finding.to_string(), fix: None }
    }

    fn advice(self, finding: impl Display, fix: impl Display) -> Finding {
        Finding { level: Level::Advice, fix: Some(fix.to_string()), ..self.ok(finding) }
    }

    fn problem(self, finding: impl Display, fix: impl Display) -> Finding {
        Finding { level: Level::Problem, ..self.advice(finding, fix) }
    }
}

/// The directory that holds `proc` and `sys`.
#[derive(Clone, Copy)]
struct Root<'a>(&'a Path);

impl Root<'_> {
    /// Nothing if this kernel or this container has no such file.
    fn read(self, path: &str) -> Option<String> {
        Some(fs::read_to_string(self.0.join(path)).ok()?.trim().into())
    }

    /// A setting under `/proc/sys`.
    fn sysctl(self, path: &str) -> Option<u64> {
        self.read(&format!("proc/sys/{path}"))?.parse().ok()
    }
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let channel = self.via.or(self.channel).map(|text| text.parse::<Channel>()).transpose()?;
        let root = Root(Path::new("/"));
        let mut findings = network::check(root, channel.as_ref())?;
        findings.extend(machine::check(root)?);
        if let Some(channel) = &channel {
            findings.extend(channel::check(root, channel, self.wait)?);
        }
        let count = |level| findings.iter().filter(|it| it.level == level).count() as u64;
        let (problems, advice) = (count(Level::Problem), count(Level::Advice));
        if self.json {
            let report = serde_json::json!({"findings": findings, "problems": problems});
            print(format_args!("{report}\n"))?;
        } else {
            let lines = String::from_iter(findings.iter().map(Finding::lines));
            let (problems, advice) = (counted(problems, "problem"), counted(advice, "piece"));
            print(format_args!("{lines}\n{problems}, {advice} of advice\n"))?;
        }
        Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Finding {
    fn lines(&self) -> String {
        let style = console::Style::new();
        let level = match self.level {
            Level::Ok => style.green().apply_to("ok     "),
            Level::Advice => style.yellow().apply_to("advice "),
            Level::Problem => style.red().bold().apply_to("PROBLEM"),
        };
        let fix = |fix: &String| format!("{:25}fix: {}\n", "", Printable(fix.as_bytes()));
        let (finding, fix) = (Printable(self.finding.as_bytes()), self.fix.as_ref().map(fix));
        format!("{level} {:<16} {finding}\n{}", self.check, fix.unwrap_or_default())
    }
}

/// A word as it must be typed at a shell.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fixes that `check` gives on a host that has these files.
    pub(super) fn fixes(files: &[(&str, &str)], check: impl Fn(Root) -> Finding) -> Option<String> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        check(Root(root.path())).fix
    }
}
