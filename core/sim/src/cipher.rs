//! The real encryption around one life of one process, and checks of it.

use rustc_hash::FxHashSet;
use tickwire_protocol::wire::SEAL_OVERHEAD;
use tickwire_protocol::{Counters, Key, Opener, Sealer, seal};

/// The header that holds a sealed datagram's salt and counter.
type Nonce = [u8; SEAL_OVERHEAD - 16];

pub(crate) struct Cipher {
    pub sealer: Sealer,
    pub gate: Gate,
}

pub(crate) struct Gate {
    opener: Opener,
    opened: FxHashSet<u64>,
}

impl Cipher {
    pub fn new(key: Key, salt: u128) -> Self {
        let (sealer, opener) = seal(key, None, salt);
        Self { sealer, gate: Gate { opener, opened: FxHashSet::default() } }
    }
}

impl Gate {
    /// The packet inside `datagram`, which must not have opened before.
    pub fn open(&mut self, datagram: &[u8], counters: &mut Counters) -> Option<Vec<u8>> {
        let plain = self.opener.open(datagram, counters)?.to_vec();
        assert!(self.opened.insert(nonce_of(datagram)), "a datagram opened twice");
        Some(plain)
    }
}

/// Stands for the key and nonce with which a datagram was sealed.
pub(crate) fn nonce_of(datagram: &[u8]) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let nonce: &Nonce = datagram.first_chunk().expect("it is sealed");
    BuildHasherDefault::<DefaultHasher>::default().hash_one(nonce)
}
