//! Runs Tickwire's benchmarks in turn with other products, and holds the ratios to their targets.

mod products;
mod results;
mod rows;
mod target;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Parser;
use tickwire_bench::Testbed;

use crate::products::Aeron;
use crate::results::Line;
use crate::rows::Table;

/// Runs the same workloads on Tickwire, Aeron, ZeroMQ and iceoryx2, in turn, and prints the ratios
/// as a Markdown table. The status is 1 if a row fails or misses its target.
#[derive(Parser)]
struct Args {
    /// Rows to run, by name or by whole words of it, such as `rtt-xdp` or `shm` [default: all]
    rows: Vec<String>,
    /// Print the rows' names instead of running them
    #[arg(long)]
    list: bool,
    /// Runs of each contender in a row
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// The measured time of each run
    #[arg(long, default_value = "400ms", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Add a channel option to Tickwire's defaults
    #[arg(long = "option", value_name = "KEY=VALUE")]
    options: Vec<String>,
    /// Add to or override aeron.properties
    #[arg(long, value_name = "NAME=VALUE")]
    aeron: Vec<String>,
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let rows = Table { duration: args.duration, options: &args.options }.select(&args.rows)?;
    let mut out = io::stdout();
    if args.list {
        rows.iter().try_for_each(|row| writeln!(out, "{}", row.name))?;
        return Ok(ExitCode::SUCCESS);
    }

    Aeron::configure(&args.aeron)?;
    let testbed = Testbed::detect();
    if let Some(refusal) = testbed.refusal() {
        bail!("cannot make the network namespaces in which the products run: {refusal}");
    }
    let mut lines = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        eprintln!("[{}/{}] {}", index + 1, rows.len(), row.name);
        lines.extend(results::measure(row, &testbed, args.pairs.into()));
    }

    let (pairs, duration) = (args.pairs, humantime::format_duration(args.duration));
    writeln!(out, "Medians of {pairs} runs of {duration}, in turn.")?;
    args.aeron.iter().try_for_each(|setting| writeln!(out, "Aeron ran with {setting}."))?;
    writeln!(out, "\n{}", results::render(&lines))?;
    Ok(if lines.iter().all(Line::passes) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
