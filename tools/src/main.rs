//! The `tickwire` command. docs/command.md is its manual.

mod console;
mod doctor;
mod http;
mod input;
mod keygen;
mod messages;
mod output;
mod play;
mod queue;
mod record;
mod report;
mod stat;
mod stop;
mod top;

use clap::{CommandFactory, Parser};
use std::io::Write;
use std::process::ExitCode;

/// Low-latency reliable messaging, with no daemon.
#[derive(Debug, Parser)]
#[command(name = "tickwire", version, after_help = report::STATUS_HELP)]
#[command(arg = queue::leading_option())]
enum Command {
    /// Publish messages on a topic
    Pub(messages::Publish),
    /// Subscribe to topics, and write their messages to standard output
    Sub(messages::Subscribe),
    /// Send messages to a listener's queue, and wait until it has processed them
    Send(messages::Send),
    /// Listen for a queue's messages, and write them to standard output
    Recv(messages::Receive),
    /// Store topics, with their sequence numbers, times and losses
    Record(record::Record),
    /// Write a recording to standard output, or publish it again
    Play(play::Play),
    #[command(flatten)]
    Queue(queue::Command),
    /// Make a key file, for the channel option key-file=
    Keygen(keygen::Keygen),
    Bench(tickwire_bench::Args),
    /// Write a shell's completion script to standard output
    Completions {
        shell: clap_complete::Shell,
    },
    /// Check this host's settings and, given a channel, say why data does not arrive
    Doctor(doctor::Doctor),
    /// Print the statistics of this user's processes, or export them for Prometheus
    Stat(stat::Stat),
    /// Show those statistics live
    Top(top::Top),
    /// Serve a web page for queues and live rates
    Console(console::Console),
}

fn main() -> ExitCode {
    // No thread may start before a command does: `bench` gets its test hosts only if it is alone.
    let outcome = match Command::parse() {
        Command::Pub(command) => command.run(),
        Command::Sub(command) => command.run(),
        Command::Send(command) => command.run(),
        Command::Recv(command) => command.run(),
        Command::Record(command) => command.run(),
        Command::Play(command) => command.run(),
        Command::Queue(command) => command.run(),
        Command::Keygen(command) => command.run(),
        Command::Bench(args) => tickwire_bench::run(&args),
        Command::Completions { shell } => write_completions(shell),
        Command::Doctor(command) => command.run(),
        Command::Stat(command) => command.run(),
        Command::Top(command) => command.run(),
        Command::Console(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| report::failure(&error))
}

fn write_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // Given standard output itself, the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "tickwire", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
