//! Emptying one transmission queue, to another queue manager or onto topics.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::ops::Range;

use tickwire_protocol::{LinkEvent, Quorum, Settings};
use tickwire_reactor::{Address, Channel, Error as TransportError};
use tickwire_record::Republisher;
use tickwire_rum::Connection;

use super::wire::{BATCH_LEN, MOST_PARCELS, Parcel, QUEUE, Reply, Request, encode, pieces};
use super::{Context, RETRY, TICK, broken};
use crate::catalog::object::CONNAME;
use crate::catalog::{Catalog, Object, Space};
use crate::error::{Error, Reason, Result};
use crate::message::Ticket;
use crate::session::{Queue, Select, Session};

#[derive(Debug)]
pub(super) struct Outbound {
    context: Context,
    queue: Object,
    key_file: Option<String>,
    hello: Request,
}

/// A connection to another queue manager's server.
struct Link {
    requests: tickwire_rum::Queue,
    connection: Connection,
}

/// A channel that a transmission queue's messages are published on.
struct Outlet {
    republisher: Republisher,
    settings: Settings,
    topics: HashSet<String>,
}

impl Outlet {
    /// Opens the batch's new topics, and gives those who are listening their time to join.
    fn announce(&mut self, batch: &[Parcel]) {
        let known = self.topics.len();
        for Parcel { destination, .. } in batch {
            // A failure is reported when that message's turn comes.
            if !self.topics.contains(destination) && self.republisher.topic(destination).is_ok() {
                self.topics.insert(destination.clone());
            }
        }
        if self.topics.len() > known {
            std::thread::sleep(self.settings.join_time);
        }
    }
}

/// `channel` with an option, unless it has that already.
fn with_default(channel: String, key: &str, value: &str) -> String {
    match channel.split(['?', '&']).skip(1).any(|option| option.split('=').next() == Some(key)) {
        true => channel,
        false => format!("{channel}{}{key}={value}", if channel.contains('?') { '&' } else { '?' }),
    }
}

impl Outbound {
    pub fn new(
        context: Context,
        catalog: &Catalog,
        queue: &Object,
        key_file: Option<&str>,
    ) -> Self {
        let link = format!("{:0<32}{}", catalog.id, queue.id);
        let hello = Request::Hello { link, name: catalog.name.clone() };
        Self { context, queue: queue.clone(), key_file: key_file.map(Into::into), hello }
    }

    /// False once the server stops or the queue's definition changes.
    fn goes_on(&self) -> bool {
        let is_same =
            |catalog: &Catalog| catalog.find(Space::Queue, &self.queue.name) == Some(&self.queue);
        self.context.goes_on()
            && self.context.manager.0.catalog().is_ok_and(|(_, now)| is_same(&now))
    }

    fn check_going_on(&self) -> Result<()> {
        if self.goes_on() { Ok(()) } else { Err(broken("the server is stopping")) }
    }

    fn tell(&mut self, notice: impl Display) {
        self.context.tell(format_args!("to {}: {notice}", self.queue.name));
    }

    pub fn run(mut self) {
        while let Err(why) = self.attempt()
            && self.goes_on()
        {
            self.tell(format_args!("messages wait: {why}"));
            std::thread::sleep(RETRY);
        }
    }

    /// Forwards until something fails.
    fn attempt(&mut self) -> Result<()> {
        let mut session = self.context.manager.session()?;
        let queue = session.open_existing(&self.queue.name)?;
        let channel = self.queue.text(&CONNAME).trim().to_owned();
        let Channel { address, settings, .. } = channel.parse()?;
        if !matches!(address, Address::Unicast(_)) {
            self.settle_doubts(&mut session, queue, &HashSet::new())?;
            let republisher = Republisher::new(&channel)?;
            let mut outlet = Outlet { republisher, settings, topics: HashSet::new() };
            self.tell(format_args!("publishing on {channel}"));
            return self
                .forward(&mut session, queue, |this, batch| this.publish(&mut outlet, &batch));
        }
        let mut link = self.dial(channel)?;
        let Reply::Receipt(delivered) = self.ask(&mut link, &self.hello)? else {
            return Err(broken("the far side answers out of turn"));
        };
        self.settle_doubts(&mut session, queue, &HashSet::from_iter(delivered))?;
        self.tell("connected");
        self.forward(&mut session, queue, |this, batch| this.transmit(&mut link, batch))
    }

    fn settle_doubts(
        &self,
        session: &mut Session,
        queue: Queue,
        delivered: &HashSet<Ticket>,
    ) -> Result<()> {
        match session.remove_delivered(queue, delivered)? {
            true => Ok(()),
            false => Err(Error::new(Reason::InUse, "another program holds some of them")),
        }
    }

    /// `send` says how many from the front of a batch have arrived, and those leave the queue.
    fn forward(
        &mut self,
        session: &mut Session,
        queue: Queue,
        mut send: impl FnMut(&mut Self, Vec<Parcel>) -> Result<usize>,
    ) -> Result<()> {
        // Following what was last taken saves reading and sending much that then has to wait.
        let mut most = 1;
        while self.goes_on() {
            let (mut unit, mut batch, mut len) = (session.begin(), Vec::new(), 0);
            let got = unit.get_batch(queue, Select::Any, most, TICK, |message| {
                if len < BATCH_LEN {
                    batch.push(Parcel::of(&message, &self.queue.name));
                    len += batch.last().map_or(0, Parcel::len);
                }
            })?;
            if got > 0 {
                let sent = send(self, batch);
                let taken = sent.as_ref().map_or(0, |&count| count);
                unit.put_back(got - taken);
                unit.commit()?;
                most = (4 * sent?).clamp(1, MOST_PARCELS);
            }
        }
        Ok(())
    }

