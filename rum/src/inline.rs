//! Ends that the application drives from its own thread, with no hop in between.

use crate::acknowledger::Acknowledger;
use crate::{Dialling, Listening};
use std::marker::PhantomData;
use std::net::SocketAddr;
use tickwire_protocol::{
    Counters, Disconnect, LinkEvent, Links, Notice, Pattern, Peer, Progress, QueueId, SourceStatus,
    Time, check_name,
};
use tickwire_reactor::{
    Backend, Channel, Claim, Endpoint, Error, EventLoop, Result, Role, Station, Use, now,
    random_secret,
};

/// Accepts connections, on the thread that polls its [`EventLoop`].
pub type Listener = Rum<Listening>;

/// Dials a listener, on the thread that polls its [`EventLoop`].
///
/// Until it is connected, sends would block. Once its `Disconnected` event has been read it dials
/// again, and its queues go on counting; nothing accepted earlier is sent to the new peer.
pub type Connection = Rum<Dialling>;

/// What a [`Listener`] and a [`Connection`] have in common.
///
/// A message is written into the send log, and leaves with the next poll or [`flush`](Self::flush).
/// Dropping an end closes it, and discards the report that [`close`](Self::close) returns.
/// The message in hand is then not marked as processed: an error may have cut its handling short.
#[derive(Debug)]
pub struct Rum<Side> {
    pub(crate) links: Links,
    pub(crate) station: Station,
    channel: Channel,
    acknowledger: Acknowledger,
    event_loop: EventLoop,
    role: Role,
    /// Whether a dialler's socket is connected to the address that it dials.
    is_socket_connected: bool,
    last_turn: Time,
    pub(crate) is_closed: bool,
    side: PhantomData<Side>,
}

impl Listener {
    /// Listens on `channel`, and serves the queues that `pattern` selects; `#` is all of them.
    pub fn open(event_loop: &EventLoop, channel: &str, pattern: &str) -> Result<Self> {
        Self::open_as(event_loop, channel.parse()?, pattern, Role::Serve)
    }

    /// The queue called `name` to `peer`, which is opened on first use.
    pub fn queue(&mut self, peer: &Peer, name: &str) -> Result<QueueId> {
        self.open_queue(Some(peer), name)
    }

    /// Ends the connection to `peer` now. Its `Disconnected` event follows.
    pub fn disconnect(&mut self, peer: &Peer) {
        let now = now();
        self.station
            .transmit(now, now, |outputs, wire| self.links.disconnect(now, peer, outputs, wire));
    }
}

impl Connection {
    /// Starts to dial `channel`. The peer may send back on any queue.
    pub fn open(event_loop: &EventLoop, channel: &str) -> Result<Self> {
        Self::open_as(event_loop, channel.parse()?, "#", Role::Visit)
    }

    /// The queue called `name`, which is opened on first use.
    pub fn queue(&mut self, name: &str) -> Result<QueueId> {
        self.open_queue(None, name)
    }

    /// Drives this connection alone until it is open, or `connect-timeout` passes.
    pub fn wait_until_connected(&mut self) -> Result<Peer> {
        let timeout = self.channel.options.connect_timeout;
        let peer =
            self.event_loop.clone().run_until(self, timeout, |end| end.peers().next().cloned());
        peer.ok_or_else(|| self.no_answer())
    }

    pub(crate) fn no_answer(&self) -> Error {
        let waited_for =
            format!("an answer from {}: check that a listener runs there", self.channel);
        self.station.check_latest().err().unwrap_or(Error::TimedOut(waited_for))
    }
}

impl<Side> Rum<Side> {
    pub(crate) fn open_as(
        event_loop: &EventLoop,
        channel: Channel,
        pattern: &str,
        role: Role,
    ) -> Result<Self> {
        let patterns = vec![Pattern::new(pattern)?];
        channel.check_use(Use::Queues)?;
        let station = Station::open(event_loop, &channel, role)?;
        let (secret, settings, last_turn) = (random_secret()?, station.settings(), now());
        Ok(Self {
            links: match role {
                Role::Serve => Links::listen(secret, patterns, settings),
                Role::Visit => {
                    Links::dial(last_turn, secret, station.address(), patterns, settings)
                }
            },
            station,
            acknowledger: Acknowledger::new(channel.options.acknowledge),
            channel,
            event_loop: event_loop.clone(),
            role,
            is_socket_connected: false,
            last_turn,
            is_closed: false,
            side: PhantomData,
        })
    }

    pub(crate) fn open_queue(&mut self, peer: Option<&Peer>, name: &str) -> Result<QueueId> {
        check_name(name)?;
        Ok(self.links.queue(self.last_turn, peer, name)?)
    }

    /// Accepts a message for `queue`, and returns its sequence number.
    ///
    /// [`Error::WouldBlock`] means that the peer is behind: poll the loop, then try again.
    #[inline]
    pub fn try_send(&mut self, queue: QueueId, message: &[u8]) -> Result<u64> {
        self.station.check()?;
        let (sender, stream) = self.links.sender(queue)?;
        let sequence = sender.send(stream, None, message)?;
        self.station.send_full_runs(sender);
        Ok(sequence)
    }

