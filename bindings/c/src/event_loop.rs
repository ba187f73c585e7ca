//! Event loops.

use crate::arguments::{answer, close, given, open};
use crate::{TW_FOREVER, tw_status};
use std::ffi::c_int;
use tickwire_handles::{Loop, idle, timeout};

/// An event loop, which endpoints are opened on.
#[derive(Debug)]
pub struct tw_loop(pub(crate) Loop);

/// With no work, sleep in the kernel.
pub const TW_IDLE_BLOCK: i32 = 0;
/// With no work, spin for 50 microseconds, yield until 200 have passed, then sleep.
pub const TW_IDLE_BACKOFF: i32 = 1;
/// With no work, look again at once. The lowest latency, for a core of its own.
pub const TW_IDLE_SPIN: i32 = 2;

/// Starts a loop on a thread of its own, which repairs and answers while the application is busy.
/// `core` pins that thread, unless it is `TW_ANY_CORE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_loop_background(
    idling: i32,
    core: i32,
    result: *mut *mut tw_loop,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { open(result, || Loop::background(idle(idling)?, core.try_into().ok()).map(tw_loop)) }
}

/// Makes a loop that the calling thread polls, with no hop. It and its endpoints stay on this
/// thread, which `core` pins unless it is `TW_ANY_CORE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_loop_inline(
    idling: i32,
    core: i32,
    result: *mut *mut tw_loop,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { open(result, || Loop::inline(idle(idling)?, core.try_into().ok()).map(tw_loop)) }
}

/// Gives each endpoint of an inline loop a turn, and tells how much work there was. With none, it
/// idles once, for at most the timeout. Events that were left unread do not end that wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_loop_poll(
    event_loop: Option<&tw_loop>,
    timeout_ns: i64,
    result: *mut usize,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(event_loop, "event_loop")?.0.poll(timeout(timeout_ns))) }
}

/// For running inside another loop: the descriptor that is readable when there may be work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_loop_descriptor(
    event_loop: Option<&tw_loop>,
    result: *mut c_int,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(event_loop, "event_loop")?.0.descriptor()) }
}

/// For running inside another loop, once a poll has found no work: how many nanoseconds it may
/// sleep on the descriptor, or `TW_FOREVER`. Not for `TW_IDLE_SPIN`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_loop_prepare_to_sleep(
    event_loop: Option<&tw_loop>,
    result: *mut i64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            let limit = given(event_loop, "event_loop")?.0.prepare_to_sleep()?;
            Ok(limit.and_then(|limit| limit.as_nanos().try_into().ok()).unwrap_or(TW_FOREVER))
        })
    }
}

/// Frees the handle. The loop itself lasts until its last endpoint closes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_loop_close(event_loop: *mut tw_loop) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { close(event_loop, |_| Ok(())) }
}
