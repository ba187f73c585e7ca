//! Writing a message in place, in the send log.

use crate::{Result, Station};
use tickwire_protocol::{Sender, StreamId};

/// The place for one message. Fill all of it, since it may hold bytes of earlier messages, then
/// [`commit`](Self::commit). Dropping it sends nothing.
#[derive(Debug)]
#[must_use = "nothing is sent until the claim is committed"]
pub struct Claim<'a> {
    station: &'a mut Station,
    sender: &'a mut Sender,
    stream: StreamId,
    label: Option<u64>,
    len: usize,
}

impl<'a> Claim<'a> {
    /// For endpoints: claims `len` bytes in one of `sender`'s streams.
    #[doc(hidden)]
    #[inline]
    pub fn new(
        station: &'a mut Station,
        sender: &'a mut Sender,
        stream: StreamId,
        label: Option<u64>,
        len: usize,
    ) -> Result<Self> {
        station.check()?;
        sender.claim(stream, label, len)?;
        Ok(Self { station, sender, stream, label, len })
    }

    /// The message's bytes.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        self.sender.claim(self.stream, self.label, self.len).expect("the same claim was granted")
    }

    /// Accepts the message, and returns its sequence number.
    #[inline]
    pub fn commit(self) -> u64 {
        let sequence = self.sender.commit(self.stream, self.label, self.len);
        self.station.send_full_runs(self.sender);
        sequence
    }
}
