//! What `sub` and `recv` share: moving messages to the output, and knowing when to stop.

use crate::output::{Output, OutputArgs};
use crate::report::{self, Progress, counted, say};
use crate::stop::{self, TICK};
use anyhow::{Result, bail};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use tickwire::{Counters, Notice};

/// A busy stream still stops after this many bytes, to confirm them and to look for signals.
const BYTES_PER_TURN: usize = 1 << 20;
/// What an event counts for besides its payload, so that empty messages end a turn too.
const BYTES_PER_EVENT: usize = 16;

#[derive(Debug, clap::Args)]
pub struct ReceptionArgs {
    #[command(flatten)]
    output: OutputArgs,
    /// Wait for new sources when all have ended
    #[arg(long)]
    follow: bool,
    /// Fail if no source has appeared after this long, such as 30s [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

/// Where messages come from.
pub trait Inbox {
    /// Tells `reception` of the next event. False if none came within `timeout`.
    fn take(&mut self, timeout: Duration, reception: &mut Reception) -> Result<bool>;

    /// Hears that every message taken so far has been written out.
    fn confirm(&mut self) {}

    fn notice(&self) -> Option<Notice>;

    fn counters(&self) -> Counters;
}

/// The state of one run of `sub` or `recv`.
#[derive(Debug)]
pub struct Reception {
    output: Output,
    turn_bytes: usize,
    sources_up: u64,
    sources_ended: u64,
    sources_vanished: u64,
    lost: u64,
}

impl ReceptionArgs {
    /// Empties `inbox` into the output until it is time to stop, and sums up.
    pub fn run(&self, mut inbox: impl Inbox) -> Result<ExitCode> {
        let mut reception = Reception {
            output: self.output.open()?,
            turn_bytes: 0,
            sources_up: 0,
            sources_ended: 0,
            sources_vanished: 0,
            lost: 0,
        };
        let outcome = self.receive(&mut inbox, &mut reception);
        std::iter::from_fn(|| inbox.notice()).for_each(say);
        let status = match outcome {
            Ok(()) => report::status(reception.lost == 0 && reception.sources_vanished == 0),
            Err(error) => report::failure(&error),
        };
        report::say_key_trouble(&inbox.counters());
        reception.say_summary();
        Ok(status)
    }

    fn receive(&self, inbox: &mut impl Inbox, reception: &mut Reception) -> Result<()> {
        let (start, mut progress) = (Instant::now(), Progress::new("wrote"));
        let mut attended = start;
        while reception.output.wants_more() && !stop::is_requested() {
            let is_drained = reception.take_turn(inbox)?;
            let has_seen_any = reception.sources_ended + reception.sources_vanished > 0;
            if is_drained && reception.sources_up == 0 {
                match self.timeout {
                    _ if has_seen_any && !self.follow => break,
                    Some(timeout) if !has_seen_any && start.elapsed() >= timeout => bail!(
                        "no source appeared within {}: check the name, the channel and any key at both ends",
                        humantime::format_duration(timeout)
                    ),
                    _ => {}
                }
            }
            if attended.elapsed() >= TICK && reception.output.wants_more() {
                attended = Instant::now();
                std::iter::from_fn(|| inbox.notice()).for_each(say);
                progress.update(reception.output.written());
                reception.output.check_reader()?;
            }
        }
        Ok(())
    }
}

impl Reception {
    /// Writes out what has gathered, so a lone message goes at once. True if nothing more waits.
    fn take_turn(&mut self, inbox: &mut impl Inbox) -> Result<bool> {
        self.turn_bytes = 0;
        let mut has_more = inbox.take(TICK, self)?;
        while has_more && self.turn_bytes < BYTES_PER_TURN && self.output.wants_more() {
            self.turn_bytes += BYTES_PER_EVENT;
            has_more = inbox.take(Duration::ZERO, self)?;
        }
        if self.output.flush()? {
            inbox.confirm();
        }
        Ok(!has_more)
    }

    #[inline]
    pub fn write(&mut self, message: &[u8]) -> Result<()> {
        self.turn_bytes += message.len();
        self.output.write(message)
    }

    /// Says `event` after the messages that came before it, for whoever reads both streams.
    pub fn announce(&mut self, event: impl std::fmt::Display) -> Result<()> {
        self.output.flush()?;
        say(event);
        Ok(())
    }

    pub fn count_lost(&mut self, messages: u64) {
        self.lost += messages;
    }

    pub fn source_came(&mut self) {
        self.sources_up += 1;
    }

    pub fn source_was_none(&mut self) {
        self.sources_up -= 1;
    }

    pub fn source_went(&mut self, has_ended: bool) {
        self.sources_up -= 1;
        self.sources_ended += u64::from(has_ended);
        self.sources_vanished += u64::from(!has_ended);
    }

    fn say_summary(&self) {
        self.output.warn_of_newlines();
        let Self { sources_up, sources_ended, sources_vanished, lost, .. } = *self;
        say(format_args!(
            "wrote {} from {}: {lost} lost, {} vanished",
            self.output.written(),
            counted(sources_up + sources_ended + sources_vanished, "source"),
            counted(sources_vanished, "source"),
        ));
    }
}
