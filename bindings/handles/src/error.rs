//! One error type for everything that a binding can be asked.

use std::any::Any;
use std::fmt::Display;
use tickwire::{Refusal, streamq};

/// The result of an operation on a handle.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a handle failed. The rare causes are boxed, to keep results small.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no room for the message yet.
    #[error("{}", tickwire::Error::WouldBlock)]
    WouldBlock,
    /// A topic or connection failed in any other way.
    #[error(transparent)]
    Messaging(Box<tickwire::Error>),
    /// A queue manager refused.
    #[error(transparent)]
    Queue(#[from] streamq::Error),
    /// A command of an MQSC script failed. This is the answer to the whole script.
    #[error("{0}")]
    Script(Box<str>),
    /// The caller broke a rule of the binding.
    #[error("{0}")]
    Misuse(Box<str>),
    /// The library panicked.
    #[error("a fault in Tickwire, so close this handle: {0}")]
    Panic(Box<str>),
}

/// The kinds of [`Error`] that callers tell apart. Both bindings number them like this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// There is no room yet.
    WouldBlock = 1,
    /// A wait ran out.
    TimedOut,
    /// The caller broke a rule.
    Misuse,
    /// A channel, topic, queue or pattern is wrong.
    BadName,
    /// The connection is gone.
    ConnectionLost,
    /// Trying again will not help by itself.
    NotAccepted,
    /// The operating system refused.
    System,
    /// Closing left messages unconfirmed.
    Unconfirmed,
    /// The queue manager refused.
    QueueManager,
    /// An MQSC command failed.
    Script,
    /// The library panicked.
    Panic,
}

impl Error {
    /// Which kind it is.
    pub fn kind(&self) -> Kind {
        use tickwire::Error::{Channel, InDoubt, Io, Name, Refused, TimedOut, Unconfirmed};
        match self {
            Self::WouldBlock => Kind::WouldBlock,
            Self::Messaging(error) => match **error {
                TimedOut(_) => Kind::TimedOut,
                Channel { .. } | Name(_) => Kind::BadName,
                Refused(Refusal::Disconnected) => Kind::ConnectionLost,
                Io { .. } => Kind::System,
                Unconfirmed(_) | InDoubt(_) => Kind::Unconfirmed,
                _ => Kind::NotAccepted,
            },
            Self::Queue(_) => Kind::QueueManager,
            Self::Script(_) => Kind::Script,
            Self::Misuse(_) => Kind::Misuse,
            Self::Panic(_) => Kind::Panic,
        }
    }

    /// IBM MQ's reason code if a queue manager refused, and otherwise 0.
    pub fn reason(&self) -> u16 {
        if let Self::Queue(error) = self { error.code() } else { 0 }
    }

    /// The error for a broken rule.
    #[cold]
    pub fn misuse(problem: impl Display) -> Self {
        Self::Misuse(problem.to_string().into())
    }

    /// Runs `call`, and turns a panic into an error, so that it never unwinds into C or Java.
    #[inline]
    pub fn catch<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(call))
            .unwrap_or_else(|payload| Err(Self::panic(&*payload)))
    }

    #[cold]
    fn messaging(error: tickwire::Error) -> Self {
        Self::Messaging(error.into())
    }

    #[cold]
    fn panic(payload: &(dyn Any + Send)) -> Self {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        Self::Panic(formatted.or(payload.downcast_ref().copied()).unwrap_or("a panic").into())
    }
}

impl From<tickwire::Error> for Error {
    #[inline]
    fn from(error: tickwire::Error) -> Self {
        match error {
            tickwire::Error::WouldBlock => Self::WouldBlock,
            other => Self::messaging(other),
        }
    }
}
