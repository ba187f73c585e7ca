//! Files that hold a pre-shared key.

use crate::{Error, Result, random_secret};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use tickwire_protocol::Key;

/// Far more than a key, so that naming the wrong file is refused without reading all of it.
const LONGEST_FILE: u64 = 1024;

/// Writes a new random key to a new file that only its owner can read, for `key-file=`.
pub fn create_key_file(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let halves = [random_secret()?, random_secret()?].map(u128::to_ne_bytes);
    let key = Key::new(halves.as_flattened().try_into().expect("two halves make a key"));
    let write = || {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        writeln!(file, "{}", key.reveal())?;
        file.sync_all()
    };
    write().map_err(|cause| Error::io(format!("create the key file {path:?}"), cause))
}

pub(crate) fn read_key_file(path: &Path) -> Result<Key> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(LONGEST_FILE).read_to_end(&mut bytes)?;
        String::from_utf8_lossy(&bytes).parse().map_err(io::Error::other)
    };
    read().map_err(|cause| Error::io(format!("read the key file {path:?}"), cause))
}
