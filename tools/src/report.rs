//! What a command tells its user: lines on standard error, and an exit status.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use tickwire::Counters;

pub const STATUS_HELP: &str = "Exit status: 0 all delivered; 1 failure; 2 wrong usage; \
    3 something was lost, a source vanished, or messages stayed unconfirmed.";

const WRONG_USAGE: u8 = 2;
const INCOMPLETE: u8 = 3;
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

/// Writes one line to standard error, as plain text whatever it holds.
pub fn say(line: impl Display) {
    let line = format!("{}\n", Printable(line.to_string().as_bytes()));
    // A closed standard error is no reason to stop delivering.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes a report to standard output. A reader that has had enough, such as `head`, is no failure.
pub fn print(text: impl Display) -> io::Result<()> {
    match io::stdout().write_all(text.to_string().as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// The status of a command that did not fail.
pub fn status(is_complete: bool) -> ExitCode {
    if is_complete { ExitCode::SUCCESS } else { INCOMPLETE.into() }
}

/// Says why a command failed, and returns its status.
pub fn failure(error: &anyhow::Error) -> ExitCode {
    say(format_args!("error: {error:#}"));
    let transport = match error.downcast_ref() {
        Some(tickwire::record::Error::Transport(cause)) => Some(cause),
        _ => error.downcast_ref(),
    };
    match transport {
        Some(tickwire::Error::Channel { .. } | tickwire::Error::Name(_)) => WRONG_USAGE.into(),
        _ => ExitCode::FAILURE,
    }
}

/// Says why encryption made an endpoint drop datagrams, if it did.
pub fn say_key_trouble(counters: &Counters) {
    for (count, reason) in [
        (counters.no_key, "encrypted, and this channel has no key-file"),
        (counters.not_encrypted, "not encrypted, and this channel has a key-file"),
        (counters.wrong_key, "encrypted with another key, or altered"),
        (counters.replayed, "duplicated on the way, or played back"),
    ] {
        if count > 0 {
            say(format_args!("dropped {}: {reason}", counted(count, "datagram")));
        }
    }
}

/// Shows bytes as text that cannot drive a terminal.
pub struct Printable<'a>(pub &'a [u8]);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character.is_control() && character != '\t' {
                    true => character.escape_default().fmt(f)?,
                    false => character.fmt(f)?,
                }
            }
            chunk.invalid().escape_ascii().fmt(f)?;
        }
        Ok(())
    }
}

/// A number and its noun, such as "1 message" or "2 messages".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// How many messages have passed, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, message: &[u8]) {
        self.messages += 1;
        self.bytes += message.len() as u64;
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", counted(self.messages, "message"), counted(self.bytes, "byte"))
    }
}

/// Says now and then how far a long run has come.
#[derive(Debug)]
pub struct Progress {
    verb: &'static str,
    said: Tally,
    said_at: Instant,
}

impl Progress {
    pub fn new(verb: &'static str) -> Self {
        Self { verb, said: Tally::default(), said_at: Instant::now() }
    }

    pub fn update(&mut self, tally: Tally) {
        if tally != self.said && self.said_at.elapsed() >= PROGRESS_EVERY {
            say(format_args!("so far: {} {tally}", self.verb));
            (self.said, self.said_at) = (tally, Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_stray_bytes_are_spelled_out() {
        let shown = Printable(b"\x1b[2J\r\n\xc2\x9b\xff\tcaf\xc3\xa9").to_string();
        assert_eq!(shown, "\\u{1b}[2J\\r\\n\\u{9b}\\xff\tcafé");
    }
}
