//! What connections hand to the application.

use crate::Message;
use std::fmt;
use std::net::SocketAddr;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// The next thing that happened on a listener or a connection.
#[derive(Debug)]
pub enum LinkEvent<'a> {
    /// The next message of one of a peer's queues, which `message.source.name` names.
    Message(&'a Peer, Message<'a>),
    /// A connection opened.
    Connected(Peer),
    /// A peer does not serve the named queue, so nothing sent on it is delivered.
    Refused(Peer, String),
    /// A connection is over. All that arrived on it has been delivered.
    Disconnected(Disconnect),
}

/// What is known of the other end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerInfo {
    /// The connection's random number, which is new each time it opens.
    pub session: u64,
    /// The peer's address, at which it has proven that it receives.
    pub address: SocketAddr,
    /// What the peer calls itself; empty if it gave no name.
    pub name: String,
}

/// The other end of one connection. Cheap to clone and to compare.
#[derive(Clone, Debug)]
pub struct Peer(pub(super) Arc<PeerInfo>);

impl Deref for Peer {
    type Target = PeerInfo;

    #[inline]
    fn deref(&self) -> &PeerInfo {
        &self.0
    }
}

impl PartialEq for Peer {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.session == other.session
    }
}

impl Eq for Peer {}

impl std::hash::Hash for Peer {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.session.hash(state);
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => write!(f, "{}", self.address),
            name => write!(f, "{name} at {}", self.address),
        }
    }
}

/// How a connection ended, and what was left open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disconnect {
    /// The other end.
    pub peer: Peer,
    /// Why it ended.
    pub reason: DisconnectReason,
    /// Our queues with messages that the peer did not confirm as processed. None is sent again.
    pub in_doubt: Vec<InDoubt>,
}

/// Why a connection ended. Unless it was `Closed`, what the peer sent last is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DisconnectReason {
    /// The peer closed it, and all that the peer sent has arrived.
    Closed,
    /// This end closed it.
    ClosedHere,
    /// The peer was silent for the peer timeout.
    TimedOut,
    /// The peer restarted, or gave the connection up.
    Reset,
    /// The peer's bytes did not parse as messages.
    Corrupt,
}

impl fmt::Display for DisconnectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "the peer closed the connection",
            Self::ClosedHere => "this end closed the connection",
            Self::TimedOut => "the peer fell silent",
            Self::Reset => "the peer restarted or gave the connection up",
            Self::Corrupt => "the peer's data was corrupt",
        })
    }
}

/// How far a queue's messages have come. Each field is the first message that has not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Confirmed as processed by the peer's application.
    pub processed: u64,
    /// Confirmed as received by the peer.
    pub received: u64,
    /// Sent, whole, at least once.
    pub sent: u64,
    /// Accepted from the application.
    pub accepted: u64,
}

/// The messages of one queue that are not known to have been processed, by sequence number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InDoubt {
    /// The queue.
    pub queue: String,
    /// These reached the peer, which may have processed them.
    pub received: Range<u64>,
    /// These were sent, and may have arrived and been processed.
    pub sent: Range<u64>,
    /// These never left whole, so the peer cannot have processed them.
    pub unsent: Range<u64>,
}

impl InDoubt {
    /// What `progress` leaves open, if anything.
    pub fn of(queue: &str, progress: Progress) -> Option<Self> {
        let Progress { processed, received, sent, accepted } = progress;
        (processed < accepted).then(|| Self {
            queue: queue.into(),
            received: processed..received,
            sent: received..sent,
            unsent: sent..accepted,
        })
    }

    /// All three ranges as one.
    pub fn sequences(&self) -> Range<u64> {
        self.received.start..self.unsent.end
    }
}

impl fmt::Display for InDoubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {}", self.queue)?;
        let mut separator = ":";
        for (range, fate) in [
            (&self.received, "were received but not confirmed as processed"),
            (&self.sent, "were sent but not confirmed"),
            (&self.unsent, "were never sent"),
        ] {
            if !range.is_empty() {
                write!(f, "{separator} messages {} to {} {fate}", range.start, range.end - 1)?;
                separator = ";";
            }
        }
        Ok(())
    }
}
