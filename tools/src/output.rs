//! Writing messages to standard output.

use crate::report::{Printable, Tally, counted, say};
use crate::stop::{self, TICK};
use anyhow::{Context, Result};
use rustix::event::PollFlags;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::Duration;

/// Messages gather until they fill this. A longer one is written from where it lies.
const BATCH_LEN: usize = 64 << 10;
/// What a pipe that polls as writable takes without blocking.
const PIPE_BUF: usize = 4096;

/// The options of every command that writes messages.
#[derive(Debug, clap::Args)]
pub struct OutputArgs {
    /// How messages are set apart
    #[arg(long, value_enum, default_value = "lines")]
    pub format: OutputFormat,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    /// Each message, then a newline
    Lines,
    /// A 4-byte little-endian length, then the message
    Framed,
}

/// Standard output, which knows how many messages have really been written to it.
#[derive(Debug)]
pub struct Output {
    file: File,
    format: OutputFormat,
    is_terminal: bool,
    batch: Vec<u8>,
    /// Where each message in the batch ends, and the length of its payload.
    ends: Vec<(usize, usize)>,
    wanted: u64,
    written: Tally,
    multiline: u64,
    is_closed: bool,
}

impl OutputArgs {
    pub fn open(&self) -> Result<Output> {
        let file = io::stdout().as_fd().try_clone_to_owned().context("cannot use the output")?;
        Ok(Output {
            is_terminal: file.is_terminal(),
            file: file.into(),
            format: self.format,
            batch: Vec::with_capacity(2 * BATCH_LEN),
            ends: Vec::new(),
            wanted: self.count.unwrap_or(u64::MAX),
            written: Tally::default(),
            multiline: 0,
            is_closed: false,
        })
    }
}

impl Output {
    /// False once `--count` is reached, or the output takes no more.
    #[inline]
    pub fn wants_more(&self) -> bool {
        self.wanted > 0 && !self.is_closed
    }

    /// Adds a message. It is sure to be out only once [`flush`](Self::flush) has returned true.
    #[inline]
    pub fn write(&mut self, message: &[u8]) -> Result<()> {
        self.wanted = self.wanted.saturating_sub(1);
        match self.format {
            OutputFormat::Lines => self.put_line(message)?,
            OutputFormat::Framed => {
                self.batch.extend((message.len() as u32).to_le_bytes());
                self.put(message)?;
            }
        }
        self.ends.push((self.batch.len(), message.len()));
        if self.batch.len() >= BATCH_LEN {
            self.flush()?;
        }
        Ok(())
    }

    #[inline]
    fn put_line(&mut self, message: &[u8]) -> Result<()> {
        if self.is_terminal {
            self.put_printable(message)?;
        } else {
            self.multiline += u64::from(memchr::memchr(b'\n', message).is_some());
            self.put(message)?;
        }
        self.batch.push(b'\n');
        Ok(())
    }

    /// Escaping multiplies the length, so a long message is escaped piece by piece.
    fn put_printable(&mut self, message: &[u8]) -> Result<()> {
        for piece in message.chunks(BATCH_LEN) {
            self.put(Printable(piece).to_string().as_bytes())?;
        }
        Ok(())
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() < BATCH_LEN {
            self.batch.extend_from_slice(bytes);
            return Ok(());
        }
        self.flush()?;
        self.write_out(bytes).1
    }

    /// Writes what has gathered. False if some of what was ever added is not out, because the
    /// reader has gone, or was not reading when a stop was requested.
    pub fn flush(&mut self) -> Result<bool> {
        let batch = std::mem::take(&mut self.batch);
        let (len, outcome) = self.write_out(&batch);
        // A closed output takes nothing, but a framed message that went around the batch ends at 0.
        let is_out = |&(end, _): &(usize, usize)| end <= len && (end > 0 || !self.is_closed);
        for (_, payload_len) in self.ends.drain(..).take_while(is_out) {
            self.written.messages += 1;
            self.written.bytes += payload_len as u64;
        }
        self.batch = batch;
        self.batch.clear();
        outcome.map(|()| !self.is_closed)
    }

    /// Returns how many bytes were taken, also when it fails.
    fn write_out(&mut self, bytes: &[u8]) -> (usize, Result<()>) {
        let mut len = 0;
        while len < bytes.len() && !self.is_closed {
            match self.write_some(&bytes[len..]) {
                Ok(taken) => len += taken,
                Err(error) if stop::is_transient(&error) => {}
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.note_hang_up(),
                Err(error) => {
                    self.is_closed = true;
                    return (len, Err(error).context("cannot write to standard output"));
                }
            }
        }
        (len, Ok(()))
    }

    /// A signal cuts a write short only once some of it is taken, so this waits for room first.
    fn write_some(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let has_room = stop::is_ready(&self.file, PollFlags::OUT, TICK)?;
        match (has_room, stop::is_requested()) {
            (true, false) => self.file.write(bytes),
            (true, true) => self.file.write(&bytes[..bytes.len().min(PIPE_BUF)]),
            (false, is_stopping) => {
                self.is_closed = is_stopping;
                Ok(0)
            }
        }
    }

    /// Notices that the reader has gone, although there is nothing to write.
    pub fn check_reader(&mut self) -> Result<()> {
        if stop::is_ready(&self.file, PollFlags::empty(), Duration::ZERO)? {
            self.note_hang_up();
        }
        Ok(())
    }

    fn note_hang_up(&mut self) {
        say("standard output was closed");
        self.is_closed = true;
    }

    /// The messages that are wholly out.
    pub fn written(&self) -> Tally {
        self.written
    }

    /// Says so if the lines that were written do not tell the messages apart.
    pub fn warn_of_newlines(&self) {
        if self.multiline > 0 {
            let messages = counted(self.multiline, "message");
            say(format_args!("{messages} held a newline: use --format framed to keep them apart"));
        }
    }
}
