//! Proof that a peer receives at its address, with no state kept for it.

use crate::Time;
use crate::time::nanos;
use siphasher::sip::SipHasher24;
use std::hash::{Hash, Hasher};
use std::net::SocketAddr;
use std::time::Duration;

/// A cookie is good for the rest of its epoch and all of the next.
const EPOCH: Duration = Duration::from_secs(5);
pub(crate) const COOKIE_LIFE: Duration = EPOCH.saturating_mul(2);

#[derive(Debug)]
pub(crate) struct Cookies(SipHasher24);

impl Cookies {
    pub fn new(secret: u128) -> Self {
        Self(SipHasher24::new_with_key(&secret.to_le_bytes()))
    }

    pub fn issue(&self, now: Time, peer: SocketAddr, session: u64) -> u64 {
        self.derive((now.as_nanos() / nanos(EPOCH), peer.ip(), peer.port(), session))
    }

    pub fn accepts(&self, now: Time, peer: SocketAddr, session: u64, cookie: u64) -> bool {
        [now, now - EPOCH].into_iter().any(|time| self.issue(time, peer, session) == cookie)
    }

    /// A number that cannot be guessed without the secret, and does not reveal it.
    pub fn derive(&self, purpose: impl Hash) -> u64 {
        let mut hasher = self.0;
        purpose.hash(&mut hasher);
        hasher.finish()
    }
}
