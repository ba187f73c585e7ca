//! The messages of a queue manager, and their descriptors.

use crate::arguments::text;
use std::ffi::{c_char, c_void};
use std::time::{Duration, SystemTime};
use tickwire::streamq::{Descriptor, Id};
use tickwire_handles::{Error, Result, c_text};

/// A message id or a correlation id. All zeros stand for none.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct tw_id {
    /// Any bytes.
    pub bytes: [u8; 24],
}

/// What travels with a message's body. For a put, start from all zeros, which asks for defaults.
#[repr(C)]
#[derive(Debug)]
pub struct tw_descriptor {
    /// Unique unless it is given.
    pub message_id: tw_id,
    /// Ties a reply to its request.
    pub correlation_id: tw_id,
    /// How many milliseconds the message has left to live; 0 for ever.
    pub expiry_ms: u64,
    /// When it was put, in nanoseconds since 1970.
    pub put_time_ns: u64,
    /// The queue on which the sender expects a reply, or null.
    pub reply_to: *const c_char,
    /// Who put it, or null.
    pub user: *const c_char,
    /// The program that put it, or null.
    pub application: *const c_char,
    /// The application's own fields as a JSON object of strings, numbers and booleans, or null.
    pub properties: *const c_char,
    /// From 0 to 9. It is carried for the application; queues are always first in, first out.
    pub priority: u8,
    /// Whether it outlasts a power cut. It also does on any queue with `DEFPSIST(YES)`.
    pub persistent: bool,
}

/// A message of a queue. It, and all that it points to, is lent until the handler returns.
#[repr(C)]
#[derive(Debug)]
pub struct tw_queued {
    /// The body, at any alignment.
    pub data: *const c_void,
    /// How many bytes it has.
    pub length: usize,
    /// How often the message was got and then backed out.
    pub backout_count: u16,
    /// Null unless it was asked for.
    pub descriptor: *const tw_descriptor,
}

/// Takes one message, and returns whether it wants another from this call. It must not throw or
/// jump, nor use the session.
pub type tw_queued_handler =
    Option<unsafe extern "C" fn(context: *mut c_void, message: &tw_queued) -> bool>;

impl tw_id {
    pub(crate) fn given(self) -> Option<Id> {
        (self.bytes != [0; 24]).then_some(Id(self.bytes))
    }

    pub(crate) fn of(id: Option<Id>) -> Self {
        id.map(|Id(bytes)| Self { bytes }).unwrap_or_default()
    }
}

impl tw_descriptor {
    /// Its strings must be null, or end with a zero byte.
    pub(crate) unsafe fn read(&self) -> Result<Descriptor> {
        let optional = |pointer: *const c_char, name| {
            // SAFETY: the caller vouches for the strings.
            (!pointer.is_null())
                .then(|| unsafe { text(pointer, name) }.map(String::from))
                .transpose()
        };
        let properties = optional(self.properties, "properties")?;
        let properties = serde_json::from_str(properties.as_deref().unwrap_or("{}"))
            .map_err(|cause| Error::misuse(format_args!("cannot read `properties`: {cause}")))?;
        let put_time = SystemTime::UNIX_EPOCH + Duration::from_nanos(self.put_time_ns);
        Ok(Descriptor {
            message_id: self.message_id.given(),
            correlation_id: self.correlation_id.given(),
            expiry: (self.expiry_ms > 0).then(|| Duration::from_millis(self.expiry_ms)),
            put_time: (self.put_time_ns > 0).then_some(put_time),
            reply_to: optional(self.reply_to, "reply_to")?,
            user: optional(self.user, "user")?,
            application: optional(self.application, "application")?,
            properties,
            priority: self.priority,
            persistent: self.persistent,
            ..Descriptor::default()
        })
    }
}

impl tw_queued {
    #[inline]
    pub(crate) fn bare(body: &[u8], backout_count: u16) -> Self {
        let descriptor = std::ptr::null();
        Self { data: body.as_ptr().cast(), length: body.len(), backout_count, descriptor }
    }

    /// Shows `call` a message with its descriptor.
    pub(crate) fn present(body: &[u8], it: &Descriptor, call: impl Fn(&Self) -> bool) -> bool {
        let properties = serde_json::to_string(&it.properties).ok();
        let texts = [&it.reply_to, &it.user, &it.application, &properties]
            .map(|text| text.as_deref().map(c_text));
        let [reply_to, user, application, properties] =
            texts.each_ref().map(|text| text.as_ref().map_or(std::ptr::null(), |it| it.as_ptr()));
        let put_time = it.put_time.and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        let descriptor = tw_descriptor {
            message_id: tw_id::of(it.message_id),
            correlation_id: tw_id::of(it.correlation_id),
            expiry_ms: it.expiry.map_or(0, |left| left.as_millis() as u64),
            put_time_ns: put_time.map_or(0, |since| since.as_nanos() as u64),
            reply_to,
            user,
            application,
            properties,
            priority: it.priority,
            persistent: it.persistent,
        };
        call(&Self { descriptor: &descriptor, ..Self::bare(body, it.backout_count) })
    }
}
