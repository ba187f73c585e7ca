//! Events that own their messages, as a `Stream`'s items must.

use std::ops::Deref;
use tickwire_protocol::{Disconnect, Event, LinkEvent, Loss, Message, Peer, Receipt, Source};

/// A copy of a [`Message`].
#[derive(Clone, Debug)]
pub struct OwnedMessage {
    /// The bytes that were sent.
    pub payload: Vec<u8>,
    /// The message's number within its source.
    pub sequence: u64,
    /// The label that the sender gave it, if any.
    pub label: Option<u64>,
    /// Who sent it, and on which topic or queue.
    pub source: Source,
}

/// A copy of an [`Event`].
#[derive(Clone, Debug)]
pub enum OwnedEvent {
    /// See [`Event::Message`].
    Message(OwnedMessage),
    /// See [`Event::Lost`].
    Lost(Loss),
    /// See [`Event::SourceUp`].
    SourceUp(Source),
    /// See [`Event::SourceEnded`].
    SourceEnded(Source),
    /// See [`Event::SourceVanished`].
    SourceVanished(Source),
}

/// A copy of a [`LinkEvent`].
#[derive(Clone, Debug)]
pub enum OwnedLinkEvent {
    /// See [`LinkEvent::Message`].
    Message(Peer, OwnedMessage),
    /// See [`LinkEvent::Connected`].
    Connected(Peer),
    /// See [`LinkEvent::Refused`].
    Refused(Peer, String),
    /// See [`LinkEvent::Disconnected`].
    Disconnected(Disconnect),
}

impl OwnedMessage {
    /// A token with which to say that this message is processed.
    pub fn receipt(&self) -> Receipt {
        let Self { payload, sequence, label, source } = self;
        Message { payload, sequence: *sequence, label: *label, source }.receipt()
    }
}

impl Deref for OwnedMessage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.payload
    }
}

impl From<Message<'_>> for OwnedMessage {
    fn from(Message { payload, sequence, label, source }: Message<'_>) -> Self {
        Self { payload: payload.into(), sequence, label, source: source.clone() }
    }
}

impl From<Event<'_>> for OwnedEvent {
    fn from(event: Event<'_>) -> Self {
        match event {
            Event::Message(message) => Self::Message(message.into()),
            Event::Lost(loss) => Self::Lost(loss),
            Event::SourceUp(source) => Self::SourceUp(source),
            Event::SourceEnded(source) => Self::SourceEnded(source),
            Event::SourceVanished(source) => Self::SourceVanished(source),
        }
    }
}

impl From<LinkEvent<'_>> for OwnedLinkEvent {
    fn from(event: LinkEvent<'_>) -> Self {
        match event {
            LinkEvent::Message(peer, message) => Self::Message(peer.clone(), message.into()),
            LinkEvent::Connected(peer) => Self::Connected(peer),
            LinkEvent::Refused(peer, queue) => Self::Refused(peer, queue),
            LinkEvent::Disconnected(disconnect) => Self::Disconnected(disconnect),
        }
    }
}
