//! A process that subscribes, and checks each event against the ledger.

use crate::{Appetite, Ledger, Node, Record, SourceState, Turn};
use rustc_hash::FxHashMap;
use std::net::SocketAddr;
use tickwire_protocol::wire::Packet;
use tickwire_protocol::{Event, Labels, Pattern, Receiver, Settings, Source, Start, Time};

/// A subscriber, and what it has been promised.
#[derive(Debug)]
pub struct Subscriber {
    /// Its engine's settings.
    pub settings: Settings,
    /// The topics that it wants.
    pub pattern: Pattern,
    /// The labels that it wants.
    pub labels: Labels,
    /// How fast it reads.
    pub appetite: Appetite,
    /// Whether the policies in force allow it to lose messages.
    pub may_lose: bool,
    /// Set this to have it say goodbye.
    pub closes: bool,
    receiver: Option<Receiver>,
    opened_at: Time,
    /// The places in the ledger of each source's record and reading.
    sources: FxHashMap<Source, (usize, usize)>,
    readings: FxHashMap<usize, usize>,
}

impl Default for Subscriber {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            pattern: Pattern::new("#").expect("it is valid"),
            labels: Labels::all(),
            appetite: Appetite::default(),
            may_lose: false,
            closes: false,
            receiver: None,
            opened_at: Time::ZERO,
            sources: FxHashMap::default(),
            readings: FxHashMap::default(),
        }
    }
}

impl Subscriber {
    /// The same, changed by `change`.
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Checks the next event, if there is one.
    fn read(&mut self, turn: &mut Turn<'_>, receiver: &mut Receiver) -> bool {
        let Some(event) = receiver.poll_event(&mut turn.outputs.counters) else { return false };
        let (host, is_excused) = (turn.wire.host, self.may_lose || turn.ledger.allows_timeouts);
        let source = match &event {
            Event::SourceUp(source) if !self.sources.contains_key(source) => {
                self.meet(turn, source, is_excused);
                return true;
            }
            Event::Message(message) => message.source,
            Event::Lost(loss) => &loss.source,
            Event::SourceUp(up) | Event::SourceEnded(up) | Event::SourceVanished(up) => up,
        };
        let (record, reading) = self.sources[source];
        let record = &mut turn.ledger.records[record];
        let is_excused = is_excused || (record.is_gone && !record.is_awaited);
        let mut change = |from, to| {
            let state = std::mem::replace(&mut record.readings[reading].state, to);
            assert_eq!(state, from, "{host:?} was told {event:?}");
        };
        match &event {
            Event::Message(message) => record.deliver(turn.now, reading, message, &self.labels),
            Event::Lost(loss) => {
                assert!(is_excused && loss.count() > 0, "{host:?} {loss}");
                record.cover(reading, loss.sequences.clone(), &self.labels);
                record.readings[reading].losses.push(loss.sequences.clone());
            }
            Event::SourceUp(_) => change(SourceState::Vanished, SourceState::Up),
            Event::SourceVanished(_) => {
                change(SourceState::Up, SourceState::Vanished);
                assert!(is_excused, "{host:?} took {source} for dead");
            }
            Event::SourceEnded(_) => {
                let end = record.end().max(source.first_sequence);
                record.cover(reading, end..end, &self.labels);
                assert!(record.is_ended, "{source} has not ended");
                record.readings[reading].state = SourceState::Ended;
            }
        }
        true
    }

    fn meet(&mut self, turn: &mut Turn<'_>, source: &Source, is_excused: bool) {
        let (place, reading) = turn.ledger.start_reading(turn.wire.host, source);
        assert!(self.pattern.matches(&source.name), "{source} was not asked for");
        assert!(self.readings.insert(place, reading).is_none(), "{source} came up twice");
        self.sources.insert(source.clone(), (place, reading));
        let record = &turn.ledger.records[place];
        let missed = record.accepted_at.partition_point(|&time| time < self.opened_at) as u64;
        let starts = match self.settings.start {
            _ if is_excused => 0..=u64::MAX,
            Start::Live => record.first..=record.first + missed,
            Start::Oldest => record.first..=record.first,
            Start::Mark => record.first..=record.end(),
            Start::Sequence(sequence) => sequence..=sequence,
        };
        let first = source.first_sequence;
        assert!(starts.contains(&first), "{source} started at {first}, not in {starts:?}");
    }

    fn lacks(&self, place: usize, record: &Record, is_excused: bool) -> Option<String> {
        let Some(&reading) = self.readings.get(&place) else {
            let is_owed = !record.is_gone || (record.is_awaited && !is_excused);
            return is_owed.then(|| format!("has not met {}", record.name));
        };
        let reading = &record.readings[reading];
        let is_settled = match reading.state {
            SourceState::Up => {
                !record.is_ended
                    && !record.is_gone
                    && record.next_selected(reading.covered.end, &self.labels) >= record.end()
            }
            SourceState::Ended => true,
            SourceState::Vanished => record.is_gone,
        };
        (!is_settled).then(|| format!("has {reading:?} of {} in {}", record.end(), record.name))
    }
}

impl Node for Subscriber {
    fn start(&mut self, turn: &mut Turn<'_>) {
        let (secret, patterns) = (turn.random.u128(..), vec![self.pattern.clone()]);
        let receiver = Receiver::new(turn.now, secret, patterns, self.settings.clone());
        self.receiver.insert(receiver).set_labels(self.labels.clone());
        (self.opened_at, self.closes) = (turn.now, false);
        turn.wire.network.join_group(turn.wire.host);
    }

    fn stop(&mut self, turn: &mut Turn<'_>) {
        let Some(mut receiver) = self.receiver.take() else { return };
        if self.closes {
            receiver.close(turn.now, turn.outputs, &mut turn.wire);
        }
        while self.read(turn, &mut receiver) {}
        (self.sources, self.readings) = Default::default();
    }

    fn handle_packet(&mut self, turn: &mut Turn<'_>, from: SocketAddr, packet: &Packet<'_>) {
        if let Some(receiver) = &mut self.receiver {
            receiver.handle_packet(turn.now, from, packet, turn.outputs);
        }
    }

    fn poll(&mut self, turn: &mut Turn<'_>) -> Time {
        if self.closes {
            self.stop(turn);
        }
        let Some(mut receiver) = self.receiver.take() else { return Time::NEVER };
        receiver.poll_timers(turn.now, turn.outputs);
        let mut appetite = self.appetite.clone();
        let hungry_at = appetite.read(turn.now, || self.read(turn, &mut receiver));
        self.appetite = appetite;
        hungry_at.min(self.receiver.insert(receiver).deadline())
    }

    fn outstanding(&self, ledger: &Ledger) -> Option<String> {
        self.receiver.as_ref()?;
        let records = ledger.records.iter().enumerate();
        let mut wanted = records.filter(|(_, record)| self.pattern.matches(&record.name));
        let is_excused = self.may_lose || ledger.allows_timeouts;
        wanted.find_map(|(place, record)| self.lacks(place, record, is_excused))
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }
}
