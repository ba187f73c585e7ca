//! A process that listens or dials, sends a workload to each peer, and checks what it receives.

use crate::filters::Filters;
use crate::workload::{Feed, send_next};
use crate::{Appetite, Host, Ledger, Node, Turn, Workload};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use tickwire_protocol::wire::Packet;
use tickwire_protocol::{
    Disconnect, DisconnectReason, LinkEvent, Links, Pattern, Peer, Progress, QueueId, Refusal,
    Settings, Source, Time,
};

/// Every endpoint serves the queues under this level, and refuses the rest.
const SERVED: &str = "orders";

/// One end of any number of connections.
#[derive(Debug)]
pub struct Endpoint {
    /// Its engine's settings.
    pub settings: Settings,
    /// The queues that it opens to each peer. Peers serve those that start with `orders`.
    pub queues: Vec<String>,
    /// What it sends on each connection.
    pub workload: Workload,
    /// How fast it reads.
    pub appetite: Appetite,
    /// Set this to have it end the connections that it has.
    pub hangs_up: bool,
    /// The connections that are over, and when it heard.
    pub disconnects: Vec<(Time, Disconnect)>,
    dials: Option<Host>,
    links: Option<Links>,
    /// By session.
    connections: BTreeMap<u64, Connection>,
    /// The sessions whose workload is not all accepted.
    sending: BTreeSet<u64>,
    sources: FxHashMap<Source, (usize, usize)>,
}

#[derive(Debug)]
struct Connection {
    peer: Peer,
    /// Each with its place in the ledger.
    queues: Vec<(QueueId, usize)>,
    feed: Feed,
}

impl Endpoint {
    /// A listener that sends `workload` to each peer, on one queue.
    pub fn listener(workload: Workload) -> Self {
        Self {
            settings: Settings::default(),
            queues: vec![SERVED.into()],
            workload,
            appetite: Appetite::default(),
            hangs_up: false,
            disconnects: Vec::new(),
            dials: None,
            links: None,
            connections: BTreeMap::new(),
            sending: BTreeSet::new(),
            sources: FxHashMap::default(),
        }
    }

    /// A dialler that sends `workload` each time it connects.
    pub fn dialler(listener: Host, workload: Workload) -> Self {
        Self { dials: Some(listener), ..Self::listener(workload) }
    }

    /// The same, changed by `change`.
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Checks the next event, if there is one. A process that is not alive processes nothing.
    fn read(&mut self, turn: &mut Turn<'_>, links: &mut Links, is_alive: bool) -> bool {
        match links.poll_event(turn.now, &mut turn.outputs.counters) {
            None => return false,
            Some(LinkEvent::Message(peer, message)) => {
                assert!(self.connections.contains_key(&peer.session), "{peer} is not connected");
                let (record, reading) = match self.sources.get(message.source) {
                    Some(&places) => places,
                    None => turn.ledger.start_reading(turn.wire.host, message.source),
                };
                self.sources.insert(message.source.clone(), (record, reading));
                let record = &mut turn.ledger.records[record];
                assert_eq!(message.source.first_sequence, record.first, "a queue starts whole");
                record.deliver(turn.now, reading, &message, &Filters::default());
                if is_alive {
                    message.receipt().mark_processed();
                    record.readings[reading].processed = message.sequence + 1;
                }
            }
            Some(LinkEvent::Connected(peer)) => self.connect(turn, links, peer),
            Some(LinkEvent::Refused(_, name)) => assert!(!name.starts_with(SERVED), "{name}"),
            Some(LinkEvent::Disconnected(disconnect)) => self.disconnect(turn, disconnect),
        }
        true
    }

    fn connect(&mut self, turn: &mut Turn<'_>, links: &mut Links, peer: Peer) {
        let mut open = |name: &String| {
            let queue = links.queue(turn.now, Some(&peer), name).expect("the peer is known");
            let first = links.progress(queue).expect("the queue is open").accepted;
            (queue, turn.ledger.open((peer.session, turn.wire.host, name), first, &self.workload))
        };
        let queues = self.queues.iter().map(&mut open).collect();
        self.sending.insert(peer.session);
        self.connections.insert(peer.session, Connection { peer, queues, feed: Feed::default() });
    }

