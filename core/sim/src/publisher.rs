//! A process that publishes a workload on some topics.

use crate::workload::{Feed, send_next};
use crate::{GROUP, Ledger, Node, Turn, Workload};
use std::net::SocketAddr;
use tickwire_protocol::wire::Packet;
use tickwire_protocol::{Origin, Quorum, Refusal, Sender, Settings, StreamId, Time, Unconfirmed};

/// A publisher, and what its application does.
#[derive(Debug)]
pub struct Publisher {
    /// Its engine's settings.
    pub settings: Settings,
    /// Its topics, each with the number of subscribers to wait for before sending anything.
    pub topics: Vec<(String, usize)>,
    /// What it sends.
    pub workload: Workload,
    /// The numbers with which its topics begin.
    pub origin: Origin,
    /// It sets the mark before this message of the workload.
    pub mark_at: Option<u64>,
    /// It follows the confirmations of this many subscribers.
    pub quorum: Option<usize>,
    /// Whether it closes its topics after the workload.
    pub closes: bool,
    /// Whether subscribers dial in to it, in place of a group.
    pub listens: bool,
    /// Whether, when it is stopped, it tells its subscribers that it is leaving.
    pub aborts: bool,
    /// What closing left unconfirmed.
    pub unconfirmed: Vec<Unconfirmed>,
    sender: Option<Sender>,
    /// The streams that it serves, with their places in the ledger.
    streams: Vec<(StreamId, usize)>,
    /// How many topics have had all their subscribers.
    gathered: usize,
    feed: Feed,
}

impl Publisher {
    /// A publisher of one topic, with default settings, that waits for `subscribers`.
    pub fn new(subscribers: usize, workload: Workload) -> Self {
        Self {
            settings: Settings::default(),
            topics: vec![("prices".into(), subscribers)],
            workload,
            origin: Origin::default(),
            mark_at: None,
            quorum: None,
            closes: false,
            listens: false,
            aborts: false,
            unconfirmed: Vec::new(),
            sender: None,
            streams: Vec::new(),
            gathered: 0,
            feed: Feed::default(),
        }
    }

    /// The same, changed by `change`.
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Its engine and its first topic.
    pub fn engine(&self) -> (&Sender, StreamId) {
        (self.sender.as_ref().expect("it runs"), self.streams[0].0)
    }

    /// Whether its latest message was refused with would-block.
    pub fn is_blocked(&self) -> bool {
        self.feed.is_blocked
    }

    fn publish(&mut self, turn: &mut Turn<'_>, sender: &mut Sender) {
        self.feed.pump(turn.now, &self.workload, |place| {
            let (stream, record) = self.streams[place as usize % self.streams.len()];
            if self.mark_at == Some(place) {
                sender.mark(stream);
            }
            match send_next(turn, sender, stream, record) {
                Err(Refusal::WouldBlock) => return false,
                result => result.expect("an open topic takes any message"),
            }
            if self.quorum.is_some() {
                sender.want_confirmation(turn.now, stream);
            }
            true
        });
    }

    fn note_confirmations(&self, ledger: &mut Ledger, sender: &Sender, count: usize) {
        for &(stream, record) in &self.streams {
            let run = sender.confirmed_run(stream, Quorum::AtLeast(count));
            let confirmations = &mut ledger.records[record].confirmations;
            if !run.is_empty() && confirmations.last().is_none_or(|(last, _)| *last != run) {
                confirmations.push((run, count));
            }
        }
    }

    /// Ends the topics, and removes those that are finished. Says when to look again.
    fn close(&mut self, turn: &mut Turn<'_>, sender: &mut Sender) -> Time {
        let mut deadline = Time::NEVER;
        self.streams.retain(|&(stream, record)| {
            let record = &mut turn.ledger.records[record];
            sender.end(turn.now, stream);
            record.is_ended = true;
            record.is_gone = sender.finished_at(stream) <= turn.now;
            if record.is_gone {
                self.unconfirmed.extend(sender.unconfirmed(stream));
                sender.remove(turn.now, stream, turn.outputs, &mut turn.wire);
            } else {
                deadline = deadline.min(sender.finished_at(stream));
            }
            !record.is_gone
        });
        deadline
    }
}

impl Node for Publisher {
    fn start(&mut self, turn: &mut Turn<'_>) {
        let (session, settings) = (turn.random.u64(..), self.settings.clone());
        let sender = match self.listens {
            true => Sender::listen(turn.now, session, turn.wire.host.address(), settings),
            false => Sender::new(session, GROUP, settings),
        };
        let sender = self.sender.insert(sender);
        for (name, subscribers) in &self.topics {
            let stream = sender.open(turn.now, name, self.origin).expect("there is room");
            sender.want_subscribers(turn.now, stream, *subscribers);
            let identity = (sender.session(), turn.wire.host, name.as_str());
            let record = turn.ledger.open(identity, self.origin.sequence, &self.workload);
            turn.ledger.records[record].is_awaited = *subscribers > 0;
            if !self.settings.failover_group.is_empty() {
                turn.ledger.records[record].key = (stream.index() as u64) << 40;
            }
            self.streams.push((stream, record));
        }
    }

    fn stop(&mut self, turn: &mut Turn<'_>) {
        for (stream, record) in self.streams.drain(..) {
            if let Some(sender) = self.sender.as_mut().filter(|_| self.aborts) {
                sender.remove(turn.now, stream, turn.outputs, &mut turn.wire);
            }
            let record = &mut turn.ledger.records[record];
            (record.is_gone, record.is_awaited) = (true, false);
        }
        (self.sender, self.gathered, self.feed) = Default::default();
    }

    fn handle_packet(&mut self, turn: &mut Turn<'_>, from: SocketAddr, packet: &Packet<'_>) {
        let sender = self.sender.as_mut().expect("it runs");
        sender.handle_packet(turn.now, from, packet, turn.outputs);
    }

    fn poll(&mut self, turn: &mut Turn<'_>) -> Time {
        let mut sender = self.sender.take().expect("it runs");
        while let Some((_, wanted)) = self.topics.get(self.gathered)
            && sender.subscribers(self.streams[self.gathered].0).count() >= *wanted
        {
            self.gathered += 1;
        }
        let has_begun = self.gathered == self.topics.len();
        if has_begun {
            self.publish(turn, &mut sender);
        }
        sender.poll_transmit(turn.now, turn.outputs, &mut turn.wire);
        if self.feed.is_blocked {
            self.publish(turn, &mut sender);
        }
        if let Some(count) = self.quorum {
            self.note_confirmations(turn.ledger, &sender, count);
        }
        let is_done = self.feed.offered == self.workload.messages;
        let deadline = match has_begun {
            true if is_done && self.closes => self.close(turn, &mut sender),
            true => self.feed.deadline(&self.workload),
            false => Time::NEVER,
        };
        deadline.min(self.sender.insert(sender).deadline())
    }

    fn outstanding(&self, _: &Ledger) -> Option<String> {
        if self.feed.offered < self.workload.messages {
            return Some(format!("has published only {:?}", self.feed));
        }
        (self.closes && !self.streams.is_empty()).then(|| "has not finished closing".into())
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }
}
