//! The send log: frames as they go on the wire, kept for repairs and late joiners.

use crate::Time;
use crate::wire::record::{MAX_PREFIX_LEN, Prefix};
use crate::wire::{self, FRAME_HEADER_LEN, FrameHeader};
use std::collections::VecDeque;
use std::ops::Range;

use super::Origin;

/// What is remembered about a sealed frame.
#[derive(Debug)]
pub(super) struct Entry {
    pub sent_at: Time,
    /// [`Time::ZERO`] before any repair, and [`Time::NEVER`] while one is queued.
    pub repaired_at: Time,
    /// The receiver that the latest repair went to, unless it went to all.
    pub repaired_for: Option<std::num::NonZeroU64>,
    block: u32,
    start: u16,
    len: u16,
}

/// Frames lie back to back in blocks, so a run of them is one slice that the kernel can segment.
/// Blocks start small and are reused, so memory follows traffic and steady traffic allocates none.
#[derive(Debug)]
pub(super) struct SendLog {
    session: u64,
    stream: u32,
    frame_size: usize,
    /// The block being written, and the place in it.
    block: Box<[u8]>,
    cursor: usize,
    /// Bytes left in the open frame; 0 when none is open.
    room: usize,
    next_sequence: u64,
    full_blocks: VecDeque<Box<[u8]>>,
    first_block: u32,
    spare_blocks: Vec<Box<[u8]>>,
    entries: VecDeque<Entry>,
    oldest: u64,
    memory: usize,
    /// Its part of the session's history, and the block size that suits that part.
    pub counted: usize,
    pub longest_block: usize,
}

impl SendLog {
    pub fn new(session: u64, stream: u32, frame_size: usize, origin: Origin) -> Self {
        Self {
            session,
            stream,
            frame_size,
            block: Box::default(),
            cursor: 0,
            room: 0,
            next_sequence: origin.sequence,
            full_blocks: VecDeque::new(),
            first_block: 0,
            spare_blocks: Vec::new(),
            entries: VecDeque::new(),
            oldest: origin.frame,
            memory: 0,
            counted: 0,
            longest_block: usize::MAX,
        }
    }

    pub fn frame_size(&self) -> usize {
        self.frame_size
    }

    /// The sealed frames that are kept.
    #[inline]
    pub fn frames(&self) -> Range<u64> {
        self.oldest..self.oldest + self.entries.len() as u64
    }

    #[inline]
    pub fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    /// Bytes that the sealed frames and their entries take.
    pub fn memory(&self) -> usize {
        self.memory
    }

    #[inline]
    pub fn has_open_frame(&self) -> bool {
        self.room > 0
    }

    /// Whether `frame` lies in a block that is no longer written to.
    pub fn is_in_full_block(&self, frame: u64) -> bool {
        frame < self.frames().end && self.entry(frame).block != self.open_block()
    }

    /// Whether a message fits in the open frame and leaves it open.
    #[inline]
    pub fn fits(&self, prefix: Prefix) -> bool {
        prefix.encoded_len() + prefix.message_len < self.room
    }

    /// Whether a message would [fit](Self::fits) once a frame is open.
    pub fn fits_new_frame(&self, prefix: Prefix) -> bool {
        self.room == 0
            && FRAME_HEADER_LEN + prefix.encoded_len() + prefix.message_len < self.frame_size
    }

    /// The place for a message that fits. Nothing changes until [`Self::commit`].
    #[inline]
    pub fn claim(&mut self, prefix: Prefix) -> &mut [u8] {
        let start = self.cursor + prefix.encoded_len();
        &mut self.block[start..start + prefix.message_len]
    }

    #[inline]
    pub fn commit(&mut self, prefix: Prefix) {
        prefix.encode(&mut self.block[self.cursor..]);
        let len = prefix.encoded_len() + prefix.message_len;
        self.cursor += len;
        self.room -= len;
        self.next_sequence += 1;
    }

    /// Appends a message of any length, across as many frames as it takes.
    pub fn append(&mut self, prefix: Prefix, message: &[u8]) {
        if self.room == 0 {
            self.open_frame(0);
        }
        self.next_sequence += 1;
        let mut encoded = [0; MAX_PREFIX_LEN];
        prefix.encode(&mut encoded);
        self.write(&encoded[..prefix.encoded_len()], message.len());
        self.write(message, 0);
    }

    #[inline]
    fn write(&mut self, mut bytes: &[u8], bytes_after: usize) {
        while !bytes.is_empty() {
            if self.room == 0 {
                self.open_frame(bytes.len() + bytes_after);
            }
            let piece;
            (piece, bytes) = bytes.split_at(bytes.len().min(self.room));
            self.block[self.cursor..][..piece.len()].copy_from_slice(piece);
            self.cursor += piece.len();
            self.room -= piece.len();
            if self.room == 0 {
                self.seal_frame(self.frame_size);
            }
        }
    }