    /// Enters what the event claims, to be checked once the peer has read all that it got.
    fn disconnect(&mut self, turn: &mut Turn<'_>, disconnect: Disconnect) {
        let Disconnect { peer, reason, in_doubt } = &disconnect;
        let connection = self.connections.remove(&peer.session).expect("it was connected");
        self.sending.remove(&peer.session);
        let may_end = turn.ledger.allows_timeouts && *reason != DisconnectReason::Corrupt;
        assert!(may_end, "the connection to {peer} ended: {reason}");
        for &(_, record) in &connection.queues {
            let record = &mut turn.ledger.records[record];
            let end = record.end();
            let doubt = in_doubt.iter().find(|doubt| doubt.queue == record.name);
            record.is_gone = true;
            record.progress = Some(Progress {
                processed: doubt.map_or(end, |doubt| doubt.received.start),
                received: doubt.map_or(end, |doubt| doubt.sent.start),
                sent: doubt.map_or(end, |doubt| doubt.unsent.start),
                accepted: doubt.map_or(end, |doubt| doubt.unsent.end),
            });
        }
        let records = turn.ledger.records.iter().enumerate();
        for (place, record) in records.filter(|_| *reason == DisconnectReason::Closed) {
            let is_ours = connection.queues.iter().any(|&(_, ours)| ours == place);
            if record.session == peer.session && !is_ours && record.name.starts_with(SERVED) {
                let arrived = record.readings.first().map_or(record.first, |got| got.covered.end);
                assert_eq!(arrived, record.end(), "a clean close left messages behind");
            }
        }
        self.disconnects.push((turn.now, disconnect));
    }

    /// Offers each connection what is due, and says when more will be.
    fn send(&mut self, turn: &mut Turn<'_>, links: &mut Links) -> Time {
        let mut deadline = Time::NEVER;
        self.sending.retain(|session| {
            let Connection { queues, feed, .. } = self.connections.get_mut(session).expect("open");
            feed.pump(turn.now, &self.workload, |place| {
                let (queue, record) = queues[place as usize % queues.len()];
                let sent = links.sender(queue).map(|(to, id)| send_next(turn, to, id, record));
                matches!(sent, Ok(Ok(()) | Err(Refusal::NotServed)))
            });
            deadline = deadline.min(feed.deadline(&self.workload));
            feed.offered < self.workload.messages
        });
        deadline
    }
}

impl Node for Endpoint {
    fn start(&mut self, turn: &mut Turn<'_>) {
        let (secret, settings) = (turn.random.u128(..), self.settings.clone());
        let patterns = vec![Pattern::new(&format!("{SERVED}/#")).expect("it is valid")];
        self.links = Some(match self.dials {
            Some(host) => Links::dial(turn.now, secret, host.address(), patterns, settings),
            None => Links::listen(secret, patterns, settings),
        });
    }

    fn stop(&mut self, turn: &mut Turn<'_>) {
        let mut links = self.links.take().expect("it runs");
        while self.read(turn, &mut links, false) {}
        (self.connections, self.sending, self.sources) = Default::default();
    }

    fn handle_packet(&mut self, turn: &mut Turn<'_>, from: SocketAddr, packet: &Packet<'_>) {
        self.links.as_mut().expect("it runs").handle_packet(turn.now, from, packet, turn.outputs);
    }

    fn poll(&mut self, turn: &mut Turn<'_>) -> Time {
        let mut links = self.links.take().expect("it runs");
        if std::mem::take(&mut self.hangs_up) {
            for Connection { peer, .. } in self.connections.values() {
                links.disconnect(turn.now, peer, turn.outputs, &mut turn.wire);
            }
        }
        links.poll_transmit(turn.now, turn.outputs, &mut turn.wire);
        let mut appetite = self.appetite.clone();
        let hungry_at = appetite.read(turn.now, || self.read(turn, &mut links, true));
        self.appetite = appetite;
        // Trying a blocked queue makes the engine due, so it is polled before its deadline is read.
        let sends_at = self.send(turn, &mut links);
        let has_made_room = links.poll_transmit(turn.now, turn.outputs, &mut turn.wire) > 0;
        let sends_at = if has_made_room && !self.sending.is_empty() { turn.now } else { sends_at };
        let hungry_at = if links.peek().is_some() { self.appetite.busy_until } else { hungry_at };
        hungry_at.min(sends_at).min(self.links.insert(links).deadline())
    }

    fn outstanding(&self, _: &Ledger) -> Option<String> {
        let links = self.links.as_ref()?;
        if self.dials.is_some() && self.connections.is_empty() {
            Some("is not connected".into())
        } else if !links
            .peers()
            .map(|peer| peer.session)
            .collect::<BTreeSet<_>>()
            .iter()
            .eq(self.connections.keys())
        {
            Some("has events to read".into())
        } else if !self.sending.is_empty() || links.is_draining() {
            Some("has messages that are not processed".into())
        } else {
            None
        }
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }
}
