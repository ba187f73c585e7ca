//! Accepting batches from other queue managers.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tickwire_protocol::{LinkEvent, Peer};
use tickwire_rum::Listener;

use super::wire::{Assembly, MOST_PARCELS, Parcel, QUEUE, Reply, Request, encode};
use super::{Context, TICK, broken};
use crate::catalog::object::MAXDEPTH;
use crate::catalog::{Kind, Object, Space, new_id};
use crate::error::{Error, Reason, Result};
use crate::message::{Descriptor, Id, Message, Property, Ticket};
use crate::session::{Edit, Queue, Select, Session, Unit};

/// Holds one persistent message for each sender, which lists the last batch from it.
const RECEIPTS: &str = "SYSTEM.TICKWIRE.RECEIPTS";

#[derive(Debug, Default)]
struct Caller {
    assembly: Assembly,
    /// Its link and its name, from its hello until another connection says the same.
    link: Option<(Id, String)>,
}

#[derive(Debug)]
pub(super) struct Inbound {
    context: Context,
    listener: Listener,
    session: Session,
    receipts: Queue,
    callers: HashMap<Peer, Caller>,
}

impl Inbound {
    pub fn new(context: Context, listener: Listener) -> Result<Self> {
        let (mut session, mut edit) =
            (context.manager.session()?, Edit::begin(&context.manager.0)?);
        if edit.catalog.find(Space::Queue, RECEIPTS).is_none() {
            let attributes = BTreeMap::from([(MAXDEPTH.keyword.into(), "999999999".into())]);
            let queue =
                Object { kind: Kind::Local, name: RECEIPTS.into(), id: new_id()?, attributes };
            edit.define(queue).map_err(|why| Error::new(Reason::WrongType, why))?;
        }
        edit.save()?;
        let receipts = session.open_existing(RECEIPTS)?;
        Ok(Self { context, listener, session, receipts, callers: HashMap::new() })
    }

    pub fn run(mut self) {
        while self.context.goes_on() {
            let (peer, request) = match self.listener.recv_timeout(TICK) {
                Some(LinkEvent::Message(peer, piece)) => (
                    peer.clone(),
                    self.callers.entry(peer.clone()).or_default().assembly.add(&piece),
                ),
                Some(LinkEvent::Disconnected(over)) => {
                    if let Some((_, name)) =
                        self.callers.remove(&over.peer).and_then(|gone| gone.link)
                    {
                        self.context.tell(format_args!("from {name}: {}", over.reason));
                    }
                    continue;
                }
                _ => continue,
            };
            let reply = match request {
                Ok(None) => continue,
                Ok(Some(Request::Hello { link, name })) => self.greet(&peer, &link, &name),
                Ok(Some(Request::Batch(parcels))) => self.accept(&peer, &parcels),
                Err(_) => Err(broken("the request cannot be understood")),
            };
            let reply = reply.unwrap_or_else(|why| {
                self.context.tell(format_args!("from {peer}: {why}"));
                Reply::Failed(why.to_string())
            });
            // A sender reads each reply before it asks again, so there is always room.
            let queue = self.listener.queue(&peer, QUEUE);
            if queue.and_then(|mut queue| queue.try_send(&encode(&reply))).is_err() {
                self.listener.disconnect(&peer);
            }
        }
        self.listener.peers().iter().for_each(|peer| self.listener.disconnect(peer));
    }