    fn dial(&self, mut channel: String) -> Result<Link> {
        // Short waits keep a stop prompt. Nothing hangs on them, as the next attempt follows.
        channel = with_default(channel, "connect-timeout", "2s");
        channel = with_default(channel, "close-timeout", "100ms");
        if let Some(key_file) = &self.key_file {
            channel = with_default(channel, "key-file", key_file);
        }
        let mut connection = Connection::open(&channel)?;
        Ok(Link { requests: connection.queue(QUEUE)?, connection })
    }

    fn ask(&self, link: &mut Link, request: &Request) -> Result<Reply> {
        for piece in pieces(&encode(request)) {
            self.persist(|| link.requests.send_timeout(piece, TICK))?;
        }
        loop {
            match link.connection.recv_timeout(TICK) {
                Some(LinkEvent::Message(_, reply)) => {
                    return match postcard::from_bytes(&reply) {
                        Ok(Reply::Failed(why)) => {
                            Err(broken(format_args!("the far side says: {why}")))
                        }
                        reply => reply.map_err(|_| broken("the far side cannot be understood")),
                    };
                }
                Some(LinkEvent::Disconnected(over)) => return Err(broken(over.reason)),
                Some(LinkEvent::Refused(..)) => {
                    return Err(broken("the far side is no `tickwire serve` of this version"));
                }
                Some(LinkEvent::Connected(_)) | None => self.check_going_on()?,
            }
        }
    }

    /// Repeats a send for as long as it would block.
    fn persist(&self, mut send: impl FnMut() -> Result<u64, TransportError>) -> Result<u64> {
        loop {
            match send() {
                Err(TransportError::WouldBlock) => self.check_going_on()?,
                sent => return Ok(sent?),
            }
        }
    }

    fn transmit(&mut self, link: &mut Link, batch: Vec<Parcel>) -> Result<usize> {
        let offered = batch.len();
        match self.ask(link, &Request::Batch(batch))? {
            Reply::Taken { count, obstacle } if count <= offered => {
                if let Some(why) = obstacle.filter(|_| count == 0) {
                    self.tell(format_args!("messages wait, as the far side says: {why}"));
                    std::thread::sleep(TICK);
                }
                Ok(count)
            }
            _ => Err(broken("the far side answers out of turn")),
        }
    }

    /// Returns how many from the front a subscriber has confirmed. With `reliable=off` nobody
    /// confirms, so it is how many were sent.
    fn publish(&mut self, outlet: &mut Outlet, batch: &[Parcel]) -> Result<usize> {
        outlet.announce(batch);
        let (mut runs, mut sequences) = (HashMap::<&str, Range<u64>>::new(), Vec::new());
        for parcel @ Parcel { destination, .. } in batch {
            let needs_audience = outlet.settings.reliable && !runs.contains_key(&**destination);
            match self.offer(outlet, parcel, needs_audience) {
                Ok(Some(sequence)) => {
                    runs.entry(destination).or_insert(sequence..sequence).end = sequence + 1;
                    sequences.push(sequence);
                }
                // What went before must leave the queue, or each attempt would send it again.
                _ if !sequences.is_empty() => break,
                Ok(None) => {
                    self.tell(format_args!("messages wait for a subscriber of {destination}"));
                    std::thread::sleep(TICK);
                    break;
                }
                Err(why) => return Err(why),
            }
        }
        if outlet.settings.reliable {
            for (name, run) in &mut runs {
                *run = self.await_confirmation(outlet, name, run.clone())?;
            }
        }
        let is_confirmed =
            |(parcel, sequence): &(&Parcel, u64)| runs[&*parcel.destination].contains(sequence);
        Ok(batch.iter().zip(sequences).take_while(is_confirmed).count())
    }

    /// Sends a message, unless it `needs_audience` and its topic has no subscriber.
    fn offer(
        &self,
        outlet: &mut Outlet,
        parcel: &Parcel,
        needs_audience: bool,
    ) -> Result<Option<u64>> {
        let (publisher, topic) = outlet.republisher.topic(&parcel.destination)?;
        if needs_audience && publisher.subscribers(topic).is_empty() {
            return Ok(None);
        }
        self.persist(|| publisher.send_to(topic, &parcel.body, TICK)).map(Some)
    }

    /// Waits until one subscriber has `sent`, or none is left who could, and for all that set the
    /// pace. Returns what is confirmed.
    fn await_confirmation(
        &self,
        outlet: &mut Outlet,
        name: &str,
        sent: Range<u64>,
    ) -> Result<Range<u64>> {
        const ANY: Quorum = Quorum::AtLeast(1);
        let (publisher, topic) = outlet.republisher.topic(name)?;
        loop {
            let is_confirmed =
                publisher.wait_until_confirmed(topic, sent.clone(), ANY, TICK).is_ok();
            let subscribers = publisher.subscribers(topic);
            if !subscribers.iter().any(|it| it.received < sent.end && (it.paces || !is_confirmed)) {
                return Ok(if is_confirmed { sent } else { publisher.confirmed(topic, ANY) });
            }
            self.check_going_on()?;
            std::thread::sleep(TICK / 100);
        }
    }
}
