//! Listeners, connections and their queues.

use crate::OwnedLinkEvent;
use crate::blocking::{Offloaded, poll_fairly, send, until};
use futures_core::Stream;
use std::fmt::Debug;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use tickwire_protocol::{LinkEvent, Peer, Progress};
use tickwire_reactor::{Background, Result};
use tickwire_rum::{self as rum, Dialling, Listening};

/// Accepts connections, and receives from all of them in turn.
pub type Listener = Rum<Listening>;

/// Dials a listener, and dials it again whenever the connection is lost.
pub type Connection = Rum<Dialling>;

/// What a [`Listener`] and a [`Connection`] have in common. As a `Stream` it never ends.
///
/// Asking for an event marks the previous message as processed. If messages are passed on to other
/// tasks, or an adapter reads ahead, put `ack=manual` in the channel and use their receipts.
#[derive(Debug)]
pub struct Rum<Side: Debug + Send + 'static>(Offloaded<rum::Rum<Side>>);

/// Sends on one named queue of one connection. It can be moved to another task.
#[derive(Debug)]
pub struct Queue(Box<rum::Queue>);

dereferences!(Listener => rum::Listener);
dereferences!(Connection => rum::Connection);
dereferences!(Queue => rum::Queue);

impl Listener {
    /// Listens on `channel`, and serves the queues that `pattern` selects; `#` is all of them.
    pub async fn open(channel: &str, pattern: &str) -> Result<Self> {
        Self::open_on(&Background::shared()?, channel, pattern).await
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub async fn open_on(background: &Background, channel: &str, pattern: &str) -> Result<Self> {
        let (channel, pattern) = (channel.to_owned(), pattern.to_owned());
        let open = move |on: &_| rum::Listener::open_on(on, &channel, &pattern);
        Offloaded::open(background, open).await.map(Self)
    }

    /// A handle on the queue called `name` to `peer`. A queue has one handle at a time.
    pub fn queue(&mut self, peer: &Peer, name: &str) -> Result<Queue> {
        Ok(Queue(self.0.queue(peer, name)?.into()))
    }

    /// Sends on the queue called `name` to `peer`, and waits while that peer is behind.
    pub async fn send(&mut self, peer: &Peer, name: &str, message: &[u8]) -> Result<u64> {
        send_on(&mut self.0.queue(peer, name)?, message).await
    }
}

impl Connection {
    /// Dials `channel`, and keeps trying until it is connected or `connect-timeout` passes.
    pub async fn open(channel: &str) -> Result<Self> {
        Self::open_on(&Background::shared()?, channel).await
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub async fn open_on(background: &Background, channel: &str) -> Result<Self> {
        let channel = channel.to_owned();
        let open = move |on: &_| rum::Connection::open_on(on, &channel);
        Offloaded::open(background, open).await.map(Self)
    }

    /// A handle on the queue called `name`. A queue has one handle at a time.
    pub fn queue(&mut self, name: &str) -> Result<Queue> {
        Ok(Queue(self.0.queue(name)?.into()))
    }
}

impl<Side: Debug + Send + 'static> Rum<Side> {
    /// Waits for the next event, and lends it with no copy.
    #[inline]
    pub async fn recv(&mut self) -> Result<LinkEvent<'_>> {
        poll_fn(|context| poll_fairly(context, |context| self.0.poll_ready(context))).await;
        self.0.recv()
    }

    /// Waits until peers have processed everything or `close-timeout` passes, then disconnects.
    pub async fn close(self) -> Result<()> {
        self.0.close(rum::Rum::close).await
    }

    /// Disconnects at once, and tells peers that the connection was given up.
    pub async fn abort(self) -> Result<()> {
        self.0.close(rum::Rum::abort).await
    }
}

impl<Side: Debug + Send + 'static> Stream for Rum<Side> {
    type Item = OwnedLinkEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let ready = poll_fairly(context, |context| self.0.poll_ready(context));
        ready.map(|()| self.0.recv().ok().map(Into::into))
    }
}

impl Queue {
    /// Sends a message and returns its sequence number. It waits while the peer is behind.
    #[inline]
    pub async fn send(&mut self, message: &[u8]) -> Result<u64> {
        send_on(&mut self.0, message).await
    }

    /// Waits until the peer has received all that was sent so far.
    pub async fn wait_until_received(&mut self) -> Result<Progress> {
        let queue = &mut *self.0;
        until(move |timeout| queue.wait_until_received(timeout)).await
    }

    /// Waits until the peer's application has processed all that was sent so far.
    pub async fn wait_until_processed(&mut self) -> Result<Progress> {
        let queue = &mut *self.0;
        until(move |timeout| queue.wait_until_processed(timeout)).await
    }
}

#[inline]
fn send_on(queue: &mut rum::Queue, message: &[u8]) -> impl Future<Output = Result<u64>> {
    send(queue, |it| it.try_send(message), |it, context| it.poll_ready(context, message.len()))
}
