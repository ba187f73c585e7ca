//! The kinds of object, and the attributes that are honoured for each.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::message::{Id, MAX_MESSAGE_LEN};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    #[serde(rename = "QLOCAL")]
    Local,
    #[serde(rename = "QMODEL")]
    Model,
    #[serde(rename = "QALIAS")]
    Alias,
    #[serde(rename = "QREMOTE")]
    Remote,
    #[serde(rename = "TOPIC")]
    Topic,
    #[serde(rename = "SUB")]
    Subscription,
}

use Kind::{Alias, Local, Model, Remote, Subscription, Topic};

/// Objects of one space need different names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Space {
    Queue,
    Topic,
    Subscription,
}

impl Kind {
    pub const ALL: &[Self] = &[Local, Model, Alias, Remote, Topic, Subscription];

    pub fn space(self) -> Space {
        match self {
            Local | Model | Alias | Remote => Space::Queue,
            Topic => Space::Topic,
            Subscription => Space::Subscription,
        }
    }

    /// The object that new ones of this kind take their attributes from.
    pub fn default_name(self) -> &'static str {
        match self {
            Local => "SYSTEM.DEFAULT.LOCAL.QUEUE",
            Model => "SYSTEM.DEFAULT.MODEL.QUEUE",
            Alias => "SYSTEM.DEFAULT.ALIAS.QUEUE",
            Remote => "SYSTEM.DEFAULT.REMOTE.QUEUE",
            Topic => "SYSTEM.DEFAULT.TOPIC",
            Subscription => "SYSTEM.DEFAULT.SUB",
        }
    }

    pub fn attributes(self) -> impl Iterator<Item = &'static Attribute> {
        ATTRIBUTES.iter().filter(move |attribute| attribute.kinds.contains(&self))
    }

    pub fn check_name(self, name: &str) -> Result<(), String> {
        match self {
            Subscription if name.is_empty() => Err("the name is empty".into()),
            Subscription => Value::Text.check(name).map(drop),
            _ => check_queue_name(name),
        }
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub(crate) fn check_queue_name(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "./_%".contains(c);
    match name.chars().find(|&c| !allowed(c)) {
        Some(c) => Err(format!("a name cannot hold {c:?}; use letters, digits and . / _ %")),
        None if (1..=48).contains(&name.len()) => Ok(()),
        None => Err(format!("a name has 1 to 48 characters, and this has {}", name.len())),
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    Number {
        max: u64,
    },
    /// Tenths of a second, `NOLIMIT` or `ASPARENT`.
    Lifetime,
    OneOf(&'static [&'static str]),
    /// An object's name, or blank.
    Name,
    Id,
    Text,
}

impl Value {
    const MOST: u64 = 999_999_999;

    /// The one spelling of a valid value.
    pub fn check(self, text: &str) -> Result<String, String> {
        let word = text.trim().to_ascii_uppercase();
        let number = |min, max| word.parse::<u64>().ok().filter(|n| (min..=max).contains(n));
        match self {
            Self::Number { max } => number(0, max)
                .map(|number| number.to_string())
                .ok_or_else(|| format!("give a whole number from 0 to {max}")),
            Self::Lifetime if word == "NOLIMIT" || word == "ASPARENT" => Ok(word),
            Self::Lifetime => {
                number(1, Self::MOST).map(|number| number.to_string()).ok_or_else(|| {
                    format!("give tenths of a second, from 1 to {}, or NOLIMIT", Self::MOST)
                })
            }
            Self::OneOf(words) if words.contains(&word.as_str()) => Ok(word),
            Self::OneOf(words) => Err(format!("give {}", words.join(" or "))),
            _ if word.is_empty() => Ok(word),
            Self::Name => check_queue_name(text.trim()).map(|()| text.trim().to_owned()),
            Self::Id if word.bytes().all(|digit| digit == b'0') => Ok(String::new()),
            Self::Id => {
                (format!("{word:0<48}").parse::<Id>().map(|id| id.to_string().to_uppercase()))
                    .map_err(|_| "give up to 48 hexadecimal digits".into())
            }
            Self::Text if text.len() > 10_240 => Err("give at most 10240 bytes".into()),
            Self::Text if text.contains(|c: char| c.is_control() && c != '\t') => {
                Err("it cannot hold control characters".into())
            }
            Self::Text => Ok(text.to_owned()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Attribute {
    pub keyword: &'static str,
    pub value: Value,
    default: &'static str,
    kinds: &'static [Kind],
}

macro_rules! attributes {
    ($($keyword:ident: $value:expr, $default:literal, $kinds:expr;)*) => {
        $(pub(crate) const $keyword: Attribute = Attribute {
            keyword: stringify!($keyword), value: $value, default: $default, kinds: &$kinds,
        };)*
        pub(crate) const ATTRIBUTES: &[Attribute] = &[$($keyword),*];
    };
}

const SWITCH: Value = Value::OneOf(&["ENABLED", "DISABLED"]);

attributes! {
    BOQNAME: Value::Name, "", [Local, Model];
    BOTHRESH: Value::Number { max: Value::MOST }, "0", [Local, Model];
    CAPEXPRY: Value::Lifetime, "NOLIMIT", [Local, Model, Alias, Remote, Topic];
    CONNAME: Value::Text, "", [Local];
    DEFPSIST: Value::OneOf(&["YES", "NO", "ASPARENT"]), "NO", [Local, Model, Alias, Remote, Topic];
    DEFTYPE: Value::OneOf(&["TEMPDYN", "PERMDYN"]), "TEMPDYN", [Model];
    DESCR: Value::Text, "", [Local, Model, Alias, Remote, Topic];
    DEST: Value::Name, "", [Subscription];
    DESTCORL: Value::Id, "", [Subscription];
    GET: SWITCH, "ENABLED", [Local, Model, Alias];
    MAXDEPTH: Value::Number { max: Value::MOST }, "5000", [Local, Model];
    MAXMSGL: Value::Number { max: MAX_MESSAGE_LEN as u64 }, "4194304", [Local, Model];
    PUT: SWITCH, "ENABLED", [Local, Model, Alias, Remote];
    RNAME: Value::Name, "", [Remote];
    RQMNAME: Value::Name, "", [Remote];
    STREAMQ: Value::Name, "", [Local, Model];
    STRMQOS: Value::OneOf(&["BESTEF", "MUSTDUP"]), "BESTEF", [Local, Model];
    TARGET: Value::Name, "", [Alias];
    TARGTYPE: Value::OneOf(&["QUEUE", "TOPIC"]), "QUEUE", [Alias];
    TOPICOBJ: Value::Name, "", [Subscription];
    TOPICSTR: Value::Text, "", [Topic, Subscription];
    USAGE: Value::OneOf(&["NORMAL", "XMITQ"]), "NORMAL", [Local, Model];
    XMITQ: Value::Name, "", [Remote];
}

/// A queue, a topic or a subscription.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Object {
    pub kind: Kind,
    pub name: String,
    /// Tells it from earlier objects of its name. A local queue's ring is named after it.
    pub id: String,
    /// Those that were set, each checked by its [`Value`].
    pub attributes: BTreeMap<String, String>,
}

impl Object {
    pub fn text(&self, attribute: &Attribute) -> &str {
        match self.attributes.get(attribute.keyword) {
            Some(value) => value,
            None if self.kind == Topic && attribute.keyword == CAPEXPRY.keyword => "ASPARENT",
            None => attribute.default,
        }
    }

    /// The value, unless it is blank.
    pub fn given(&self, attribute: &Attribute) -> Option<&str> {
        Some(self.text(attribute)).filter(|text| !text.is_empty())
    }

    /// A number's value, or `u64::MAX` for no limit.
    pub fn number(&self, attribute: &Attribute) -> u64 {
        self.text(attribute).parse().unwrap_or(u64::MAX)
    }

    /// What a subscription's publications carry: its `DESTCORL`, or else an id of its own.
    pub fn correlation_id(&self) -> Option<Id> {
        self.given(&DESTCORL).unwrap_or(&self.id).parse().ok()
    }

    /// Checks an object that was read from a file.
    pub fn check(&self) -> Result<(), String> {
        self.kind.check_name(&self.name)?;
        if self.id.len() != 16 || !self.id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err("its id is not 16 hexadecimal digits".into());
        }
        self.attributes.iter().try_for_each(|(keyword, text)| {
            let known = self.kind.attributes().find(|attribute| attribute.keyword == keyword);
            match known.map(|attribute| attribute.value.check(text)) {
                Some(Ok(spelling)) if spelling == *text => Ok(()),
                _ => Err(format!("{keyword}({text}) is not valid")),
            }
        })
    }
}
