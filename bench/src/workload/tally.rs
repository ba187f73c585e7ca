//! The receiver's own check of what arrives, which takes nothing on trust from the transport.

/// Numbers that mark the messages before the measurement. Measured ones count from zero.
pub(super) mod mark {
    /// Repeated until every receiver has heard one.
    pub(crate) const HELLO: u64 = u64::MAX;
    /// Traffic like the measured traffic.
    pub(crate) const WARM_UP: u64 = u64::MAX - 1;
    /// Repeated after the warm-up, until every receiver has heard one.
    pub(crate) const SETTLED: u64 = u64::MAX - 2;
}

/// Counts messages by the number in their first eight bytes.
pub(super) struct Tally {
    size: usize,
    next: u64,
    received: u64,
    invalid: u64,
    last_mark: Option<u64>,
}

impl Tally {
    pub(super) fn new(size: usize) -> Self {
        Self { size, next: 0, received: 0, invalid: 0, last_mark: None }
    }

    /// Returns the message's sequence number if it is a measured one, new and in order.
    #[inline]
    pub(super) fn admit(&mut self, message: &[u8]) -> Option<u64> {
        let number = message.first_chunk().filter(|_| message.len() == self.size);
        match number.map(|bytes| u64::from_le_bytes(*bytes)) {
            Some(mark @ mark::SETTLED..) => self.last_mark = Some(mark),
            Some(sequence) if sequence >= self.next => {
                self.next = sequence + 1;
                self.received += 1;
                return Some(sequence);
            }
            _ => self.invalid += 1,
        }
        None
    }

    /// One more than the highest sequence number seen.
    pub(super) fn next(&self) -> u64 {
        self.next
    }

    pub(super) fn received(&self) -> u64 {
        self.received
    }

    pub(super) fn invalid(&self) -> u64 {
        self.invalid
    }

    /// The latest mark that arrived since the last call.
    pub(super) fn take_mark(&mut self) -> Option<u64> {
        self.last_mark.take()
    }
}
