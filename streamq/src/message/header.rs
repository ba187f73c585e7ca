//! The descriptor as it is stored, once for each run of messages.
//!
//! ```text
//!  0  message id (24)     32  flags     34  length of user          36  length of reply-to
//! 24  put time, ns (8)    33  priority  35  length of application   37  the parts of any length
//! ```
//!
//! Those parts are the correlation id if the flags say so, user, application, reply-to, and the
//! properties as JSON to the end.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::{Descriptor, Id, Property};
use crate::catalog::check_queue_name;
use crate::error::{Error, Reason, Result};

const FIXED: usize = 37;
const FLAGS: usize = 32;
/// Each message of the run has the header's id plus its ordinal.
const NUMBERED: u8 = 1;
const CORRELATED: u8 = 2;

const MAX_PROPERTIES: usize = 32 * 1024;
const MAX_TEXT: usize = u8::MAX as usize;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header<'a> {
    pub message_id: Id,
    pub numbered: bool,
    pub correlation_id: Option<Id>,
    pub put_time: u64,
    pub priority: u8,
    pub user: &'a [u8],
    pub application: &'a [u8],
    pub reply_to: &'a [u8],
    pub properties: &'a [u8],
}

fn id_at(bytes: &[u8], at: usize) -> Id {
    Id(*bytes[at..].first_chunk().expect("a header is whole"))
}

#[inline]
pub(super) fn message_id(header: &[u8], ordinal: u8) -> Id {
    id_at(header, 0).nth(if header[FLAGS] & NUMBERED != 0 { ordinal } else { 0 })
}

#[inline]
pub(super) fn correlation_id(header: &[u8]) -> Option<Id> {
    (header[FLAGS] & CORRELATED != 0).then(|| id_at(header, FIXED))
}

fn refuse(why: impl std::fmt::Display) -> Error {
    Error::new(Reason::BadDescriptor, why)
}

impl<'a> Header<'a> {
    #[inline]
    pub fn new(message_id: Id, put_time: u64, user: &'a str, application: &'a str) -> Self {
        Self {
            message_id,
            numbered: true,
            correlation_id: None,
            put_time,
            priority: 0,
            user: user.as_bytes(),
            application: application.as_bytes(),
            reply_to: &[],
            properties: &[],
        }
    }

    /// The header for one message of this run, to be put by itself.
    pub fn only(self, ordinal: u8) -> Self {
        let message_id = self.message_id.nth(if self.numbered { ordinal } else { 0 });
        Self { message_id, numbered: false, ..self }
    }

    /// Replaces the fields that `descriptor` gives. `spare` takes the encoded properties.
    #[inline]
    pub fn describe(&mut self, descriptor: &'a Descriptor, spare: &'a mut Vec<u8>) -> Result<()> {
        if let Some(id) = descriptor.message_id {
            (self.message_id, self.numbered) = (id, false);
        }
        self.correlation_id = descriptor.correlation_id;
        if let Some(time) = descriptor.put_time {
            let nanos = time.duration_since(SystemTime::UNIX_EPOCH).map(|since| since.as_nanos());
            let nanos = nanos.ok().and_then(|nanos| nanos.try_into().ok());
            self.put_time = nanos.ok_or_else(|| refuse("a put time lies between 1970 and 2553"))?;
        }
        if descriptor.expiry.is_some_and(|life| life.is_zero()) {
            return Err(refuse(
                "an expiry of zero would lose the message at once; give none to keep it for ever",
            ));
        }
        self.priority = descriptor.priority;
        if self.priority > 9 {
            return Err(refuse(format_args!("priority {} is not from 0 to 9", self.priority)));
        }
        self.user = descriptor.user.as_ref().map_or(self.user, String::as_bytes);
        self.application =
            descriptor.application.as_ref().map_or(self.application, String::as_bytes);
        if self.user.len().max(self.application.len()) > MAX_TEXT {
            return Err(refuse(format_args!("user and application have at most {MAX_TEXT} bytes")));
        }
        if let Some(name) = &descriptor.reply_to {
            check_queue_name(name).map_err(|why| refuse(format_args!("reply-to: {why}")))?;
            self.reply_to = name.as_bytes();
        }
        if !descriptor.properties.is_empty() {
            encode_properties(&descriptor.properties, spare)?;
            self.properties = spare;
        }
        Ok(())
    }

    #[inline]
    pub fn encode(&self, into: &mut Vec<u8>) {
        let flags = NUMBERED * u8::from(self.numbered)
            + CORRELATED * u8::from(self.correlation_id.is_some());
        let lengths = [self.user, self.application, self.reply_to].map(|part| part.len() as u8);
        into.clear();
        into.extend_from_slice(&self.message_id.0);
        into.extend_from_slice(&self.put_time.to_le_bytes());
        into.extend_from_slice(&[flags, self.priority, lengths[0], lengths[1], lengths[2]]);
        if let Some(id) = self.correlation_id {
            into.extend_from_slice(&id.0);
        }
        for part in [self.user, self.application, self.reply_to, self.properties] {
            if !part.is_empty() {
                into.extend_from_slice(part);
            }
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Self {
        let correlation_id = correlation_id(bytes);
        let rest = &bytes[FIXED + correlation_id.map_or(0, |id| id.0.len())..];
        let (user, rest) = rest.split_at(bytes[34].into());
        let (application, rest) = rest.split_at(bytes[35].into());
        let (reply_to, properties) = rest.split_at(bytes[36].into());
        Self {
            message_id: id_at(bytes, 0),
            numbered: bytes[FLAGS] & NUMBERED != 0,
            correlation_id,
            put_time: u64::from_le_bytes(*bytes[24..].first_chunk().expect("a header is whole")),
            priority: bytes[33],
            user,
            application,
            reply_to,
            properties,
        }
    }

    pub fn decode_properties(&self) -> BTreeMap<String, Property> {
        match self.properties {
            [] => BTreeMap::new(),
            json => serde_json::from_slice(json).expect("a put checks its properties"),
        }
    }
}

fn encode_properties(properties: &BTreeMap<String, Property>, into: &mut Vec<u8>) -> Result<()> {
    let endless =
        |value: &Property| matches!(value, Property::Float(number) if !number.is_finite());
    if let Some((name, _)) = properties.iter().find(|(_, value)| endless(value)) {
        return Err(refuse(format_args!("property {name} is not a finite number")));
    }
    into.clear();
    serde_json::to_writer(&mut *into, properties).map_err(refuse)?;
    if into.len() > MAX_PROPERTIES {
        let size = into.len();
        return Err(refuse(format_args!(
            "the properties take {size} bytes, and {MAX_PROPERTIES} are allowed; move the large \
             ones into the body"
        )));
    }
    Ok(())
}
