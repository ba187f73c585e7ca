//! Listeners and connections whose loop runs in the background.

use crate::acknowledger::Acknowledger;
use crate::pump::Pump;
use crate::queue::{Line, Owner};
use crate::{Dialling, Listening, Queue, inline};
use std::collections::HashMap;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Counters, Disconnect, LinkEvent, Links, Notice, Peer, SourceStatus};
use tickwire_reactor::background::{Arrival, Inlet, Remote, inlet, outlet};
use tickwire_reactor::{Backend, Background, Channel, Error, Options, Result, Role};

const RING_CAPACITY: usize = 256 << 10;

/// Accepts connections, and receives from all of them in turn.
pub type Listener = Rum<Listening>;

/// Dials a listener, and dials it again whenever the connection is lost.
pub type Connection = Rum<Dialling>;

/// What a [`Listener`] and a [`Connection`] have in common.
///
/// Dropping an end closes it, and discards the report that [`close`](Self::close) returns.
/// The message in hand is then not marked as processed: an error may have cut its handling short.
#[derive(Debug)]
pub struct Rum<Side: Debug + 'static> {
    /// The outgoing queues by peer and name. A dialler's are for whichever peer it has.
    lines: HashMap<Option<Peer>, HashMap<String, Arc<Line>>>,
    remote: Arc<Remote<Pump<Side>>>,
    inlet: Inlet<Peer, LinkEvent<'static>>,
    acknowledger: Acknowledger,
    options: Options,
    is_closed: bool,
}

impl Listener {
    /// Listens on `channel`, and serves the queues that `pattern` selects; `#` is all of them.
    pub fn open(channel: &str, pattern: &str) -> Result<Self> {
        Self::open_on(&Background::shared()?, channel, pattern)
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub fn open_on(background: &Background, channel: &str, pattern: &str) -> Result<Self> {
        Self::start(background, channel, pattern, Role::Serve)
    }

    /// Sends on the queue called `name` to `peer`, and waits while that peer is behind.
    pub fn send(&mut self, peer: &Peer, name: &str, message: &[u8]) -> Result<u64> {
        self.queue(peer, name)?.send(message)
    }

    /// A handle on the queue called `name` to `peer`, for sending without waiting or from another
    /// thread. A queue has one handle at a time.
    pub fn queue(&mut self, peer: &Peer, name: &str) -> Result<Queue> {
        self.lend_queue(Some(peer.clone()), name)
    }

    /// Ends the connection to `peer` now. Its `Disconnected` event follows.
    pub fn disconnect(&mut self, peer: &Peer) {
        let peer = peer.clone();
        self.remote.call(move |pump| pump.disconnect(&peer));
    }
}

impl Connection {
    /// Dials `channel`, and keeps trying until it is connected or `connect-timeout` passes.
    pub fn open(channel: &str) -> Result<Self> {
        Self::open_on(&Background::shared()?, channel)
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub fn open_on(background: &Background, channel: &str) -> Result<Self> {
        let connection = Self::start(background, channel, "#", Role::Visit)?;
        let (remote, timeout) = (&connection.remote, connection.options.connect_timeout);
        match remote.wait_for(timeout, |pump| pump.has_connected.then_some(())) {
            Some(()) => Ok(connection),
            None => Err(remote.call(|pump| pump.end.no_answer())),
        }
    }

    /// A handle on the queue called `name`. A queue has one handle at a time.
    pub fn queue(&mut self, name: &str) -> Result<Queue> {
        self.lend_queue(None, name)
    }
}

impl<Side: Debug + 'static> Rum<Side> {
    fn start(background: &Background, channel: &str, pattern: &str, role: Role) -> Result<Self> {
        // Parsing may look a host name up, which must not stall the loop that others share.
        let (channel, pattern) = (channel.parse::<Channel>()?, pattern.to_owned());
        let options = channel.options.clone();
        let (feed, inlet) = inlet(background);
        let remote = Remote::open(background, move |event_loop| {
            Ok(Pump::new(inline::Rum::open_as(event_loop, channel, &pattern, role)?, feed))
        })?;
        Ok(Self {
            lines: HashMap::new(),
            remote: Arc::new(remote),
            inlet,
            acknowledger: Acknowledger::new(options.acknowledge),
            options,
            is_closed: false,
        })
    }

    fn lend_queue(&mut self, peer: Option<Peer>, name: &str) -> Result<Queue> {
        let queue = match self.lines.get(&peer).and_then(|lines| lines.get(name)) {
            Some(line) => line.lend(),
            None => {
                let line = Arc::new(self.open_line(peer.clone(), name.into())?);
                self.lines.entry(peer).or_default().entry(name.into()).or_insert(line).lend()
            }
        };
        queue.ok_or_else(|| Error::AlreadyOpen(name.into()))
    }

