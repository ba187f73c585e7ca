//! The events of subscribers and links.

use crate::arguments::given;
use std::ffi::{c_char, c_void};
use std::ops::Range;
use std::ptr::null;
use tickwire::{Disconnect, DisconnectReason};
use tickwire_handles::{Event, Handler, Result, What, c_text};

/// What happened.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum tw_event_kind {
    /// The next message of a source.
    TW_MESSAGE = 0,
    /// `count` messages from `sequence` on will never be delivered.
    TW_LOST = 1,
    /// A source was heard for the first time, or again after it had vanished.
    TW_SOURCE_UP = 2,
    /// A source closed, and all of it has been delivered or reported lost.
    TW_SOURCE_ENDED = 3,
    /// A source fell silent without closing: what it sent last is unknown.
    TW_SOURCE_VANISHED = 4,
    /// A connection opened.
    TW_CONNECTED = 5,
    /// The peer does not serve the queue that `detail` names.
    TW_REFUSED = 6,
    /// A connection is over, for the reason in `detail`. See `in_doubt`.
    TW_DISCONNECTED = 7,
}

/// The sequence numbers from `start` up to, and without, `end`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tw_range {
    /// The first.
    pub start: u64,
    /// One more than the last.
    pub end: u64,
}

/// The messages of one queue that a lost peer did not confirm as processed. None is sent again.
#[repr(C)]
#[derive(Debug)]
pub struct tw_in_doubt {
    /// The queue.
    pub queue: *const c_char,
    /// These reached the peer, which may have processed them.
    pub received: tw_range,
    /// These were sent, and may have arrived and been processed.
    pub sent: tw_range,
    /// These never left whole, so the peer cannot have processed them.
    pub unsent: tw_range,
}

/// One event. It, and all that it points to, is lent until the handler returns.
#[repr(C)]
#[derive(Debug)]
pub struct tw_event {
    /// What happened.
    pub kind: tw_event_kind,
    /// Whether the message has a `label`.
    pub has_label: bool,
    /// Whether a disconnect was the peer's own close, with all that it sent delivered.
    pub is_orderly: bool,
    /// The message's bytes, at any alignment.
    pub data: *const c_void,
    /// How many they are.
    pub length: usize,
    /// The number of the message, of the first lost one, or of a new source's first.
    pub sequence: u64,
    /// How many messages were lost, or how many entries `in_doubt` has.
    pub count: u64,
    /// The label that the sender gave the message.
    pub label: u64,
    /// Tells this source or peer from all others of the endpoint.
    pub source: u64,
    /// On a link: the peer, for `tw_link_queue` and `tw_link_disconnect`.
    pub peer: u64,
    /// The sender's or the connection's random number, which is new each time it opens.
    pub session: u64,
    /// The topic or queue. In an event about a connection, what the peer calls itself.
    pub name: *const c_char,
    /// Where it sends from; empty for shared memory.
    pub address: *const c_char,
    /// See `TW_REFUSED` and `TW_DISCONNECTED`; otherwise empty.
    pub detail: *const c_char,
    /// After a disconnect: the `count` queues that have messages in doubt.
    pub in_doubt: *const tw_in_doubt,
}

/// Takes one event, and returns whether it wants another from this call. It must not throw or jump.
pub type tw_handler = Option<unsafe extern "C" fn(context: *mut c_void, event: &tw_event) -> bool>;

/// Makes a C function a handler. It must be sound to call with `context`.
#[inline]
pub(crate) unsafe fn adapt(handler: tw_handler, context: *mut c_void) -> Result<impl Handler> {
    let handler = given(handler, "handler")?;
    // SAFETY: the caller vouches for the function, and the event outlives the call.
    let call = move |event: &tw_event| unsafe { handler(context, event) };
    Ok(move |event: Event<'_>| present(&event, call))
}

#[inline]
fn present(Event { origin, what, .. }: &Event<'_>, call: impl Fn(&tw_event) -> bool) -> bool {
    let mut event = tw_event {
        kind: tw_event_kind::TW_MESSAGE,
        has_label: false,
        is_orderly: false,
        data: null(),
        length: 0,
        sequence: origin.first_sequence,
        count: 0,
        label: 0,
        source: origin.id,
        peer: origin.peer,
        session: origin.session,
        name: origin.name.as_ptr(),
        address: origin.address.as_ptr(),
        detail: c"".as_ptr(),
        in_doubt: null(),
    };
    let What::Message { payload, sequence, label } = *what else {
        return present_rare(event, what, &call);
    };
    (event.data, event.length, event.sequence) = (payload.as_ptr().cast(), payload.len(), sequence);
    (event.has_label, event.label) = (label.is_some(), label.unwrap_or(0));
    call(&event)
}

#[cold]
fn present_rare(event: tw_event, what: &What<'_>, call: &dyn Fn(&tw_event) -> bool) -> bool {
    use tw_event_kind::*;
    match *what {
        What::Message { .. } => call(&event),
        What::Lost(Range { start, end }) => {
            call(&tw_event { kind: TW_LOST, sequence: start, count: end - start, ..event })
        }
        What::SourceUp => call(&tw_event { kind: TW_SOURCE_UP, ..event }),
        What::SourceEnded => call(&tw_event { kind: TW_SOURCE_ENDED, ..event }),
        What::SourceVanished => call(&tw_event { kind: TW_SOURCE_VANISHED, ..event }),
        What::Connected => call(&tw_event { kind: TW_CONNECTED, ..event }),
        What::Refused(queue) => {
            let queue = c_text(queue);
            call(&tw_event { kind: TW_REFUSED, detail: queue.as_ptr(), ..event })
        }
        What::Disconnected(disconnect) => present_disconnect(event, disconnect, call),
    }
}

fn present_disconnect(
    event: tw_event,
    Disconnect { reason, in_doubt, .. }: &Disconnect,
    call: &dyn Fn(&tw_event) -> bool,
) -> bool {
    let range = |&Range { start, end }: &Range<u64>| tw_range { start, end };
    let detail = c_text(&reason.to_string());
    let names = Vec::from_iter(in_doubt.iter().map(|it| c_text(&it.queue)));
    let in_doubt = Vec::from_iter(in_doubt.iter().zip(&names).map(|(it, name)| tw_in_doubt {
        queue: name.as_ptr(),
        received: range(&it.received),
        sent: range(&it.sent),
        unsent: range(&it.unsent),
    }));
    call(&tw_event {
        kind: tw_event_kind::TW_DISCONNECTED,
        is_orderly: *reason == DisconnectReason::Closed,
        detail: detail.as_ptr(),
        count: in_doubt.len() as u64,
        in_doubt: in_doubt.as_ptr(),
        ..event
    })
}
