//! The outgoing queues of links.

use crate::arguments::{answer, close, given, message};
use crate::status::guard;
use crate::tw_status;
use std::ffi::c_void;
use tickwire::Progress;
use tickwire_handles::{Queue, timeout};

/// Sends on one named queue of one connection.
#[derive(Debug)]
pub struct tw_queue(pub(crate) Queue);

/// How far a queue's messages have come. Each field is the first sequence number that has not.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tw_progress {
    /// Confirmed as processed by the peer's application.
    pub processed: u64,
    /// Confirmed as received by the peer.
    pub received: u64,
    /// Sent, whole, at least once.
    pub sent: u64,
    /// Accepted from the application.
    pub accepted: u64,
}

/// Sends a message, and gives its sequence number. If the peer is still behind after the timeout,
/// the status is `TW_WOULD_BLOCK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_queue_send(
    queue: Option<&tw_queue>,
    data: *const c_void,
    length: usize,
    timeout_ns: i64,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            given(queue, "queue")?.0.send(message(data, length)?, timeout(timeout_ns))
        })
    }
}

/// Like `tw_publisher_claim`. Inline, the claim holds the whole link.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_queue_claim(
    queue: Option<&tw_queue>,
    length: usize,
    timeout_ns: i64,
    result: *mut *mut c_void,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || Ok(given(queue, "queue")?.0.claim(length, timeout(timeout_ns))?.cast()))
    }
}

/// Accepts the claimed message, and gives its sequence number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_queue_commit(queue: Option<&tw_queue>, result: *mut u64) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(queue, "queue")?.0.commit()) }
}

/// Gives the claim up, if there is one. Nothing is sent.
#[unsafe(no_mangle)]
pub extern "C" fn tw_queue_cancel(queue: Option<&tw_queue>) -> tw_status {
    guard(|| given(queue, "queue").map(|it| it.0.cancel()))
}

/// Inline: sends what the link has accepted now, rather than with the next poll.
#[unsafe(no_mangle)]
pub extern "C" fn tw_queue_flush(queue: Option<&tw_queue>) -> tw_status {
    guard(|| given(queue, "queue")?.0.flush())
}

/// Tells how many of the messages the peer has received and processed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_queue_progress(
    queue: Option<&tw_queue>,
    result: *mut tw_progress,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            let Progress { processed, received, sent, accepted } =
                given(queue, "queue")?.0.progress()?;
            Ok(tw_progress { processed, received, sent, accepted })
        })
    }
}

/// Waits until the peer's application has processed all that was sent so far.
#[unsafe(no_mangle)]
pub extern "C" fn tw_queue_wait_until_processed(
    queue: Option<&tw_queue>,
    timeout_ns: i64,
) -> tw_status {
    guard(|| given(queue, "queue")?.0.wait_until_processed(timeout(timeout_ns)))
}

/// Frees the handle, before or after its link. What was sent on it is still delivered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_queue_close(queue: *mut tw_queue) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { close(queue, |_| Ok(())) }
}
