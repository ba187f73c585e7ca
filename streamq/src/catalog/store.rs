//! The definitions on disk: one JSON file, replaced whole.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tickwire_log::{Directory, Volume};

use super::{Catalog, Object};
use crate::error::{Error, Reason, Result};

const FORMAT: u64 = 1;
const DEFINITIONS: &str = "definitions.json";
const DRAFT: &str = "definitions.new";
const LOCK: &str = "definitions.lock";

#[derive(Deserialize)]
struct Version {
    format: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents<O> {
    format: u64,
    id: String,
    name: String,
    user: String,
    #[serde(default)]
    dead_letter_queue: String,
    objects: Vec<O>,
}

/// A queue manager's directory.
#[derive(Debug)]
pub(crate) struct Store(PathBuf);

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(0o600);
    options
}

impl Store {
    pub fn new(directory: &Path) -> Result<Self> {
        std::path::absolute(directory).map(Self).map_err(Error::of_file("find", directory))
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }

    pub fn make_directory(&self) -> Result<()> {
        Directory(self.0.clone()).create().map_err(Error::of_file("create", &self.0))
    }

    /// Waits for the right to change the definitions, which lasts until the file is closed.
    pub fn lock(&self) -> Result<File> {
        let path = self.0.join(LOCK);
        let locked = private().open(&path).and_then(|file| file.lock().map(|()| file));
        locked.map_err(Error::of_file("lock", &path))
    }

    pub fn load(&self) -> Result<Catalog> {
        let path = self.0.join(DEFINITIONS);
        let json = fs::read(&path).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::new(
                Reason::UnknownManager,
                format_args!(
                    "there is no queue manager in {}; defining a queue with MQSC creates it",
                    self.0.display()
                ),
            ),
            _ => Error::of_file("read", &path)(cause),
        })?;
        parse(&json).map_err(|why| {
            Error::new(Reason::Unavailable, format_args!("cannot read {}: {why}", path.display()))
        })
    }

    /// Replaces the definitions in one step that outlasts a power cut. Needs the lock.
    pub fn save(&self, catalog: &Catalog) -> Result<()> {
        let contents = Contents {
            format: FORMAT,
            id: catalog.id.clone(),
            name: catalog.name.clone(),
            user: catalog.user.clone(),
            dead_letter_queue: catalog.dead_letter_queue.clone(),
            objects: catalog.objects.values().collect(),
        };
        let (draft, path) = (self.0.join(DRAFT), self.0.join(DEFINITIONS));
        let write = || {
            let mut file = private().open(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(&contents)?)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.0)?.sync_all()
        };
        write().map_err(Error::of_file("write", &path))
    }

    /// Removes our own files, and the directory if it holds no others.
    pub fn remove(&self) -> Result<()> {
        let path = self.0.join(DEFINITIONS);
        fs::remove_file(&path).map_err(Error::of_file("remove", &path))?;
        let _ = fs::remove_file(self.0.join(DRAFT));
        let _ = fs::remove_file(self.0.join(LOCK));
        let _ = fs::remove_dir(&self.0);
        Ok(())
    }
}

fn parse(json: &[u8]) -> Result<Catalog, String> {
    let damaged =
        |why: &dyn std::fmt::Display| format!("it is damaged ({why}); restore it from a copy");
    let Version { format } = serde_json::from_slice(json).map_err(|why| damaged(&why))?;
    if format > FORMAT {
        return Err(format!(
            "it has format {format}, which is newer than the {FORMAT} that this version knows; \
             upgrade Tickwire"
        ));
    }
    let contents: Contents<Object> = serde_json::from_slice(json).map_err(|why| damaged(&why))?;
    if !contents.id.bytes().all(|digit| digit.is_ascii_hexdigit())
        || contents.name.len().max(contents.user.len()) > u8::MAX.into()
    {
        return Err(damaged(&"its id, name or user is not valid"));
    }
    let mut catalog = Catalog::new(contents.id, contents.name, contents.user);
    catalog.dead_letter_queue = contents.dead_letter_queue;
    for object in contents.objects {
        object.check().map_err(|why| damaged(&format_args!("{}: {why}", object.name)))?;
        catalog.insert(object);
    }
    let checked = catalog.objects.values().try_for_each(|object| catalog.check(object));
    checked.map_err(|why| damaged(&why)).map(|()| catalog)
}
