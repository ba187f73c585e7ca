//! A disk in memory that can fill up and lose power, for tests.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Access, Volume, VolumeFile};

/// The unit in which unsynced bytes survive or not. A real one is larger, which tears less.
const SECTOR: usize = 32;

/// A [`Volume`] that keeps only what POSIX promises. Clones are the same disk.
#[derive(Clone, Debug, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    files: Vec<Inode>,
    capacity: Option<u64>,
    changes_left: Option<u64>,
    syncs: u64,
    fails_syncs: bool,
}

#[derive(Debug, Default)]
struct Inode {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    is_locked: bool,
}

impl State {
    fn free_space(&self) -> u64 {
        let used = self.names.values().map(|&inode| self.files[inode].bytes.len() as u64).sum();
        self.capacity.unwrap_or(u64::MAX).saturating_sub(used)
    }
}

impl Inode {
    fn after_power_cut(&self, random: &mut fastrand::Rng) -> Self {
        let (old, new) = (self.synced.len(), self.bytes.len());
        let len = [old, new, random.usize(old.min(new)..=old.max(new))][random.usize(..3)];
        let kept = [0.0, 0.5, 0.95, 1.0][random.usize(..4)];
        let mut bytes = self.synced.clone();
        bytes.resize(len, 0);
        for (sector, written) in bytes.chunks_mut(SECTOR).zip(self.bytes.chunks(SECTOR)) {
            if random.f32() < kept {
                sector.iter_mut().zip(written).for_each(|(byte, written)| *byte = *written);
            }
        }
        Self { synced: bytes.clone(), bytes, is_locked: false }
    }
}

impl SimulatedDisk {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if let Some(left) = &mut state.changes_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the power is off"))?;
        }
        Ok(state)
    }

    /// Limits the bytes in all files together.
    pub fn set_capacity(&self, bytes: u64) {
        self.state().capacity = Some(bytes);
    }

    /// Lets `changes` more writes, syncs and the like succeed, and none after them.
    pub fn cut_power_after(&self, changes: u64) {
        self.state().changes_left = Some(changes);
    }

    /// Makes each sync of a file fail, or work again.
    pub fn fail_syncs(&self, fails: bool) {
        self.state().fails_syncs = fails;
    }

    /// How often a file was synced.
    pub fn syncs(&self) -> u64 {
        self.state().syncs
    }

    /// A disk with what is left after a power cut: each unsynced name and sector is there or not.
    #[must_use]
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let (state, mut random) = (self.state(), fastrand::Rng::with_seed(seed));
        let mut left = State { capacity: state.capacity, ..State::default() };
        for name in state.names.keys().chain(state.synced_names.keys()) {
            let names = if random.bool() { &state.names } else { &state.synced_names };
            if let Some(&inode) = names.get(name) {
                left.names.insert(name.clone(), left.files.len());
                left.files.push(state.files[inode].after_power_cut(&mut random));
            }
        }
        left.synced_names = left.names.clone();
        Self(Arc::new(Mutex::new(left)))
    }
}

impl Volume for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn create(&self) -> io::Result<()> {
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn VolumeFile>> {
        let state = &mut *self.state();
        if access == Access::Create && !state.names.contains_key(name) {
            state.names.insert(name.into(), state.files.len());
            state.files.push(Inode::default());
        }
        let inode = *state.names.get(name).ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(Opened { disk: self.clone(), inode, has_lock: false.into() }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.change()?;
        let inode = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.into(), inode);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(self.change()?.names.remove(name).map(drop).ok_or(ErrorKind::NotFound)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.change().map(|mut state| state.synced_names = state.names.clone())
    }

    fn free_space(&self) -> io::Result<u64> {
        Ok(self.state().free_space())
    }
}

#[derive(Debug)]
struct Opened {
    disk: SimulatedDisk,
    inode: usize,
    has_lock: AtomicBool,
}

impl VolumeFile for Opened {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().files[self.inode].bytes.len() as u64)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<bool> {
        let (state, range) = (self.disk.state(), offset as usize..offset as usize + bytes.len());
        let found = state.files[self.inode].bytes.get(range);
        Ok(found.map(|found| bytes.copy_from_slice(found)).is_some())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.change()?;
        let (offset, free) = (offset as usize, state.free_space() as usize);
        let file = &mut state.files[self.inode].bytes;
        let fitting = bytes.len().min(file.len().saturating_add(free).saturating_sub(offset));
        file.resize(file.len().max(offset + fitting), 0);
        file[offset..][..fitting].copy_from_slice(&bytes[..fitting]);
        if fitting < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.change().map(|mut state| state.files[self.inode].bytes.truncate(size as usize))
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.change()?;
        if state.fails_syncs {
            return Err(io::Error::other("the disk fails"));
        }
        state.syncs += 1;
        let file = &mut state.files[self.inode];
        file.synced.clone_from(&file.bytes);
        Ok(())
    }

    fn lock(&self) -> io::Result<()> {
        while !self.try_lock()? {
            std::thread::yield_now();
        }
        Ok(())
    }

    fn try_lock(&self) -> io::Result<bool> {
        let is_taken = std::mem::replace(&mut self.disk.state().files[self.inode].is_locked, true);
        Ok(self.has_lock.fetch_or(!is_taken, Relaxed) || !is_taken)
    }

    fn unlock(&self) {
        if self.has_lock.swap(false, Relaxed) {
            self.disk.state().files[self.inode].is_locked = false;
        }
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.unlock();
    }
}
