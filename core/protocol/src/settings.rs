//! The engine's few choices. Everything else adapts to the measured round trip and group size.

use crate::Time;
use crate::wire::{Join, MAX_NUMBER};
use siphasher::sip::SipHasher24;
use std::time::Duration;

/// How a [`Sender`](crate::Sender), [`Receiver`](crate::Receiver) or [`Links`](crate::Links) behaves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Bytes in a full frame, header included.
    pub frame_size: usize,
    /// How long a peer may be silent before it counts as gone.
    pub peer_timeout: Duration,
    /// How long a publisher allows for subscribers that are listening but have not yet joined.
    pub join_time: Duration,
    /// Bytes of each topic that a publisher keeps for late joiners and readmitted subscribers.
    pub history: usize,
    /// The most frames a second that a sender spends on repairs.
    pub repair_rate: u64,
    /// The most bytes a second that a sender spends on new frames.
    pub rate: Option<u64>,
    /// Which subscribers a publisher waits for.
    pub pace: Pace,
    /// How long one subscriber may hold a publisher up before it is cut loose.
    pub max_lag: Option<Duration>,
    /// Whether gaps are repaired. If either side says no, they are reported as loss at once.
    pub reliable: bool,
    /// The group of redundant publishers that this one belongs to, or nothing.
    pub failover_group: String,
    /// Bytes that the receiving socket holds, as the kernel counts them.
    pub socket_buffer: usize,
    /// Where a subscriber starts in each source.
    pub start: Start,
    /// Whether a subscriber promises never to hold a publisher up.
    pub passive: bool,
    /// The set that a subscriber belongs to, for [`Pace::Tagged`].
    pub tag: Option<Tag>,
    /// What one end of a connection calls itself, or nothing.
    pub name: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            frame_size: 1472,
            peer_timeout: Duration::from_secs(5),
            join_time: Duration::from_millis(100),
            history: 4 << 20,
            repair_rate: 200_000,
            rate: None,
            pace: Pace::Slowest,
            max_lag: None,
            reliable: true,
            failover_group: String::new(),
            socket_buffer: 2 * 212_992,
            start: Start::Live,
            passive: false,
            tag: None,
            name: String::new(),
        }
    }
}

/// Which subscribers a publisher waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// All of them, so nothing is lost.
    Slowest,
    /// Those that carry this tag.
    Tagged(Tag),
    /// None: whoever falls behind the history gets a loss event.
    None,
}

/// The name of a set of subscribers, as it travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub(crate) u64);

impl Tag {
    /// The tag for `name`.
    pub fn new(name: &str) -> Self {
        // The low bit keeps it apart from 0, which stands for no tag.
        Self(SipHasher24::new().hash(name.as_bytes()) | 1)
    }

    /// The number that stands for it, which is never 0.
    pub fn number(self) -> u64 {
        self.0
    }
}

/// Where a subscriber starts in a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the first message sent since the subscriber opened.
    Live,
    /// At the oldest message that the publisher keeps.
    Oldest,
    /// At the publisher's mark, or at its first message if it has set none.
    Mark,
    /// At this sequence number. What is no longer kept becomes a loss event.
    Sequence(u64),
}

impl Start {
    /// The `start` and `start_at` of a join. `listening_since` is on the sender's clock.
    pub(crate) fn encode(self, listening_since: Time) -> (u8, u64) {
        match self {
            Self::Live => (0, listening_since.as_nanos().min(MAX_NUMBER - 1)),
            Self::Oldest => (1, 0),
            Self::Mark => (2, 0),
            Self::Sequence(sequence) => (3, sequence),
        }
    }

    pub(crate) fn decode(join: &Join) -> Self {
        match join.start {
            0 => Self::Live,
            1 => Self::Oldest,
            2 => Self::Mark,
            _ => Self::Sequence(join.start_at),
        }
    }
}
