//! The input's bytes, in one buffer that holds the longest message.

use crate::stop;
use anyhow::{Context, Result};
use rustix::event::PollFlags;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;
use tickwire::MAX_MESSAGE_LEN;

const READ_LEN: usize = 128 << 10;
/// Decoders refuse what is longer than a message. Pages that are never reached cost nothing.
const CAPACITY: usize = MAX_MESSAGE_LEN + 4 * READ_LEN;
const SPOOLING: &str = "cannot keep a copy for --repeat in the temporary directory; use --input";

#[derive(Debug)]
pub struct Reader {
    file: File,
    /// Where in `file` the input starts.
    origin: u64,
    /// A copy of an input that must be read again and cannot seek.
    spool: Option<File>,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// Whether the buffer still starts with the input's first byte.
    holds_start: bool,
    is_at_end: bool,
}

impl Reader {
    /// Opens `path`, or else standard input.
    pub fn open(path: Option<&Path>, will_rewind: bool) -> Result<Self> {
        let mut file = match path {
            Some(path) => File::open(path)?,
            None => io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        let can_seek = file.metadata()?.is_file();
        let spool = (will_rewind && !can_seek).then(tempfile::tempfile);
        Ok(Self {
            origin: if can_seek { file.stream_position()? } else { 0 },
            file,
            spool: spool.transpose().context(SPOOLING)?,
            buffer: vec![0; CAPACITY],
            unread: 0..0,
            holds_start: true,
            is_at_end: false,
        })
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        self.bytes(self.unread.clone())
    }

    /// Whether nothing follows the unread bytes.
    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// Passes over `len` bytes, and returns where they lie until the next [`fill`](Self::fill).
    #[inline]
    pub fn consume(&mut self, len: usize) -> usize {
        self.unread.start += len;
        self.unread.start - len
    }

    #[inline]
    pub fn bytes(&self, place: Range<usize>) -> &[u8] {
        &self.buffer[place]
    }

    /// Reads some more. False if nothing came within `timeout`.
    pub fn fill(&mut self, timeout: Duration) -> Result<bool> {
        if !stop::is_ready(&self.file, PollFlags::IN, timeout)? {
            return Ok(false);
        }
        if self.unread.start >= READ_LEN {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            self.holds_start = false;
        }
        let space = &mut self.buffer[self.unread.end..][..READ_LEN];
        let len = match self.file.read(space) {
            Err(error) if stop::is_transient(&error) => return Ok(false),
            read => read?,
        };
        if let Some(spool) = &mut self.spool {
            spool.write_all(&space[..len]).context(SPOOLING)?;
        }
        self.unread.end += len;
        self.is_at_end = len == 0;
        Ok(true)
    }

    /// Goes from the end of the input back to its start.
    pub fn rewind(&mut self) -> Result<()> {
        self.unread.start = 0;
        if !self.holds_start {
            if let Some(spool) = self.spool.take() {
                self.file = spool;
            }
            self.file.seek(SeekFrom::Start(self.origin))?;
            (self.unread.end, self.holds_start, self.is_at_end) = (0, true, false);
        }
        Ok(())
    }
}
