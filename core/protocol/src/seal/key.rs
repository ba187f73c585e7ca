//! The pre-shared key, and the keys that are derived from it.

use ring::aead::{AES_256_GCM, LessSafeKey, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};
use std::fmt;
use std::str::FromStr;

/// The secret that all the endpoints of a channel share. Its text form is 64 hexadecimal digits.
#[derive(Clone, PartialEq, Eq)]
pub struct Key([u8; 32]);

/// Text that is not a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a key is 64 hexadecimal digits; `tickwire keygen FILE` makes one")]
pub struct BadKey;

impl Key {
    /// The key with these bytes, which must be random.
    pub fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The secret as text, for a key file.
    pub fn reveal(&self) -> String {
        hex::encode(self.0)
    }

    pub(super) fn derive(&self, salt: &[u8], scope: &[u8], epoch: u64) -> LessSafeKey {
        let info = [b"tickwire 1".as_slice(), &epoch.to_le_bytes(), scope];
        let secret = Salt::new(HKDF_SHA256, salt).extract(&self.0);
        let material =
            secret.expand(&info, &AES_256_GCM).expect("one key is not too much to derive");
        LessSafeKey::new(UnboundKey::from(material))
    }
}

impl FromStr for Key {
    type Err = BadKey;

    fn from_str(text: &str) -> Result<Self, BadKey> {
        let digits = text.trim_start_matches('\u{feff}').trim();
        hex::FromHex::from_hex(digits).map(Self).map_err(|_| BadKey)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