    /// Lends the place for a message of `len` bytes, to be written where it will be sent from.
    #[inline]
    pub fn try_claim(&mut self, queue: QueueId, len: usize) -> Result<Claim<'_>> {
        let (sender, stream) = self.links.sender(queue)?;
        Claim::new(&mut self.station, sender, stream, None, len)
    }

    /// Sends what has been accepted now, rather than with the next poll.
    #[inline]
    pub fn flush(&mut self) {
        self.transmit(now());
    }

    /// The next event that the loop has brought in, if there is one. Unless the channel says
    /// `ack=manual`, asking marks the previous message as processed.
    #[inline]
    pub fn try_recv(&mut self) -> Option<LinkEvent<'_>> {
        self.acknowledger.settle();
        let event = self.links.poll_event(self.last_turn, &mut self.station.outputs.counters)?;
        if let LinkEvent::Message(_, message) = &event {
            self.acknowledger.lend(message);
        }
        Some(event)
    }

    /// Whether [`try_recv`](Self::try_recv) has an event.
    #[inline]
    pub fn has_event(&mut self) -> bool {
        self.links.peek().is_some()
    }

    /// How many of the queue's messages the peer has received and processed. Nothing once the
    /// connection is gone.
    pub fn progress(&self, queue: QueueId) -> Option<Progress> {
        self.links.progress(queue)
    }

    /// The peers that are connected.
    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.links.peers()
    }

    /// The queues that are coming in.
    pub fn sources(&self) -> impl Iterator<Item = SourceStatus> {
        self.links.sources()
    }

    /// Waits until peers have processed everything or `close-timeout` passes, then disconnects.
    /// [`Error::InDoubt`] lists the rest.
    pub fn close(mut self) -> Result<()> {
        self.acknowledger.settle();
        report(self.finish(Links::is_draining))
    }

    /// Disconnects at once, and tells peers that the connection was given up, so that they do not
    /// take what they got for whole. [`Error::InDoubt`] lists what they had not processed.
    pub fn abort(mut self) -> Result<()> {
        self.links.give_up();
        report(self.shut())
    }

    fn finish(&mut self, is_waiting: fn(&Links) -> bool) -> Vec<Disconnect> {
        let timeout = self.channel.options.close_timeout;
        self.event_loop
            .clone()
            .run_until(self, timeout, |end| (!is_waiting(&end.links)).then_some(()));
        self.shut()
    }

    /// Disconnects at once, and returns how each connection ended.
    pub(crate) fn shut(&mut self) -> Vec<Disconnect> {
        self.is_closed = true;
        let (now, mut in_doubt) = (now(), Vec::new());
        self.station
            .transmit(now, now, |outputs, wire| in_doubt = self.links.close(now, outputs, wire));
        in_doubt
    }

    /// The address of this end's port, which is how to learn the one that port 0 chose.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.station.local_address()
    }

    /// The oldest notice that has not been taken.
    pub fn notice(&mut self) -> Option<Notice> {
        self.station.outputs.poll_notice()
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        let mut counters = self.station.counters();
        counters.messages_sent = self.links.messages_sent();
        counters
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        self.station.backend()
    }

    /// Why that back end runs, and in what mode, in words for an operator.
    pub fn backend_reason(&self) -> String {
        self.station.backend_reason()
    }

    /// A connected socket is faster, but hears only the address that was dialled. A listener on a
    /// wildcard address may answer from another, so it stays connected only while its peer does.
    /// On IPv6 it never is, since Linux keeps the peer's address after a disconnect.
    #[inline]
    fn fit_socket(&mut self) {
        let dialled = self.station.address();
        let is_open = dialled.is_ipv4() && self.peers().any(|peer| peer.address == dialled);
        if std::mem::replace(&mut self.is_socket_connected, is_open) != is_open {
            self.station.prefer(is_open.then_some(dialled));
        }
    }
}

pub(crate) fn report(mut in_doubt: Vec<Disconnect>) -> Result<()> {
    in_doubt.retain(|over| !over.in_doubt.is_empty());
    if in_doubt.is_empty() { Ok(()) } else { Err(Error::InDoubt(in_doubt)) }
}

impl<Side> Endpoint for Rum<Side> {
    #[inline]
    fn transmit(&mut self, now: Time) -> usize {
        self.station.report(now, &self.links);
        let work = self.station.transmit(now, self.links.deadline(), |outputs, wire| {
            self.links.poll_transmit(now, outputs, wire);
        });
        if work > 0 && self.role == Role::Visit {
            self.fit_socket();
        }
        work
    }

    #[inline]
    fn receive(&mut self, now: Time) -> usize {
        self.last_turn = now;
        self.station
            .receive(|from, packet, outputs| self.links.handle_packet(now, from, packet, outputs))
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        self.station.deadline(now, self.links.deadline())
    }
}

impl<Side> Drop for Rum<Side> {
    fn drop(&mut self) {
        if self.is_closed {
            return;
        }
        if std::thread::panicking() {
            self.links.give_up();
            self.shut();
        } else {
            // Nobody hears what was processed, so it is enough that everything has arrived.
            self.finish(Links::is_delivering);
        }
    }
}
