//! Frames that arrived ahead of a gap.

use crate::wire::FrameHeader;
use std::collections::VecDeque;

/// Sorted by frame number. Buffers are reused, so steady loss allocates nothing.
#[derive(Debug, Default)]
pub(super) struct HeldFrames {
    frames: VecDeque<(FrameHeader, Vec<u8>)>,
    spare: Vec<Vec<u8>>,
}

impl HeldFrames {
    #[inline]
    pub fn len(&self) -> u64 {
        self.frames.len() as u64
    }

    #[inline]
    pub fn first(&self) -> Option<u64> {
        self.frames.front().map(|(header, _)| header.number)
    }

    pub fn last(&self) -> Option<u64> {
        self.frames.back().map(|(header, _)| header.number)
    }

    /// Keeps a copy of a frame, unless there already is one.
    pub fn insert(&mut self, header: FrameHeader, payload: &[u8], frame_size: usize) -> bool {
        let number = header.number;
        let place = match self.last() {
            Some(last) if last >= number => {
                match self.frames.binary_search_by_key(&number, |(held, _)| held.number) {
                    Ok(_) => return false,
                    Err(place) => place,
                }
            }
            _ => self.frames.len(),
        };
        let mut buffer = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(frame_size));
        buffer.clear();
        buffer.extend_from_slice(payload);
        self.frames.insert(place, (header, buffer));
        true
    }

    /// Hands the first frame to `take`.
    pub fn pop(&mut self, take: impl FnOnce(FrameHeader, &[u8])) {
        if let Some((header, buffer)) = self.frames.pop_front() {
            take(header, &buffer);
            self.spare.push(buffer);
        }
    }
}
