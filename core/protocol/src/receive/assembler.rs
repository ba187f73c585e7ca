//! The assembler: turns the bytes of frames, in order, back into whole messages.

use super::Labels;
use crate::wire::FrameHeader;
use crate::wire::record::{Prefix, Unreadable};
use std::ops::Range;

/// A whole message at the front of the assembler.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub sequence: u64,
    pub label: Option<u64>,
    start: usize,
    end: usize,
}

/// Keeps frames' payloads back to back, so a message is one slice however many frames it spanned.
#[derive(Debug)]
pub(super) struct Assembler {
    bytes: Vec<u8>,
    read: usize,
    /// The number of the message that starts at `read`.
    sequence: u64,
    /// The first message neither delivered, filtered out nor reported lost.
    wanted: u64,
    /// False at the start and after a break, until a frame in which a message starts.
    in_step: bool,
    /// The first message after the latest break.
    resumed_at: u64,
    /// False for a publisher in a failover group, whose messages the arbiter filters.
    filters: bool,
}

impl Assembler {
    pub fn new(wanted: u64, filters: bool) -> Self {
        let (bytes, sequence) = (Vec::new(), wanted);
        Self { bytes, read: 0, sequence, wanted, in_step: false, resumed_at: 0, filters }
    }

    pub fn wanted(&self) -> u64 {
        self.wanted
    }

    /// The message from which nothing has been missed; none, while out of step.
    pub fn intact_from(&self) -> u64 {
        if self.in_step { self.resumed_at } else { u64::MAX }
    }

    /// Appends the next frame.
    #[inline]
    pub fn push(&mut self, header: FrameHeader, mut payload: &[u8]) {
        if !self.in_step {
            payload = &payload[header.offset.into()..];
            self.sequence = header.sequence;
            self.resumed_at = header.sequence.max(self.wanted);
            self.in_step = !payload.is_empty();
        }
        // Moving no more than has been read keeps the cost for each byte constant.
        if self.read > 0 && self.read >= self.bytes.len() - self.read {
            self.bytes.drain(..self.read);
            self.read = 0;
        }
        self.bytes.extend_from_slice(payload);
    }

    /// The next frame will not follow the last, so the unfinished message is dropped.
    pub fn break_off(&mut self) {
        self.bytes.clear();
        self.read = 0;
        self.in_step = false;
    }

    /// After a break: no message before `sequence` will come.
    pub fn skip_to(&mut self, sequence: u64) {
        if !self.in_step {
            self.sequence = self.sequence.max(sequence);
        }
    }

    /// Messages that were passed over and have not been reported.
    #[inline]
    pub fn loss(&self) -> Option<Range<u64>> {
        (self.sequence > self.wanted).then_some(self.wanted..self.sequence)
    }

    pub fn accept_loss(&mut self, end: u64) {
        self.wanted = end;
    }

    /// The next message to deliver, if it is whole and no loss comes before it.
    #[inline]
    pub fn peek(&mut self, labels: &Labels) -> Option<Record> {
        while self.sequence <= self.wanted {
            let record = match self.front() {
                Ok(record) => record,
                Err(Unreadable::Incomplete) => break,
                Err(Unreadable::Corrupt) => {
                    self.break_off();
                    break;
                }
            };
            if record.sequence == self.wanted && (labels.selects(record.label) || !self.filters) {
                return Some(record);
            }
            self.consume(record);
        }
        None
    }

    #[inline]
    fn front(&self) -> Result<Record, Unreadable> {
        let (prefix, prefix_len) = Prefix::decode(&self.bytes[self.read..])?;
        let start = self.read + prefix_len;
        let end = start + prefix.message_len;
        if end > self.bytes.len() {
            return Err(Unreadable::Incomplete);
        }
        Ok(Record { sequence: self.sequence, label: prefix.label, start, end })
    }

    #[inline]
    pub fn consume(&mut self, record: Record) {
        self.read = record.end;
        self.sequence += 1;
        self.wanted = self.wanted.max(self.sequence);
    }

    /// Good until the next push, even once the record is consumed.
    #[inline]
    pub fn payload(&self, record: Record) -> &[u8] {
        &self.bytes[record.start..record.end]
    }

    /// Bytes that wait for the application. A message still arriving is not its fault.
    #[inline]
    pub fn backlog(&self) -> usize {
        match self.front() {
            Err(Unreadable::Incomplete) => 0,
            _ => self.bytes.len() - self.read,
        }
    }

    /// Gives back the memory of a source that is over, but for a short unfinished message, which a
    /// source that was only paused will complete.
    pub fn shrink(&mut self) {
        if self.bytes.len() - self.read > 16 << 10 {
            self.break_off();
        }
        self.bytes = self.bytes[self.read..].to_vec();
        self.read = 0;
    }
}
