//! The descriptor as it is stored, once for each run of messages.
//!
//! ```text
//!  0  message id (24)     32  flags     34  length of user          36  length of reply-to
//! 24  put time, ns (8)    33  priority  35  length of application   37  the parts of any length
//! ```
//!
//! Those parts are, if the flags say so, the correlation id, the serial number (8) and the
//! destination behind its length (1); then user, application, reply-to, and the properties as JSON
//! to the end. The journal holds these bytes too, so they are a stored format.

use std::collections::BTreeMap;
use std::time::SystemTime;

use tickwire_ring::queue::Record;

use super::{Descriptor, Id, Property};
use crate::catalog::check_queue_name;
use crate::error::{Error, Reason, Result};

const FIXED: usize = 37;
const FLAGS: usize = 32;
/// Each message of the run has the header's id plus its ordinal.
const NUMBERED: u8 = 1;
const CORRELATED: u8 = 2;
/// Each message of the run has the header's serial number plus its ordinal.
const SERIAL: u8 = 4;
const PERSISTENT: u8 = 8;
const FORWARDED: u8 = 16;

const MAX_PROPERTIES: usize = 32 * 1024;
const MAX_TEXT: usize = u8::MAX as usize;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header<'a> {
    pub message_id: Id,
    pub numbered: bool,
    pub correlation_id: Option<Id>,
    pub persistent: bool,
    /// Zero unless the message is persistent or has a destination.
    pub serial: u64,
    /// Where a transmission queue is to send it.
    pub destination: &'a [u8],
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

/// The number by which the journal knows a message, if it is persistent.
#[inline]
pub(crate) fn persistent_serial(message: &Record) -> Option<u64> {
    let flags = message.header[FLAGS];
    if flags & PERSISTENT == 0 {
        return None;
    }
    let at = FIXED + if flags & CORRELATED != 0 { size_of::<Id>() } else { 0 };
    Some(u64::from_le_bytes(*message.header[at..].first_chunk()?) + u64::from(message.ordinal))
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
            persistent: false,
            serial: 0,
            destination: &[],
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
        let serial = if self.serial == 0 { 0 } else { self.serial + u64::from(ordinal) };
        Self { message_id, numbered: false, serial, ..self }
    }

    /// Replaces the fields that `descriptor` gives. `spare` takes the encoded properties.
    #[inline]
    pub fn describe(&mut self, descriptor: &'a Descriptor, spare: &'a mut Vec<u8>) -> Result<()> {
        if let Some(id) = descriptor.message_id {
            (self.message_id, self.numbered) = (id, false);
        }
        self.correlation_id = descriptor.correlation_id;
        self.persistent = descriptor.persistent;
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
        if self.serial != 0 {
            self.encode_serial(into);
        }
        for part in [self.user, self.application, self.reply_to, self.properties] {
            if !part.is_empty() {
                into.extend_from_slice(part);
            }
        }
    }

    fn encode_serial(&self, into: &mut Vec<u8>) {
        into[FLAGS] |= SERIAL + PERSISTENT * u8::from(self.persistent);
        into.extend_from_slice(&self.serial.to_le_bytes());
        if !self.destination.is_empty() {
            into[FLAGS] |= FORWARDED;
            into.push(self.destination.len() as u8);
            into.extend_from_slice(self.destination);
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Self {
        Self::try_decode(bytes).expect("a header is whole")
    }

    pub fn try_decode(bytes: &'a [u8]) -> Option<Self> {
        let (fixed, mut rest) = bytes.split_at_checked(FIXED)?;
        let has = |flag| fixed[FLAGS] & flag != 0;
        let mut take = |len: u8| rest.split_off(..usize::from(len));
        let correlation_id = if has(CORRELATED) { Some(id_at(take(24)?, 0)) } else { None };
        let serial = if has(SERIAL) { u64::from_le_bytes(*take(8)?.first_chunk()?) } else { 0 };
        let destination = if has(FORWARDED) { take(1).and_then(|len| take(len[0]))? } else { &[] };
        Some(Self {
            message_id: id_at(fixed, 0),
            numbered: has(NUMBERED),
            correlation_id,
            persistent: has(PERSISTENT),
            serial,
            destination,
            put_time: u64::from_le_bytes(*fixed[24..].first_chunk()?),
            priority: fixed[33],
            user: take(fixed[34])?,
            application: take(fixed[35])?,
            reply_to: take(fixed[36])?,
            properties: rest,
        })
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
