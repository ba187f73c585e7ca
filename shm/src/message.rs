//! How a message and its label are written into a record.

/// The tag of a record that is the message and nothing else.
const PLAIN: u8 = 0;
/// The tag of a record that has a label in front of the message.
const LABELLED: u8 = 1;

/// The tag and length of the record for a message.
#[inline]
pub(crate) fn record_for(label: Option<u64>, len: usize) -> (u8, usize) {
    if label.is_some() { (LABELLED, size_of::<u64>() + len) } else { (PLAIN, len) }
}

/// Writes the label, and returns the room for the message.
#[inline]
pub(crate) fn encode(label: Option<u64>, record: &mut [u8]) -> &mut [u8] {
    let Some(label) = label else { return record };
    let (front, payload) = record.split_at_mut(size_of::<u64>());
    front.copy_from_slice(&label.to_le_bytes());
    payload
}

/// A record's label and message.
#[inline]
pub(crate) fn decode(tag: u8, record: &[u8]) -> (Option<u64>, &[u8]) {
    match record.split_first_chunk() {
        Some((label, payload)) if tag == LABELLED => (Some(u64::from_le_bytes(*label)), payload),
        _ => (None, record),
    }
}
