//! `tickwire replay`.

use super::{ManagerArgs, SelectArgs};
use crate::report::{counted, say};
use anyhow::{Context, Result};
use std::time::SystemTime;
use tickwire::streamq;

#[derive(Debug, clap::Args)]
pub struct Replay {
    /// The queue that has the messages
    from: String,
    /// The queue to put them on. If it streams into FROM, they are not streamed there again
    to: String,
    /// Remove each message from FROM, in one step with its put
    #[arg(long = "move", overrides_with = "copy")]
    remove: bool,
    /// Leave the messages in FROM, which is the default
    #[arg(long)]
    copy: bool,
    /// Only messages put at this time or later: UTC, as in 2027-01-31T09:30:00Z, or an age, as in 15m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Only messages put before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    manager: ManagerArgs,
}

fn parse_time(text: &str) -> Result<SystemTime> {
    // A time with no zone is refused, since its writer may well mean local time.
    let moment = humantime::parse_rfc3339(text).ok();
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    moment.or_else(ago).context("write UTC, as in 2027-01-31T09:30:00Z, or an age, as in 15m")
}

impl Replay {
    pub fn run(self) -> Result<()> {
        let (mut session, from) = self.manager.open_queue(&self.from)?;
        let to = session.open_existing(&self.to)?;
        let Self { remove, since, until, count, .. } = self;
        let replay = streamq::Replay { remove, since, until, count, select: self.select.select() };
        let messages = counted(session.replay(from, to, &replay)?, "message");
        let verb = if remove { "moved" } else { "copied" };
        say(format_args!("{verb} {messages} from {} to {}", self.from, self.to));
        Ok(())
    }
}
