//! Messages: a body, a descriptor and properties.

mod header;
mod id;
mod json;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tickwire_ring::queue::Record;

pub(crate) use header::{Header, persistent_serial};
pub use id::Id;
pub(crate) use id::{IdSource, random};

use crate::clock;

/// The most that a queue's `MAXMSGL` can allow, in bytes.
pub const MAX_MESSAGE_LEN: usize = 100 << 20;

pub(crate) type Ticket = [u8; 32];

/// What travels with a message's body. A put fills in the fields that are left as `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Descriptor {
    /// Unique unless it is given. A streamed copy has its original's.
    pub message_id: Option<Id>,
    /// Ties a reply to its request. It stays `None` if it is not given.
    pub correlation_id: Option<Id>,
    /// How long the message has left to live, to the millisecond. `None` is for ever.
    pub expiry: Option<Duration>,
    /// The queue on which the sender expects a reply.
    pub reply_to: Option<String>,
    /// From 0 to 9. It is carried for the application; queues are always first in, first out.
    pub priority: u8,
    /// Whether it outlasts a power cut. It also does if the put reaches any queue with
    /// `DEFPSIST(YES)`.
    pub persistent: bool,
    /// When the message was put.
    pub put_time: Option<SystemTime>,
    /// Who put it. A putter may give any name, so this is no proof.
    pub user: Option<String>,
    /// The program that put it.
    pub application: Option<String>,
    /// How often it was got and then backed out. A put ignores it.
    pub backout_count: u16,
    /// The application's own fields: at most 32 KiB when written as JSON.
    pub properties: BTreeMap<String, Property>,
}

/// The value of a property.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a property is a string, a number, true or false")]
pub enum Property {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// A whole number above `i64::MAX`.
    Large(u64),
    /// A finite number.
    Float(f64),
    /// Text.
    Text(String),
}

impl From<&str> for Property {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<i64> for Property {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

/// A message that owns its parts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// Its descriptor and properties.
    pub descriptor: Descriptor,
    /// Its bytes.
    pub body: Vec<u8>,
}

/// A message that is read where it lies in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct MessageRef<'a>(pub(crate) Record<'a>);

impl<'a> MessageRef<'a> {
    /// Its bytes.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.0.body
    }

    /// Its message id.
    #[inline]
    pub fn message_id(&self) -> Id {
        header::message_id(self.0.header, self.0.ordinal)
    }

    /// Its correlation id.
    #[inline]
    pub fn correlation_id(&self) -> Option<Id> {
        header::correlation_id(self.0.header)
    }

    /// How often it was got and then backed out.
    #[inline]
    pub fn backout_count(&self) -> u16 {
        self.0.claim.backouts
    }

    /// A copy of its whole descriptor.
    pub fn descriptor(&self) -> Descriptor {
        let header = Header::decode(self.0.header);
        let now = || clock::nanos() / clock::NANOS_PER_MILLI;
        let expires = Some(self.0.claim.deadline).filter(|&deadline| deadline != u64::MAX);
        Descriptor {
            message_id: Some(self.message_id()),
            correlation_id: header.correlation_id,
            expiry: expires.map(|at| Duration::from_millis(at.saturating_sub(now()).max(1))),
            reply_to: Some(text(header.reply_to)).filter(|name| !name.is_empty()),
            priority: header.priority,
            persistent: header.persistent,
            put_time: Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(header.put_time)),
            user: Some(text(header.user)),
            application: Some(text(header.application)),
            backout_count: self.backout_count(),
            properties: header.decode_properties(),
        }
    }

    /// Tells it from every other message of its transmission queue, also after a power cut.
    pub(crate) fn ticket(&self) -> Ticket {
        let (header, mut ticket) = (Header::decode(self.0.header).only(self.0.ordinal), [0; 32]);
        ticket[..8].copy_from_slice(&header.serial.to_le_bytes());
        ticket[8..].copy_from_slice(&header.message_id.0);
        ticket
    }

    /// Where its transmission queue is to send it.
    pub(crate) fn destination(&self) -> Option<&'a str> {
        str::from_utf8(Header::decode(self.0.header).destination)
            .ok()
            .filter(|name| !name.is_empty())
    }

    /// A copy of the whole message.
    pub fn to_message(&self) -> Message {
        Message { descriptor: self.descriptor(), body: self.body().to_vec() }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
