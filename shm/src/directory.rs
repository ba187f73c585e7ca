//! A channel's directory: who is in it, and the removal of what nobody needs.
//!
//! The file `roster` hands out ids and carries the kernel locks. Every other file is named after
//! the member that made it. Members join and leave one at a time, under the roster's turnstile
//! lock; sending and receiving never take it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use tickwire_ring::broadcast::Ring;
use tickwire_ring::{MappedFile, create_private_dir};

const ROSTER: &str = "roster";
const ROSTER_LEN: usize = 4096;
/// The roster's first word. Its last byte is the version of the directory's layout.
const THIS_FORMAT: u64 = u64::from_le_bytes(*b"TWCHANL1");

// Words of the roster.
const FORMAT: usize = 0;
const LAST_ID: usize = 8;
const NEWEST_SOURCE: usize = 16;

// Locks of the roster. Each member also holds the lock whose number is its id.
const TURNSTILE: u64 = 0;
/// Shared by all members.
const OCCUPIED: u64 = 1;

const MAX_NAME_LEN: usize = 200;

/// Where a channel is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    root: PathBuf,
    name: String,
}

impl Location {
    /// The channel of this name in `/dev/shm`.
    pub fn new(name: &str) -> io::Result<Self> {
        Self::within("/dev/shm", name)
    }

    /// The channel of this name in another directory, which should be on a tmpfs.
    pub fn within(root: impl Into<PathBuf>, name: &str) -> io::Result<Self> {
        let is_allowed = |c: char| c.is_alphanumeric() || "._-".contains(c);
        if name.is_empty() || name.len() > MAX_NAME_LEN || !name.chars().all(is_allowed) {
            let message = format!(
                "{name:?} cannot name a shared-memory channel: use letters, digits, `.`, `_` and \
                 `-`, up to {MAX_NAME_LEN} bytes"
            );
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self { root: root.into(), name: name.into() })
    }

    /// The channel's directory. It exists only while the channel is in use.
    pub fn path(&self) -> PathBuf {
        self.root.join(prefix() + &self.name)
    }

    pub(crate) fn channel(&self) -> String {
        format!("shm://{}", self.name)
    }

    /// Removes this user's channels beside this one whose members have all been killed.
    pub(crate) fn remove_deserted_neighbours(&self) {
        let prefix = prefix();
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix) {
                // Whatever stands in the way is that channel's business, and no reason to fail.
                let _ = Directory::enter(&entry.path(), Duration::ZERO, Visit::IfDeserted)
                    .and_then(|directory| directory.tidy());
            }
        }
    }
}

fn prefix() -> String {
    format!("tickwire-{}-", rustix::process::geteuid().as_raw())
}

/// What a member's file is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// A publisher's messages.
    Ring,
    /// A subscriber's patterns.
    Patterns,
    /// The doorbell of either.
    Bell,
}

impl Kind {
    fn extension(self) -> &'static str {
        match self {
            Self::Ring => "ring",
            Self::Patterns => "patterns",
            Self::Bell => "bell",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visit {
    Always,
    IfDeserted,
}

/// An open channel directory.
#[derive(Debug)]
pub(crate) struct Directory {
    path: PathBuf,
    roster: MappedFile,
}

impl Directory {
    /// Opens the directory, making it if need be, and returns holding the turnstile.
    pub(crate) fn enter(path: &Path, patience: Duration, visit: Visit) -> io::Result<Self> {
        let deadline = Instant::now() + patience;
        loop {
            // The last member to leave may remove the directory at any step of this.
            match Self::try_enter(path, deadline, visit) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    if Instant::now() >= deadline || !path.parent().is_some_and(Path::is_dir) {
                        return Err(error);
                    }
                }
                entered => return entered,
            }
        }
    }

    /// The directory that holds a member's `file`, only to ask who is alive.
    pub(crate) fn beside(file: &Path) -> io::Result<Self> {
        let roster = MappedFile::open(&file.with_file_name(ROSTER))?;
        Ok(Self { path: file.with_file_name(""), roster })
    }

