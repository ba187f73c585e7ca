//! Opening, inspecting and deleting a queue manager.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use nix::unistd::{Uid, User};
use tickwire_log::{Directory, Volume};

use crate::area::{Area, remove_tree};
use crate::catalog::{Catalog, Object, Space, Store, new_id};
use crate::control::Control;
use crate::error::{Error, Reason, Result};
use crate::journal::Disk;
use crate::session::{QueueStatus, Session};

const JOURNAL: &str = "journal";
const SEGMENT_LEN: u64 = 32 << 20;

/// A set of queues that any number of threads and processes use at once, with no server.
///
/// It is a directory for the definitions and the persistent messages, and shared memory for all
/// messages. Clones are cheap and may go to other threads, each of which then makes its own [`Session`].
#[derive(Clone, Debug)]
pub struct QueueManager(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub store: Store,
    pub disk: Disk,
    pub area: Area,
    pub control: Control,
    pub user: String,
    pub application: String,
    /// The definitions as last read, and the generation from before they were read.
    catalog: Mutex<Option<(u64, Arc<Catalog>)>>,
}

fn user_name() -> String {
    let uid = Uid::effective();
    User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

fn last_part(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().chars().take(48).collect()
}

impl QueueManager {
    /// Where the user's own queue manager is: `tickwire/qmgr` under `$XDG_STATE_HOME`, or under
    /// `~/.local/state`.
    pub fn default_directory() -> Result<PathBuf> {
        let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let home = || Some(std::env::home_dir()?.join(".local/state"));
        let state = named.filter(|path| path.is_absolute()).or_else(home).ok_or_else(|| {
            Error::new(
                Reason::UnknownManager,
                "this user has no home; name a queue manager's directory",
            )
        });
        Ok(state?.join("tickwire/qmgr"))
    }

    /// Opens the queue manager in `directory`.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        let journal = Store::new(directory.as_ref())?.directory().join(JOURNAL);
        Self::open_with_journal(directory, Arc::new(Directory(journal)), SEGMENT_LEN)
    }

    /// Like [`open`](Self::open), for tests that put the journal on a simulated disk.
    #[doc(hidden)]
    pub fn open_with_journal(
        directory: impl AsRef<Path>,
        volume: Arc<dyn Volume>,
        segment_len: u64,
    ) -> Result<Self> {
        let (store, disk) = (Store::new(directory.as_ref())?, Disk { volume, segment_len });
        let area = Area::open(store.directory(), &store.load()?.id)?;
        let control = Control::open_or_create(&area.directory().join("control"))?;
        let application = last_part(&std::env::current_exe().unwrap_or_default());
        let (user, catalog) = (user_name(), Mutex::default());
        Ok(Self(Arc::new(Shared { store, disk, area, control, user, application, catalog })))
    }

    /// Opens the queue manager in `directory`, making one that has no queues if there is none.
    pub fn open_or_create(directory: impl AsRef<Path>) -> Result<Self> {
        let store = Store::new(directory.as_ref())?;
        let is_missing = || store.load().is_err_and(|why| why.reason() == Reason::UnknownManager);
        if is_missing() {
            store.make_directory()?;
            let _lock = store.lock()?;
            if is_missing() {
                store.save(&Catalog::new(new_id()?, last_part(store.directory()), user_name()))?;
            }
        }
        Self::open(directory)
    }

    /// The directory that holds the definitions.
    pub fn directory(&self) -> &Path {
        self.0.store.directory()
    }

    /// The directory under `/dev/shm` that holds the messages.
    pub fn shared_memory(&self) -> &Path {
        self.0.area.directory()
    }

    /// Starts a session, through which one thread puts and gets.
    pub fn session(&self) -> Result<Session> {
        Session::new(Arc::clone(&self.0))
    }

    /// The state of a local queue, or of the one that an alias names.
    pub fn status(&self, queue: &str) -> Result<QueueStatus> {
        let catalog = self.0.catalog()?.1;
        let queue = self.0.queue(&catalog, queue)?;
        self.session()?.status_of(catalog.local(&queue)?)
    }

    /// How many messages a queue holds, counting those in unfinished units of work.
    pub fn depth(&self, queue: &str) -> Result<u64> {
        self.status(queue).map(|status| status.depth)
    }

    /// Deletes the queue manager with all of its definitions and messages, unless it is in use.
    pub fn delete(self) -> Result<()> {
        let _lock = self.0.store.lock()?;
        // While these locks are held, nobody can begin a session.
        let control = self.0.control.reopen()?;
        for seat in 0..tickwire_ring::queue::SEATS as u64 {
            if !control.0.try_lock(seat)? {
                let place = self.directory().display();
                return Err(Error::new(
                    Reason::InUse,
                    format_args!(
                        "cannot delete the queue manager in {place}: it is in use; stop its programs first"
                    ),
                ));
            }
        }
        self.0.area.remove()?;
        remove_tree(&self.directory().join(JOURNAL))?;
        self.0.store.remove()
    }
}

impl Shared {
    /// The definitions, and a generation that they are at least as new as.
    pub fn catalog(&self) -> Result<(u64, Arc<Catalog>)> {
        let cached = || self.catalog.lock().unwrap_or_else(PoisonError::into_inner);
        let generation = self.control.generation();
        if let Some(known) = cached().as_ref().filter(|known| known.0 == generation) {
            return Ok(known.clone());
        }
        let loaded = (generation, Arc::new(self.store.load()?));
        Ok(cached().insert(loaded).clone())
    }

    /// The queue of that name, be it defined or temporary.
    pub fn queue(&self, catalog: &Catalog, name: &str) -> Result<Object> {
        let defined = catalog.require(Space::Queue, name).cloned();
        defined.or_else(|unknown| self.area.temporary(name).ok_or(unknown))
    }
}
