//! Reading the statistics of other processes.

use crate::board::{self, LOOKS, PID, PROGRAM, PROGRAM_LEN, ROOT};
use crate::row::{Kind, Record, Slot, stamp};
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tickwire_protocol::{Counters, Reading, Subject};
use tickwire_ring::MappedFile;

/// How far behind its period an endpoint must be to count as stalled.
const STALL: Duration = Duration::from_secs(2);

/// Reads the ring at a path, given the sequence number that it last refused. This crate cannot,
/// since the shared-memory transport depends on it.
pub type RingSurvey = fn(&Path, u64, &mut dyn FnMut(&str, Reading)) -> io::Result<()>;

/// A living process that uses the library. Each `taken` in it is a time on the monotonic clock.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// Its number, in its own PID namespace.
    pub pid: u32,
    /// Its program's name.
    pub program: String,
    /// Its event loops.
    pub loops: Vec<Loop>,
    /// Its endpoints, oldest first.
    pub endpoints: Vec<Endpoint>,
}

/// An event loop.
#[derive(Clone, Debug)]
pub struct Loop {
    /// Unique among the process's loops and endpoints.
    pub number: u64,
    /// The name of its thread.
    pub thread: String,
    /// How it idles.
    pub idle: String,
    /// How often it has been polled.
    pub turns: u64,
    /// The longest turn in the last five to ten seconds.
    pub longest_recent_turn: Duration,
    /// The longest turn ever.
    pub longest_turn: Duration,
    /// When these figures were true.
    pub taken: Duration,
}

/// A publisher, subscriber, listener or connection on one channel.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Unique among the process's loops and endpoints.
    pub number: u64,
    /// Which of the four it is, or `unpolled` before its first turn.
    pub role: String,
    /// Its channel string, cut at 256 bytes.
    pub channel: String,
    /// The back end that really runs.
    pub backend: String,
    /// The address of its own port.
    pub address: Option<SocketAddr>,
    /// If it is a subscriber, the id that it has in its publishers' readings.
    pub subscriber_id: u64,
    /// The name, meaning and value of each of its counters.
    pub counters: Vec<(&'static str, &'static str, u64)>,
    /// Its topics and their subscribers, its queues, and its sources.
    pub streams: Vec<Stream>,
    /// How many more of those found no room in the file.
    pub omitted: u64,
    /// Whether it has not been polled for seconds, so that its figures are old.
    pub is_stalled: bool,
    /// When its counters were true.
    pub taken: Duration,
}

/// A reading, with the name of its topic or queue.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The topic or queue.
    pub name: String,
    /// Its figures.
    pub reading: Reading,
    /// When they were true.
    pub taken: Duration,
}

/// The statistics of this user's living processes, or for each one why they cannot be read.
///
/// It removes the files of dead processes, and has the living renew their counts of socket drops.
/// Those are therefore current only if the call before was a [`PERIOD`](crate::PERIOD) or so ago.
pub fn read(survey: RingSurvey) -> io::Result<Vec<io::Result<Process>>> {
    read_in(Path::new(ROOT), survey)
}

pub(crate) fn read_in(root: &Path, survey: RingSurvey) -> io::Result<Vec<io::Result<Process>>> {
    Ok(board::living(root)?.map(|file| read_process(&file, survey)).collect())
}

fn read_process(file: &MappedFile, survey: RingSurvey) -> io::Result<Process> {
    let slots = board::slots(file).ok_or_else(|| {
        let path = file.path().display();
        io::Error::other(format!("cannot read {path}: use the version of Tickwire that made it"))
    })?;
    file.u64(LOOKS).fetch_add(1, Relaxed);
    let mut program = [0; PROGRAM_LEN];
    file.read(PROGRAM, &mut program);
    let mut process = Process {
        pid: file.u64(PID).load(Relaxed) as u32,
        program: text_of(&program),
        ..Process::default()
    };
    let mut sheets = BTreeMap::<u64, Vec<Record>>::new();
    for record in slots.filter_map(Slot::read) {
        sheets.entry(record.sheet).or_default().push(record);
    }
    for records in sheets.values() {
        let of_kind = |kind| records.iter().find(|record| record.kind == kind);
        process.loops.extend(of_kind(Kind::Loop).map(Loop::new));
        let Some(mut endpoint) = of_kind(Kind::Endpoint).map(Endpoint::new) else { continue };
        endpoint.add_streams(records);
        // A ring that cannot be opened belongs to a publisher that is closing.
        if of_kind(Kind::Ring).is_none_or(|ring| endpoint.add_ring(ring, survey).is_ok()) {
            process.endpoints.push(endpoint);
        }
    }
    Ok(process)
}

fn text_of(padded: &[u8]) -> String {
    String::from_utf8_lossy(padded).trim_end_matches('\0').into()
}

impl Loop {
    fn new(record: &Record) -> Self {
        let [turns, recent, ever, ..] = record.values;
        Self {
            number: record.sheet,
            thread: record.name.clone(),
            idle: record.detail.clone(),
            turns,
            longest_recent_turn: Duration::from_nanos(recent),
            longest_turn: Duration::from_nanos(ever),
            taken: Duration::from_nanos(record.stamp),
        }
    }
}

impl Endpoint {
    fn new(record: &Record) -> Self {
        let [backend, period, omitted, ref values @ ..] = record.values;
        let named = Counters::default().iter().zip(values);
        let age = Duration::from_nanos(stamp().saturating_sub(record.stamp));
        Self {
            number: record.sheet,
            role: record.detail.clone(),
            channel: record.name.clone(),
            backend: text_of(&backend.to_ne_bytes()),
            address: record.address,
            subscriber_id: record.id,
            counters: named.map(|((name, meaning, _), &value)| (name, meaning, value)).collect(),
            streams: Vec::new(),
            omitted,
            is_stalled: age > Duration::from_nanos(period) + STALL,
            taken: Duration::from_nanos(record.stamp),
        }
    }

    fn add_streams(&mut self, records: &[Record]) {
        for record in records {
            let Kind::Stream(subject) = record.kind else { continue };
            let (reading, taken) = (record.reading(subject), Duration::from_nanos(record.stamp));
            self.streams.push(Stream { name: record.name.clone(), reading, taken });
        }
        // Rows move up when one before them goes, so during a pass one may be there twice.
        let key = |it: &Stream| (it.reading.subject, it.reading.id, it.reading.stream);
        self.streams.sort_by_key(|it| (key(it), std::cmp::Reverse(it.taken)));
        self.streams.dedup_by_key(|it| key(it));
    }

    fn add_ring(&mut self, ring: &Record, survey: RingSurvey) -> io::Result<()> {
        let taken = Duration::from_nanos(stamp());
        (self.backend, self.is_stalled, self.taken) = ("shm".into(), false, taken);
        let mut counters = Counters::default();
        survey(Path::new(&ring.name), ring.values[0], &mut |name, reading| {
            if reading.subject == Subject::Topic {
                counters.messages_sent = reading.messages;
            }
            self.streams.push(Stream { name: name.into(), reading, taken });
        })?;
        self.counters = counters.iter().collect();
        Ok(())
    }
}
