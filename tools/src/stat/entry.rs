//! Loops, endpoints, streams and queues in one shape, which every form of output starts from.

use serde_json::{Map, Value};
use std::time::Duration;
use tickwire::streamq::QueueStatus;
use tickwire_protocol::Subject;
use tickwire_stats::{Endpoint, Loop, Process, Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Loop,
    Endpoint,
    Topic,
    Subscriber,
    Source,
    Queue,
    LocalQueue,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Loop,
        Self::Endpoint,
        Self::Topic,
        Self::Subscriber,
        Self::Source,
        Self::Queue,
        Self::LocalQueue,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Loop => "loop",
            Self::Endpoint => "endpoint",
            Self::Topic => "topic",
            Self::Subscriber => "subscriber",
            Self::Source => "source",
            Self::Queue => "queue",
            Self::LocalQueue => "local_queue",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// It only grows, and so has a rate.
    Total,
    Level,
    Nanoseconds,
}

#[derive(Clone, Debug)]
pub struct Figure {
    pub name: &'static str,
    pub meaning: &'static str,
    pub unit: Unit,
    pub value: u64,
    /// A total's growth in a second, once it has been seen twice.
    pub rate: Option<f64>,
}

fn figure(unit: Unit, name: &'static str, value: impl Into<u64>, meaning: &'static str) -> Figure {
    Figure { name, meaning, unit, value: value.into(), rate: None }
}

pub type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    /// Together they tell it from every other entry of its kind.
    pub labels: Labels,
    pub figures: Vec<Figure>,
    /// The process at the other end, if it is one of this user's on this host.
    pub peer_process: Option<String>,
    /// When the figures were true, on a clock that is the same for all samples.
    pub taken: Duration,
}

