//! `tickwire bench` on its own, which builds faster than the whole command when profiling.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: tickwire_bench::Args,
}

fn main() -> anyhow::Result<ExitCode> {
    tickwire_bench::run(&Command::parse().args)
}
