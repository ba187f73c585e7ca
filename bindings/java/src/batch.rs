//! Events as bytes, which `tickwire.Batch` and `tickwire.Receiver` read.

use crate::boundary::Address;
use jni::sys::jint;
use tickwire::{Disconnect, DisconnectReason};
use tickwire_handles::{Error, Event, Origin, Result, What};

/// A batch ends once it has this many bytes, so that Java finds it in the first-level cache.
const FULL: usize = 16 << 10;

/// The first number of each event.
enum Tag {
    Message,
    Labelled,
    Origin,
    Lost,
    SourceUp,
    SourceEnded,
    SourceVanished,
    Connected,
    Refused,
    Disconnected,
}

/// Eight-byte numbers in the machine's order, and runs of bytes behind their lengths.
#[derive(Default)]
pub struct Batch(Vec<u8>);

impl Batch {
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Copies the batch to Java's buffer if it fits, and returns its length either way.
    #[inline]
    pub fn hand_over(&self, buffer: Address, capacity: jint) -> Result<jint> {
        buffer.fill(capacity, &self.0);
        self.0.len().try_into().map_err(|_| Error::misuse("that is over 2 GiB: ask for fewer"))
    }

    #[inline]
    pub fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        self.0.extend_from_slice(numbers.map(u64::to_ne_bytes).as_flattened());
    }

    #[inline]
    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.numbers([bytes.as_ref().len() as u64]);
        self.0.extend_from_slice(bytes.as_ref());
    }

    /// Appends an event, and says whether there is room for another.
    #[inline]
    pub fn event(&mut self, Event { origin, is_first, what }: Event<'_>) -> bool {
        if is_first {
            self.origin(origin);
        }
        let head = |tag| origin.id << 32 | tag as u64;
        match what {
            What::Message { payload, sequence, label } => {
                match label {
                    None => self.numbers([head(Tag::Message), sequence]),
                    Some(label) => self.numbers([head(Tag::Labelled), label, sequence]),
                }
                self.bytes(payload);
            }
            What::Lost(lost) => self.numbers([head(Tag::Lost), lost.start, lost.end]),
            What::SourceUp => self.numbers([head(Tag::SourceUp)]),
            What::SourceEnded => self.numbers([head(Tag::SourceEnded)]),
            What::SourceVanished => self.numbers([head(Tag::SourceVanished)]),
            What::Connected => self.numbers([head(Tag::Connected)]),
            What::Refused(queue) => {
                self.numbers([head(Tag::Refused)]);
                self.bytes(queue);
            }
            What::Disconnected(disconnect) => {
                self.numbers([head(Tag::Disconnected)]);
                self.disconnect(disconnect);
            }
        }
        self.0.len() < FULL
    }

    #[cold]
    fn origin(&mut self, it: &Origin) {
        let head = it.id << 32 | Tag::Origin as u64;
        self.numbers([head, it.id, it.peer, it.session, it.first_sequence]);
        self.bytes(it.name.as_bytes());
        self.bytes(it.address.as_bytes());
    }

    #[cold]
    fn disconnect(&mut self, Disconnect { reason, in_doubt, .. }: &Disconnect) {
        self.bytes(reason.to_string());
        self.numbers([(*reason == DisconnectReason::Closed).into(), in_doubt.len() as u64]);
        for it in in_doubt {
            self.bytes(&it.queue);
            for range in [&it.received, &it.sent, &it.unsent] {
                self.numbers([range.start, range.end]);
            }
        }
    }
}