    fn greet(&mut self, peer: &Peer, link: &str, name: &str) -> Result<Reply> {
        let link: Id = link.parse()?;
        // A batch of an older connection must not be committed once its sender has been answered.
        for caller in self.callers.values_mut() {
            caller.link.take_if(|(other, _)| *other == link);
        }
        if self.session.is_busy(RECEIPTS)? {
            return Err(Error::new(Reason::InUse, format_args!("{RECEIPTS} is in use")));
        }
        let mut unit = self.session.begin();
        let receipt =
            unit.get_selected(self.receipts, Select::CorrelationId(link), Duration::ZERO)?;
        // Committing it again makes sure that it is on the disk before the sender relies on it.
        if let Some(Message { descriptor, body }) = &receipt {
            unit.put_with(self.receipts, descriptor, body)?;
        }
        unit.commit()?;
        let name = format!("{} at {}", String::from_iter(name.chars().take(48)), peer.address.ip());
        self.context.tell(format_args!("from {name}: connected"));
        self.callers.entry(peer.clone()).or_default().link = Some((link, name));
        let tickets = receipt.map(|receipt| receipt.body.as_chunks().0.to_vec());
        Ok(Reply::Receipt(tickets.unwrap_or_default()))
    }

    fn accept(&mut self, peer: &Peer, parcels: &[Parcel]) -> Result<Reply> {
        let link = self.callers.get(peer).and_then(|caller| caller.link.clone());
        let (link, name) = link.ok_or_else(|| broken("another connection has taken its place"))?;
        let catalog = self.context.manager.0.catalog()?.1;
        let (mut unit, mut tickets, mut obstacle) =
            (self.session.begin(), Vec::<Ticket>::new(), None);
        let mut dead_letter = None;
        for parcel in parcels.iter().take(MOST_PARCELS) {
            match deliver(&mut unit, parcel, &catalog.dead_letter_queue) {
                Ok(refusal) => dead_letter = refusal.or(dead_letter),
                Err(why) => {
                    obstacle = Some(why.to_string());
                    break;
                }
            }
            tickets.push(parcel.ticket);
        }
        if !tickets.is_empty() {
            unit.get_selected(self.receipts, Select::CorrelationId(link), Duration::ZERO)?;
            let receipt = Descriptor {
                correlation_id: Some(link),
                persistent: true,
                ..Descriptor::default()
            };
            unit.put_with(self.receipts, &receipt, tickets.as_flattened())?;
        }
        unit.commit()?;
        if let Some(why) = dead_letter {
            self.context
                .tell(format_args!("from {name}: sent to {}: {why}", catalog.dead_letter_queue));
        }
        if let Some(why) = &obstacle {
            self.context.tell(format_args!("from {name}: messages wait: {why}"));
        }
        Ok(Reply::Taken { count: tickets.len(), obstacle })
    }
}

/// Puts a message on its queue, or else on the dead-letter queue and returns why.
fn deliver(unit: &mut Unit, parcel: &Parcel, dead_letter_queue: &str) -> Result<Option<Error>> {
    let mut descriptor = Message::from_json(parcel.descriptor.as_bytes())?.descriptor;
    let mut put = |name: &str, descriptor: &Descriptor| {
        let queue = unit.open(name)?;
        if name == RECEIPTS {
            return Err(Error::new(
                Reason::NotAuthorized,
                format_args!("{RECEIPTS} is the server's own"),
            ));
        }
        unit.put_with(queue, descriptor, &parcel.body)
    };
    let Err(refusal) = put(&parcel.destination, &descriptor) else { return Ok(None) };
    // These pass by themselves or are meant to hold messages back, and waiting keeps the order.
    let passing = [
        Reason::Full,
        Reason::NoSpace,
        Reason::PutInhibited,
        Reason::Resource,
        Reason::Unavailable,
    ];
    if passing.contains(&refusal.reason()) {
        return Err(refusal);
    }
    if dead_letter_queue.is_empty() {
        return Err(
            refusal.during("there is no dead-letter queue, which ALTER QMGR DEADQ(NAME) sets")
        );
    }
    descriptor.properties.extend([
        ("dead_letter_queue".into(), parcel.destination.as_str().into()),
        ("dead_letter_reason".into(), Property::Integer(refusal.code().into())),
        ("dead_letter_text".into(), Property::Text(refusal.to_string())),
    ]);
    match put(dead_letter_queue, &descriptor) {
        Ok(_) => Ok(Some(refusal)),
        Err(why) => Err(why.during(format_args!("{refusal}, and as a dead letter"))),
    }
}
