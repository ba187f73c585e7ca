//! Checking what C passes in, and handing things out.

use crate::status::{guard, lend, tw_status};
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use tickwire_handles::{Error, Monitored, Result};

/// Refuses a null pointer.
#[inline]
pub(crate) fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::misuse(format_args!("the argument `{name}` is null")))
}

/// The place for a result, which C need not have initialised.
#[inline]
pub(crate) unsafe fn place<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's pointer is null or writable.
    given(unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }, name)
}

/// Stores what `call` gives. A null `result` is refused before anything is done.
#[inline]
pub(crate) unsafe fn answer<T>(result: *mut T, call: impl FnOnce() -> Result<T>) -> tw_status {
    guard(|| {
        // SAFETY: the caller's pointer is null or writable.
        unsafe { place(result, "result") }?.write(call()?);
        Ok(())
    })
}

/// Stores a new handle, or null if it cannot be opened.
pub(crate) unsafe fn open<T>(result: *mut *mut T, call: impl FnOnce() -> Result<T>) -> tw_status {
    guard(|| {
        // SAFETY: the caller's pointer is null or writable.
        let handle = unsafe { place(result, "result") }?.write(std::ptr::null_mut());
        *handle = Box::into_raw(Box::new(call()?));
        Ok(())
    })
}

/// Closes a handle, and frees it unless closing is not allowed now.
pub(crate) unsafe fn close<T>(handle: *mut T, call: impl FnOnce(&T) -> Result<()>) -> tw_status {
    guard(|| {
        // SAFETY: the caller's pointer is null or came from `open`.
        let outcome = Error::catch(|| call(given(unsafe { handle.as_ref() }, "handle")?));
        if !matches!(outcome, Err(Error::Misuse(_))) {
            // SAFETY: it is not null, and no call further up the stack uses it, or that would
            // have been misuse.
            drop(unsafe { Box::from_raw(handle) });
        }
        outcome
    })
}

/// A string argument.
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    given((!pointer.is_null()).then_some(()), name)?;
    // SAFETY: the caller's string ends with a zero byte.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|_| Error::misuse(format_args!("the argument `{name}` is not UTF-8")))
}

/// An array argument.
#[inline]
pub(crate) unsafe fn items<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    given((!pointer.is_null()).then_some(()), name)?;
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(Error::misuse(format_args!("the length of `{name}` is negative")));
    }
    // SAFETY: the caller's pointer leads to `len` items.
    Ok(unsafe { std::slice::from_raw_parts(pointer, len) })
}

/// A message argument.
#[inline]
pub(crate) unsafe fn message<'a>(data: *const c_void, len: usize) -> Result<&'a [u8]> {
    // SAFETY: the caller's pointer leads to `len` bytes.
    unsafe { items(data.cast(), len, "data") }
}

pub(crate) fn next_notice(endpoint: &impl Monitored) -> Result<*const c_char> {
    Ok(endpoint.notice()?.map_or(std::ptr::null(), |notice| lend(&notice.to_string())))
}
