//! One row in the file. Its version is odd while it is being written, so a reader that sees the
//! same even version before and after has a whole row.

use rustix::time::{ClockId, clock_gettime};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use tickwire_protocol::{Reading, Subject};
use tickwire_ring::MappedFile;

pub(crate) const MAX_VALUES: usize = 36;
const MAX_NAME: usize = 256;
const MAX_DETAIL: usize = 32;

// Byte offsets.
const VERSION: usize = 0;
const HEAD: usize = 8;
const HEAD_WORDS: usize = 7;
const VALUES: usize = HEAD + HEAD_WORDS * 8;
const DETAIL: usize = VALUES + MAX_VALUES * 8;
const NAME: usize = DETAIL + MAX_DETAIL;
pub(crate) const ROW_LEN: usize = NAME + MAX_NAME;

/// A writer that is stopped in the middle of a row must not keep a reader for long.
const READ_ATTEMPTS: usize = 100;

/// Nanoseconds on the monotonic clock that all processes share.
pub(crate) fn stamp() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Loop,
    Endpoint,
    /// A publisher in shared memory, whose figures a reader takes from its ring.
    Ring,
    Stream(Subject),
}

/// A kind is stored as its place here, counted from 1. A free slot has 0.
const KINDS: [Kind; 7] = [
    Kind::Loop,
    Kind::Endpoint,
    Kind::Ring,
    Kind::Stream(Subject::Topic),
    Kind::Stream(Subject::Subscriber),
    Kind::Stream(Subject::Source),
    Kind::Stream(Subject::Queue),
];

/// A row to be written. Texts that are too long are cut.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row<'a> {
    pub kind: Kind,
    pub id: u64,
    pub stamp: u64,
    pub address: Option<SocketAddr>,
    pub name: &'a str,
    pub detail: &'a str,
    pub values: &'a [u64],
}

/// A row that has been read.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub kind: Kind,
    pub sheet: u64,
    pub id: u64,
    pub stamp: u64,
    pub address: Option<SocketAddr>,
    pub name: String,
    pub detail: String,
    pub values: [u64; MAX_VALUES],
}

impl<'a> Row<'a> {
    pub fn new(kind: Kind, name: &'a str, detail: &'a str, values: &'a [u64]) -> Self {
        Self { kind, id: 0, stamp: stamp(), address: None, name, detail, values }
    }
}

pub(crate) fn values_of(reading: &Reading) -> [u64; 7] {
    let Reading { stream, messages, lag, nacks, repairs, lost, is_held, .. } = *reading;
    [stream.into(), messages, lag, nacks, repairs, lost, is_held.into()]
}

impl Record {
    pub fn reading(&self, subject: Subject) -> Reading {
        let [stream, messages, lag, nacks, repairs, lost, is_held, ..] = self.values;
        let (id, address, stream, is_held) = (self.id, self.address, stream as u32, is_held != 0);
        Reading { subject, id, stream, address, messages, lag, nacks, repairs, lost, is_held }
    }
}

/// The place of one row. It has one writer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot<'a> {
    pub file: &'a MappedFile,
    pub offset: usize,
}

impl<'a> Slot<'a> {
    #[inline]
    fn word(self, start: usize, index: usize) -> &'a AtomicU64 {
        self.file.u64(self.offset + start + index * 8)
    }

    fn store(self, start: usize, words: &[u64]) {
        for (index, &word) in words.iter().enumerate() {
            self.word(start, index).store(word, Relaxed);
        }
    }

    fn load<const N: usize>(self, start: usize) -> [u64; N] {
        std::array::from_fn(|index| self.word(start, index).load(Relaxed))
    }

    fn change(self, write: impl FnOnce()) {
        let version = self.word(VERSION, 0);
        let before = version.load(Relaxed);
        version.store(before + 1, Relaxed);
        fence(Release);
        write();
        version.store(before + 2, Release);
    }

    pub fn write(self, sheet: u64, row: &Row<'_>) {
        let kind = KINDS.iter().position(|&kind| kind == row.kind).map_or(0, |index| index + 1);
        let name = &row.name[..row.name.floor_char_boundary(MAX_NAME)];
        let detail = &row.detail[..row.detail.floor_char_boundary(MAX_DETAIL)];
        let lengths = name.len() << 16 | detail.len();
        let port = row.address.map_or(0, |address| address.port());
        let ip = row.address.map_or(0, |address| match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped().to_bits(),
            IpAddr::V6(ip) => ip.to_bits(),
        });
        let (high, low, sizes) = ((ip >> 64) as u64, ip as u64, lengths << 16 | usize::from(port));
        self.change(|| {
            self.store(HEAD, &[kind as u64, sheet, row.id, row.stamp, high, low, sizes as u64]);
            self.store(VALUES, &row.values[..row.values.len().min(MAX_VALUES)]);
            self.file.write(self.offset + DETAIL, detail.as_bytes());
            self.file.write(self.offset + NAME, name.as_bytes());
        });
    }

    /// Changes one value by itself, which a reader cannot see torn.
    #[inline]
    pub fn set_value(self, index: usize, value: u64) {
        self.word(VALUES, index).store(value, Relaxed);
    }

    pub fn clear(self) {
        self.change(|| self.store(HEAD, &[0]));
    }

    /// Nothing if the slot is free, or never stood still.
    pub fn read(self) -> Option<Record> {
        let version = self.word(VERSION, 0);
        let attempt = |_| {
            let before = version.load(Acquire);
            let copy = self.copy();
            fence(Acquire);
            let is_whole = before.is_multiple_of(2) && version.load(Relaxed) == before;
            is_whole.then_some(copy).or_else(|| {
                std::thread::yield_now();
                None
            })
        };
        (0..READ_ATTEMPTS).find_map(attempt)?
    }

    fn copy(self) -> Option<Record> {
        let [kind, sheet, id, stamp, high, low, sizes] = self.load::<HEAD_WORDS>(HEAD);
        let kind = *KINDS.get((kind as usize).checked_sub(1)?)?;
        let text = |start, len: u16, most| {
            let mut bytes = vec![0; usize::from(len).min(most)];
            self.file.read(self.offset + start, &mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let ip = Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low)).to_canonical();
        let port = sizes as u16;
        Some(Record {
            kind,
            sheet,
            id,
            stamp,
            address: (port != 0).then(|| SocketAddr::new(ip, port)),
            name: text(NAME, (sizes >> 32) as u16, MAX_NAME),
            detail: text(DETAIL, (sizes >> 16) as u16, MAX_DETAIL),
            values: self.load(VALUES),
        })
    }
}