fn labels_of(process: &Process, own: impl IntoIterator<Item = (&'static str, String)>) -> Labels {
    let shared = [("pid", process.pid.to_string()), ("program", process.program.clone())];
    shared.into_iter().chain(own).collect()
}

impl Entry {
    fn new(kind: Kind, labels: Labels, figures: Vec<Figure>, taken: Duration) -> Self {
        Self { kind, labels, figures, peer_process: None, taken }
    }

    pub fn of_loop(process: &Process, it: &Loop) -> Self {
        let own = [
            ("loop", it.number.to_string()),
            ("thread", it.thread.clone()),
            ("idle", it.idle.clone()),
        ];
        let time = |name, time: Duration, meaning| {
            figure(Unit::Nanoseconds, name, time.as_nanos() as u64, meaning)
        };
        let figures = vec![
            figure(Unit::Total, "turns", it.turns, "Polls of the loop."),
            time(
                "longest_recent_turn",
                it.longest_recent_turn,
                "The longest time between polls, less sleep, in the last five to ten seconds.",
            ),
            time("longest_turn", it.longest_turn, "The longest time between polls, less sleep."),
        ];
        Self::new(Kind::Loop, labels_of(process, own), figures, it.taken)
    }

    pub fn of_endpoint(process: &Process, it: &Endpoint) -> Self {
        let own = [
            ("endpoint", it.number.to_string()),
            ("channel", it.channel.clone()),
            ("role", it.role.clone()),
            ("io", it.backend.clone()),
            ("address", it.address.map_or_else(String::new, |address| address.to_string())),
        ];
        let total =
            |&(name, meaning, value): &(_, _, u64)| figure(Unit::Total, name, value, meaning);
        let mut figures = Vec::from_iter(it.counters.iter().map(total));
        figures.extend([
            figure(
                Unit::Level,
                "stalled",
                it.is_stalled,
                "1 if it has not been polled for seconds.",
            ),
            figure(Unit::Level, "omitted", it.omitted, "Streams that are too many to be shown."),
        ]);
        Self::new(Kind::Endpoint, labels_of(process, own), figures, it.taken)
    }

    pub fn of_stream(process: &Process, endpoint: &Endpoint, stream: &Stream) -> Self {
        let it = &stream.reading;
        let own = [
            ("endpoint", endpoint.number.to_string()),
            ("channel", endpoint.channel.clone()),
            ("name", stream.name.clone()),
            ("id", format!("{:016x}", it.id)),
            ("stream", it.stream.to_string()),
            ("peer", it.address.map_or_else(String::new, |address| address.to_string())),
        ];
        let total = |name, value: u64, meaning| figure(Unit::Total, name, value, meaning);
        let lag = |meaning| figure(Unit::Level, "lag", it.lag, meaning);
        let sent = |lag| {
            vec![
                total("messages", it.messages, "Messages accepted for sending."),
                lag,
                total("nacks", it.nacks, "NACKs received."),
                total("repairs", it.repairs, "Frames sent again."),
                figure(Unit::Level, "held", it.is_held, "1 while a receiver holds it up."),
            ]
        };
        let (kind, figures) = match it.subject {
            Subject::Topic => (Kind::Topic, sent(lag("The lag of its slowest subscriber."))),
            Subject::Queue => (Kind::Queue, sent(lag("Messages not confirmed as processed."))),
            Subject::Subscriber => (
                Kind::Subscriber,
                vec![
                    total("messages", it.messages, "Messages of the topic that it is past."),
                    lag("Messages that it has not confirmed."),
                    total("nacks", it.nacks, "NACKs that it has sent."),
                    figure(Unit::Level, "holding", it.is_held, "1 while it holds the topic up."),
                ],
            ),
            Subject::Source => (
                Kind::Source,
                vec![
                    total("messages", it.messages, "Messages delivered, or passed over by label."),
                    lag("Messages known to exist and not yet delivered."),
                    total("nacks", it.nacks, "NACKs sent."),
                    total("repairs", it.repairs, "Frames that filled a gap."),
                    total("lost", it.lost, "Messages covered by loss events."),
                ],
            ),
        };
        Self::new(kind, labels_of(process, own), figures, stream.taken)
    }

    pub fn of_local_queue(name: &str, status: QueueStatus, taken: Duration) -> Self {
        let missed = status.missed_copies;
        let figures = vec![
            figure(Unit::Total, "messages", status.puts, "Messages put."),
            figure(Unit::Level, "depth", status.depth, "Messages on the queue."),
            figure(Unit::Total, "missed_copies", missed, "Copies that BESTEF could not stream."),
        ];
        Self::new(Kind::LocalQueue, vec![("name", name.into())], figures, taken)
    }

    /// Empty if it has no such label.
    pub fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|label| label.0 == name).map_or("", |label| &label.1)
    }

    pub fn figure(&self, name: &str) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.name == name)
    }

    /// Zero if it has no such figure.
    pub fn value(&self, name: &str) -> u64 {
        self.figure(name).map_or(0, |figure| figure.value)
    }

    pub fn process(&self) -> String {
        format!("{}[{}]", self.label("program"), self.label("pid"))
    }

    /// The other end, as fully as it is known.
    pub fn peer(&self) -> String {
        match (self.peer_process.as_deref(), self.label("peer")) {
            (Some(process), "") => process.into(),
            (Some(process), address) => format!("{process} at {address}"),
            (None, address) => address.into(),
        }
    }

    pub fn to_json(&self) -> Value {
        let mut object = Map::new();
        for (name, text) in self.labels.iter().filter(|label| !label.1.is_empty()) {
            let is_number = ["pid", "loop", "endpoint", "stream"].contains(name);
            let number = text.parse::<u64>().ok().filter(|_| is_number);
            object.insert((*name).into(), number.map_or_else(|| text.as_str().into(), Value::from));
        }
        object.extend(self.peer_process.clone().map(|name| ("peer_process".into(), name.into())));
        for Figure { name, unit, value, rate, .. } in &self.figures {
            let suffix = if *unit == Unit::Nanoseconds { "_ns" } else { "" };
            object.insert(format!("{name}{suffix}"), (*value).into());
            if *unit == Unit::Total {
                let rounded = rate.map(|rate| (rate * 10.0).round() / 10.0);
                object.insert(format!("{name}_per_sec"), rounded.into());
            }
        }
        object.into()
    }
}
