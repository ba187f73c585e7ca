//! The real arbiter, and checks of what it makes of redundant publishers.

use crate::filters::Filters;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use tickwire_protocol::{Arbiter, Event, Source, Time};

/// A message that some publisher has supplied, and when it first did.
#[derive(Debug)]
struct Supplied {
    label: Option<u64>,
    payload: &'static [u8],
    at: Time,
}

/// What the application has been told of one topic.
#[derive(Debug)]
struct Merged {
    source: Source,
    next: u64,
    is_up: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Arbitration {
    arbiter: Arbiter,
    supplied: FxHashMap<String, BTreeMap<u64, Supplied>>,
    merged: FxHashMap<String, Merged>,
    pub delivered: u64,
    pub lost: u64,
}

impl Arbitration {
    /// Takes one publisher's event. `payload` is the true one, if the event is a message.
    pub fn handle(&mut self, now: Time, event: &Event, payload: &'static [u8], filters: &Filters) {
        let supplied = self.supplied.entry(event.source().name.clone()).or_default();
        if let Event::Message(got) = event {
            supplied.entry(got.sequence).or_insert(Supplied { label: got.label, payload, at: now });
        }
        self.arbiter.set_labels(filters.current().clone());
        self.arbiter.handle_event(event, || now);
        self.check_events(filters);
    }

    /// Runs the arbiter's timers, and says when to call again.
    pub fn poll(&mut self, now: Time, filters: &Filters) -> Time {
        self.arbiter.set_labels(filters.current().clone());
        let deadline = self.arbiter.poll_timers(|| now);
        self.check_events(filters);
        deadline
    }

    fn check_events(&mut self, filters: &Filters) {
        while let Some(event) = self.arbiter.poll_event() {
            let source = event.source();
            let supplied = self.supplied.get_mut(&source.name).expect("it has been heard");
            let fresh =
                || Merged { source: source.clone(), next: source.first_sequence, is_up: false };
            let merged = self.merged.entry(source.name.clone()).or_insert_with(fresh);
            if merged.source != *source {
                assert!(!merged.is_up, "{source} began a new run while it was up");
                *merged = fresh();
                supplied.clear();
            }
            assert_eq!(merged.is_up, !matches!(event, Event::SourceUp(_)), "told {event:?}");
            let covered = match &event {
                Event::Message(got) => {
                    let truth = &supplied[&got.sequence];
                    assert!((got.label, got.payload) == (truth.label, truth.payload));
                    assert!(filters.current().selects(got.label), "it passed the filter");
                    self.delivered += 1;
                    got.sequence..got.sequence + 1
                }
                Event::Lost(loss) => {
                    let known = supplied.range(loss.sequences.clone()).next();
                    assert!(known.is_none(), "{loss}, though a publisher supplied {known:?}");
                    self.lost += loss.count();
                    loss.sequences.clone()
                }
                _ => {
                    merged.is_up = !merged.is_up;
                    continue;
                }
            };
            assert!(merged.next <= covered.start, "{covered:?} came after {}", merged.next);
            for skipped in merged.next..covered.start {
                let truth = supplied.get(&skipped);
                let is_filtered = truth.is_some_and(|it| !filters.require(it.label, it.at));
                assert!(is_filtered, "message {skipped} of {source} was skipped");
            }
            merged.next = covered.end;
        }
    }

    /// A message that was supplied and is wanted, but has not been passed on.
    pub fn withheld(&self, filters: &Filters) -> Option<String> {
        self.merged.iter().find_map(|(name, merged)| {
            let mut later = self.supplied[name].range(merged.next..);
            let (sequence, _) = later.find(|(_, it)| filters.require(it.label, it.at))?;
            Some(format!("withholds message {sequence} of {name}"))
        })
    }
}
