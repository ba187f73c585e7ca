//! `tickwire get` and `tickwire browse`.

use super::{ManagerArgs, SelectArgs};
use crate::output::{Output, OutputArgs, OutputFormat};
use crate::report::{Progress, counted, say};
use crate::stop::{self, TICK};
use anyhow::Result;
use std::time::{Duration, Instant};
use tickwire::streamq::{Message, Queue, Reason, Session};

/// The most messages that are written between two commits.
const BATCH: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Each message, then a newline
    Lines,
    /// A 4-byte little-endian length, then the message
    Framed,
    /// A message and its descriptor on each line, as put reads them
    Json,
}

#[derive(Debug, clap::Args)]
pub struct Browse {
    /// The queue, or an alias
    queue: String,
    /// How messages are set apart
    #[arg(long, value_enum, default_value = "lines")]
    format: Format,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    manager: ManagerArgs,
}

#[derive(Debug, clap::Args)]
pub struct Get {
    #[command(flatten)]
    reading: Browse,
    /// Go on until no message has come for this long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "0s")]
    wait: Duration,
}

impl Browse {
    pub fn run(self) -> Result<()> {
        self.read("browsed", |session, queue, output| {
            let mut messages = session.browse(queue, self.select.select())?;
            while output.wants_more() && !stop::is_requested() {
                let Some(message) = messages.next().transpose()? else { break };
                output.write(&self.encode(message))?;
            }
            output.flush().map(drop)
        })
    }

    fn encode(&self, message: Message) -> Vec<u8> {
        if self.format == Format::Json { message.into_json().into_bytes() } else { message.body }
    }

    /// Opens the queue and the output for `copy`, and then says how much was written.
    fn read(
        &self,
        verb: &str,
        copy: impl FnOnce(&mut Session, Queue, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let (mut session, queue) = self.manager.open_queue(&self.queue)?;
        let format =
            if self.format == Format::Framed { OutputFormat::Framed } else { OutputFormat::Lines };
        let mut output = OutputArgs { format, count: self.count }.open()?;
        stop::catch_signals()?;
        let outcome = copy(&mut session, queue, &mut output);
        output.warn_of_newlines();
        match output.written().messages {
            0 if outcome.is_ok() && output.wants_more() => {
                say(format_args!(
                    "{} has no such message (reason {})",
                    self.queue,
                    Reason::NoMessage as u16
                ));
            }
            count => say(format_args!("{verb} {} from {}", counted(count, "message"), self.queue)),
        }
        outcome
    }
}

impl Get {
    pub fn run(self) -> Result<()> {
        self.reading.read("got", |session, queue, output| {
            let (mut idle_since, mut progress) = (Instant::now(), Progress::new("got"));
            while output.wants_more() && !stop::is_requested() {
                let left = self.wait.saturating_sub(idle_since.elapsed());
                match self.get_batch(session, queue, output, left.min(TICK))? {
                    0 if left.is_zero() => break,
                    0 => output.check_reader()?,
                    _ => idle_since = Instant::now(),
                }
                progress.update(output.written());
            }
            Ok(())
        })
    }

    /// Commits exactly the messages that are wholly out, and returns how many it got.
    fn get_batch(
        &self,
        session: &mut Session,
        queue: Queue,
        output: &mut Output,
        wait: Duration,
    ) -> Result<usize> {
        let Browse { format, count, select, .. } = &self.reading;
        let before = output.written().messages;
        let most = count.map_or(BATCH, |count| BATCH.min(count - before)) as usize;
        let (mut unit, mut writing) = (session.begin(), Ok(()));
        let got = unit.get_batch(queue, select.select(), most, wait, |message| {
            if writing.is_ok() {
                writing = match format {
                    Format::Json => output.write(message.to_message().into_json().as_bytes()),
                    Format::Lines | Format::Framed => output.write(message.body()),
                };
            }
        })?;
        let flushing = output.flush();
        unit.put_back(got - (output.written().messages - before) as usize);
        unit.commit()?;
        writing.and(flushing).map(|_| got)
    }
}
