//! What can go wrong, in words that say what to do about it.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use tickwire_protocol::{Disconnect, NameError, Refusal, Unconfirmed};

/// The result of any Tickwire operation on topics or connections.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no room for the message yet. Nothing of it was sent.
    #[error("{}", Refusal::WouldBlock)]
    WouldBlock,
    /// The message was not accepted, and trying again will not help by itself.
    #[error(transparent)]
    Refused(Refusal),
    /// The queue has a handle already.
    #[error("queue {0} is already open: use the handle that you have, or drop it first")]
    AlreadyOpen(String),
    /// What was waited for did not happen in time.
    #[error("timed out waiting for {0}")]
    TimedOut(String),
    /// The channel string is wrong, or does not suit this host or this use.
    #[error("channel {channel:?}: {problem}")]
    Channel {
        /// The string.
        channel: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A topic, queue or pattern is badly named.
    #[error(transparent)]
    Name(#[from] NameError),
    /// The operating system refused.
    #[error("cannot {action}: {cause}{}", remedy(cause))]
    Io {
        /// What was tried.
        action: String,
        /// Why it failed.
        cause: Arc<io::Error>,
    },
    /// A publisher closed with messages that subscribers had not confirmed.
    #[error("{}", list(.0.iter()))]
    Unconfirmed(Vec<Unconfirmed>),
    /// Connections closed with messages that their peers had not confirmed as processed.
    #[error("{}", list(.0.iter().map(describe)))]
    InDoubt(Vec<Disconnect>),
}

impl Error {
    /// The error for an `action` that the operating system refused.
    pub fn io(action: impl Into<String>, cause: io::Error) -> Self {
        Self::Io { action: action.into(), cause: Arc::new(cause) }
    }
}

impl From<Refusal> for Error {
    #[inline]
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::WouldBlock => Self::WouldBlock,
            other => Self::Refused(other),
        }
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EADDRINUSE) => "; stop the program that holds the port, or choose another",
        Some(libc::EADDRNOTAVAIL) => "; use one of this host's own addresses",
        Some(libc::EMFILE) => "; raise the limit on open files with `ulimit -n`",
        Some(libc::ENETUNREACH | libc::ENETDOWN) => "; check that the link is up and has a route",
        _ => "",
    }
}

fn describe(disconnect: &Disconnect) -> String {
    let Disconnect { peer, reason, in_doubt } = disconnect;
    format!("in doubt with {peer} ({reason}): {}", list(in_doubt.iter()))
}

fn list(items: impl Iterator<Item = impl Display>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join("; ")
}
