//! Error codes, and the message behind the latest one.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use tickwire_handles::{Error, Kind, Result, c_text};

/// How a call went. After any status but `TW_OK`, `tw_last_error` says more.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum tw_status {
    /// It worked.
    TW_OK = 0,
    /// There is no room for the message yet. Nothing of it was sent.
    TW_WOULD_BLOCK = 1,
    /// What was waited for did not happen in time.
    TW_TIMED_OUT = 2,
    /// An argument is null or out of range, or the call is not allowed now. Nothing has changed.
    TW_MISUSE = 3,
    /// A channel, topic, queue or pattern is badly written, or does not suit this host.
    TW_BAD_NAME = 4,
    /// The connection was lost. Its `TW_DISCONNECTED` event lists what is in doubt.
    TW_CONNECTION_LOST = 5,
    /// The request was not accepted, and trying again will not help by itself.
    TW_NOT_ACCEPTED = 6,
    /// The operating system refused.
    TW_SYSTEM = 7,
    /// The endpoint closed with messages that receivers had not confirmed.
    TW_UNCONFIRMED = 8,
    /// The queue manager refused, for the reason that `tw_last_reason` gives.
    TW_QUEUE_MANAGER = 9,
    /// A command of an MQSC script failed. The others took effect.
    TW_SCRIPT = 10,
    /// A fault in the library. Close the handle.
    TW_PANIC = 11,
}

thread_local! {
    /// Formatted only when it is asked for, since a sender may be refused millions of times.
    static LAST_ERROR: RefCell<Option<Error>> = const { RefCell::new(None) };
    static TEXT: Cell<Option<CString>> = const { Cell::new(None) };
}

/// The body of every function that can fail.
#[inline]
pub(crate) fn guard(call: impl FnOnce() -> Result<()>) -> tw_status {
    Error::catch(call).map_or_else(record, |()| tw_status::TW_OK)
}

#[cold]
fn record(error: Error) -> tw_status {
    let status = status_of(&error);
    // A destructor in C++ may close a handle after this thread's storage has gone.
    let _ = LAST_ERROR.try_with(|last| last.replace(Some(error)));
    status
}

fn status_of(error: &Error) -> tw_status {
    use tw_status::*;
    match error.kind() {
        Kind::WouldBlock => TW_WOULD_BLOCK,
        Kind::TimedOut => TW_TIMED_OUT,
        Kind::Misuse => TW_MISUSE,
        Kind::BadName => TW_BAD_NAME,
        Kind::ConnectionLost => TW_CONNECTION_LOST,
        Kind::NotAccepted => TW_NOT_ACCEPTED,
        Kind::System => TW_SYSTEM,
        Kind::Unconfirmed => TW_UNCONFIRMED,
        Kind::QueueManager => TW_QUEUE_MANAGER,
        Kind::Script => TW_SCRIPT,
        Kind::Panic => TW_PANIC,
    }
}

/// Keeps `text` until this thread is next lent any.
pub(crate) fn lend(text: &str) -> *const c_char {
    let text = c_text(text);
    let pointer = text.as_ptr();
    TEXT.try_with(|kept| kept.set(Some(text))).map_or(c"".as_ptr(), |()| pointer)
}

fn with_last_error<T: Default>(read: impl FnOnce(&Error) -> T) -> T {
    LAST_ERROR.try_with(|last| last.borrow().as_ref().map(read)).ok().flatten().unwrap_or_default()
}

/// What this thread's latest failed call tried, why it failed and what to do, as lent text.
#[unsafe(no_mangle)]
pub extern "C" fn tw_last_error() -> *const c_char {
    lend(&with_last_error(Error::to_string))
}

/// The IBM MQ reason code of this thread's latest failure, such as 2053 for a full queue. It is 0
/// unless the status was `TW_QUEUE_MANAGER`.
#[unsafe(no_mangle)]
pub extern "C" fn tw_last_reason() -> u16 {
    with_last_error(Error::reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        assert_eq!(guard(|| panic!("slot {} is gone", std::process::id())), tw_status::TW_PANIC);
        assert!(with_last_error(Error::to_string).contains("is gone"));
    }
}
