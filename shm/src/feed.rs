//! One source, as one subscriber reads it.

use std::io;

use tickwire_protocol::{Labels, Loss, Message, Source, SourceInfo, Start};
use tickwire_ring::broadcast::{Reader, Ring, Status};

use crate::introduction::Offer;
use crate::member::Member;
use crate::message;

/// How many unwanted messages one poll passes over, so that a flood of them cannot keep it from
/// returning. A ring of the default size holds no more.
const MAX_SKIPPED: usize = 1 << 16;

/// The kinds of event that a feed can have next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Up,
    Message,
    Lost,
    Ended,
    Vanished,
}

#[derive(Debug)]
pub(crate) struct Feed {
    pub(crate) publisher: u64,
    pub(crate) source: Source,
    pub(crate) reader: Reader,
    /// The first message that has been neither delivered, passed over nor reported lost.
    pub(crate) expected: u64,
    pub(crate) lost: u64,
    pub(crate) is_announced: bool,
    publisher_is_dead: bool,
    sequence_at_last_patrol: Option<u64>,
}

impl Feed {
    /// Starts reading a publisher's ring, if `member` is enrolled in it.
    pub(crate) fn attach(
        member: &Member,
        publisher: u64,
        ring: Ring,
        start: Start,
    ) -> io::Result<Option<Self>> {
        let info = Offer::read(&ring)?.source;
        let Some(reader) = Reader::attach(ring, member.id) else { return Ok(None) };
        let first_sequence = match start {
            Start::Live | Start::Oldest => reader.next_sequence(),
            Start::Mark => reader.ring().mark(),
            Start::Sequence(sequence) => sequence,
        };
        reader.disown_before(first_sequence.max(reader.next_sequence()));
        Ok(Some(Self {
            publisher,
            source: Source::new(SourceInfo { first_sequence, ..info }),
            reader,
            expected: first_sequence,
            lost: 0,
            is_announced: false,
            publisher_is_dead: false,
            sequence_at_last_patrol: None,
        }))
    }

    /// Whether the next event is a message that needs no more thought, if labels do not matter.
    #[inline(always)]
    pub(crate) fn is_streaming(&self) -> bool {
        self.reader.can_lend() && self.reader.next_sequence() == self.expected
    }

    /// Finds the next event, and passes over messages that `labels` does not select.
    #[inline]
    pub(crate) fn poll(&mut self, member: &Member, labels: Option<&Labels>) -> Option<Next> {
        if !self.is_announced {
            return Some(Next::Up);
        }
        for _ in 0..MAX_SKIPPED {
            let status = self.reader.poll(|| member.wake(self.publisher));
            let sequence = self.reader.next_sequence();
            match status {
                _ if sequence > self.expected => return Some(Next::Lost),
                Status::Ready if sequence < self.expected => _ = self.reader.take(),
                Status::Ready if labels.is_none_or(|labels| labels.selects(self.next_label())) => {
                    return Some(Next::Message);
                }
                // The arbiter filters a failover group, once it has merged its publishers.
                Status::Ready if self.source.failover_group.is_some() => {
                    return Some(Next::Message);
                }
                Status::Ready => _ = self.take_message(),
                Status::Overrun => {}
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

    #[inline(always)]
    pub(crate) fn take_message(&mut self) -> Message<'_> {
        let record = self.reader.take();
        self.expected = record.sequence + 1;
        let (label, payload) = message::decode(record.tag, record.bytes);
        Message { payload, sequence: record.sequence, label, source: &self.source }
    }

    pub(crate) fn take_loss(&mut self) -> Loss {
        let sequences = self.expected..self.reader.next_sequence();
        self.expected = sequences.end;
        self.reader.disown_before(sequences.end);
        self.lost += sequences.end - sequences.start;
        Loss { source: self.source.clone(), sequences }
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
