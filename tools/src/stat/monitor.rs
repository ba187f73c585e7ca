//! Taking samples of every process and queue, and working out rates from one to the next.

use super::entry::{Entry, Kind, Labels, Unit};
use anyhow::{Context, Result};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tickwire::streamq::{QueueManager, Reason};
use tickwire_protocol::Subject;
use tickwire_stats::{Endpoint, Process, Stream};

/// Everything at one time. Each process's loops come first, then each endpoint and its streams,
/// with a topic's subscribers straight after it.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub entries: Vec<Entry>,
    /// What could not be read.
    pub warnings: Vec<String>,
}

impl Sample {
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }

    pub fn to_json(&self) -> Value {
        let list = |kind| self.of_kind(kind).map(Entry::to_json).collect();
        let mut object = Map::from_iter(Kind::ALL.map(|it| (format!("{}s", it.name()), list(it))));
        object.insert("warnings".into(), self.warnings.clone().into());
        object.into()
    }
}

#[derive(Debug)]
pub struct Monitor {
    /// Empty for all.
    pids: Vec<u32>,
    manager: Option<PathBuf>,
    started: Instant,
    /// The entries of the sample before.
    earlier: HashMap<(Kind, Labels), Entry>,
}

impl Monitor {
    pub fn new(pids: Vec<u32>, manager: Option<PathBuf>) -> Self {
        Self { pids, manager, started: Instant::now(), earlier: HashMap::new() }
    }

    /// A sample whose rates are those of the next `interval`.
    pub fn measure(&mut self, interval: Duration) -> Result<Sample> {
        self.sample()?;
        std::thread::sleep(interval);
        self.sample()
    }

    /// A sample whose rates are those since the one before.
    pub fn sample(&mut self) -> Result<Sample> {
        let (mut sample, mut processes) = (Sample::default(), Vec::new());
        let found = tickwire_stats::read(tickwire_shm::survey_ring);
        for process in found.context("cannot look for statistics in /dev/shm")? {
            match process {
                Ok(process) => processes.push(process),
                Err(error) => sample.warnings.push(error.to_string()),
            }
        }
        processes.sort_by_key(|process| process.pid);
        let peers = Peers::new(&processes);
        let is_wanted = |it: &&Process| self.pids.is_empty() || self.pids.contains(&it.pid);
        for process in processes.iter().filter(is_wanted) {
            add_process(&mut sample.entries, process, &peers);
        }
        match self.manager.as_deref().map(|path| local_queues(path, self.started)) {
            Some(Ok(queues)) => sample.entries.extend(queues),
            Some(Err(error)) if error.reason() != Reason::UnknownManager => {
                sample.warnings.push(error.to_string());
            }
            _ => {}
        }
        self.add_rates(&mut sample.entries);
        Ok(sample)
    }

    fn add_rates(&mut self, entries: &mut [Entry]) {
        let key = |entry: &Entry| (entry.kind, entry.labels.clone());
        let mut is_stalled = false;
        for entry in entries.iter_mut() {
            if entry.kind == Kind::Endpoint {
                is_stalled = entry.value("stalled") == 1;
            }
            let Some(earlier) = self.earlier.get(&key(entry)) else { continue };
            let seconds = entry.taken.saturating_sub(earlier.taken).as_secs_f64();
            // Figures that were not renewed are those of something that stands still, or else of
            // an endpoint so large that it renews them less often than they are sampled.
            let stands_still = is_stalled || entry.kind == Kind::Loop;
            for (now, then) in entry.figures.iter_mut().zip(&earlier.figures) {
                now.rate = match now.unit {
                    Unit::Total if seconds > 0.0 => {
                        Some(now.value.saturating_sub(then.value) as f64 / seconds)
                    }
                    Unit::Total if stands_still => Some(0.0),
                    _ => then.rate,
                };
            }
        }
        self.earlier = entries.iter().map(|entry| (key(entry), entry.clone())).collect();
    }
}

fn add_process(entries: &mut Vec<Entry>, process: &Process, peers: &Peers) {
    entries.extend(process.loops.iter().map(|it| Entry::of_loop(process, it)));
    for endpoint in &process.endpoints {
        entries.push(Entry::of_endpoint(process, endpoint));
        let mut streams = Vec::from_iter(&endpoint.streams);
        streams.sort_by_key(|it| (&it.name, it.reading.stream, it.reading.subject));
        for stream in streams {
            let peer_process = peers.of(endpoint, stream);
            entries.push(Entry { peer_process, ..Entry::of_stream(process, endpoint, stream) });
        }
    }
}

/// The processes on this host, by the subject and id under which their peers know them.
struct Peers<'a>(HashMap<(Subject, &'a str, u64), Vec<End<'a>>>);
type End<'a> = (&'a Process, &'a Endpoint);

/// A subscriber's id is random on the network, but in shared memory is unique only in its channel.
fn scope(endpoint: &Endpoint) -> &str {
    if endpoint.address.is_some() { "" } else { &endpoint.channel }
}

impl<'a> Peers<'a> {
    fn new(processes: &'a [Process]) -> Self {
        let mut known = HashMap::<_, Vec<_>>::new();
        for process in processes {
            for endpoint in &process.endpoints {
                let mirrored = endpoint.streams.iter().filter_map(|it| match it.reading.subject {
                    Subject::Topic | Subject::Queue => Some((Subject::Source, it.reading.id)),
                    Subject::Source => Some((Subject::Queue, it.reading.id)),
                    Subject::Subscriber => None,
                });
                for (subject, id) in mirrored.chain([(Subject::Subscriber, endpoint.subscriber_id)])
                {
                    let ends = known.entry((subject, scope(endpoint), id)).or_default();
                    ends.push((process, endpoint));
                }
            }
        }
        Self(known)
    }

    fn of(&self, own: &Endpoint, stream: &Stream) -> Option<String> {
        let ends = self.0.get(&(stream.reading.subject, scope(own), stream.reading.id))?;
        // Both ends of a connection have its session.
        let (process, _) = ends.iter().find(|(_, end)| !std::ptr::eq(*end, own))?;
        Some(format!("{}[{}]", process.program, process.pid))
    }
}

fn local_queues(directory: &Path, since: Instant) -> tickwire::streamq::Result<Vec<Entry>> {
    let manager = QueueManager::open(directory)?;
    let shown = manager.mqsc("DISPLAY QLOCAL(*)")?.responses.into_iter().flat_map(|it| it.shown);
    let mut entries = Vec::new();
    for (_, name) in shown.flatten().filter(|(keyword, _)| keyword == "QUEUE") {
        match manager.status(&name) {
            _ if name.starts_with("SYSTEM.DEFAULT.") => {}
            Ok(status) => entries.push(Entry::of_local_queue(&name, status, since.elapsed())),
            // It has just been deleted.
            Err(error) if error.reason() == Reason::UnknownObject => {}
            Err(error) => return Err(error),
        }
    }
    Ok(entries)
}
