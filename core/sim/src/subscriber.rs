//! A process that subscribes, and checks each event against the ledger.

use crate::failover::Arbitration;
use crate::filters::Filters;
use crate::{Appetite, Host, Ledger, Node, Record, SourceState, Turn};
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
    /// The labels that it wants. They may be changed while it runs.
    pub labels: Labels,
    /// The publisher that it dials, in place of joining the group.
    pub dials: Option<Host>,
    /// Whether it lacks the channel's key, and so must hear of nothing.
    pub is_locked_out: bool,
    /// How fast it reads.
    pub appetite: Appetite,
    /// Whether the policies in force allow it to lose messages.
    pub may_lose: bool,
    /// Set this to have it say goodbye.
    pub closes: bool,
    receiver: Option<Receiver>,
    opened_at: Time,
    filters: Filters,
    arbitration: Arbitration,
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
            dials: None,
            is_locked_out: false,
            filters: Filters::default(),
            arbitration: Arbitration::default(),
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

    /// How many messages of failover groups were delivered, and reported lost, after arbitration.
    pub fn arbitrated(&self) -> (u64, u64) {
        (self.arbitration.delivered, self.arbitration.lost)
    }

    /// Checks the next event, if there is one.
    fn read(&mut self, turn: &mut Turn<'_>, receiver: &mut Receiver) -> bool {
        let Some(event) = receiver.poll_event(&mut turn.outputs.counters) else { return false };
        assert!(!self.is_locked_out, "{:?} was told {event:?} without the key", turn.wire.host);
        self.check(turn.now, turn.wire.host, turn.ledger, &event);
        if event.source().failover_group.is_some() {
            let record = &turn.ledger.records[self.sources[event.source()].0];
            let payload = match &event {
                Event::Message(message) => record.message(message.sequence).1,
                _ => &[],
            };
            self.arbitration.handle(turn.now, &event, payload, &self.filters);
        }
        true
    }

    fn check(&mut self, now: Time, host: Host, ledger: &mut Ledger, event: &Event<'_>) {
        let (source, is_excused) = (event.source(), self.may_lose || ledger.allows_timeouts);
        if matches!(event, Event::SourceUp(_)) && !self.sources.contains_key(source) {
            return self.meet(host, ledger, source, is_excused);
        }
        let filters = match source.failover_group {
            Some(_) => &Filters::default(),
            None => &self.filters,
        };
        let (record, reading) = self.sources[source];
        let record = &mut ledger.records[record];
        let is_excused = is_excused || (record.is_gone && !record.is_awaited);
        let mut change = |from, to| {
            let state = std::mem::replace(&mut record.readings[reading].state, to);
            assert_eq!(state, from, "{host:?} was told {event:?}");
        };
        match event {
            Event::Message(message) => record.deliver(now, reading, message, filters),
            Event::Lost(loss) => {
                assert!(is_excused && loss.count() > 0, "{host:?} {loss}");
                record.cover(reading, loss.sequences.clone(), filters);
                record.readings[reading].losses.push(loss.sequences.clone());
            }
            Event::SourceUp(_) => change(SourceState::Vanished, SourceState::Up),
            Event::SourceVanished(_) => {
                change(SourceState::Up, SourceState::Vanished);
                assert!(is_excused, "{host:?} took {source} for dead");
            }
            Event::SourceEnded(_) => {
                let end = record.end().max(source.first_sequence);
                record.cover(reading, end..end, filters);
                assert!(record.is_ended, "{source} has not ended");
                record.readings[reading].state = SourceState::Ended;
            }
        }
    }

    fn meet(&mut self, host: Host, ledger: &mut Ledger, source: &Source, is_excused: bool) {
        let (place, reading) = ledger.start_reading(host, source);
        assert!(self.pattern.matches(&source.name), "{source} was not asked for");
        assert!(self.readings.insert(place, reading).is_none(), "{source} came up twice");
        self.sources.insert(source.clone(), (place, reading));
        let record = &ledger.records[place];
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
                    && record.next_selected(reading.covered.end, &self.filters) >= record.end()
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
        let settings = self.settings.clone();
        let receiver = match self.dials {
            Some(host) => Receiver::dial(turn.now, secret, host.address(), patterns, settings),
            None => Receiver::new(turn.now, secret, patterns, settings),
        };
        (self.filters, self.arbitration) = (Filters::new(self.labels.clone()), Default::default());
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
        if self.labels != *self.filters.current() {
            self.filters.change(turn.now, self.labels.clone());
            receiver.set_labels(self.labels.clone());
        }
        receiver.poll_timers(turn.now, turn.outputs);
        let mut appetite = self.appetite.clone();
        let hungry_at = appetite.read(turn.now, || self.read(turn, &mut receiver));
        self.appetite = appetite;
        let given_up_at = self.arbitration.poll(turn.now, &self.filters);
        hungry_at.min(given_up_at).min(self.receiver.insert(receiver).deadline())
    }

    fn outstanding(&self, ledger: &Ledger) -> Option<String> {
        self.receiver.as_ref().filter(|_| !self.is_locked_out)?;
        let records = ledger.records.iter().enumerate();
        let mut wanted = records.filter(|(_, record)| self.pattern.matches(&record.name));
        let is_excused = self.may_lose || ledger.allows_timeouts;
        let lack = wanted.find_map(|(place, record)| self.lacks(place, record, is_excused));
        lack.or_else(|| self.arbitration.withheld(&self.filters))
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }
}
