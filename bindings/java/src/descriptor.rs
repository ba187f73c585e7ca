//! A descriptor as the strings that `tickwire.Descriptor` reads and writes: ten fields, empty
//! where absent, then each property's name and its value behind a letter for its type.

use std::fmt::Display;
use std::str::FromStr;
use std::time::{Duration, SystemTime};
use tickwire::streamq::{Descriptor, Property};
use tickwire_handles::{Error, Result};

pub fn to_fields(it: &Descriptor) -> Vec<String> {
    let put_time = it.put_time.and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
    let fields = [
        it.message_id.map(|id| id.to_string()),
        it.correlation_id.map(|id| id.to_string()),
        it.expiry.map(|left| left.as_millis().to_string()),
        it.reply_to.clone(),
        Some(it.priority.to_string()),
        put_time.map(|since| since.as_nanos().to_string()),
        it.user.clone(),
        it.application.clone(),
        Some(it.backout_count.to_string()),
        Some(it.persistent.to_string()),
    ];
    let properties = it.properties.iter().flat_map(|(name, value)| {
        let value = match value {
            Property::Bool(it) => format!("b{it}"),
            Property::Integer(it) => format!("i{it}"),
            Property::Large(it) => format!("u{it}"),
            Property::Float(it) => format!("f{it}"),
            Property::Text(it) => format!("t{it}"),
        };
        [name.clone(), value]
    });
    fields.into_iter().map(Option::unwrap_or_default).chain(properties).collect()
}

pub fn from_fields(fields: &[String]) -> Result<Descriptor> {
    let properties = fields[10..].as_chunks().0.iter();
    let put_time = optional(&fields[5], "put time")?.map(Duration::from_nanos);
    Ok(Descriptor {
        message_id: optional(&fields[0], "message id")?,
        correlation_id: optional(&fields[1], "correlation id")?,
        expiry: optional(&fields[2], "expiry")?.map(Duration::from_millis),
        reply_to: optional(&fields[3], "reply queue")?,
        priority: parse(&fields[4], "priority")?,
        persistent: parse(&fields[9], "persistence")?,
        put_time: put_time.map(|since| SystemTime::UNIX_EPOCH + since),
        user: optional(&fields[6], "user")?,
        application: optional(&fields[7], "application")?,
        properties: properties.map(property).collect::<Result<_>>()?,
        ..Descriptor::default()
    })
}

fn property([name, value]: &[String; 2]) -> Result<(String, Property)> {
    let value = match value.split_at(1) {
        ("b", it) => Property::Bool(parse(it, name)?),
        ("i", it) => Property::Integer(parse(it, name)?),
        ("u", it) => Property::Large(parse(it, name)?),
        ("f", it) => Property::Float(parse(it, name)?),
        (_, it) => it.into(),
    };
    Ok((name.clone(), value))
}

pub fn optional<T: FromStr<Err: Display>>(field: &str, name: &str) -> Result<Option<T>> {
    (!field.is_empty()).then(|| parse(field, name)).transpose()
}

fn parse<T: FromStr<Err: Display>>(field: &str, name: &str) -> Result<T> {
    field.parse().map_err(|cause| Error::misuse(format_args!("bad {name} {field:?}: {cause}")))
}
