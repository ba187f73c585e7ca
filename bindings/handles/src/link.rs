//! A listener or a connection, on either kind of loop.

use crate::event::{Key, Origins};
use crate::event_loop::Driven;
use crate::slot::{Slot, in_handler};
use crate::{Error, Handler, Loop, Monitored, Queue, Result, What};
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;
use tickwire::{Counters, Endpoint, LinkEvent, Message, Notice, Peer, Refusal, inline};

/// One end of reliable unicast.
///
/// A handler may send and open queues on its own link, because it reads a copy of each message.
#[derive(Debug)]
pub struct Link {
    slot: Rc<Slot<Side>>,
    origins: RefCell<Origins>,
    /// The message in hand. It is borrowed for as long as events are being handed out.
    copy: RefCell<Vec<u8>>,
    event_loop: Loop,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "it stays in its slot")]
pub(crate) enum Side {
    Inline(End<inline::Listener, inline::Connection>),
    Background(End<tickwire::Listener, tickwire::Connection>),
}

#[derive(Debug)]
pub(crate) enum End<L, C> {
    Listener(L),
    Connection(C),
}

/// Evaluates an expression on whichever [`End`] a link is.
macro_rules! either_end {
    ($end:expr, $it:ident => $action:expr) => {
        match $end {
            End::Listener($it) => $action,
            End::Connection($it) => $action,
        }
    };
}
pub(crate) use either_end;

impl Link {
    /// Listens on `channel`, and serves the queues that `pattern` selects.
    pub fn listen(event_loop: &Loop, channel: &str, pattern: &str) -> Result<Self> {
        let side = match event_loop {
            Loop::Inline(it) => Side::Inline(End::Listener(inline::Listener::open(
                &it.event_loop,
                channel,
                pattern,
            )?)),
            Loop::Background(it) => {
                Side::Background(End::Listener(tickwire::Listener::open_on(it, channel, pattern)?))
            }
        };
        Ok(Self::new(event_loop, side))
    }

    /// Dials `channel`. On a background loop it waits for the answer. Inline, sends would block
    /// until the `Connected` event.
    pub fn connect(event_loop: &Loop, channel: &str) -> Result<Self> {
        let side = match event_loop {
            Loop::Inline(it) => {
                Side::Inline(End::Connection(inline::Connection::open(&it.event_loop, channel)?))
            }
            Loop::Background(it) => {
                Side::Background(End::Connection(tickwire::Connection::open_on(it, channel)?))
            }
        };
        Ok(Self::new(event_loop, side))
    }

    fn new(event_loop: &Loop, side: Side) -> Self {
        let (slot, event_loop) = (event_loop.host(side), event_loop.clone());
        Self { slot, origins: RefCell::default(), copy: RefCell::default(), event_loop }
    }

    /// The queue called `name`. A listener needs the id of a `peer`, and a connection ignores it.
    pub fn queue(&self, peer: u64, name: &str) -> Result<Queue> {
        let inline = |id| Queue::inline(&self.event_loop, self.slot.clone(), id);
        Ok(match &mut *self.slot.get()? {
            Side::Inline(End::Listener(it)) => inline(it.queue(&self.peer(peer)?, name)?),
            Side::Inline(End::Connection(it)) => inline(it.queue(name)?),
            Side::Background(End::Listener(it)) => it.queue(&self.peer(peer)?, name)?.into(),
            Side::Background(End::Connection(it)) => it.queue(name)?.into(),
        })
    }

    fn peer(&self, id: u64) -> Result<Peer> {
        match self.origins.borrow().find(id) {
            Some(Key::Peer(peer)) => Ok(peer.clone()),
            _ => Err(tickwire::Error::from(Refusal::Disconnected).into()),
        }
    }

    /// Hands up to `limit` events to `handler`, waiting at most `timeout` for the first. Returns
    /// how many there were.
    #[inline]
    pub fn receive(
        &self,
        limit: usize,
        timeout: Duration,
        mut handler: impl Handler,
    ) -> Result<usize> {
        let copy = &mut *self.copy.try_borrow_mut().map_err(|_| in_handler())?;
        let mut count = 0;
        self.event_loop.wait_until(timeout, || {
            while count < limit {
                let timeout = if count == 0 { timeout } else { Duration::ZERO };
                let Some(wants_more) = self.deliver(copy, timeout, &mut handler)? else { break };
                count += 1;
                if !wants_more {
                    break;
                }
            }
            Ok(count > 0 || limit == 0)
        })?;
        Ok(count)
    }

