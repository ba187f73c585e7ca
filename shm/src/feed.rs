//! One source, as one subscriber reads it.

use std::io;

use tickwire_protocol::{Labels, Message, Source, SourceInfo};
use tickwire_ring::broadcast::{Reader, Ring, Status};

use crate::member::Member;
use crate::message;

/// How many unwanted messages one poll passes over, so that a flood of them cannot keep it from
/// returning. It is more than a ring of the default size holds.
const MAX_SKIPPED: usize = 1 << 16;

/// The kinds of event that a feed can have next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Up,
    Message,
    Ended,
    Vanished,
}

#[derive(Debug)]
pub(crate) struct Feed {
    pub(crate) publisher: u64,
    pub(crate) source: Source,
    pub(crate) reader: Reader,
    pub(crate) is_announced: bool,
    publisher_is_dead: bool,
    sequence_at_last_patrol: Option<u64>,
}

impl Feed {
    /// Starts reading a publisher's ring, if `member` is enrolled in it.
    pub(crate) fn attach(member: &Member, publisher: u64, ring: Ring) -> io::Result<Option<Self>> {
        let info = message::source_of(&ring)?;
        Ok(Reader::attach(ring, member.id).map(|reader| Self {
            publisher,
            source: Source::new(SourceInfo { first_sequence: reader.next_sequence(), ..info }),
            reader,
            is_announced: false,
            publisher_is_dead: false,
            sequence_at_last_patrol: None,
        }))
    }

    /// Finds the next event, and passes over messages that `labels` does not select.
    #[inline]
    pub(crate) fn poll(&mut self, member: &Member, labels: Option<&Labels>) -> Option<Next> {
        if !self.is_announced {
            return Some(Next::Up);
        }
        for _ in 0..MAX_SKIPPED {
            match self.reader.poll(|| member.wake(self.publisher)) {
                Status::Ready if labels.is_none_or(|labels| labels.selects(self.next_label())) => {
                    return Some(Next::Message);
                }
                Status::Ready => drop(self.reader.take()),
                Status::Ended => return Some(Next::Ended),
                // Its death was seen before this poll, so the ring holds nothing more.
                Status::Empty => return self.publisher_is_dead.then_some(Next::Vanished),
            }
        }
        None
    }

    fn next_label(&self) -> Option<u64> {
        self.reader.peek().and_then(|(tag, record)| message::decode(tag, record).0)
    }

    #[inline]
    pub(crate) fn take_message(&mut self) -> Message<'_> {
        let record = self.reader.take();
        let (label, payload) = message::decode(record.tag, record.bytes);
        Message { payload, sequence: record.sequence, label, source: &self.source }
    }

    /// Asks the kernel whether the publisher lives, unless a message has come since last time.
    pub(crate) fn patrol(&mut self, member: &Member) {
        let sequence = Some(self.reader.next_sequence());
        if std::mem::replace(&mut self.sequence_at_last_patrol, sequence) == sequence {
            self.publisher_is_dead = !member.directory.is_alive(self.publisher);
        }
    }

    /// Stops reading, and tells the publisher, which may be waiting for this very subscriber.
    pub(crate) fn leave(self, member: &Member) -> Source {
        drop(self.reader);
        member.wake(self.publisher);
        self.source
    }
}