    /// Opens a frame whose first `continuation` bytes, or all of them, finish an earlier message.
    pub fn open_frame(&mut self, continuation: usize) {
        if self.block.len() - self.cursor < self.frame_size {
            self.start_block();
        }
        self.room = self.frame_size - FRAME_HEADER_LEN;
        let header = FrameHeader {
            number: self.frames().end,
            sequence: self.next_sequence,
            offset: continuation.min(self.room) as u16,
        };
        wire::write_frame_header(&mut self.block[self.cursor..], self.session, self.stream, header);
        self.cursor += FRAME_HEADER_LEN;
    }

    /// Closes the open frame short, so that it can be sent.
    pub fn seal(&mut self) {
        if self.room == 0 {
            return;
        }
        match self.frame_size - std::mem::take(&mut self.room) {
            // A claim opened this frame and was never committed.
            FRAME_HEADER_LEN => self.cursor -= FRAME_HEADER_LEN,
            len => self.seal_frame(len),
        }
    }

    fn seal_frame(&mut self, len: usize) {
        self.memory += len + size_of::<Entry>();
        self.entries.push_back(Entry {
            sent_at: Time::NEVER,
            repaired_at: Time::ZERO,
            repaired_for: None,
            block: self.open_block(),
            start: (self.cursor - len) as u16,
            len: len as u16,
        });
    }

    #[inline]
    fn open_block(&self) -> u32 {
        self.first_block.wrapping_add(self.full_blocks.len() as u32)
    }

    fn full_block_len(&self) -> usize {
        wire::frames_per_run(self.frame_size) * self.frame_size
    }

    fn start_block(&mut self) {
        let len = (4 * self.block.len()).min(self.longest_block.max(self.memory / 2));
        let len = len.clamp(2 * self.frame_size, self.full_block_len());
        let block = self.spare_blocks.pop().unwrap_or_else(|| vec![0; len].into());
        self.full_blocks.push_back(std::mem::replace(&mut self.block, block));
        self.cursor = 0;
    }

    pub fn entry(&self, frame: u64) -> &Entry {
        &self.entries[(frame - self.oldest) as usize]
    }

    pub fn entries_mut(&mut self, frames: Range<u64>) -> impl Iterator<Item = &mut Entry> {
        let index = |frame| (frame - self.oldest) as usize;
        self.entries.range_mut(index(frames.start)..index(frames.end))
    }

    /// The longest start of `frames` that can leave in one send, and how many frames that is.
    pub fn run(&self, frames: Range<u64>) -> (&[u8], u64) {
        let first = self.entry(frames.start);
        let (mut len, mut count) = (0, 0);
        for entry in frames.map(|frame| self.entry(frame)) {
            if entry.block != first.block {
                break;
            }
            len += usize::from(entry.len);
            count += 1;
            if usize::from(entry.len) < self.frame_size {
                break;
            }
        }
        (&self.bytes_from(first)[..len], count)
    }

    fn bytes_from(&self, entry: &Entry) -> &[u8] {
        let index = entry.block.wrapping_sub(self.first_block) as usize;
        &self.full_blocks.get(index).unwrap_or(&self.block)[entry.start.into()..]
    }

    /// The header that `frame` has, or will have if it is the next to be opened.
    pub fn header(&self, frame: u64) -> FrameHeader {
        if frame < self.frames().end {
            wire::read_frame_header(self.bytes_from(self.entry(frame)))
        } else if self.room > 0 {
            wire::read_frame_header(&self.block[self.cursor + self.room - self.frame_size..])
        } else {
            FrameHeader { number: frame, sequence: self.next_sequence, offset: 0 }
        }
    }

    /// The first message that does not lie whole in the frames before `frame`.
    pub fn first_incomplete_at(&self, frame: u64) -> u64 {
        let header = self.header(frame);
        header.sequence - u64::from(header.offset > 0)
    }

    /// The first frame sent at or after `time`. Unsent frames count as sent last.
    pub fn first_sent_since(&self, time: Time) -> u64 {
        self.oldest + self.entries.partition_point(|entry| entry.sent_at < time) as u64
    }

    /// The frame in which `sequence` starts, or the nearest sealed one.
    pub fn frame_of(&self, sequence: u64) -> u64 {
        let starts_by = |entry: &Entry| {
            let first = wire::read_frame_header(self.bytes_from(entry)).sequence;
            first <= sequence
        };
        self.oldest + self.entries.partition_point(starts_by).saturating_sub(1) as u64
    }

    /// Forgets frames before `frame`, oldest first, until at most `keep` bytes are left.
    pub fn release(&mut self, frame: u64, keep: usize) {
        while self.oldest < frame
            && self.memory > keep
            && let Some(entry) = self.entries.pop_front()
        {
            self.memory -= usize::from(entry.len) + size_of::<Entry>();
            self.oldest += 1;
        }
        let first_needed = self.entries.front().map_or(self.open_block(), |entry| entry.block);
        while self.first_block != first_needed
            && let Some(block) = self.full_blocks.pop_front()
        {
            self.first_block = self.first_block.wrapping_add(1);
            if block.len() == self.full_block_len() {
                self.spare_blocks.push(block);
            }
        }
    }

    /// Gives all memory back. Only the positions are left.
    pub fn clear(&mut self) {
        self.seal();
        let origin = Origin { frame: self.frames().end, sequence: self.next_sequence };
        *self = Self::new(self.session, self.stream, self.frame_size, origin);
    }
}
