//! Measures each binding in turn with native Rust, by reliable multicast between two test hosts.

mod native;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tickwire_bindings_check::{Dialect, Workshop};
use tickwire_hosts::Network;

/// Measures each binding in turn with native Rust, on messages of 120 bytes.
#[derive(Debug, Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Args {
    /// What to measure
    #[arg(default_values = ["round-trip", "throughput"])]
    workloads: Vec<Workload>,
    /// How often each language runs
    #[arg(long, default_value_t = 7)]
    rounds: u16,
    /// Let segmented sends cross the link whole
    #[arg(long)]
    offload: bool,
    #[command(subcommand)]
    end: Option<End>,
}

#[derive(Debug, Subcommand)]
enum End {
    #[command(hide = true)]
    Inline(native::Seat),
    #[command(hide = true)]
    Tokio(native::Seat),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Workload {
    RoundTrip,
    Throughput,
}

#[derive(Clone, Copy, Debug)]
enum Language {
    Rust,
    C,
    Java,
    Tokio,
}

struct Programs {
    this: PathBuf,
    c: PathBuf,
    workshop: Workshop,
}

impl Programs {
    fn build() -> Result<Self> {
        let this = std::env::current_exe()?;
        let workshop = Workshop::new(this.parent().context("no directory")?, "bindings-speed");
        workshop.install_c()?;
        workshop.build_java(&["check/java/Speed.java"])?;
        Ok(Self { c: workshop.compile("check/c/speed.c", Dialect::C)?, this, workshop })
    }

    fn end(&self, language: Language, role: &str, side: usize) -> Command {
        let (mut command, first) = match language {
            Language::Rust => (Command::new(&self.this), Some("inline")),
            Language::Tokio => (Command::new(&self.this), Some("tokio")),
            Language::C => (Command::new(&self.c), None),
            Language::Java => (self.workshop.java(), Some("Speed")),
        };
        let channel = |side| format!("rmm://239.1.1.{}:500{side}?iface=eth0", side + 1);
        command.args(first).args([role, &channel(side), &channel(1 - side), &side.to_string()]);
        command
    }

    /// Nanoseconds for a round trip, or messages a second.
    fn measure(&self, language: Language, workload: Workload, offload: bool) -> Result<f64> {
        let network = Network::pair()?;
        network.set_segmentation_offload(offload)?;
        let [reporting, serving] = match workload {
            Workload::RoundTrip => ["ping", "pong"],
            Workload::Throughput => ["drain", "flood"],
        };
        let _server = network[1].spawn(&mut self.end(language, serving, 1))?;
        let reporter = network[0].spawn(self.end(language, reporting, 0).stdout(Stdio::piped()))?;
        let output = reporter.wait_with_output()?;
        ensure!(output.status.success(), "{language:?} failed: {}", output.status);
        Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
    }
}

/// The median, with the extremes in brackets.
fn spread(figures: impl Iterator<Item = f64>) -> String {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    let last = figures.len() - 1;
    let median = figures[last / 2].midpoint(figures[last.div_ceil(2)]);
    format!("{median:.2} ({:.2} to {:.2})", figures[0], figures[last])
}

fn compare(programs: &Programs, workload: Workload, args: &Args) -> Result<()> {
    use Language::*;
    let (languages, unit, scale): (&[_], _, _) = match workload {
        Workload::RoundTrip => (&[C, Rust, Java], "µs", 1e3),
        Workload::Throughput => (&[C, Rust, Java, Tokio], "M msg/s", 1e6),
    };
    let mut runs = Vec::from_iter(languages.iter().map(|&language| (language, Vec::new())));
    let mut order = Vec::from_iter(0..runs.len());
    for _ in 0..args.rounds.max(1) {
        for &index in &order {
            let (language, figures) = &mut runs[index];
            figures.push(programs.measure(*language, workload, args.offload)? / scale);
        }
        order.reverse();
    }
    let (_, native) = runs.remove(1);
    println!("{workload:?}\n  Rust: {} {unit}", spread(native.iter().copied()));
    for (language, figures) in runs {
        let against = |how: fn(f64, f64) -> f64| {
            spread(figures.iter().zip(&native).map(|(&ours, &native)| how(ours, native)))
        };
        let (ratio, difference) = (against(|a, b| a / b), against(|a, b| a - b));
        println!("  {language:?}: ratio {ratio}, difference {difference} {unit}");
    }
    Ok(())
}

fn main() -> Result<()> {
    let args = Args::parse();
    match &args.end {
        Some(End::Inline(seat)) => native::inline(seat),
        Some(End::Tokio(seat)) => native::tokio(seat),
        None => {
            tickwire_hosts::gain_privileges()?;
            let programs = Programs::build()?;
            args.workloads.iter().try_for_each(|&workload| compare(&programs, workload, &args))
        }
    }
}
