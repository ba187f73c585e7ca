//! What the journal's records are made of. docs/storage.md gives the format.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tickwire_log::Content;
use tickwire_ring::queue::Record;

use crate::message::persistent_serial;

pub(super) const JOURNAL: Content = Content { name: "journal", tag: *b"QMGR", version: 1 };

/// A record is a row of these. Variants may be added only at the end.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Item<'a> {
    /// What follows belongs to the unit of work of this number. Later commits have higher ones.
    Unit(u64),
    /// A run of messages was put. Their bodies follow.
    Run {
        queue: u64,
        deadline: u64,
        #[serde(with = "serde_bytes")]
        header: &'a [u8],
    },
    Body(#[serde(with = "serde_bytes")] &'a [u8]),
    /// The messages with these serial numbers have left the queue.
    Removed {
        queue: u64,
        first: u64,
        count: u64,
    },
    /// The record holds copies, which count once the checkpoint with this start is written.
    Copies {
        start: u64,
    },
    /// All that still matters of the records before `start` has been copied.
    Checkpoint {
        start: u64,
    },
}

impl Item<'_> {
    #[inline]
    pub fn write(&self, record: &mut Vec<u8>) {
        postcard::to_io(self, record).expect("memory takes any item");
    }
}

/// The number that stands for a queue's id. A temporary queue has none.
pub(crate) fn queue_number(id: &str) -> Option<u64> {
    u64::from_str_radix(id, 16).ok()
}

/// The record of one unit of work, while it is put together.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub(super) unit: u64,
    pub(super) bytes: Vec<u8>,
    pub(super) puts: u64,
    pub(super) gets: u64,
    /// The bytes of the journal, this record's included, that are of no use once it is written.
    pub(super) garbage: u64,
    removing: Option<(u64, Range<u64>)>,
}

impl Draft {
    pub fn begin(&mut self, unit: u64) {
        /// A large unit does not keep its memory for ever.
        const KEPT: usize = 1 << 20;
        self.bytes.clear();
        self.bytes.shrink_to(KEPT);
        (self.unit, self.puts, self.gets, self.garbage, self.removing) = (unit, 0, 0, 0, None);
        Item::Unit(unit).write(&mut self.bytes);
    }

    /// Notes a message that the unit has put, if it is persistent.
    #[inline]
    pub fn put(&mut self, queue: u64, message: Record) {
        if persistent_serial(&message).is_some() {
            if message.ordinal == 0 {
                let (deadline, header) = (message.claim.deadline, message.header);
                Item::Run { queue, deadline, header }.write(&mut self.bytes);
            }
            Item::Body(message.body).write(&mut self.bytes);
            self.puts += 1;
        }
    }

    /// Notes a message that the unit has got, if it is persistent.
    #[inline]
    pub fn remove(&mut self, queue: u64, message: Record) {
        let Some(serial) = persistent_serial(&message) else { return };
        self.gets += 1;
        self.garbage += stored_len(&message);
        match &mut self.removing {
            Some((from, serials)) if *from == queue && serials.end == serial => serials.end += 1,
            _ => {
                self.end_removal();
                self.removing = Some((queue, serial..serial + 1));
            }
        }
    }

    fn end_removal(&mut self) {
        if let Some((queue, Range { start, end })) = self.removing.take() {
            Item::Removed { queue, first: start, count: end - start }.write(&mut self.bytes);
            self.garbage += OVERHEAD;
        }
    }

    /// False if the unit has nothing persistent in it.
    pub fn finish(&mut self) -> bool {
        self.end_removal();
        self.puts + self.gets > 0
    }
}

/// About what a record and its first item take besides messages.
const OVERHEAD: u64 = 40;

/// About how much of the journal a message takes.
pub(crate) fn stored_len(message: &Record) -> u64 {
    let shared = if message.ordinal == 0 { message.header.len() as u64 + OVERHEAD } else { 0 };
    shared + message.body.len() as u64 + 2
}