    fn open_line(&self, peer: Option<Peer>, name: String) -> Result<Line> {
        let (outlet, drain) = outlet(self.remote.background(), RING_CAPACITY);
        let (id, gate) = self.remote.call(|pump| pump.open_queue(peer, name, drain))?;
        let owner = Arc::downgrade(&self.remote) as Weak<dyn Owner>;
        Ok(Line { id, gate, owner, spare: Mutex::new(Some(outlet)) })
    }

    /// Waits for the next event. Unless the channel says `ack=manual`, asking marks the previous
    /// message as processed.
    #[inline]
    pub fn recv(&mut self) -> Result<LinkEvent<'_>> {
        self.recv_timeout(Duration::MAX).ok_or_else(|| Error::TimedOut("an event".into()))
    }

    /// Like [`recv`](Self::recv), if there is an event now.
    #[inline]
    pub fn try_recv(&mut self) -> Option<LinkEvent<'_>> {
        self.recv_timeout(Duration::ZERO)
    }

    /// Like [`recv`](Self::recv), if an event comes within `timeout`.
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<LinkEvent<'_>> {
        self.acknowledger.settle();
        match self.inlet.next(timeout)? {
            Arrival::Message(peer, message) => {
                self.acknowledger.lend(&message);
                Some(LinkEvent::Message(peer, message))
            }
            Arrival::Event(event) => {
                if let LinkEvent::Disconnected(disconnect) = &event {
                    self.lines.remove(&Some(disconnect.peer.clone()));
                    let dialled = self.lines.get(&None).into_iter().flat_map(HashMap::values);
                    dialled.for_each(|line| line.gate.reopen());
                }
                Some(event)
            }
        }
    }

    /// For async runtimes: ready once [`try_recv`](Self::try_recv) has an event. It counts as
    /// asking for the next event.
    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        self.acknowledger.settle();
        self.inlet.poll_ready(context)
    }

    /// The peers that are connected.
    pub fn peers(&self) -> Vec<Peer> {
        self.remote.call(|pump| pump.end.peers().cloned().collect())
    }

    /// The queues that are coming in.
    pub fn sources(&self) -> Vec<SourceStatus> {
        self.remote.call(|pump| pump.end.sources().collect())
    }

    /// Waits until peers have processed everything or `close-timeout` passes, then disconnects.
    /// [`Error::InDoubt`] lists the rest, with what any unread `Disconnected` event held.
    pub fn close(mut self) -> Result<()> {
        self.acknowledger.settle();
        let over = self.finish(Links::is_draining);
        self.report(over)
    }

    /// Disconnects at once, and tells peers that the connection was given up, so that they do not
    /// take what they got for whole. The error is that of [`close`](Self::close).
    pub fn abort(mut self) -> Result<()> {
        self.is_closed = true;
        let over = self.remote.call(Pump::abort);
        self.report(over)
    }

    fn report(&mut self, mut over: Vec<Disconnect>) -> Result<()> {
        let mut unread = Vec::new();
        while let Some(arrival) = self.inlet.next(Duration::ZERO) {
            if let Arrival::Event(LinkEvent::Disconnected(disconnect)) = arrival {
                unread.push(disconnect);
            }
        }
        unread.append(&mut over);
        inline::report(unread)
    }

    fn finish(&mut self, is_waiting: fn(&Links) -> bool) -> Vec<Disconnect> {
        self.is_closed = true;
        let is_done =
            move |pump: &mut Pump<Side>| !pump.has_backlog() && !is_waiting(&pump.end.links);
        self.remote.wait_for(self.options.close_timeout, move |pump| is_done(pump).then_some(()));
        self.remote.call(Pump::shut)
    }

    /// The address of this end's port, which is how to learn the one that port 0 chose.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.remote.call(|pump| pump.end.local_address())
    }

    /// The oldest notice that has not been taken. This asks the loop, so keep it off the hot path.
    pub fn notice(&self) -> Option<Notice> {
        self.remote.call(|pump| pump.end.notice())
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        self.remote.call(|pump| pump.end.counters())
    }

    /// The back end that really runs.
    pub fn backend(&self) -> Backend {
        self.remote.call(|pump| pump.end.backend())
    }

    /// Why that back end runs, and in what mode, in words for an operator.
    pub fn backend_reason(&self) -> String {
        self.remote.call(|pump| pump.end.backend_reason())
    }
}

impl<Side: Debug + 'static> Drop for Rum<Side> {
    fn drop(&mut self) {
        if self.is_closed {
            return;
        }
        if std::thread::panicking() {
            self.remote.wait_for(Duration::ZERO, |pump| Some(pump.abort()));
        } else {
            // Nobody hears what was processed, so it is enough that everything has arrived.
            self.finish(Links::is_delivering);
        }
    }
}
