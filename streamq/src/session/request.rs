//! Request and reply, tied together by correlation id.

use std::time::Duration;

use super::{Queue, Select, Session};
use crate::error::Result;
use crate::message::{Descriptor, Id, Message};

impl Descriptor {
    /// The correlation id that replies to this message carry: its own correlation id if it has
    /// one, and otherwise its message id.
    pub fn reply_id(&self) -> Option<Id> {
        self.correlation_id.or(self.message_id)
    }
}

impl Session {
    /// Puts a request that asks for its reply on `replies`, which may be shared with other
    /// requesters or be [temporary](Self::temporary_queue). Returns the id to wait for.
    pub fn request(
        &mut self,
        queue: Queue,
        replies: Queue,
        mut descriptor: Descriptor,
        body: &[u8],
    ) -> Result<Id> {
        descriptor.reply_to = Some(self.name(replies)?.to_owned());
        let message_id = self.put_with(queue, &descriptor, body)?;
        Ok(descriptor.correlation_id.unwrap_or(message_id))
    }

    /// Removes the reply to one request, waiting up to `wait` for it. Other replies stay.
    pub fn take_reply(
        &mut self,
        replies: Queue,
        request: Id,
        wait: Duration,
    ) -> Result<Option<Message>> {
        self.committed(|unit| unit.get_selected(replies, Select::CorrelationId(request), wait))
    }
}
