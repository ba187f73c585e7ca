//! A message as one line of JSON, for export and for test data.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{Descriptor, Message, Property};
use crate::error::{Error, Reason, Result};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = r#"an object such as {"body": "text"}"#)]
struct Line {
    message_id: Option<String>,
    correlation_id: Option<String>,
    put_time: Option<String>,
    expiry_ms: Option<u64>,
    reply_to: Option<String>,
    priority: u8,
    persistent: bool,
    user: Option<String>,
    application: Option<String>,
    backout_count: u16,
    properties: BTreeMap<String, Property>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

fn bad<E: std::fmt::Display>(field: &str) -> impl FnOnce(E) -> Error {
    move |cause| Error::new(Reason::BadDescriptor, format_args!("{field}: {cause}"))
}

impl Message {
    /// The message as a JSON object on one line. A body that is text goes into `body`, and any
    /// other into `body_base64`.
    pub fn into_json(self) -> String {
        let Self { descriptor, body } = self;
        let is_binary =
            |character: char| character.is_control() && !matches!(character, '\t' | '\n' | '\r');
        let (body, body_base64) = match String::from_utf8(body) {
            Ok(text) if !text.contains(is_binary) => (Some(text), None),
            Ok(binary) => (None, Some(BASE64_STANDARD.encode(binary))),
            Err(binary) => (None, Some(BASE64_STANDARD.encode(binary.as_bytes()))),
        };
        let line = Line {
            message_id: descriptor.message_id.map(|id| id.to_string()),
            correlation_id: descriptor.correlation_id.map(|id| id.to_string()),
            put_time: descriptor.put_time.map(|at| humantime::format_rfc3339_nanos(at).to_string()),
            expiry_ms: descriptor.expiry.map(|left| left.as_millis() as u64),
            reply_to: descriptor.reply_to,
            priority: descriptor.priority,
            persistent: descriptor.persistent,
            user: descriptor.user,
            application: descriptor.application,
            backout_count: descriptor.backout_count,
            properties: descriptor.properties,
            body,
            body_base64,
        };
        serde_json::to_string(&line).expect("every field has a JSON form")
    }

    /// Undoes [`into_json`](Self::into_json). Only the body is required.
    pub fn from_json(line: &[u8]) -> Result<Self> {
        let line: Line = serde_json::from_slice(line).map_err(bad("not a message in JSON"))?;
        let body = match (line.body, line.body_base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(encoded)) => BASE64_STANDARD.decode(encoded).map_err(bad("body_base64"))?,
            _ => return Err(bad("body")("give either this field or body_base64")),
        };
        let id = |text: Option<String>, field| {
            text.map(|text| text.parse().map_err(|cause: Error| cause.during(field))).transpose()
        };
        let put_time = line.put_time.as_deref().map(humantime::parse_rfc3339_weak).transpose();
        let descriptor = Descriptor {
            message_id: id(line.message_id, "message_id")?,
            correlation_id: id(line.correlation_id, "correlation_id")?,
            expiry: line.expiry_ms.map(Duration::from_millis),
            reply_to: line.reply_to,
            priority: line.priority,
            persistent: line.persistent,
            put_time: put_time.map_err(bad("put_time, which is UTC as in 2027-01-31T09:30:00Z"))?,
            user: line.user,
            application: line.application,
            backout_count: line.backout_count,
            properties: line.properties,
        };
        Ok(Self { descriptor, body })
    }
}
