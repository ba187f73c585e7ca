//! What two servers say to each other. docs/storage.md gives the format.

use serde::{Deserialize, Serialize};

use crate::message::{MAX_MESSAGE_LEN, Message, MessageRef, Ticket};

/// Carries requests one way and replies the other. Its name holds the protocol's version.
pub(super) const QUEUE: &str = "tickwire/transmit/1";
/// The most messages in a batch.
pub(super) const MOST_PARCELS: usize = 1024;
/// A batch takes no more messages once it has this many bytes.
pub(super) const BATCH_LEN: usize = 1 << 20;

const PIECE_LEN: usize = 64 << 10;
const LONGEST_REQUEST: usize = MAX_MESSAGE_LEN + 2 * BATCH_LEN;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Names the sender, by the ids of its queue manager and of its transmission queue.
    Hello {
        link: String,
        name: String,
    },
    Batch(Vec<Parcel>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    /// Answers a hello with the last batch that was committed.
    Receipt(Vec<Ticket>),
    /// So many messages from the front of the batch are committed, and why the next is not.
    Taken { count: usize, obstacle: Option<String> },
    /// The sender has to begin again.
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Parcel {
    pub ticket: Ticket,
    pub destination: String,
    /// The message as JSON, with an empty body.
    pub descriptor: String,
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

impl Parcel {
    pub fn of(message: &MessageRef, usual_destination: &str) -> Self {
        Self {
            ticket: message.ticket(),
            destination: message.destination().unwrap_or(usual_destination).into(),
            descriptor: Message { descriptor: message.descriptor(), body: Vec::new() }.into_json(),
            body: message.body().into(),
        }
    }

    pub fn len(&self) -> usize {
        self.destination.len() + self.descriptor.len() + self.body.len()
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("memory takes any value")
}

/// A request may be longer than a connection's messages. It ends with its first short piece.
pub(super) fn pieces(request: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (whole, rest) = request.split_at(request.len() / PIECE_LEN * PIECE_LEN);
    whole.chunks(PIECE_LEN).chain([rest])
}

/// Puts pieces together again.
#[derive(Debug, Default)]
pub(super) struct Assembly(Vec<u8>);

impl Assembly {
    pub fn add(&mut self, piece: &[u8]) -> postcard::Result<Option<Request>> {
        self.0.extend_from_slice(piece);
        if piece.len() == PIECE_LEN && self.0.len() <= LONGEST_REQUEST {
            return Ok(None);
        }
        postcard::from_bytes(&std::mem::take(&mut self.0)).map(Some)
    }
}
