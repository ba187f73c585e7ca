//! Tickwire's wire format and reliability engine.
//!
//! Nothing here does I/O, reads a clock or starts a thread. `handle_*` feeds a state machine,
//! `poll_*` drains it, and the time is always an argument. A [`Sender`] and a [`Receiver`] carry
//! streams of messages, to a multicast group or to one peer. [`Links`] pairs one of each behind a
//! handshake to make connections.

#![forbid(unsafe_code)]

mod cookie;
mod counters;
mod event;
mod failover;
mod link;
mod liveness;
mod name;
mod notice;
mod outputs;
mod quorum;
mod receive;
mod schedule;
mod seal;
mod send;
mod settings;
mod survey;
mod time;
mod token_bucket;
pub mod wire;

pub use counters::Counters;
pub use event::{Event, Loss, Message, Receipt, Source, SourceInfo};
pub use failover::Arbiter;
pub use link::{
    Disconnect, DisconnectReason, InDoubt, LinkEvent, LinkStep, Links, MAX_CONNECTIONS, MAX_QUEUES,
    Peer, PeerInfo, Progress, QueueId,
};
pub use name::{MAX_NAME_LEN, NameError, Pattern, check_name};
pub use notice::Notice;
pub use outputs::{Outputs, Wire};
pub use quorum::{Holding, Quorum};
pub use receive::{Labels, MAX_SOURCES, Receiver, SourceStatus, Step};
pub use seal::{BadKey, Key, Opener, Sealer, seal};
pub use send::{
    MAX_STREAMS, MAX_SUBSCRIBERS, Origin, Refusal, Sender, StreamId, SubscriberStatus, Unconfirmed,
};
pub use settings::{Pace, Settings, Start, Tag};
pub use survey::{Reading, Subject, Survey};
pub use time::Time;

/// The longest message, in bytes.
pub const MAX_MESSAGE_LEN: usize = 16 << 20;

/// Frames that a sender may send before a receiver has said how many it can take.
const INITIAL_WINDOW: u64 = 32;

/// Frames that a receiver ever asks for or holds beyond its first gap.
const MAX_WINDOW: u64 = 4096;

/// A subscriber that has dialled in says that it is still there at least this often.
const LONGEST_RENEWAL: std::time::Duration = std::time::Duration::from_millis(250);

/// A farewell gets no answer, so it is said this many times.
const FAREWELLS: usize = 5;

/// Whether streams go to a group or to the one peer of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cast {
    Group,
    /// The connection watches the peer's liveness, so its streams do not.
    Connection,
}
