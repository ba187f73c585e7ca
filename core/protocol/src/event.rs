//! What a receiver hands to the application.

use std::fmt;
use std::net::SocketAddr;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The next thing that happened on a subscription.
#[derive(Debug)]
pub enum Event<'a> {
    /// The next message of a source.
    Message(Message<'a>),
    /// Messages that will never be delivered.
    Lost(Loss),
    /// A source was heard for the first time, or again after it had vanished.
    SourceUp(Source),
    /// A source closed, and all of it has been delivered or reported lost.
    SourceEnded(Source),
    /// A source fell silent without closing: what it sent last is unknown.
    SourceVanished(Source),
}

impl Event<'_> {
    /// The source that the event is about.
    #[inline]
    pub fn source(&self) -> &Source {
        match self {
            Self::Message(message) => message.source,
            Self::Lost(Loss { source, .. })
            | Self::SourceUp(source)
            | Self::SourceEnded(source)
            | Self::SourceVanished(source) => source,
        }
    }
}

/// One whole message, borrowed from the receiver until the next event is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// The bytes that were sent.
    pub payload: &'a [u8],
    /// The message's number within its source.
    pub sequence: u64,
    /// The label that the sender gave it, if any.
    pub label: Option<u64>,
    /// Who sent it, and on which topic or queue.
    pub source: &'a Source,
}

impl Message<'_> {
    /// A token with which to say, later or from another thread, that this message is processed.
    pub fn receipt(&self) -> Receipt {
        Receipt { source: self.source.clone(), sequence: self.sequence }
    }
}

impl Deref for Message<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.payload
    }
}

/// Stands for a message of a queue and all that came before it.
#[derive(Clone, Debug)]
pub struct Receipt {
    source: Source,
    sequence: u64,
}

impl Receipt {
    /// Tells the sender that the application has processed these messages.
    #[inline]
    pub fn mark_processed(&self) {
        self.source.0.processed.fetch_max(self.sequence + 1, Ordering::Release);
    }

    /// Makes this the receipt for `message`, without touching a reference count if it can.
    #[inline]
    pub fn move_to(&mut self, message: &Message<'_>) {
        if self.source != *message.source {
            self.source = message.source.clone();
        }
        self.sequence = message.sequence;
    }
}

/// Messages of one source that will never be delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// Whose messages they were.
    pub source: Source,
    /// Their sequence numbers.
    pub sequences: Range<u64>,
}

impl Loss {
    /// How many messages were lost.
    pub fn count(&self) -> u64 {
        self.sequences.end - self.sequences.start
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.sequences;
        write!(f, "lost messages {start} to {} of {}", end - 1, self.source)
    }
}

/// What is known of a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceInfo {
    /// The topic or queue.
    pub name: String,
    /// The sender's random number, which is new each time it opens.
    pub session: u64,
    /// The stream's number within the session.
    pub stream: u32,
    /// Where it sends from; nothing for shared memory.
    pub address: Option<SocketAddr>,
    /// The sequence number at which this receiver started.
    pub first_sequence: u64,
    /// The group of redundant publishers that it belongs to.
    pub failover_group: Option<String>,
}

/// One sender's stream of messages on one topic or queue. Cheap to clone and to compare.
#[derive(Clone, Debug)]
pub struct Source(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    info: SourceInfo,
    /// Written by the application on any thread, and read whenever a status is sent.
    processed: AtomicU64,
}

impl Source {
    /// A source that is distinct from every other.
    pub fn new(info: SourceInfo) -> Self {
        Self(Arc::new(Shared { processed: AtomicU64::new(info.first_sequence), info }))
    }

    pub(crate) fn processed(&self) -> u64 {
        self.0.processed.load(Ordering::Acquire)
    }
}

impl Deref for Source {
    type Target = SourceInfo;

    #[inline]
    fn deref(&self) -> &SourceInfo {
        &self.0.info
    }
}

impl PartialEq for Source {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Source {}

impl std::hash::Hash for Source {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if let Some(address) = self.address {
            write!(f, " from {address}")?;
        }
        write!(f, " (session {:016x})", self.session)
    }
}
