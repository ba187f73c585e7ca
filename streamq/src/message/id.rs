//! Message and correlation ids.

use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use crate::error::{Error, Reason, Result};

/// A message id or a correlation id: 24 bytes, shown as 48 hexadecimal digits.
///
/// It parses from those digits, or from any text of up to 24 bytes, which is padded with zeros.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub [u8; 24]);

impl Id {
    /// The id of the `ordinal`th message in a run that begins with this one.
    #[inline]
    pub(crate) fn nth(mut self, ordinal: u8) -> Self {
        self.0[23] |= ordinal;
        self
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut id = [0; 24];
        if let Some(start) = id.get_mut(..text.len()) {
            start.copy_from_slice(text.as_bytes());
        } else if hex::decode_to_slice(text, &mut id).is_err() {
            let advice = "an id is 48 hexadecimal digits, or text of at most 24 bytes";
            return Err(Error::new(Reason::BadDescriptor, advice));
        }
        Ok(Self(id))
    }
}

/// Makes ids that no other session makes: 16 random bytes and a count.
#[derive(Debug)]
pub(crate) struct IdSource {
    unique: [u8; 16],
    count: u64,
}

impl IdSource {
    pub fn new() -> Result<Self> {
        Ok(Self { unique: random()?, count: 0 })
    }

    /// An id whose last byte is zero, so that it can number a run.
    #[inline]
    pub fn next(&mut self) -> Id {
        self.count += 256;
        let mut id = [0; 24];
        id[..16].copy_from_slice(&self.unique);
        id[16..].copy_from_slice(&self.count.to_be_bytes());
        Id(id)
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(std::io::Error::from)?;
    Ok(bytes)
}
