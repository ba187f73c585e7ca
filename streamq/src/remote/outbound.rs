//! Emptying one transmission queue, to another queue manager or onto topics.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use tickwire_protocol::LinkEvent;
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
        if !matches!(channel.parse::<Channel>()?.address, Address::Unicast(_)) {
            self.settle_doubts(&mut session, queue, &HashSet::new())?;
            let mut publisher = Republisher::new(&channel)?;
            self.tell(format_args!("publishing on {channel}"));
            return self
                .forward(&mut session, queue, |this, batch| this.publish(&mut publisher, &batch));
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

    /// Returns once every subscriber that sets the pace has what was sent.
    fn publish(&mut self, republisher: &mut Republisher, batch: &[Parcel]) -> Result<usize> {
        let (mut ends, mut count) = (HashMap::new(), 0);
        for Parcel { destination, body, .. } in batch {
            let topic = republisher.topic(destination).map_err(Error::from);
            match topic.and_then(|(to, topic)| self.persist(|| to.send_to(topic, body, TICK))) {
                Ok(sequence) => _ = ends.insert(destination, sequence + 1),
                // What went before must leave the queue, or each attempt would send it again.
                Err(_) if count > 0 => break,
                Err(why) => return Err(why),
            }
            count += 1;
        }
        for (name, end) in ends {
            let (publisher, topic) = republisher.topic(name)?;
            while publisher.subscribers(topic).iter().any(|it| it.paces && it.received < end) {
                self.check_going_on()?;
                std::thread::sleep(TICK / 100);
            }
        }
        Ok(count)
    }
}
