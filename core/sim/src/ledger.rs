//! The truth about every stream, against which each event and each confirmation is checked.

use crate::filters::Filters;
use crate::{Host, Workload};
use rustc_hash::FxHashMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;
use tickwire_protocol::{Message, Progress, Source, Time};

/// All streams that were ever opened.
#[derive(Debug, Default)]
pub struct Ledger {
    /// In the order of their opening.
    pub records: Vec<Record>,
    /// Whether an outage may outlast the peer timeout, so that the living are taken for dead.
    pub allows_timeouts: bool,
    places: FxHashMap<(u64, SocketAddr, String), usize>,
}

/// One topic of one publisher, or one queue of one connection.
#[derive(Debug)]
pub struct Record {
    /// The topic or queue.
    pub name: String,
    /// The number of its first message.
    pub first: u64,
    /// When each message was accepted.
    pub accepted_at: Vec<Time>,
    /// What each of its receivers made of it.
    pub readings: Vec<Reading>,
    pub(crate) session: u64,
    pub(crate) is_ended: bool,
    /// Its sender no longer serves it: it finished closing, or was killed.
    pub(crate) is_gone: bool,
    /// Its sender waited for every subscriber before it began, and has not been killed.
    pub(crate) is_awaited: bool,
    /// Runs of messages that the sender took as confirmed, and by how many.
    pub(crate) confirmations: Vec<(Range<u64>, usize)>,
    /// What the sender of a queue believed last.
    pub(crate) progress: Option<Progress>,
    /// Streams with the same key carry the same messages.
    pub(crate) key: u64,
    workload: Workload,
}

/// What a receiver was last told of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceState {
    /// It is up.
    Up,
    /// It ended.
    Ended,
    /// It vanished.
    Vanished,
}

/// What one process got of one stream.
#[derive(Debug)]
pub struct Reading {
    /// Where the process ran.
    pub host: Host,
    /// The messages that are accounted for: delivered, filtered out or reported lost.
    pub covered: Range<u64>,
    /// The loss events.
    pub losses: Vec<Range<u64>>,
    /// How many messages were delivered.
    pub delivered: u64,
    /// The longest that a message took from acceptance to delivery.
    pub worst_latency: Duration,
    /// When the latest message was delivered.
    pub last_delivery: Time,
    /// What the process was last told.
    pub state: SourceState,
    pub(crate) processed: u64,
}

impl Ledger {
    pub(crate) fn open(
        &mut self,
        (session, host, name): (u64, Host, &str),
        first: u64,
        workload: &Workload,
    ) -> usize {
        let place = self.records.len();
        let earlier = self.places.insert((session, host.address(), name.into()), place);
        // A listener that restarts in mid-handshake accepts the same session again.
        let was_read = earlier.is_some_and(|earlier| !self.records[earlier].readings.is_empty());
        assert!(!was_read, "session {session:x} was opened twice");
        self.records.push(Record {
            name: name.into(),
            first,
            accepted_at: Vec::new(),
            readings: Vec::new(),
            session,
            is_ended: false,
            is_gone: false,
            is_awaited: false,
            confirmations: Vec::new(),
            progress: None,
            key: (place as u64) << 40,
            workload: workload.clone(),
        });
        place
    }

    /// Starts a reading of `source`. Returns the places of its record and of the reading.
    pub(crate) fn start_reading(&mut self, host: Host, source: &Source) -> (usize, usize) {
        let key = source.address.map(|address| (source.session, address, source.name.clone()));
        let place = key.and_then(|key| self.places.get(&key));
        let place = *place.unwrap_or_else(|| panic!("nobody opened {source}"));
        let readings = &mut self.records[place].readings;
        readings.push(Reading {
            host,
            covered: source.first_sequence..source.first_sequence,
            losses: Vec::new(),
            delivered: 0,
            worst_latency: Duration::ZERO,
            last_delivery: Time::ZERO,
            state: SourceState::Up,
            processed: source.first_sequence,
        });
        (place, readings.len() - 1)
    }

    /// What `host` got of each stream that it met.
    pub fn readings(&self, host: Host) -> impl Iterator<Item = &Reading> {
        let all = self.records.iter().flat_map(|record| &record.readings);
        all.filter(move |reading| reading.host == host)
    }

    /// How many messages were delivered to `host`.
    pub fn delivered(&self, host: Host) -> u64 {
        self.readings(host).map(|reading| reading.delivered).sum()
    }

    /// No sender was told more than is true. Holds once receivers have read all that they have.
    pub(crate) fn check_claims(&self) {
        for record in &self.records {
            for (run, count) in &record.confirmations {
                let holders = record.readings.iter().filter(|reading| reading.has(run)).count();
                assert!(holders >= *count, "{run:?} confirmed by {count}, but held by {holders}");
            }
            let Some(claimed) = record.progress else { continue };
            let (processed, arrived) = match record.readings.as_slice() {
                [] => (record.first, record.first),
                [reading] => (reading.processed, reading.covered.end),
                _ => panic!("queue {} reached two receivers", record.name),
            };
            assert!(
                claimed.processed <= processed
                    && (claimed.received..=claimed.sent).contains(&arrived)
                    && claimed.accepted == record.end(),
                "{claimed:?}, but {processed} processed, {arrived} arrived, {} accepted",
                record.end()
            );
        }
    }
}

impl Record {
    /// The number of its next message.
    pub fn end(&self) -> u64 {
        self.first + self.accepted_at.len() as u64
    }

    pub(crate) fn message(&self, sequence: u64) -> (Option<u64>, &'static [u8]) {
        self.workload.message(self.key ^ sequence)
    }

    /// The first message from `sequence` on that `filters` require, or the end.
    pub(crate) fn next_selected(&self, sequence: u64, filters: &Filters) -> u64 {
        let accepted_at = |at: u64| self.accepted_at[at.saturating_sub(self.first) as usize];
        let is_required = |&at: &u64| filters.require(self.message(at).0, accepted_at(at));
        let selected = (sequence..self.end()).find(is_required);
        selected.unwrap_or(self.end().max(sequence))
    }

    /// An event speaks of `sequences`. Only filtered messages may lie between it and the last.
    pub(crate) fn cover(&mut self, reading: usize, sequences: Range<u64>, filters: &Filters) {
        let Reading { host, state, ref covered, .. } = self.readings[reading];
        assert!(
            state == SourceState::Up
                && (covered.end..=self.next_selected(covered.end, filters))
                    .contains(&sequences.start)
                && sequences.end <= self.end().max(covered.end),
            "{host:?} heard of {sequences:?} of {} after {covered:?} ({state:?}); {} were sent",
            self.name,
            self.end()
        );
        self.readings[reading].covered.end = sequences.end;
    }

    pub(crate) fn deliver(&mut self, now: Time, reading: usize, got: &Message, filters: &Filters) {
        let sequence = got.sequence;
        self.cover(reading, sequence..sequence + 1, filters);
        assert!((got.label, got.payload) == self.message(sequence), "message {sequence} differs");
        assert!(filters.current().selects(got.label), "message {sequence} passed the filter");
        let reading = &mut self.readings[reading];
        let latency = now - self.accepted_at[(sequence - self.first) as usize];
        reading.worst_latency = reading.worst_latency.max(latency);
        reading.last_delivery = now;
        reading.delivered += 1;
    }
}

impl Reading {
    fn has(&self, run: &Range<u64>) -> bool {
        self.covered.start <= run.start
            && run.end <= self.covered.end
            && self.losses.iter().all(|lost| lost.end <= run.start || run.end <= lost.start)
    }
}
