//! The commands of a queue manager. docs/queues.md is their manual.

mod get;
mod mqsc;
mod put;
mod replay;
mod serve;
mod work;

use crate::report::say;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::process::ExitCode;
use tickwire::streamq::{Id, Queue, QueueManager, Select, Session};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Define, change and display queues in IBM MQ's script language
    Mqsc(mqsc::Mqsc),
    /// Put messages on a queue
    Put(put::Put),
    /// Write a queue's messages to standard output, and remove those that were written
    Get(get::Get),
    /// Write a queue's messages to standard output, and leave them there
    Browse(get::Browse),
    /// Copy or move messages from one queue to another, with their descriptors
    Replay(replay::Replay),
    /// Run a command for each message of a queue, and reply with its output and return code
    Work(work::Work),
    /// Carry the messages of remote queues to and from other queue managers
    Serve(serve::Serve),
    /// Manage the queue manager itself
    #[command(subcommand)]
    Qmgr(Manage),
}

#[derive(Debug, clap::Subcommand)]
pub enum Manage {
    /// Delete the queue manager, with all of its definitions and messages
    Delete {
        /// Confirm it
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        manager: ManagerArgs,
    },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Mqsc(command) => return Ok(command.run()),
            Self::Put(command) => command.run(),
            Self::Get(command) => command.run(),
            Self::Browse(command) => command.run(),
            Self::Replay(command) => command.run(),
            Self::Work(command) => return command.run(),
            Self::Serve(command) => command.run(),
            Self::Qmgr(Manage::Delete { yes, manager }) => delete(&manager, yes),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn delete(manager: &ManagerArgs, is_confirmed: bool) -> Result<()> {
    let manager = manager.open()?;
    let place = manager.directory().display().to_string();
    ensure!(
        is_confirmed,
        "this would delete every queue and message of the queue manager in {place}; add --yes to do so"
    );
    manager.delete()?;
    say(format_args!("deleted the queue manager in {place}"));
    Ok(())
}

/// Lets `--qmgr` stand before the command's name too.
pub fn leading_option() -> clap::Arg {
    clap::Arg::new("qmgr")
        .long("qmgr")
        .value_parser(clap::value_parser!(PathBuf))
        .global(true)
        .hide(true)
}

#[derive(Debug, clap::Args)]
pub struct ManagerArgs {
    /// The queue manager's directory [default: ~/.local/state/tickwire/qmgr]
    #[arg(long, env = "TICKWIRE_QMGR", value_name = "DIR")]
    qmgr: Option<PathBuf>,
}

impl ManagerArgs {
    pub fn directory(&self) -> Result<PathBuf> {
        Ok(self.qmgr.clone().map_or_else(QueueManager::default_directory, Ok)?)
    }

    fn open(&self) -> Result<QueueManager> {
        Ok(QueueManager::open(self.directory()?)?)
    }

    /// A model queue is refused, as the queue that it made would go away with the command.
    fn open_queue(&self, name: &str) -> Result<(Session, Queue)> {
        let mut session = self.open()?.session()?;
        let queue = session.open_existing(name)?;
        Ok((session, queue))
    }
}

#[derive(Debug, clap::Args)]
struct SelectArgs {
    /// Only messages with this correlation id: 48 hexadecimal digits, or text of up to 24 bytes
    #[arg(long, value_name = "ID")]
    correlation_id: Option<Id>,
    /// Only messages with this message id
    #[arg(long, value_name = "ID", conflicts_with = "correlation_id")]
    message_id: Option<Id>,
}

impl SelectArgs {
    fn select(&self) -> Select {
        let by_message_id = self.message_id.map(Select::MessageId);
        self.correlation_id.map(Select::CorrelationId).or(by_message_id).unwrap_or_default()
    }
}
