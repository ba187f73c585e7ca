//! Listeners and connections.

use crate::arguments::{answer, close, given, next_notice, open, text};
use crate::event::adapt;
use crate::status::guard;
use crate::{tw_handler, tw_loop, tw_queue, tw_status};
use std::ffi::{c_char, c_void};
use tickwire_handles::{Link, Monitored, timeout};

/// One end of reliable unicast: a listener with many peers, or a connection to one.
#[derive(Debug)]
pub struct tw_link(Link);

/// Listens on `channel`, and serves the queues that `pattern` selects; `#` is all of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_listen(
    event_loop: Option<&tw_loop>,
    channel: *const c_char,
    pattern: *const c_char,
    result: *mut *mut tw_link,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        open(result, || {
            let event_loop = &given(event_loop, "event_loop")?.0;
            Link::listen(event_loop, text(channel, "channel")?, text(pattern, "pattern")?)
                .map(tw_link)
        })
    }
}

/// Dials `channel`, and again whenever the connection is lost. On a background loop it waits for
/// the first answer. Inline it returns at once, and sends wait for the answer instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_connect(
    event_loop: Option<&tw_loop>,
    channel: *const c_char,
    result: *mut *mut tw_link,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        open(result, || {
            Link::connect(&given(event_loop, "event_loop")?.0, text(channel, "channel")?)
                .map(tw_link)
        })
    }
}

/// Opens the outgoing queue called `name`. A listener names an event's `peer`, and a connection 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_queue(
    link: Option<&tw_link>,
    peer: u64,
    name: *const c_char,
    result: *mut *mut tw_queue,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        open(result, || given(link, "link")?.0.queue(peer, text(name, "name")?).map(tw_queue))
    }
}

/// Lends up to `limit` events to `handler`, and tells how many there were. It waits only for the
/// first. The handler may do anything but receive on this link or close it. Unless the channel
/// says `ack=manual`, a message counts as processed once the next event is asked for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_receive(
    link: Option<&tw_link>,
    handler: tw_handler,
    context: *mut c_void,
    limit: usize,
    timeout_ns: i64,
    result: *mut usize,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            given(link, "link")?.0.receive(limit, timeout(timeout_ns), adapt(handler, context)?)
        })
    }
}

/// With `ack=manual`: says that an event's message, and its source's earlier ones, are processed.
#[unsafe(no_mangle)]
pub extern "C" fn tw_link_mark_processed(
    link: Option<&tw_link>,
    source: u64,
    sequence: u64,
) -> tw_status {
    guard(|| given(link, "link").map(|it| it.0.mark_processed(source, sequence)))
}

/// Ends a listener's connection to `peer` now. Its `TW_DISCONNECTED` event follows.
#[unsafe(no_mangle)]
pub extern "C" fn tw_link_disconnect(link: Option<&tw_link>, peer: u64) -> tw_status {
    guard(|| given(link, "link")?.0.disconnect(peer))
}

/// The number of this end's port, which is how to learn the one that port 0 chose.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_port(link: Option<&tw_link>, result: *mut u16) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(link, "link")?.0.port()) }
}

/// Reads a running total by its name, such as `messages_sent` or `nacks_sent`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_counter(
    link: Option<&tw_link>,
    name: *const c_char,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(link, "link")?.0.counter(text(name, "name")?)) }
}

/// Takes the oldest notice, as lent text, or null if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_notice(
    link: Option<&tw_link>,
    result: *mut *const c_char,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || next_notice(&given(link, "link")?.0)) }
}

/// Waits until peers have processed everything or `close-timeout` passes, disconnects, and frees
/// the handle. After `TW_UNCONFIRMED`, `tw_last_error` lists what is in doubt.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_close(link: *mut tw_link) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { close(link, |it| it.0.close()) }
}

/// Closes at once after a failure. Peers learn that the connection was given up, and the latest
/// message is not marked as processed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_link_abort(link: *mut tw_link) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { close(link, |it| it.0.abort()) }
}
