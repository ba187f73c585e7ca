//! The receiver's own check of what arrives, which takes nothing on trust from the transport.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Plan, Replay};

/// Numbers that mark the messages before the measurement. Measured ones count from zero.
pub(super) mod mark {
    /// Repeated until every receiver has heard one.
    pub(crate) const HELLO: u64 = u64::MAX;
    /// Traffic like the measured traffic.
    pub(crate) const WARM_UP: u64 = u64::MAX - 1;
    /// Repeated after the warm-up, until every receiver has heard one.
    pub(crate) const SETTLED: u64 = u64::MAX - 2;
}

/// What a [`Tally`] came to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub(super) received: u64,
    pub(super) invalid: u64,
}

/// Counts messages by the number in their first eight bytes.
pub(super) struct Tally {
    /// With a capture, a size that no message has.
    size: usize,
    capture: Option<Arc<Replay>>,
    next: u64,
    received: u64,
    invalid: u64,
    last_mark: Option<u64>,
}

impl Tally {
    pub(super) fn new(plan: &Plan) -> Self {
        let size = if plan.capture.is_some() { usize::MAX } else { plan.size };
        Self {
            size,
            capture: plan.capture.clone(),
            next: 0,
            received: 0,
            invalid: 0,
            last_mark: None,
        }
    }

    /// Returns the message's sequence number if it is a measured one, new and in order.
    #[inline]
    pub(super) fn admit(&mut self, message: &[u8]) -> Option<u64> {
        let number = message.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        let len = message.len();
        match number.filter(|&number| len == self.size || self.is_captured_size(number, len)) {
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

    #[cold]
    fn is_captured_size(&self, number: u64, len: usize) -> bool {
        self.capture.as_ref().is_some_and(|capture| capture.size(number) == len)
    }

    /// One more than the highest sequence number seen.
    pub(super) fn next(&self) -> u64 {
        self.next
    }

    pub(super) fn totals(&self) -> Totals {
        Totals { received: self.received, invalid: self.invalid }
    }

    /// The latest mark that arrived since the last call.
    pub(super) fn take_mark(&mut self) -> Option<u64> {
        self.last_mark.take()
    }
}
