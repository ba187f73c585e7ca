//! The events of topics and connections, in one shape.

use slab::Slab;
use std::collections::HashMap;
use std::ffi::CString;
use std::ops::Range;
use tickwire::{Disconnect, Peer, Source};

/// Takes one event, and says whether it wants another.
pub trait Handler: FnMut(Event<'_>) -> bool {}

impl<F: FnMut(Event<'_>) -> bool> Handler for F {}

/// The next thing that happened on a subscriber or link.
#[derive(Debug)]
pub struct Event<'a> {
    /// The source or peer that it is about.
    pub origin: &'a Origin,
    /// Whether it is the first event about that origin.
    pub is_first: bool,
    /// What happened.
    pub what: What<'a>,
}

/// The cases of [`tickwire::Event`] and [`tickwire::LinkEvent`].
#[derive(Debug)]
pub enum What<'a> {
    /// The origin's next message.
    Message {
        /// The bytes that were sent.
        payload: &'a [u8],
        /// Its number within its source.
        sequence: u64,
        /// The label that the sender gave it, if any.
        label: Option<u64>,
    },
    /// These messages will never be delivered.
    Lost(Range<u64>),
    /// A source was heard.
    SourceUp,
    /// A source closed.
    SourceEnded,
    /// A source fell silent without closing.
    SourceVanished,
    /// A connection opened.
    Connected,
    /// The peer does not serve this queue.
    Refused(&'a str),
    /// A connection is over.
    Disconnected(&'a Disconnect),
}

/// A source or a peer, described once so that messages need not be.
#[derive(Debug)]
pub struct Origin {
    /// Unique within its endpoint, and never 0. The low half is a small index that is reused.
    pub id: u64,
    /// The id of the peer that it is or belongs to; 0 on a topic.
    pub peer: u64,
    /// The topic, the queue, or what a peer calls itself.
    pub name: CString,
    /// Where it sends from; empty for shared memory.
    pub address: CString,
    /// The random number of the sender or connection.
    pub session: u64,
    /// The sequence number at which this receiver started.
    pub first_sequence: u64,
    pub(crate) key: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Source(Source),
    Peer(Peer),
}

/// The origins that an endpoint's events have named, and that are still up.
#[derive(Debug, Default)]
pub(crate) struct Origins {
    origins: Slab<Origin>,
    indices: HashMap<Key, usize>,
    /// Messages come in runs from one source, which need no hashing.
    latest: usize,
    serial: u32,
}

impl Origins {
    /// Makes `source`, which may be one of `peer`'s queues, the latest. Says whether it is new.
    #[inline]
    pub fn turn_to_source(&mut self, source: &Source, peer: Option<&Peer>) -> bool {
        let is_latest = |origin: &Origin| matches!(&origin.key, Key::Source(it) if it == source);
        !self.origins.get(self.latest).is_some_and(is_latest)
            && self.turn_to(Key::Source(source.clone()), peer)
    }

    pub fn turn_to_peer(&mut self, peer: &Peer) -> bool {
        self.turn_to(Key::Peer(peer.clone()), None)
    }

    /// An event about the latest origin.
    #[inline]
    pub fn event<'a>(&'a self, is_first: bool, what: What<'a>) -> Event<'a> {
        Event { origin: &self.origins[self.latest], is_first, what }
    }

    fn turn_to(&mut self, key: Key, owner: Option<&Peer>) -> bool {
        let known = self.indices.get(&key).copied();
        self.latest = known.unwrap_or_else(|| self.add(key, owner));
        known.is_none()
    }

    #[cold]
    fn add(&mut self, key: Key, owner: Option<&Peer>) -> usize {
        self.serial = self.serial % i32::MAX as u32 + 1;
        let id = u64::from(self.serial) << 32 | self.origins.vacant_key() as u64;
        let owner = owner.and_then(|owner| self.indices.get(&Key::Peer(owner.clone())));
        let (peer, name, address, session, first_sequence) = match &key {
            Key::Peer(it) => (id, &it.name, Some(it.address), it.session, 0),
            Key::Source(it) => {
                let peer = owner.map_or(0, |&index| self.origins[index].id);
                (peer, &it.name, it.address, it.session, it.first_sequence)
            }
        };
        let name = c_text(name);
        let address = c_text(&address.map(|address| address.to_string()).unwrap_or_default());
        let origin = Origin { id, peer, name, address, session, first_sequence, key: key.clone() };
        let index = self.origins.insert(origin);
        self.indices.insert(key, index);
        index
    }

    pub fn find(&self, id: u64) -> Option<&Key> {
        let origin = self.origins.get(id as u32 as usize);
        origin.filter(|origin| origin.id == id).map(|origin| &origin.key)
    }

    /// Forgets the origin of the latest event and, if it is a peer, its queues.
    pub fn forget_latest(&mut self) {
        let gone = self.origins.remove(self.latest);
        self.indices.remove(&gone.key);
        if let Key::Peer(_) = gone.key {
            self.indices.retain(|_, index| self.origins[*index].peer != gone.id);
            self.origins.retain(|_, origin| origin.peer != gone.id);
        }
    }
}

/// Text for C, which would take a zero byte for its end.
pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no zero byte is left")
}
