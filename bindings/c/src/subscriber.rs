//! Subscribers.

use crate::arguments::{answer, close, given, items, next_notice, open, text};
use crate::event::adapt;
use crate::status::guard;
use crate::{tw_handler, tw_loop, tw_status};
use std::ffi::{c_char, c_void};
use tickwire::Labels;
use tickwire_handles::{Monitored, Subscriber, timeout};

/// Receives the topics that a pattern selects.
#[derive(Debug)]
pub struct tw_subscriber(Subscriber);

/// Subscribes to the topics on `channel` that `pattern` selects. `/` separates levels, `+` is one
/// level, and `#` is any number of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_subscriber_open(
    event_loop: Option<&tw_loop>,
    channel: *const c_char,
    pattern: *const c_char,
    result: *mut *mut tw_subscriber,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        open(result, || {
            let (channel, pattern) = (text(channel, "channel")?, text(pattern, "pattern")?);
            Subscriber::open(&given(event_loop, "event_loop")?.0, channel, pattern)
                .map(tw_subscriber)
        })
    }
}

/// Subscribes to the same topics on another channel too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_subscriber_add_channel(
    subscriber: Option<&tw_subscriber>,
    channel: *const c_char,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { guard(|| given(subscriber, "subscriber")?.0.add_channel(text(channel, "channel")?)) }
}

/// Of the labelled messages that arrive from now on, delivers those with one of `count` labels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_subscriber_select_labels(
    subscriber: Option<&tw_subscriber>,
    labels: *const u64,
    count: usize,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        guard(|| {
            let labels = Labels::only(items(labels, count, "labels")?.iter().copied());
            given(subscriber, "subscriber")?.0.set_labels(labels)
        })
    }
}

/// Of the labelled messages that arrive from now on, delivers those that share a bit with `mask`.
#[unsafe(no_mangle)]
pub extern "C" fn tw_subscriber_select_bits(
    subscriber: Option<&tw_subscriber>,
    mask: u64,
) -> tw_status {
    guard(|| given(subscriber, "subscriber")?.0.set_labels(Labels::any_bit(mask)))
}

/// Lends up to `limit` events to `handler`, with no copy, and tells how many there were. It waits
/// only for the first. The handler may use any handle but this subscriber.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_subscriber_receive(
    subscriber: Option<&tw_subscriber>,
    handler: tw_handler,
    context: *mut c_void,
    limit: usize,
    timeout_ns: i64,
    result: *mut usize,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            given(subscriber, "subscriber")?.0.receive(
                limit,
                timeout(timeout_ns),
                adapt(handler, context)?,
            )
        })
    }
}

/// Reads a running total by its name, such as `messages_sent` or `nacks_sent`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_subscriber_counter(
    subscriber: Option<&tw_subscriber>,
    name: *const c_char,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(subscriber, "subscriber")?.0.counter(text(name, "name")?)) }
}

/// Takes the oldest notice, as lent text, or null if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_subscriber_notice(
    subscriber: Option<&tw_subscriber>,
    result: *mut *const c_char,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || next_notice(&given(subscriber, "subscriber")?.0)) }
}

/// Tells the publishers to stop waiting for this subscriber, and frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_subscriber_close(subscriber: *mut tw_subscriber) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { close(subscriber, |it| it.0.close()) }
}