    /// Hands over one event if there is one, and gives the handler's answer.
    #[inline]
    fn deliver(
        &self,
        copy: &mut Vec<u8>,
        timeout: Duration,
        handler: &mut impl Handler,
    ) -> Result<Option<bool>> {
        let mut side = self.slot.get()?;
        let event = match &mut *side {
            Side::Inline(end) => either_end!(end, it => it.try_recv()),
            Side::Background(end) => either_end!(end, it => it.recv_timeout(timeout)),
        };
        let mut about = |peer: &Peer, what: What<'_>| {
            let is_first = self.origins.borrow_mut().turn_to_peer(peer);
            handler(self.origins.borrow().event(is_first, what))
        };
        Ok(Some(match event {
            None => return Ok(None),
            Some(LinkEvent::Message(peer, Message { payload, sequence, label, source })) => {
                let is_first = self.origins.borrow_mut().turn_to_source(source, Some(peer));
                payload.clone_into(copy);
                drop(side);
                let what = What::Message { payload: copy, sequence, label };
                handler(self.origins.borrow().event(is_first, what))
            }
            Some(LinkEvent::Connected(peer)) => {
                drop(side);
                about(&peer, What::Connected)
            }
            Some(LinkEvent::Refused(peer, queue)) => {
                drop(side);
                about(&peer, What::Refused(&queue))
            }
            Some(LinkEvent::Disconnected(disconnect)) => {
                drop(side);
                let wants_more = about(&disconnect.peer, What::Disconnected(&disconnect));
                self.origins.borrow_mut().forget_latest();
                wants_more
            }
        }))
    }

    /// With `ack=manual`: says that a source's messages up to `sequence` have been processed. It
    /// does nothing once their connection is over.
    pub fn mark_processed(&self, source: u64, sequence: u64) {
        if let Some(Key::Source(source)) = self.origins.borrow().find(source) {
            Message { payload: &[], sequence, label: None, source }.receipt().mark_processed();
        }
    }

    /// Ends a listener's connection to `peer` now. Its `Disconnected` event follows.
    pub fn disconnect(&self, peer: u64) -> Result<()> {
        match &mut *self.slot.get()? {
            Side::Inline(End::Listener(it)) => it.disconnect(&self.peer(peer)?),
            Side::Background(End::Listener(it)) => it.disconnect(&self.peer(peer)?),
            _ => return Err(Error::misuse("only a listener disconnects: close the connection")),
        }
        Ok(())
    }

    /// The number of this end's port, which is how to learn the one that port 0 chose.
    pub fn port(&self) -> Result<u16> {
        let address =
            either!(&*self.slot.get()?, end => either_end!(end, it => it.local_address()));
        Ok(address.map_or(0, |address| address.port()))
    }

    /// Waits until peers have processed everything or `close-timeout` passes, then disconnects.
    pub fn close(&self) -> Result<()> {
        Ok(either!(self.take()?, end => either_end!(end, it => it.close()))?)
    }

    /// Gives the connections up at once. The latest message is not marked as processed.
    pub fn abort(&self) -> Result<()> {
        Ok(either!(self.take()?, end => either_end!(end, it => it.abort()))?)
    }

    fn take(&self) -> Result<Side> {
        drop(self.copy.try_borrow_mut().map_err(|_| in_handler())?);
        self.slot.take()
    }
}

impl Monitored for Link {
    fn counters(&self) -> Result<Counters> {
        Ok(either!(&*self.slot.get()?, end => either_end!(end, it => it.counters())))
    }

    fn notice(&self) -> Result<Option<Notice>> {
        Ok(either!(&mut *self.slot.get()?, end => either_end!(end, it => it.notice())))
    }
}

impl Driven for Side {
    #[inline]
    fn endpoint(&mut self) -> Option<&mut dyn Endpoint> {
        if let Self::Inline(end) = self { either_end!(end, it => Some(it)) } else { None }
    }
}
