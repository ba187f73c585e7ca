//! Refusals, each with IBM MQ's reason code and a plain sentence.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::path::Path;

/// The result of a queue operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. `reason as u16` is IBM MQ's reason code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u16)]
pub enum Reason {
    /// An alias names something that it may not.
    AliasBaseType = 2001,
    /// The connection to another queue manager has failed, or shared memory was removed.
    ConnectionBroken = 2009,
    /// The queue has `GET(DISABLED)`.
    GetInhibited = 2016,
    /// The handle was closed, or belongs to another session.
    BadHandle = 2019,
    /// The queue manager has as many sessions as it can.
    TooManySessions = 2025,
    /// A field of the descriptor is out of range.
    BadDescriptor = 2026,
    /// The message is longer than the queue's `MAXMSGL`.
    TooBig = 2030,
    /// No message came in time.
    NoMessage = 2033,
    /// The operating system refused access.
    NotAuthorized = 2035,
    /// Somebody else is using the object.
    InUse = 2042,
    /// A temporary queue cannot hold a persistent message.
    PersistentNotAllowed = 2048,
    /// The queue has `PUT(DISABLED)`.
    PutInhibited = 2051,
    /// The queue was deleted after it was opened.
    Deleted = 2052,
    /// The queue has reached its `MAXDEPTH`.
    Full = 2053,
    /// The queue still holds messages.
    NotEmpty = 2055,
    /// Shared memory or the disk is full.
    NoSpace = 2056,
    /// This kind of queue cannot be used that way.
    WrongType = 2057,
    /// There is no queue manager in the directory.
    UnknownManager = 2058,
    /// The queue manager's files are damaged, or of another version.
    Unavailable = 2059,
    /// An alias names something that is not defined.
    UnknownAliasBase = 2082,
    /// Nothing of that name is defined.
    UnknownObject = 2085,
    /// There is no way to reach the remote queue's manager.
    UnknownRemoteManager = 2087,
    /// A remote queue names something that is no transmission queue.
    NotTransmissionQueue = 2092,
    /// The operating system failed in another way.
    Resource = 2102,
    /// The commit took effect, but the disk failed to confirm it. Do not repeat it.
    OutcomePending = 2124,
}

/// A failed operation: what was tried, why it failed and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(Reason, String)>);

impl Error {
    #[cold]
    pub(crate) fn new(reason: Reason, text: impl Display) -> Self {
        Self(Box::new((reason, printable(text.to_string()))))
    }

    /// Puts what was tried in front of the cause.
    #[cold]
    pub(crate) fn during(&self, tried: impl Display) -> Self {
        Self::new(self.reason(), format_args!("{tried}: {}", self.0.1))
    }

    pub(crate) fn with_reason(mut self, reason: Reason) -> Self {
        self.0.0 = reason;
        self
    }

    /// Wraps a failure of the standard library, which does not name the file.
    pub(crate) fn of_file(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::from(cause).during(format_args!("cannot {verb} {}", path.display()))
    }

    /// The kind of failure.
    pub fn reason(&self) -> Reason {
        self.0.0
    }

    /// IBM MQ's reason code, such as 2053 for a full queue.
    pub fn code(&self) -> u16 {
        self.reason() as u16
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (reason {})", self.0.1, self.code())
    }
}

impl std::error::Error for Error {}

impl From<ErrorKind> for Reason {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Reason::NoSpace,
            ErrorKind::PermissionDenied => Reason::NotAuthorized,
            _ => Reason::Resource,
        }
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::new(cause.kind().into(), cause)
    }
}

impl From<tickwire_log::Error> for Error {
    fn from(cause: tickwire_log::Error) -> Self {
        let reason = match cause {
            tickwire_log::Error::TooLong(_) => Reason::TooBig,
            _ => cause.io_kind().map_or(Reason::Unavailable, Reason::from),
        };
        Self::new(reason, cause)
    }
}

impl From<tickwire_reactor::Error> for Error {
    fn from(cause: tickwire_reactor::Error) -> Self {
        Self::new(Reason::ConnectionBroken, cause)
    }
}

/// Spells out control characters, so that a user's text cannot steer a terminal.
pub(crate) fn printable(text: String) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text;
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}
