//! A queue manager's place in shared memory.
//!
//! ```text
//! control                  the seats
//! bell.SEAT                a doorbell
//! ID/ring                  a local queue that has been used, with its indexes and large messages
//! TMP.SEAT.ID/ring         a temporary queue, with its definition.json
//! ```

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tickwire_ring::create_private_dir;
use tickwire_ring::queue::Ring;

use crate::catalog::{Kind, Object, new_id};
use crate::error::{Error, Reason, Result};

/// What the notes of a ring are used for.
pub(crate) mod note {
    /// Streamed copies of this queue's messages that could not be made.
    pub const MISSED_COPIES: usize = 0;
    /// A bit for each word of `WATCHERS` that was ever set.
    pub const WATCHED: usize = 8;
    /// One word for each kind of id: whether putters should keep its index up.
    pub const INDEX_WANTED: usize = 9;
    /// Set before the first persistent message is put. Until then no commit need look for any.
    pub const PERSISTENT: usize = 11;
    /// One word for each kind of id: one more than the seat that is using its index.
    pub const INDEX_LOCK: usize = 16;
    /// One word for each kind of id: changes when its index is replaced.
    pub const INDEX_EDITION: usize = 18;
    /// A bit for each seat whose doorbell is to ring, once, for the next message.
    pub const WATCHERS: usize = 32;
}

const TEMPORARY: &str = "TMP.";

#[derive(Debug)]
pub(crate) struct Area {
    directory: PathBuf,
    /// So that a process maps each ring once, however many sessions use it.
    mapped: Mutex<HashMap<String, Weak<Ring>>>,
}

/// The seat that owns the ring of that id, if it is a temporary queue's.
pub(crate) fn owner(id: &str) -> Option<u16> {
    let (seat, unique) = id.strip_prefix(TEMPORARY)?.split_once('.')?;
    seat.parse().ok().filter(|_| unique.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

impl Area {
    /// The inode is part of the name, so that a copy of the directory gets queues of its own.
    pub fn open(home: &Path, id: &str) -> Result<Self> {
        let inode = fs::metadata(home).map_err(Error::of_file("read", home))?.ino();
        let directory = PathBuf::from(format!("/dev/shm/tickwire-qmgr-{id}-{inode}"));
        create_private_dir(&directory)?;
        Ok(Self { directory, mapped: Mutex::default() })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn bell(&self, seat: u16) -> PathBuf {
        self.directory.join(format!("bell.{seat}"))
    }

    /// The ids of the queues that have a ring, or are about to.
    pub fn ids(&self) -> Result<Vec<String>> {
        let list = || {
            let mut ids = Vec::new();
            for entry in fs::read_dir(&self.directory)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    ids.extend(entry.file_name().into_string());
                }
            }
            Ok(ids)
        };
        list().map_err(Error::of_file("list", &self.directory))
    }

    /// A queue's ring, unless it was never used or has been removed.
    pub fn existing_ring(&self, id: &str) -> Result<Option<Arc<Ring>>> {
        match self.map(id, Ring::open) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(opened?)),
        }
    }

    /// A queue's ring, which is made on first use.
    pub fn ring(&self, queue: &Object) -> Result<Arc<Ring>> {
        match self.existing_ring(&queue.id)? {
            Some(ring) => Ok(ring),
            None if owner(&queue.id).is_some() => Err(deleted(&queue.name)),
            None => self.create_ring(&queue.id),
        }
    }

    fn create_ring(&self, id: &str) -> Result<Arc<Ring>> {
        create_private_dir(&self.directory.join(id))?;
        Ok(self.map(id, Ring::open_or_create)?)
    }

    fn map(
        &self,
        id: &str,
        open: fn(&Path) -> std::io::Result<Ring>,
    ) -> std::io::Result<Arc<Ring>> {
        let mut mapped = self.mapped.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(ring) = mapped.get(id).and_then(Weak::upgrade) {
            return Ok(ring);
        }
        let ring = Arc::new(open(&self.directory.join(id).join("ring"))?);
        if mapped.len() == mapped.capacity() {
            mapped.retain(|_, ring| ring.strong_count() > 0);
        }
        mapped.insert(id.to_owned(), Arc::downgrade(&ring));
        Ok(ring)
    }

    /// Removes a ring and its messages. Whoever still has it open finds it sealed.
    pub fn remove_ring(&self, id: &str, seat: u16) -> Result<()> {
        if let Some(ring) = self.existing_ring(id)? {
            ring.seal(seat);
            ring.signal().notify();
        }
        self.mapped.lock().unwrap_or_else(PoisonError::into_inner).remove(id);
        remove_tree(&self.directory.join(id))
    }

    pub fn remove(&self) -> Result<()> {
        remove_tree(&self.directory)
    }

    /// Makes a queue like `model` that is defined only here, for as long as `seat` is taken.
    pub fn create_temporary(&self, model: &Object, seat: u16) -> Result<Object> {
        let name = format!("{TEMPORARY}{seat}.{}", new_id()?);
        let queue = model.instance(name.clone(), name);
        self.create_ring(&queue.id)?;
        let path = self.directory.join(&queue.id).join("definition.json");
        let json = serde_json::to_vec(&queue).expect("a definition has a JSON form");
        fs::write(&path, json).map_err(Error::of_file("write", &path))?;
        Ok(queue)
    }

    /// The temporary queue of that name. One that is half made or half removed is not there.
    pub fn temporary(&self, name: &str) -> Option<Object> {
        owner(name)?;
        serde_json::from_slice(&fs::read(self.directory.join(name).join("definition.json")).ok()?)
            .ok()
    }
}

impl Object {
    /// A local queue with this model's attributes.
    pub fn instance(&self, name: String, id: String) -> Self {
        let mut attributes = self.attributes.clone();
        attributes
            .retain(|keyword, _| Kind::Local.attributes().any(|known| known.keyword == keyword));
        Self { kind: Kind::Local, name, id, attributes }
    }
}

pub(crate) fn deleted(name: &str) -> Error {
    Error::new(Reason::Deleted, format_args!("{name} has been deleted"))
}

pub(crate) fn remove_tree(path: &Path) -> Result<()> {
    loop {
        match fs::remove_dir_all(path) {
            // A put that began before the seal has just written a large message.
            Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => {}
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            removed => return removed.map_err(Error::of_file("remove", path)),
        }
    }
}
