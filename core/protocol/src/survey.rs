//! What an engine can tell of its streams, a little at a time and without allocating.

use std::net::SocketAddr;

/// What a [`Reading`] is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    /// A topic, as its publisher sees it.
    #[default]
    Topic,
    /// One subscriber of a topic, as the publisher sees it.
    Subscriber,
    /// A topic or queue, as its receiver sees it.
    Source,
    /// A queue to one peer, as its sender sees it.
    Queue,
}

/// The state of one stream, or of one subscriber of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// What it is about.
    pub subject: Subject,
    /// The subscriber's number, or else the session's.
    pub id: u64,
    /// The stream's number within the session.
    pub stream: u32,
    /// The other end; nothing for a topic, or in shared memory.
    pub address: Option<SocketAddr>,
    /// Messages that a topic or queue has accepted, that a source has delivered, or that a
    /// subscriber is past.
    pub messages: u64,
    /// Messages that are unconfirmed or, of a source, known to exist and not yet delivered.
    pub lag: u64,
    /// NACKs received or, for a source, sent.
    pub nacks: u64,
    /// Frames sent again or, for a source, frames that filled a gap.
    pub repairs: u64,
    /// A source's messages that are covered by loss events.
    pub lost: u64,
    /// Whether a topic or queue is held up, or a subscriber is holding its topic up.
    pub is_held: bool,
}

/// An engine whose streams can be read part by part, so that no turn of its loop takes long.
pub trait Survey {
    /// The part that it plays, such as `publisher`.
    fn role(&self) -> &'static str;

    /// The number by which publishers know it, if it is a subscriber.
    fn subscriber_id(&self) -> u64 {
        0
    }

    /// Messages accepted by streams that no part reports any longer.
    fn messages_retired(&self) -> u64 {
        0
    }

    /// How many parts there are.
    fn parts(&self) -> usize;

    /// Passes each reading of one part to `visit`, with the name of its topic or queue.
    fn survey(&self, part: usize, visit: &mut dyn FnMut(&str, Reading));
}
