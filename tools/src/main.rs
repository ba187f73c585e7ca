//! The `tickwire` command. docs/command.md is its manual.

mod input;
mod keygen;
mod messages;
mod output;
mod queue;
mod report;
mod stop;

use clap::Parser;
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
    #[command(flatten)]
    Queue(queue::Command),
    /// Make a key file, for the channel option key-file=
    Keygen(keygen::Keygen),
    Bench(tickwire_bench::Args),
}

fn main() -> ExitCode {
    // No thread may start before a command does: `bench` gets its test hosts only if it is alone.
    let outcome = match Command::parse() {
        Command::Pub(command) => command.run(),
        Command::Sub(command) => command.run(),
        Command::Send(command) => command.run(),
        Command::Recv(command) => command.run(),
        Command::Queue(command) => command.run(),
        Command::Keygen(command) => command.run(),
        Command::Bench(args) => tickwire_bench::run(&args),
    };
    outcome.unwrap_or_else(|error| report::failure(&error))
}
