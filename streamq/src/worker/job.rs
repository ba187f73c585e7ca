//! One job: what it may queue, and how it ends.

use super::JobResult;
use crate::area::owner;
use crate::error::{Error, Reason, Result};
use crate::message::{Descriptor, Message, Property};
use crate::session::{Queue, Unit};

const COMMAND: &str = "command";
const RETURN_CODE: &str = "return_code";
const ERROR: &str = "error";
/// As a shell has it.
const UNKNOWN_COMMAND: i32 = 127;

impl Descriptor {
    /// The descriptor of a job for [`Workers`](crate::Workers): its property `command` is set.
    pub fn for_command(command: &str) -> Self {
        Self { properties: [(COMMAND.to_owned(), command.into())].into(), ..Self::default() }
    }

    /// A job's property `command`.
    pub fn command(&self) -> Option<&str> {
        match self.properties.get(COMMAND)? {
            Property::Text(command) => Some(command),
            _ => None,
        }
    }

    /// The property `return_code` of a worker's reply.
    pub fn return_code(&self) -> Option<i32> {
        match self.properties.get(RETURN_CODE)? {
            Property::Integer(code) => (*code).try_into().ok(),
            _ => None,
        }
    }
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It has left the queue, and any reply that it asked for has been put.
    Done(i32),
    /// It has left the queue with this return code, but its reply could not be put, as when the
    /// requester's temporary queue has gone.
    Unanswered(i32, Error),
    /// It has left the queue, and its next chunk has joined it.
    Continued,
    /// It was backed out, for this reason.
    BackedOut(String),
}

/// A job that has ended.
#[derive(Clone, Debug)]
pub struct Finished {
    /// The descriptor of its message.
    pub descriptor: Descriptor,
    /// How it ended.
    pub ending: Ending,
}

/// A job that is running. What it queues takes effect only when its handler returns a code.
#[derive(Debug)]
pub struct Job<'a> {
    unit: Unit<'a>,
    queue: Queue,
    message: Message,
    reply: Message,
    /// The reply queue, once it is open, if it is a temporary one.
    temporary: Option<Queue>,
    next_chunk: Option<Vec<u8>>,
    followed: bool,
}

impl<'a> Job<'a> {
    pub(super) fn new(unit: Unit<'a>, queue: Queue, message: Message) -> Self {
        Self {
            unit,
            queue,
            message,
            reply: Message::default(),
            temporary: None,
            next_chunk: None,
            followed: false,
        }
    }

    /// The job's message.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Sets the body of the reply, which is empty otherwise.
    pub fn reply(&mut self, body: impl Into<Vec<u8>>) {
        self.reply.body = body.into();
    }

    /// Has the same command go on with `body`, behind the jobs that are waiting, if this chunk
    /// returns zero. Only the last chunk replies.
    pub fn continue_with(&mut self, body: impl Into<Vec<u8>>) {
        self.next_chunk = Some(body.into());
    }

    /// Queues another job. It replies to the same requester, with the same correlation id.
    ///
    /// One such job always fits, even in a full queue, since it takes this one's place.
    pub fn follow_up(&mut self, command: &str, body: &[u8]) -> Result<()> {
        let descriptor = self.successor(Descriptor::for_command(command));
        match std::mem::replace(&mut self.followed, true) {
            false => self.unit.put_in_place(self.queue, &descriptor, body),
            true => self.unit.put_with(self.queue, &descriptor, body).map(drop),
        }
    }

    /// The job's unit of work, for puts and gets on other queues.
    pub fn unit(&mut self) -> &mut Unit<'a> {
        &mut self.unit
    }

    fn successor(&self, descriptor: Descriptor) -> Descriptor {
        let Descriptor { reply_to, priority, .. } = self.message.descriptor.clone();
        Descriptor {
            correlation_id: self.message.descriptor.reply_id(),
            reply_to,
            priority,
            ..descriptor
        }
    }

    pub(super) fn refuse_command(&mut self) -> JobResult {
        let why =
            format!("no handler for command {:?}", self.message.descriptor.command().unwrap_or(""));
        if self.message.descriptor.reply_to.is_none() {
            return Err(why.into());
        }
        self.reply.descriptor.properties.insert(ERROR.to_owned(), Property::Text(why));
        Ok(UNKNOWN_COMMAND)
    }

    /// Commits or backs out, and returns a temporary queue that it opened. `give_up` waits a
    /// little for room, and says whether to stop waiting.
    pub(super) fn finish(
        mut self,
        result: JobResult,
        give_up: impl Fn() -> bool,
    ) -> (Finished, Option<Queue>) {
        let ending = result.map_err(|why| why.to_string()).and_then(|code| {
            loop {
                match self.conclude(code) {
                    Err(why) if is_passing(&why) && !give_up() => {}
                    concluded => break concluded.map_err(|why| why.to_string()),
                }
            }
        });
        let ending = match ending {
            Ok(backed_out @ Ending::BackedOut(_)) => Ok(backed_out),
            Ok(ending) => self.unit.commit().map(|()| ending).map_err(|why| why.to_string()),
            Err(why) => Err(why),
        };
        let ending = ending.unwrap_or_else(Ending::BackedOut);
        (Finished { descriptor: self.message.descriptor, ending }, self.temporary)
    }

    fn conclude(&mut self, code: i32) -> Result<Ending> {
        if let Some(body) = self.next_chunk.as_ref().filter(|_| code == 0) {
            let properties = self.message.descriptor.properties.clone();
            let descriptor = self.successor(Descriptor { properties, ..Descriptor::default() });
            return self
                .unit
                .put_in_place(self.queue, &descriptor, body)
                .map(|()| Ending::Continued);
        }
        let Some(name) = self.message.descriptor.reply_to.clone() else {
            // No requester learns of this failure, so the backout queue keeps it if there is one.
            return Ok(match code != 0 && self.unit.has_backout_queue(self.queue)? {
                true => Ending::BackedOut(format!("it returned {code}")),
                false => Ending::Done(code),
            });
        };
        match self.put_reply(&name, code) {
            Err(why) if !is_passing(&why) => Ok(Ending::Unanswered(code, why)),
            put => put.map(|()| Ending::Done(code)),
        }
    }

    fn put_reply(&mut self, name: &str, code: i32) -> Result<()> {
        let replies = self.unit.open(name)?;
        self.temporary = owner(name).map(|_| replies);
        let Message { descriptor, body } = &mut self.reply;
        descriptor.correlation_id = self.message.descriptor.reply_id();
        descriptor.properties.insert(RETURN_CODE.to_owned(), i64::from(code).into());
        match self.unit.put_with(replies, descriptor, body) {
            // The requester at least learns why the body is missing.
            Err(why) if why.reason() == Reason::TooBig => {
                descriptor.properties.insert(ERROR.to_owned(), Property::Text(why.to_string()));
                self.unit.put_with(replies, descriptor, &[]).and(Err(why))
            }
            put => put.map(drop),
        }
    }
}

/// Whether a refusal may end with no change to the message, so that finished work should wait.
fn is_passing(refusal: &Error) -> bool {
    matches!(
        refusal.reason(),
        Reason::Full | Reason::PutInhibited | Reason::NoSpace | Reason::Resource
    )
}
