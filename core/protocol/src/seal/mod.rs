//! Encrypting and authenticating whole packets with a pre-shared key.
//!
//! Each endpoint draws a random salt, derives its own key from it, and numbers every datagram that
//! it seals, repairs included. So no key is shared between senders or restarts, and no nonce is
//! used twice.

mod key;
mod replay;

pub use key::{BadKey, Key};

use crate::wire::{self, SEAL_OVERHEAD, SealHeader};
use crate::{Counters, Wire};
use replay::ReplayWindow;
use ring::aead::{Aad, LessSafeKey, Nonce};
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use zerocopy::{FromBytes, IntoBytes};

/// A key seals 2^23 datagrams, which keeps AES-GCM far from its limits, and then gives way.
const EPOCH_BITS: u32 = 23;
/// Past this many senders, the half that was heard least lately is forgotten.
const MAX_SENDERS: usize = 20_000;

type Salt = [u8; 16];

/// The pre-shared key, bound to one channel.
#[derive(Clone, Debug)]
struct Root {
    key: Key,
    scope: Vec<u8>,
}

/// One sender's key for one epoch.
#[derive(Debug)]
struct EpochKey {
    epoch: u64,
    cipher: LessSafeKey,
}

impl Root {
    fn derive(&self, salt: &Salt, counter: u64) -> EpochKey {
        let epoch = counter >> EPOCH_BITS;
        EpochKey { epoch, cipher: self.key.derive(salt, &self.scope, epoch) }
    }
}

/// Makes the two halves of an endpoint's encryption. `salt` must be random.
///
/// Traffic of one `group` does not open in another that has the same key.
pub fn seal(key: Key, group: Option<SocketAddr>, salt: u128) -> (Sealer, Opener) {
    let scope = group.map_or_else(Vec::new, |group| {
        let address = match group.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        [&address.octets()[..], &group.port().to_le_bytes()].concat()
    });
    let (root, salt) = (Root { key, scope }, salt.to_le_bytes());
    let key = root.derive(&salt, 0);
    let sealer = Sealer { root: root.clone(), salt, key, counter: 0, sealed: Vec::new() };
    (sealer, Opener { root, own_salt: salt, senders: HashMap::new(), opened: 0, plain: Vec::new() })
}

fn nonce(counter: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&counter.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

/// Seals what an endpoint sends.
#[derive(Debug)]
pub struct Sealer {
    root: Root,
    salt: Salt,
    key: EpochKey,
    counter: u64,
    sealed: Vec<u8>,
}

impl Sealer {
    /// A wire that seals each datagram, and passes it to `wire`.
    pub fn around<'a>(&'a mut self, wire: &'a mut dyn Wire) -> impl Wire {
        SealedWire { sealer: self, wire }
    }

    fn append(&mut self, packet: &[u8]) {
        let counter = self.counter;
        self.counter += 1;
        if counter >> EPOCH_BITS != self.key.epoch {
            self.key = self.root.derive(&self.salt, counter);
        }
        let header = SealHeader { prefix: wire::SEALED_PREFIX, salt: self.salt, counter };
        self.sealed.extend_from_slice(header.as_bytes());
        let start = self.sealed.len();
        self.sealed.extend_from_slice(packet);
        let (aad, text) = (Aad::from(header.as_bytes()), &mut self.sealed[start..]);
        let tag = self.key.cipher.seal_in_place_separate_tag(nonce(counter), aad, text);
        self.sealed.extend_from_slice(tag.expect("a datagram is not too long to seal").as_ref());
    }
}

struct SealedWire<'a> {
    sealer: &'a mut Sealer,
    wire: &'a mut dyn Wire,
}

impl Wire for SealedWire<'_> {
    fn send(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        self.sealer.sealed.clear();
        run.chunks(frame_size).for_each(|packet| self.sealer.append(packet));
        self.wire.send(to, &self.sealer.sealed, frame_size + SEAL_OVERHEAD)
    }
}

/// A sender that has shown that it has the key.
#[derive(Debug)]
struct KnownSender {
    key: EpochKey,
    window: ReplayWindow,
    last_opened: u64,
}

/// Opens what an endpoint receives.
#[derive(Debug)]
pub struct Opener {
    root: Root,
    own_salt: Salt,
    senders: HashMap<Salt, Box<KnownSender>>,
    opened: u64,
    plain: Vec<u8>,
}

impl Opener {
    /// The packet inside `datagram`. If it is not authentic and new, a counter says why.
    pub fn open(&mut self, datagram: &[u8], counters: &mut Counters) -> Option<&[u8]> {
        let sealed = SealHeader::read_from_prefix(datagram).ok();
        let Some((header, text)) =
            sealed.filter(|(header, _)| header.prefix == wire::SEALED_PREFIX)
        else {
            match wire::Packet::decode(datagram) {
                Ok(_) => counters.not_encrypted += 1,
                Err(fault) => fault.count(counters),
            }
            return None;
        };
        let (salt, counter) = (header.salt, header.counter);
        let known = self.senders.get_mut(&salt);
        let mut derived = None;
        let key = match &known {
            Some(sender) if sender.key.epoch == counter >> EPOCH_BITS => &sender.key,
            _ => derived.insert(self.root.derive(&salt, counter)),
        };
        self.plain.clear();
        self.plain.extend_from_slice(text);
        let aad = Aad::from(header.as_bytes());
        let Ok(len) =
            key.cipher.open_in_place(nonce(counter), aad, &mut self.plain).map(|plain| plain.len())
        else {
            counters.wrong_key += 1;
            return None;
        };
        let sender = match known {
            Some(sender) => sender,
            None => Self::remember(&mut self.senders, salt, derived.take()?),
        };
        // Both directions of a connection share a session, so an echo of our own must not count.
        if salt == self.own_salt || !sender.window.admit(counter) {
            counters.replayed += 1;
            return None;
        }
        if let Some(key) = derived.filter(|key| key.epoch > sender.key.epoch) {
            sender.key = key;
        }
        self.opened += 1;
        sender.last_opened = self.opened;
        Some(&self.plain[..len])
    }

    fn remember(
        senders: &mut HashMap<Salt, Box<KnownSender>>,
        salt: Salt,
        key: EpochKey,
    ) -> &mut KnownSender {
        if senders.len() == MAX_SENDERS {
            let mut ages: Vec<_> = senders.values().map(|sender| sender.last_opened).collect();
            let median = *ages.select_nth_unstable(MAX_SENDERS / 2).1;
            senders.retain(|_, sender| sender.last_opened > median);
        }
        let sender = KnownSender { key, window: ReplayWindow::default(), last_opened: 0 };
        senders.entry(salt).or_insert(Box::new(sender))
    }
}

#[cfg(test)]
mod tests;
