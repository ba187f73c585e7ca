//! Finding the messages in the input's bytes.

use super::InputFormat;
use anyhow::{Result, bail, ensure};
use tickwire::MAX_MESSAGE_LEN;
use tickwire_capture::{Capture, Step};

const LIMIT_MIB: usize = MAX_MESSAGE_LEN >> 20;
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

#[derive(Debug)]
pub enum Decoder {
    Lines(Lines),
    Frames(Frames),
    Capture(Capture),
}

impl Decoder {
    pub(super) fn new(format: InputFormat) -> Self {
        match format {
            InputFormat::Lines | InputFormat::Json => Self::Lines(Lines::default()),
            InputFormat::Framed => Self::Frames(Frames::default()),
            InputFormat::Pcap => Self::Capture(Capture::default()),
        }
    }

    /// Decodes the start of `bytes`. The caller passes over what the step covers.
    #[inline]
    pub fn step(&mut self, bytes: &[u8], is_at_end: bool) -> Result<Step> {
        match self {
            Self::Lines(lines) => lines.step(bytes, is_at_end),
            Self::Frames(frames) => frames.step(bytes, is_at_end),
            Self::Capture(capture) => capture.step(bytes, is_at_end),
        }
    }

    /// What the input held that did not become a message.
    pub fn omissions(&self) -> Vec<String> {
        match self {
            Self::Capture(capture) => capture.omissions(),
            Self::Lines(_) | Self::Frames(_) => Vec::new(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Lines {
    count: u64,
    /// How much of the line has no newline, so that a long one is searched only once.
    searched: usize,
}

impl Lines {
    #[inline]
    fn step(&mut self, bytes: &[u8], is_at_end: bool) -> Result<Step> {
        let start = if self.count == 0 { byte_order_mark_len(bytes)? } else { 0 };
        let newline = memchr::memchr(b'\n', &bytes[self.searched..]).map(|at| self.searched + at);
        let line = &bytes[start..newline.unwrap_or(bytes.len())];
        let text = line.strip_suffix(b"\r").unwrap_or(line);
        ensure!(
            text.len() <= MAX_MESSAGE_LEN,
            "line {} is longer than {LIMIT_MIB} MiB, the limit for a message: split it, or check \
             --format",
            self.count + 1
        );
        let len = match newline {
            Some(at) => at + 1,
            None if is_at_end && self.count == 0 && text.contains(&b'\r') => {
                bail!("its lines end in CR alone: convert them to LF, or use --format framed")
            }
            None if is_at_end && !line.is_empty() => bytes.len(),
            None => {
                self.searched = bytes.len();
                return Ok(Step::More);
            }
        };
        *self = Self { count: self.count + 1, searched: 0 };
        Ok(Step::Message { payload: start..start + text.len(), len })
    }
}

fn byte_order_mark_len(bytes: &[u8]) -> Result<usize> {
    if UTF16_MARKS.iter().any(|mark| bytes.starts_with(mark)) {
        bail!("it is UTF-16, which cannot be split into lines of bytes: save it as UTF-8");
    }
    Ok(if bytes.starts_with(UTF8_MARK) { UTF8_MARK.len() } else { 0 })
}

#[derive(Debug, Default)]
pub struct Frames {
    count: u64,
    offset: u64,
}

impl Frames {
    #[inline]
    fn step(&mut self, bytes: &[u8], is_at_end: bool) -> Result<Step> {
        let (number, offset) = (self.count + 1, self.offset);
        if let Some((prefix, rest)) = bytes.split_first_chunk() {
            let payload_len = u32::from_le_bytes(*prefix) as usize;
            ensure!(
                payload_len <= MAX_MESSAGE_LEN,
                "message {number}, at byte {offset}, gives its length as {payload_len} bytes, and \
                 the limit is {LIMIT_MIB} MiB: check that each length is 4 bytes, little-endian"
            );
            if payload_len <= rest.len() {
                let len = prefix.len() + payload_len;
                *self = Self { count: number, offset: offset + len as u64 };
                return Ok(Step::Message { payload: prefix.len()..len, len });
            }
        }
        ensure!(
            bytes.is_empty() || !is_at_end,
            "it ends in the middle of message {number}, which starts at byte {offset}"
        );
        Ok(Step::More)
    }
}
