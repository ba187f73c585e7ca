//! Publishers and subscribers.

use crate::OwnedEvent;
use crate::blocking::{Offloaded, poll_fairly, send, until};
use futures_core::Stream;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Event, Quorum};
use tickwire_reactor::{Background, Result};
use tickwire_rmm::{self as rmm, Route, Topic};

/// Publishes one topic, or several.
///
/// Dropping it closes it on the blocking pool, and discards the report that
/// [`close`](Self::close) returns.
#[derive(Debug)]
pub struct Publisher(Offloaded<rmm::Publisher>);

/// Receives the topics that a pattern selects. As a `Stream` it never ends.
#[derive(Debug)]
pub struct Subscriber(Offloaded<rmm::Subscriber>);

dereferences!(Publisher => rmm::Publisher);
dereferences!(Subscriber => rmm::Subscriber);

impl Publisher {
    /// Opens a publisher of `topic` on `channel`.
    pub async fn open(channel: &str, topic: &str) -> Result<Self> {
        Self::open_on(&Background::shared()?, channel, topic).await
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub async fn open_on(background: &Background, channel: &str, topic: &str) -> Result<Self> {
        let (channel, topic) = (channel.to_owned(), topic.to_owned());
        let open = move |on: &_| rmm::Publisher::open_on(on, &channel, &topic);
        Offloaded::open(background, open).await.map(Self)
    }

    /// Sends a message on the first topic, and returns its sequence number. It waits while
    /// subscribers are behind.
    #[inline]
    pub async fn send(&mut self, message: &[u8]) -> Result<u64> {
        self.send_to(Topic::FIRST, message).await
    }

    /// Like [`send`](Self::send), on any topic and with or without a label.
    #[inline]
    pub async fn send_to(&mut self, route: impl Into<Route>, message: &[u8]) -> Result<u64> {
        let route = route.into();
        let try_send = |it: &mut rmm::Publisher| it.send_to(route, message, Duration::ZERO);
        send(&mut *self.0, try_send, |it, context| it.poll_ready(context, message.len())).await
    }

    /// Waits until every topic has `count` subscribers.
    pub async fn wait_for_subscribers(&mut self, count: usize) -> Result<()> {
        let publisher = &mut *self.0;
        until(move |timeout| publisher.wait_for_subscribers(count, timeout)).await
    }

    /// Waits until `quorum` has received these messages of the topic.
    pub async fn wait_until_confirmed(
        &mut self,
        topic: Topic,
        sequences: Range<u64>,
        quorum: Quorum,
    ) -> Result<()> {
        let publisher = &mut *self.0;
        until(move |timeout| {
            publisher.wait_until_confirmed(topic, sequences.clone(), quorum, timeout)
        })
        .await
    }

    /// Stops at once, so that subscribers see the source vanish rather than take it for whole.
    pub async fn abort(self) -> Result<()> {
        self.0.close(rmm::Publisher::abort).await
    }

    /// Ends, and repairs until subscribers have confirmed everything or `close-timeout` passes.
    pub async fn close(self) -> Result<()> {
        self.0.close(rmm::Publisher::close).await
    }
}

impl Subscriber {
    /// Subscribes to the topics on `channel` that `pattern` selects.
    pub async fn open(channel: &str, pattern: &str) -> Result<Self> {
        Self::open_on(&Background::shared()?, channel, pattern).await
    }

    /// Like [`open`](Self::open), on a loop of the application's choice.
    pub async fn open_on(background: &Background, channel: &str, pattern: &str) -> Result<Self> {
        let (channel, pattern) = (channel.to_owned(), pattern.to_owned());
        let open = move |on: &_| rmm::Subscriber::open_on(on, &channel, &pattern);
        Offloaded::open(background, open).await.map(Self)
    }

    /// Waits for the next event, and lends it with no copy.
    #[inline]
    pub async fn recv(&mut self) -> Result<Event<'_>> {
        poll_fn(|context| poll_fairly(context, |context| self.0.poll_ready(context))).await;
        self.0.recv()
    }
}

impl Stream for Subscriber {
    type Item = OwnedEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<OwnedEvent>> {
        let ready = poll_fairly(context, |context| self.0.poll_ready(context));
        ready.map(|()| self.0.recv().ok().map(Into::into))
    }
}
