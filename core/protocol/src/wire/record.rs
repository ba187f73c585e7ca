//! The prefix in front of each message in a stream.

use crate::MAX_MESSAGE_LEN;

/// First words from here up are markers, not lengths.
const FIRST_MARKER: u16 = 0xFF00;
const LABEL_FOLLOWS: u16 = 0xFFFE;
const LONG_LENGTH_FOLLOWS: u16 = 0xFFFF;

/// The longest prefix: a label, then a long length.
pub(crate) const MAX_PREFIX_LEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Prefix {
    pub label: Option<u64>,
    pub message_len: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Incomplete,
    Corrupt,
}

impl Prefix {
    #[inline]
    pub fn encoded_len(self) -> usize {
        let label = if self.label.is_some() { 10 } else { 0 };
        label + if self.message_len < FIRST_MARKER.into() { 2 } else { 6 }
    }

    /// Writes the prefix at the start of `out`.
    #[inline]
    pub fn encode(self, mut out: &mut [u8]) {
        if let Some(label) = self.label {
            out[..2].copy_from_slice(&LABEL_FOLLOWS.to_le_bytes());
            out[2..10].copy_from_slice(&label.to_le_bytes());
            out = &mut out[10..];
        }
        if self.message_len < FIRST_MARKER.into() {
            out[..2].copy_from_slice(&(self.message_len as u16).to_le_bytes());
        } else {
            out[..2].copy_from_slice(&LONG_LENGTH_FOLLOWS.to_le_bytes());
            out[2..6].copy_from_slice(&(self.message_len as u32).to_le_bytes());
        }
    }

    /// Reads the prefix at the start of `bytes`, and says how long it was.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Result<(Self, usize), Unreadable> {
        let mut rest = bytes;
        let mut word = u16::from_le_bytes(take(&mut rest)?);
        let mut label = None;
        if word == LABEL_FOLLOWS {
            label = Some(u64::from_le_bytes(take(&mut rest)?));
            word = u16::from_le_bytes(take(&mut rest)?);
        }
        let message_len = match word {
            ..FIRST_MARKER => word.into(),
            LONG_LENGTH_FOLLOWS => u32::from_le_bytes(take(&mut rest)?) as usize,
            _ => return Err(Unreadable::Corrupt),
        };
        if message_len > MAX_MESSAGE_LEN {
            return Err(Unreadable::Corrupt);
        }
        Ok((Self { label, message_len }, bytes.len() - rest.len()))
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Unreadable> {
    let (taken, rest) = bytes.split_first_chunk().ok_or(Unreadable::Incomplete)?;
    *bytes = rest;
    Ok(*taken)
}
