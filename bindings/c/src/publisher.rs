//! Publishers.

use crate::arguments::{answer, close, given, message, next_notice, open, text};
use crate::status::guard;
use crate::{tw_loop, tw_range, tw_status};
use std::ffi::{c_char, c_void};
use tickwire_handles::{Monitored, Publisher, Route, timeout};

/// Publishes one topic, or several. By default the slowest subscriber sets the pace.
#[derive(Debug)]
pub struct tw_publisher(Publisher);

/// Where a message goes. All zeros is the first topic, with no label.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tw_route {
    /// 0, or what `tw_publisher_add_topic` gave.
    pub topic: u32,
    /// Whether `label` counts.
    pub has_label: bool,
    /// What subscribers can choose the message by.
    pub label: u64,
}

impl From<tw_route> for Route {
    #[inline]
    fn from(route: tw_route) -> Self {
        Self { topic: route.topic, label: route.has_label.then_some(route.label) }
    }
}

/// Opens a publisher of `topic` on `channel`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_open(
    event_loop: Option<&tw_loop>,
    channel: *const c_char,
    topic: *const c_char,
    result: *mut *mut tw_publisher,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        open(result, || {
            let event_loop = &given(event_loop, "event_loop")?.0;
            Publisher::open(event_loop, text(channel, "channel")?, text(topic, "topic")?)
                .map(tw_publisher)
        })
    }
}

/// Opens another topic, with its own sequence numbers, and gives its number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_add_topic(
    publisher: Option<&tw_publisher>,
    topic: *const c_char,
    result: *mut u32,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(publisher, "publisher")?.0.add_topic(text(topic, "topic")?)) }
}

/// Sends a message on the first topic, and gives its sequence number. If subscribers are still
/// behind after the timeout, the status is `TW_WOULD_BLOCK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_send(
    publisher: Option<&tw_publisher>,
    data: *const c_void,
    length: usize,
    timeout_ns: i64,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            let message = message(data, length)?;
            given(publisher, "publisher")?.0.send(Route::default(), message, timeout(timeout_ns))
        })
    }
}

/// Like `tw_publisher_send`, on any topic and with or without a label.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_send_to(
    publisher: Option<&tw_publisher>,
    route: tw_route,
    data: *const c_void,
    length: usize,
    timeout_ns: i64,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            let message = message(data, length)?;
            given(publisher, "publisher")?.0.send(route.into(), message, timeout(timeout_ns))
        })
    }
}

/// Lends the place for a message of `length` bytes, at any alignment. Fill all of it, then commit
/// or cancel soon: until then the publisher takes no other call, and an inline loop passes it by.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_claim(
    publisher: Option<&tw_publisher>,
    route: tw_route,
    length: usize,
    timeout_ns: i64,
    result: *mut *mut c_void,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            Ok(given(publisher, "publisher")?
                .0
                .claim(route.into(), length, timeout(timeout_ns))?
                .cast())
        })
    }
}

/// Accepts the claimed message, and gives its sequence number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_commit(
    publisher: Option<&tw_publisher>,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(publisher, "publisher")?.0.commit()) }
}

/// Gives the claim up, if there is one. Nothing is sent.
#[unsafe(no_mangle)]
pub extern "C" fn tw_publisher_cancel(publisher: Option<&tw_publisher>) -> tw_status {
    guard(|| given(publisher, "publisher").map(|it| it.0.cancel()))
}

/// Inline: sends what has been accepted now, rather than with the next poll.
#[unsafe(no_mangle)]
pub extern "C" fn tw_publisher_flush(publisher: Option<&tw_publisher>) -> tw_status {
    guard(|| given(publisher, "publisher")?.0.flush())
}

/// Makes the topic's next message the start for subscribers that open with `from=mark`.
#[unsafe(no_mangle)]
pub extern "C" fn tw_publisher_mark(publisher: Option<&tw_publisher>, topic: u32) -> tw_status {
    guard(|| given(publisher, "publisher")?.0.mark(topic))
}

/// Waits until every topic has `count` subscribers.
#[unsafe(no_mangle)]
pub extern "C" fn tw_publisher_wait_for_subscribers(
    publisher: Option<&tw_publisher>,
    count: usize,
    timeout_ns: i64,
) -> tw_status {
    guard(|| given(publisher, "publisher")?.0.wait_for_subscribers(count, timeout(timeout_ns)))
}

/// Waits until `count` subscribers, or all if it is 0, have received these messages of the topic.
#[unsafe(no_mangle)]
pub extern "C" fn tw_publisher_wait_until_confirmed(
    publisher: Option<&tw_publisher>,
    topic: u32,
    sequences: tw_range,
    count: usize,
    timeout_ns: i64,
) -> tw_status {
    guard(|| {
        given(publisher, "publisher")?.0.wait_until_confirmed(
            topic,
            sequences.start..sequences.end,
            count,
            timeout(timeout_ns),
        )
    })
}

/// Accepts no more messages, and waits until closing would wait for nothing. Unlike closing, it
/// keeps the other endpoints of an inline loop running meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn tw_publisher_end(publisher: Option<&tw_publisher>, timeout_ns: i64) -> tw_status {
    guard(|| given(publisher, "publisher")?.0.end(timeout(timeout_ns)))
}

/// Reads a running total by its name, such as `messages_sent` or `nacks_sent`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_counter(
    publisher: Option<&tw_publisher>,
    name: *const c_char,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(publisher, "publisher")?.0.counter(text(name, "name")?)) }
}

/// Takes the oldest notice, as lent text, or null if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_notice(
    publisher: Option<&tw_publisher>,
    result: *mut *const c_char,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || next_notice(&given(publisher, "publisher")?.0)) }
}

/// Ends, repairs until subscribers have confirmed everything or `close-timeout` passes, and frees
/// the handle. After `TW_UNCONFIRMED`, `tw_last_error` lists the rest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_close(publisher: *mut tw_publisher) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { close(publisher, |it| it.0.close()) }
}

/// Closes at once after a failure: subscribers see the source vanish rather than take it for whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_publisher_abort(publisher: *mut tw_publisher) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { close(publisher, |it| it.0.abort()) }
}
