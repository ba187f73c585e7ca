//! Sessions with a queue manager.

use crate::arguments::{answer, close, given, message, open, text};
use crate::status::{guard, lend};
use crate::{tw_descriptor, tw_id, tw_queued, tw_queued_handler, tw_status};
use std::ffi::{c_char, c_void};
use tickwire::streamq::Select;
use tickwire_handles::{Error, Get, Result, Session, mqsc, timeout};

/// A connection to a queue manager. Outside a unit of work, each put and get commits itself.
pub struct tw_session(Session);

/// Which messages a get takes. All zeros takes the oldest one, with no wait.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tw_get {
    /// At most this many; 0 is 1.
    pub limit: usize,
    /// How long to wait for the first.
    pub timeout_ns: i64,
    /// Only those with this message id.
    pub message_id: tw_id,
    /// Only those with this correlation id.
    pub correlation_id: tw_id,
    /// Whether to decode each message's descriptor, which allocates.
    pub with_descriptor: bool,
}

impl tw_get {
    fn read(&self) -> Result<Get> {
        let select = match (self.message_id.given(), self.correlation_id.given()) {
            (None, None) => Select::Any,
            (Some(id), None) => Select::MessageId(id),
            (None, Some(id)) => Select::CorrelationId(id),
            _ => return Err(Error::misuse("a get selects by one id, not by both")),
        };
        Ok(Get { select, limit: self.limit.max(1), timeout: timeout(self.timeout_ns) })
    }
}

/// Runs an MQSC script on the queue manager in `directory`, which it makes if there is none. It
/// gives the answers as lent text. After `TW_SCRIPT`, `tw_last_error` has them instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_mqsc(
    directory: *const c_char,
    script: *const c_char,
    result: *mut *const c_char,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || Ok(lend(&mqsc(text(directory, "directory")?, text(script, "script")?)?)))
    }
}

/// Connects to the queue manager in `directory`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_open(
    directory: *const c_char,
    result: *mut *mut tw_session,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { open(result, || Session::open(text(directory, "directory")?).map(tw_session)) }
}

/// Opens a queue, and gives its number in this session. A model queue makes a new queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_open_queue(
    session: Option<&tw_session>,
    name: *const c_char,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(session, "session")?.0.open_queue(text(name, "name")?)) }
}

/// The name under which a queue was opened or made, as lent text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_queue_name(
    session: Option<&tw_session>,
    queue: u64,
    result: *mut *const c_char,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || Ok(lend(&given(session, "session")?.0.queue_name(queue)?))) }
}

/// How many messages a queue holds, counting those in unfinished units of work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_depth(
    session: Option<&tw_session>,
    queue: u64,
    result: *mut u64,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { answer(result, || given(session, "session")?.0.depth(queue)) }
}

/// Lets go of a queue, and deletes it if it is a temporary queue of this session.
#[unsafe(no_mangle)]
pub extern "C" fn tw_session_close_queue(session: Option<&tw_session>, queue: u64) -> tw_status {
    guard(|| given(session, "session")?.0.close_queue(queue))
}

/// Puts a message, and gives its id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_put(
    session: Option<&tw_session>,
    queue: u64,
    data: *const c_void,
    length: usize,
    result: *mut tw_id,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            let id = given(session, "session")?.0.put(queue, None, message(data, length)?)?;
            Ok(tw_id { bytes: id.0 })
        })
    }
}

/// Puts a message with a descriptor, and gives its id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_put_with(
    session: Option<&tw_session>,
    queue: u64,
    descriptor: Option<&tw_descriptor>,
    data: *const c_void,
    length: usize,
    result: *mut tw_id,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            let (descriptor, body) =
                (given(descriptor, "descriptor")?.read()?, message(data, length)?);
            let id = given(session, "session")?.0.put(queue, Some(&descriptor), body)?;
            Ok(tw_id { bytes: id.0 })
        })
    }
}

/// Gets messages, lends each to `handler` where it lies, and tells how many the handler saw.
/// Outside a unit of work they leave the queue when this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_get(
    session: Option<&tw_session>,
    queue: u64,
    options: Option<&tw_get>,
    handler: tw_queued_handler,
    context: *mut c_void,
    result: *mut usize,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        answer(result, || {
            let (options, handler) = (given(options, "options")?, given(handler, "handler")?);
            given(session, "session")?.0.get(queue, options.read()?, |it| {
                if options.with_descriptor {
                    tw_queued::present(it.body(), &it.descriptor(), |it| handler(context, it))
                } else {
                    handler(context, &tw_queued::bare(it.body(), it.backout_count()))
                }
            })
        })
    }
}

/// Shows `handler` the queue's messages with their descriptors, and leaves them there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_browse(
    session: Option<&tw_session>,
    queue: u64,
    handler: tw_queued_handler,
    context: *mut c_void,
) -> tw_status {
    // SAFETY: the header's contract.
    unsafe {
        guard(|| {
            let handler = given(handler, "handler")?;
            given(session, "session")?.0.browse(queue, |it| {
                tw_queued::present(&it.body, &it.descriptor, |it| handler(context, it))
            })
        })
    }
}

/// Begins a unit of work. Its puts stay hidden, and its gets stay in their queues, until it ends.
#[unsafe(no_mangle)]
pub extern "C" fn tw_session_begin(session: Option<&tw_session>) -> tw_status {
    guard(|| given(session, "session")?.0.begin())
}

/// Makes the unit's puts visible and removes the messages that it got, in one atomic step.
#[unsafe(no_mangle)]
pub extern "C" fn tw_session_commit(session: Option<&tw_session>) -> tw_status {
    guard(|| given(session, "session")?.0.commit())
}

/// Undoes the unit's puts, and returns the messages that it got with their backout counts raised.
#[unsafe(no_mangle)]
pub extern "C" fn tw_session_back_out(session: Option<&tw_session>) -> tw_status {
    guard(|| given(session, "session")?.0.back_out())
}

/// Backs out what is not committed, deletes the session's temporary queues, and frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_session_close(session: *mut tw_session) -> tw_status {
    // SAFETY: the header's contract.
    unsafe { close(session, |it| it.0.close()) }
}
