//! Reading messages from a file or standard input.

mod decode;
mod reader;
mod schedule;

use crate::report::say;
use crate::stop::{self, TICK};
use anyhow::{Context, Result};
use decode::Decoder;
use reader::Reader;
use schedule::Schedule;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tickwire_capture::Step;

/// Reading the clock for every message would cost as much as sending it.
const MESSAGES_PER_CLOCK: u32 = 256;

/// The options of every command that reads messages.
#[derive(Debug, clap::Args)]
pub struct InputArgs {
    /// Read this file rather than standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// How the input sets messages apart
    #[arg(long, value_enum, default_value = "lines")]
    pub format: InputFormat,
    /// Send the whole input this many times
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU64,
    /// Send at most this many messages a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum InputFormat {
    /// Each line, without its line ending
    Lines,
    /// A 4-byte little-endian length, then the message
    Framed,
    /// Each UDP payload of a pcap or pcapng capture
    Pcap,
    /// Lines that `put` reads as JSON
    #[value(skip)]
    Json,
}

/// What an [`Input`] has to give.
#[derive(Debug)]
pub enum Next<'a> {
    Message(&'a [u8]),
    /// Comes about once a [`TICK`], busy or idle: the time to look for signals and news.
    Tick,
    End,
}

/// The messages that the input options describe, each when it is due.
#[derive(Debug)]
pub struct Input {
    name: String,
    reader: Reader,
    format: InputFormat,
    decoder: Decoder,
    /// Where the next message lies in the reader's buffer, once it has been found.
    found: Option<Range<usize>>,
    passes_left: u64,
    is_first_pass: bool,
    has_messages: bool,
    schedule: Option<Schedule>,
    next_tick: Instant,
    until_clock: u32,
}

impl InputArgs {
    /// Opens the input, and checks as much of its first message as has arrived.
    pub fn open(&self) -> Result<Input> {
        let path = self.input.as_deref().filter(|path| path.as_os_str() != "-");
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        let reader = Reader::open(path, self.repeat.get() > 1);
        let mut input = Input {
            reader: reader.with_context(|| format!("cannot read {name}"))?,
            name,
            format: self.format,
            decoder: Decoder::new(self.format),
            found: None,
            passes_left: self.repeat.get(),
            is_first_pass: true,
            has_messages: false,
            schedule: self.rate.map(Schedule::new),
            next_tick: Instant::now(),
            until_clock: 0,
        };
        input.look_ahead()?;
        Ok(input)
    }
}

impl Input {
    /// Waits for the next message, but no longer than a [`TICK`].
    #[inline]
    pub fn next(&mut self) -> Result<Next<'_>> {
        if self.is_tick_due() {
            return Ok(Next::Tick);
        }
        if self.found.is_none() {
            self.find(TICK)?;
        }
        let is_due = |_: &mut _| self.schedule.as_mut().is_none_or(Schedule::wait_for_turn);
        Ok(match self.found.take_if(is_due) {
            Some(place) => Next::Message(self.reader.bytes(place)),
            None if self.passes_left == 0 => Next::End,
            None => Next::Tick,
        })
    }

    /// Whether input is at hand that [`next`](Self::next) has not given out.
    pub fn has_more(&mut self) -> Result<bool> {
        self.look_ahead()?;
        let is_under_way = self.passes_left > 0 && !self.reader.unread().is_empty();
        Ok(self.found.is_some() || is_under_way || self.passes_left > 1)
    }

    /// Whether [`next`](Self::next) would not have to wait for a message.
    pub fn is_ready(&mut self) -> Result<bool> {
        self.look_ahead().map(|()| self.found.is_some() && self.schedule.is_none())
    }

    fn look_ahead(&mut self) -> Result<()> {
        if self.found.is_some() { Ok(()) } else { self.find(Duration::ZERO) }
    }

    #[inline]
    fn is_tick_due(&mut self) -> bool {
        if self.until_clock > 0 && self.schedule.is_none() {
            self.until_clock -= 1;
            return false;
        }
        self.until_clock = MESSAGES_PER_CLOCK;
        let now = Instant::now();
        let is_due = now >= self.next_tick;
        if is_due {
            self.next_tick = now + TICK;
        }
        is_due
    }

    /// Looks for the next message, until the input has been silent for `timeout`.
    #[inline]
    fn find(&mut self, timeout: Duration) -> Result<()> {
        self.search(timeout).with_context(|| format!("cannot read {}", self.name))
    }

    #[inline]
    fn search(&mut self, timeout: Duration) -> Result<()> {
        while self.passes_left > 0 {
            match self.decoder.step(self.reader.unread(), self.reader.is_at_end())? {
                Step::Message { payload, len } => {
                    let start = self.reader.consume(len);
                    self.found = Some(start + payload.start..start + payload.end);
                    self.has_messages = true;
                    break;
                }
                Step::Skip(len) => _ = self.reader.consume(len),
                Step::More if self.reader.is_at_end() => self.finish_pass()?,
                Step::More => {
                    self.until_clock = 0;
                    // Input that never holds a message must not keep a stop waiting.
                    let is_futile = stop::is_requested() && !timeout.is_zero();
                    if is_futile || !self.reader.fill(timeout)? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn finish_pass(&mut self) -> Result<()> {
        self.report_omissions();
        self.passes_left = if self.has_messages { self.passes_left - 1 } else { 0 };
        if self.passes_left > 0 {
            self.reader.rewind()?;
            self.decoder = Decoder::new(self.format);
        }
        Ok(())
    }

    /// Every pass leaves out the same, so only the first is reported.
    fn report_omissions(&mut self) {
        if std::mem::take(&mut self.is_first_pass) {
            for omission in self.decoder.omissions() {
                say(format_args!("{}: {omission}", self.name));
            }
        }
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.report_omissions();
    }
}
