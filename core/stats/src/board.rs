//! A process's file of rows: making it, sharing its slots out, and removing what the dead leave.

use crate::row::{ROW_LEN, Row, Slot};
use rustix::process::geteuid;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{fs, io, process};
use tickwire_protocol::Counters;
use tickwire_ring::MappedFile;

pub(crate) const ROOT: &str = "/dev/shm";
const MAX_ROWS: usize = 16_384;
/// So that one large endpoint leaves room for the others.
pub(crate) const MAX_ROWS_PER_SHEET: usize = 4096;
/// Space is taken in steps of this many rows, and only as it is needed.
const ROWS_PER_STEP: usize = 16;

// Words of the file's header.
const FORMAT: usize = 0;
pub(crate) const PID: usize = 8;
/// How many slots have space behind them. Touching a later one could raise SIGBUS.
const SLOTS: usize = 16;
/// Readers add one, which has the writers fetch the figures that cost a system call.
pub(crate) const LOOKS: usize = 24;
pub(crate) const PROGRAM: usize = 32;
pub(crate) const PROGRAM_LEN: usize = 32;
const HEADER_LEN: usize = 64;

/// The writer holds this lock for as long as it lives.
const ALIVE: u64 = 0;

/// Differs between versions that lay rows out differently, or have other counters.
fn format() -> u64 {
    let names = Counters::default().iter().flat_map(|(name, ..)| name.bytes());
    names.fold(u64::from_le_bytes(*b"TWSTATS1"), |sum, byte| sum.rotate_left(7) ^ u64::from(byte))
}

fn offset_of(slot: usize) -> usize {
    HEADER_LEN + slot * ROW_LEN
}

fn prefix() -> String {
    format!("tickwire-stats-{}-", geteuid().as_raw())
}

/// Opens the files of this user's living processes, and removes those of the dead.
pub(crate) fn living(root: &Path) -> io::Result<impl Iterator<Item = MappedFile>> {
    let prefix = prefix();
    let open = move |entry: fs::DirEntry| {
        entry.file_name().to_str().filter(|name| name.starts_with(&prefix))?;
        let file = MappedFile::open(&entry.path()).ok()?;
        if file.is_locked_elsewhere(ALIVE).ok()? {
            return Some(file);
        }
        // It fails if another has just removed it.
        let _ = fs::remove_file(file.path());
        None
    };
    Ok(fs::read_dir(root)?.flatten().filter_map(open))
}

/// A file's slots, unless another version made it.
pub(crate) fn slots(file: &MappedFile) -> Option<impl Iterator<Item = Slot<'_>>> {
    (file.size() == offset_of(MAX_ROWS) && file.u64(FORMAT).load(Relaxed) == format()).then(|| {
        let count = MAX_ROWS.min(file.u64(SLOTS).load(Acquire) as usize);
        (0..count).map(move |slot| Slot { file, offset: offset_of(slot) })
    })
}

/// The file of this process. It is removed when its last [`Sheet`] is dropped.
#[derive(Debug)]
pub(crate) struct Board {
    file: MappedFile,
    pid: u32,
    free: Mutex<Vec<usize>>,
    /// How far the file may grow, which is no further once its file system has refused.
    most_slots: AtomicUsize,
    sheets_opened: AtomicU64,
}

impl Board {
    /// The one that this process has, or else a new one.
    pub fn shared() -> Option<Arc<Self>> {
        static CURRENT: Mutex<Weak<Board>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        // A child that was forked must not hand out its parent's slots.
        let inherited = current.upgrade().filter(|board| board.pid == process::id());
        let board = inherited.or_else(|| Self::create(Path::new(ROOT)).ok())?;
        *current = Arc::downgrade(&board);
        Some(board)
    }

    pub fn create(root: &Path) -> io::Result<Arc<Self>> {
        let (pid, len) = (process::id(), offset_of(MAX_ROWS));
        living(root)?.for_each(drop);
        let program = fs::read("/proc/self/comm").unwrap_or_default();
        let program = program.trim_ascii_end();
        // Processes in different containers may have the same number.
        let path: PathBuf = root.join(format!("{}{pid}-{:x}", prefix(), crate::row::stamp()));
        let file = MappedFile::create_sparse(&path, len, HEADER_LEN, |file| {
            file.u64(FORMAT).store(format(), Relaxed);
            file.u64(PID).store(pid.into(), Relaxed);
            file.write(PROGRAM, &program[..program.len().min(PROGRAM_LEN)]);
            file.try_lock(ALIVE).map(drop)
        })?;
        let (free, most_slots, sheets_opened) = (Mutex::default(), MAX_ROWS.into(), 0.into());
        Ok(Arc::new(Self { file, pid, free, most_slots, sheets_opened }))
    }

    fn free(&self) -> MutexGuard<'_, Vec<usize>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn take_slot(&self) -> Option<usize> {
        let mut free = self.free();
        let count = self.file.u64(SLOTS).load(Relaxed) as usize;
        if free.is_empty() && count < self.most_slots.load(Relaxed) {
            if self.file.reserve(offset_of(count), ROWS_PER_STEP * ROW_LEN).is_ok() {
                free.extend((count..count + ROWS_PER_STEP).rev());
                self.file.u64(SLOTS).store((count + ROWS_PER_STEP) as u64, Release);
            } else {
                self.most_slots.store(count, Relaxed);
            }
        }
        free.pop()
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        if self.pid == process::id() {
            // If this fails, the next process to look removes it, as after kill -9.
            let _ = fs::remove_file(self.file.path());
        }
    }
}

/// The rows of one endpoint or loop.
#[derive(Debug)]
pub(crate) struct Sheet {
    board: Arc<Board>,
    /// Tells its rows from the others in the file.
    pub number: u64,
    slots: Vec<usize>,
}

impl Sheet {
    pub fn new(board: Arc<Board>) -> Self {
        let number = board.sheets_opened.fetch_add(1, Relaxed) + 1;
        Self { board, number, slots: Vec::new() }
    }

    /// Replaces a row, or adds the next one. False if there is no room for it.
    pub fn put(&mut self, index: usize, row: &Row<'_>) -> bool {
        if index == self.slots.len() && index < MAX_ROWS_PER_SHEET {
            self.slots.extend(self.board.take_slot());
        }
        self.slot(index).map(|slot| slot.write(self.number, row)).is_some()
    }

    #[inline]
    pub fn slot(&self, index: usize) -> Option<Slot<'_>> {
        Some(Slot { file: &self.board.file, offset: offset_of(*self.slots.get(index)?) })
    }

    /// Gives back all but the first `len` rows.
    pub fn truncate(&mut self, len: usize) {
        if len < self.slots.len() && self.board.pid == process::id() {
            (len..self.slots.len()).filter_map(|index| self.slot(index)).for_each(Slot::clear);
            self.board.free().extend(self.slots.drain(len..));
        }
    }

    /// How often readers have looked at the file.
    pub fn looks(&self) -> u64 {
        self.board.file.u64(LOOKS).load(Relaxed)
    }
}

impl Drop for Sheet {
    fn drop(&mut self) {
        self.truncate(0);
    }
}
