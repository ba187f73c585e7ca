//! The least framing that lets bare UDP fill every datagram with messages of one size.
//!
//! Messages form one run of bytes, cut into datagrams. Each datagram starts with eight bytes that
//! give its length and its place in the run, so a receiver can find the next whole message after
//! a loss.

/// The largest UDP payload on a 1500-byte link.
pub(super) const DATAGRAM: usize = 1472;
/// The most full datagrams that fit in one segmented send.
const BATCH: usize = 44;
const HEADER: usize = size_of::<u64>();
const LENGTH_BITS: u32 = 11;

/// Gathers messages into a batch of datagrams, all full but the last.
pub(super) struct Packer {
    batch: Vec<u8>,
    /// Where the datagram that is being filled ends.
    boundary: usize,
    /// The place in the run of the batch's first byte.
    position: u64,
}

impl Packer {
    pub(super) fn new() -> Self {
        Self { batch: Vec::with_capacity(BATCH * DATAGRAM), boundary: 0, position: 0 }
    }

    /// Adds a message, and calls `send` with each batch that it fills.
    #[inline]
    pub(super) fn push<E>(
        &mut self,
        mut message: &[u8],
        mut send: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some((fits, rest)) = message.split_at_checked(self.boundary - self.batch.len())
            && !rest.is_empty()
        {
            self.batch.extend_from_slice(fits);
            message = rest;
            if self.boundary == BATCH * DATAGRAM {
                self.flush(&mut send)?;
            }
            self.batch.extend_from_slice(&[0; HEADER]);
            self.boundary += DATAGRAM;
        }
        self.batch.extend_from_slice(message);
        Ok(())
    }

    /// Calls `send` with what has gathered, if anything has.
    pub(super) fn flush<E>(&mut self, send: impl FnOnce(&[u8]) -> Result<(), E>) -> Result<(), E> {
        for datagram in self.batch.chunks_mut(DATAGRAM) {
            let length = (datagram.len() - HEADER) as u64;
            let header = self.position << LENGTH_BITS | length;
            datagram[..HEADER].copy_from_slice(&header.to_le_bytes());
            self.position += length;
        }
        let outcome = if self.batch.is_empty() { Ok(()) } else { send(&self.batch) };
        self.batch.clear();
        self.boundary = 0;
        outcome
    }
}

/// Finds the whole messages in datagrams that may have gaps between them.
pub(super) struct Unpacker {
    size: usize,
    /// The start of a message that continues in the next datagram.
    partial: Vec<u8>,
    /// The place in the run of the next byte that is of use.
    position: u64,
}

impl Unpacker {
    pub(super) fn new(size: usize) -> Self {
        Self { size, partial: Vec::with_capacity(size), position: 0 }
    }

    /// Takes one datagram, or several that the kernel has joined.
    #[inline]
    pub(super) fn unpack(&mut self, mut datagrams: &[u8], on_message: &mut impl FnMut(&[u8])) {
        while let Some((header, rest)) = datagrams.split_first_chunk()
            && let header = u64::from_le_bytes(*header)
            && let Some((bytes, rest)) = rest.split_at_checked(header as usize % (1 << LENGTH_BITS))
        {
            self.take(header >> LENGTH_BITS, bytes, on_message);
            datagrams = rest;
        }
    }

    #[inline]
    fn take(&mut self, position: u64, bytes: &[u8], on_message: &mut impl FnMut(&[u8])) {
        if position > self.position {
            self.partial.clear();
            self.position = position.next_multiple_of(self.size as u64);
        }
        let Some(mut bytes) = bytes.get((self.position - position) as usize..) else { return };
        self.position += bytes.len() as u64;

        if !self.partial.is_empty() {
            let (tail, rest) = bytes.split_at(bytes.len().min(self.size - self.partial.len()));
            self.partial.extend_from_slice(tail);
            if self.partial.len() == self.size {
                on_message(&self.partial);
                self.partial.clear();
            }
            bytes = rest;
        }
        while let Some((message, rest)) = bytes.split_at_checked(self.size) {
            on_message(message);
            bytes = rest;
        }
        self.partial.extend_from_slice(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_messages_that_no_lost_datagram_touched_arrive() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [8, 120, DATAGRAM - HEADER, DATAGRAM, 5_000, 100_000] {
            let messages: Vec<Vec<u8>> = (0..500_000 / size)
                .map(|_| std::iter::repeat_with(|| random.u8(..)).take(size).collect())
                .collect();
            let mut datagrams = Vec::new();
            let mut send = |batch: &[u8]| {
                datagrams.extend(batch.chunks(DATAGRAM).map(<[u8]>::to_vec));
                Ok::<(), ()>(())
            };
            let mut packer = Packer::new();
            for message in &messages {
                packer.push(message, &mut send).unwrap();
                if random.usize(..100_000) < size {
                    packer.flush(&mut send).unwrap();
                }
            }
            packer.flush(&mut send).unwrap();

            let (mut unpacker, mut arrived) = (Unpacker::new(size), Vec::new());
            let (mut intact, mut position) = (vec![true; messages.len()], 0);
            for (index, datagram) in datagrams.iter().enumerate() {
                let end = position + datagram.len() - HEADER;
                if index % 150 == 7 {
                    intact[position / size..end.div_ceil(size)].fill(false);
                } else {
                    unpacker.unpack(datagram, &mut |message| arrived.push(message.to_vec()));
                }
                position = end;
            }
            let expected = messages.iter().zip(intact).filter(|(_, intact)| *intact);
            assert!(arrived.iter().eq(expected.map(|(message, _)| message)), "size {size}");
        }
    }
}
