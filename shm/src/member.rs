//! What publishers and subscribers have in common: a place in a channel, and a doorbell.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tickwire_ring::Doorbell;
use tickwire_ring::broadcast::{MAX_READERS, Ring, Terms};

use crate::directory::{Directory, Kind, Location, Visit};

/// How long to wait for the turnstile, which others hold for about a millisecond.
const PATIENCE_TO_JOIN: Duration = Duration::from_secs(10);
const PATIENCE_TO_LEAVE: Duration = Duration::from_secs(1);

/// The members that are in this process, each named by its doorbell.
fn in_this_process() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static MEMBERS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    MEMBERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One endpoint's membership of a channel. Others take it for alive until it is dropped.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) directory: Directory,
    pub(crate) id: u64,
}

impl Member {
    /// Joins a channel, and runs `introduce` while nobody else can join it.
    pub(crate) fn join<T>(
        location: &Location,
        introduce: impl FnOnce(&Self) -> io::Result<T>,
    ) -> io::Result<(Self, Doorbell, T)> {
        location.remove_deserted_neighbours();
        let directory = Directory::enter(&location.path(), PATIENCE_TO_JOIN, Visit::Always)?;
        directory.remove_dead_members()?;
        let member = Self { id: directory.sign_in()?, directory };
        let bell_path = member.directory.file(member.id, Kind::Bell);
        let bell = Doorbell::create(&bell_path)?;
        in_this_process().insert(bell_path);
        let introduced = introduce(&member)?;
        member.directory.release_turnstile()?;
        Ok((member, bell, introduced))
    }

    /// Enrols a subscriber in the ring of `topic`, in the place of a dead one if it is full.
    pub(crate) fn enrol(
        &self,
        subscriber: u64,
        ring: &Ring,
        terms: Terms,
        topic: &str,
    ) -> io::Result<()> {
        let replace_dead = || {
            let dead = ring.readers().find(|&id| !self.directory.is_alive(id));
            dead.inspect(|&id| ring.remove_reader(id));
            ring.enrol(subscriber, terms)
        };
        if ring.enrol(subscriber, terms) || replace_dead() {
            return Ok(());
        }
        let message = format!(
            "cannot connect another subscriber to {topic}: the limit in shared memory is \
             {MAX_READERS}, so close one or narrow its pattern"
        );
        Err(io::Error::new(io::ErrorKind::QuotaExceeded, message))
    }

    pub(crate) fn shares_process_with(&self, id: u64) -> bool {
        in_this_process().contains(&self.directory.file(id, Kind::Bell))
    }

    /// Another member's doorbell. Without it, that member wakes when its sleep runs out.
    pub(crate) fn bell_of(&self, id: u64) -> Option<Doorbell> {
        Doorbell::open(&self.directory.file(id, Kind::Bell)).ok()
    }

    #[cold]
    pub(crate) fn wake(&self, id: u64) {
        if let Some(bell) = self.bell_of(id) {
            bell.ring_regardless();
        }
    }

    fn leave(&self) -> io::Result<()> {
        in_this_process().remove(&self.directory.file(self.id, Kind::Bell));
        self.directory.sign_out(self.id)?;
        self.directory.take_turnstile(Instant::now() + PATIENCE_TO_LEAVE)?;
        self.directory.tidy()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // Whatever this leaves behind is removed by the next to come, as after kill -9.
        let _ = self.leave();
    }
}