    fn try_enter(path: &Path, deadline: Instant, visit: Visit) -> io::Result<Self> {
        create_private_dir(path)?;
        let roster = MappedFile::open_or_create(&path.join(ROSTER), ROSTER_LEN, |roster| {
            roster.u64(FORMAT).store(THIS_FORMAT, Relaxed);
            roster.u64(LAST_ID).store(OCCUPIED, Relaxed);
            Ok(())
        })
        .inspect_err(|_| drop(fs::remove_dir(path)))?;
        if roster.size() != ROSTER_LEN || roster.u64(FORMAT).load(Relaxed) != THIS_FORMAT {
            let message = format!(
                "cannot use {}: another version of Tickwire made it; use another channel, or \
                 remove it once its users have stopped",
                path.display()
            );
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
        if visit == Visit::IfDeserted && roster.is_locked_elsewhere(OCCUPIED)? {
            return Err(ErrorKind::ResourceBusy.into());
        }
        let directory = Self { path: path.into(), roster };
        directory.take_turnstile(deadline)?;
        if directory.roster.is_removed()? {
            return Err(ErrorKind::NotFound.into());
        }
        // Only now can nobody remove the directory and put another in its place.
        create_private_dir(path)?;
        Ok(directory)
    }

    pub(crate) fn take_turnstile(&self, deadline: Instant) -> io::Result<()> {
        // The kernel's own wait for a lock has no time limit.
        while !self.roster.try_lock(TURNSTILE)? {
            if Instant::now() >= deadline {
                let message = format!(
                    "cannot open {}: a process has stopped while it opens or closes this channel; \
                     let it continue, or kill it",
                    self.path.display()
                );
                return Err(io::Error::new(ErrorKind::TimedOut, message));
            }
            thread::sleep(Duration::from_micros(500));
        }
        Ok(())
    }

    pub(crate) fn release_turnstile(&self) -> io::Result<()> {
        self.roster.unlock(TURNSTILE)
    }

    /// Becomes a member, with an id above all earlier ones. Needs the turnstile.
    pub(crate) fn sign_in(&self) -> io::Result<u64> {
        let id = self.roster.u64(LAST_ID).fetch_add(1, Relaxed) + 1;
        self.roster.lock_shared(OCCUPIED)?;
        self.roster.lock_shared(id)?;
        Ok(id)
    }

    pub(crate) fn sign_out(&self, id: u64) -> io::Result<()> {
        self.roster.unlock(id)?;
        self.roster.unlock(OCCUPIED)
    }

    /// Whether another member is alive. If the kernel will not say, it is not taken for dead.
    pub(crate) fn is_alive(&self, id: u64) -> bool {
        self.roster.is_locked_elsewhere(id).unwrap_or(true)
    }

    /// The id of the last publisher to have finished opening.
    #[inline]
    pub(crate) fn newest_source(&self) -> &AtomicU64 {
        self.roster.u64(NEWEST_SOURCE)
    }

    pub(crate) fn file(&self, id: u64, kind: Kind) -> PathBuf {
        self.path.join(format!("{id}.{}", kind.extension()))
    }

    /// The members, living or dead, that have a file of this kind, oldest first.
    pub(crate) fn owners(&self, kind: Kind) -> io::Result<Vec<u64>> {
        let mut ids = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            if let Some((id, extension)) = name.to_string_lossy().split_once('.')
                && extension == kind.extension()
            {
                ids.extend(id.parse::<u64>());
            }
        }
        ids.sort_unstable();
        Ok(ids)
    }

    /// Opens a publisher's ring, unless there is none.
    pub(crate) fn ring(&self, id: u64) -> io::Result<Option<Ring>> {
        match Ring::open(&self.file(id, Kind::Ring)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Removes the files of a member that is gone. Its ring stays while a subscriber needs it.
    pub(crate) fn remove_member(&self, id: u64) -> io::Result<()> {
        if self.ring(id)?.is_some_and(|ring| ring.readers().any(|reader| self.is_alive(reader))) {
            return Ok(());
        }
        // The bell is a member's first file and its last, so listing the bells finds every member.
        for kind in [Kind::Ring, Kind::Patterns, Kind::Bell] {
            match fs::remove_file(self.file(id, kind)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Removes what dead members left. Needs the turnstile, and is for one who is not a member.
    pub(crate) fn remove_dead_members(&self) -> io::Result<()> {
        let mut dead = self.owners(Kind::Bell)?.into_iter().filter(|&id| !self.is_alive(id));
        dead.try_for_each(|id| self.remove_member(id))
    }

    /// As [`remove_dead_members`](Self::remove_dead_members), and if nobody is left, removes the
    /// directory too. Releases the turnstile.
    pub(crate) fn tidy(&self) -> io::Result<()> {
        // One who signed out before taking the turnstile may find that another has done all this.
        if !self.roster.is_removed()? {
            let is_deserted = !self.roster.is_locked_elsewhere(OCCUPIED)?;
            self.remove_dead_members()?;
            if is_deserted {
                fs::remove_file(self.path.join(ROSTER))?;
                // It fails if a newcomer has made a new roster already.
                let _ = fs::remove_dir(&self.path);
            }
        }
        self.release_turnstile()
    }
}
