//! The ring that carries messages from the application to the loop.

use super::{Background, Bell};
use crate::{Error, Result};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{MAX_MESSAGE_LEN, Refusal};
use tickwire_ring::{PipeReader, PipeWriter};

/// Bytes moved in one turn, so that a busy application cannot keep the loop from its sockets.
const BYTES_PER_TURN: usize = 256 << 10;

#[derive(Debug, Default)]
struct Shared {
    room: Bell,
    /// Set while the loop cannot pass messages on, for a reason that waiting will not cure.
    is_failing: AtomicBool,
    error: Mutex<Option<Error>>,
}

/// Makes the two ends of a ring of about `capacity` bytes.
pub fn outlet(background: &Background, capacity: usize) -> (Outlet, Drain) {
    let (writer, reader) = tickwire_ring::pipe(capacity);
    let shared = Arc::<Shared>::default();
    let drain = Drain { reader, shared: shared.clone(), is_stalled: false };
    (Outlet { writer, claim: (0, 0, 0), shared, background: background.clone() }, drain)
}

/// The application's end. A record is a tag, a header of the owner's choice, and a message.
#[derive(Debug)]
pub struct Outlet {
    writer: PipeWriter,
    /// The tag, header length and whole length of the latest claim.
    claim: (u8, usize, usize),
    shared: Arc<Shared>,
    background: Background,
}

impl Outlet {
    /// Reserves the place for a message of `len` bytes, waiting at most `timeout` for room.
    #[inline]
    pub fn claim(&mut self, tag: u8, header: &[u8], len: usize, timeout: Duration) -> Result<()> {
        if len > MAX_MESSAGE_LEN {
            return Err(Refusal::TooLarge(len).into());
        }
        let total = header.len() + len;
        if self.shared.is_failing.load(Ordering::Relaxed) || !self.writer.has_room(total) {
            self.wait_for_room(total, timeout)?;
        }
        let record = self.writer.claim(tag, total).ok_or(Error::WouldBlock)?;
        record[..header.len()].copy_from_slice(header);
        self.claim = (tag, header.len(), total);
        Ok(())
    }

    /// The place that was just reserved.
    #[inline]
    pub fn claimed(&mut self) -> &mut [u8] {
        let (tag, header_len, total) = self.claim;
        &mut self.writer.claim(tag, total).expect("the same claim was granted")[header_len..]
    }

    #[cold]
    fn wait_for_room(&self, len: usize, timeout: Duration) -> Result<()> {
        // The error is read as part of the condition, since it may be gone a moment later.
        let mut error = None;
        self.shared.room.wait(self.background.idle(), timeout, || {
            error = self.error();
            error.is_some() || self.writer.has_room(len)
        });
        error.map_or(Ok(()), Err)
    }

    fn error(&self) -> Option<Error> {
        self.shared.is_failing.load(Ordering::Acquire).then_some(())?;
        self.shared.error.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn is_ready(&self, len: usize) -> bool {
        self.writer.has_room(len) || self.shared.is_failing.load(Ordering::Acquire)
    }

    /// Ready once a claim for `len` bytes, header included, would not have to wait.
    pub fn poll_ready(&self, context: &Context<'_>, len: usize) -> Poll<()> {
        self.shared
            .room
            .poll(context, || len > tickwire_ring::MAX_PIPE_RECORD || self.is_ready(len))
    }

    /// Hands the claimed record to the loop.
    #[inline]
    pub fn commit(&mut self) {
        self.writer.commit();
        self.background.ring();
    }
}

/// The loop's end.
#[derive(Debug)]
pub struct Drain {
    reader: PipeReader,
    shared: Arc<Shared>,
    /// Whether the first record was refused. Only news from the network can change that.
    is_stalled: bool,
}

impl Drain {
    /// Passes records to `send` until it refuses one, which stays first in line.
    #[inline]
    pub fn pump(&mut self, mut send: impl FnMut(u8, &[u8]) -> Result<()>) -> usize {
        let (mut count, mut bytes) = (0, 0);
        let mut outcome = Ok(());
        while bytes < BYTES_PER_TURN
            && let Some((tag, record)) = self.reader.peek()
        {
            outcome = send(tag, record);
            if outcome.is_err() {
                break;
            }
            bytes += record.len() + 16;
            count += 1;
            self.reader.release();
        }
        self.is_stalled = outcome.is_err();
        let error = outcome.err().filter(|error| !matches!(error, Error::WouldBlock));
        if error.is_some() != self.shared.is_failing.load(Ordering::Relaxed) {
            self.set_error(error);
        }
        if count > 0 {
            self.shared.room.ring();
        }
        count
    }

    /// Makes the application's sends fail with `error`, or work again.
    #[cold]
    fn set_error(&self, error: Option<Error>) {
        let is_failing = error.is_some();
        *self.shared.error.lock().unwrap_or_else(PoisonError::into_inner) = error;
        self.shared.is_failing.store(is_failing, Ordering::Release);
        self.shared.room.ring();
    }

    /// Whether no record is waiting.
    pub fn is_empty(&self) -> bool {
        self.reader.is_empty()
    }

    /// Whether pumping now could get a record through.
    pub fn has_work(&self) -> bool {
        !self.is_stalled && !self.is_empty()
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        if !self.shared.is_failing.load(Ordering::Relaxed) {
            self.set_error(Some(Refusal::Ended.into()));
        }
    }
}
