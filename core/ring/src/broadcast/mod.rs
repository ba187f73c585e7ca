//! A lock-free ring in a mapped file, from one writer to many readers in any process.
//!
//! Every reader gets every record from its enrolment on: the slowest one holds the writer back.
//! One may instead enrol on [`Terms`] that hold nobody, or start among the records still kept.
//! A record becomes visible by a single store, so a writer that dies leaves nothing torn.
//!
//! The ring knows readers only by the non-zero ids that its user gives them. Who is alive, and how
//! to wake them, is the user's business too: the ring says when.

mod reader;
mod ring;
mod writer;

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

pub use reader::{Reader, Record, Sleep, Status};
pub use ring::{MAX_READERS, Ring, Terms};
pub use writer::{Plan, Progress, Writer};

use crate::MappedFile;
use ring::{CAPACITY, DESCRIPTION, DESCRIPTION_LEN, FORMAT, RECORDS};

/// The first word of the file. Its last byte is the version of the layout.
const THIS_FORMAT: u64 = u64::from_le_bytes(*b"TWBCAST1");

/// The capacities that a ring can have. A lap must be well within half the range of a packed position.
pub const CAPACITIES: RangeInclusive<usize> = 4096..=1 << 29;

impl Writer {
    /// Makes a ring that carries a description of up to 3 KiB for its readers. Nobody may enrol
    /// until this has returned.
    ///
    /// Records longer than an eighth of the capacity pass one at a time through a side buffer,
    /// which takes up space only as far as it has been used.
    pub fn create(path: &Path, plan: Plan, description: &[u8]) -> io::Result<Self> {
        assert!(description.len() <= RECORDS - DESCRIPTION, "description too long for a ring");
        let capacity = plan.capacity.clamp(*CAPACITIES.start(), *CAPACITIES.end());
        let layout = ring::layout(capacity.next_power_of_two());
        let file = MappedFile::create_sparse(path, layout.end(), layout.side_buffer(), |file| {
            file.u64(FORMAT).store(THIS_FORMAT, Relaxed);
            file.u64(CAPACITY).store(layout.capacity as u64, Relaxed);
            file.u64(DESCRIPTION_LEN).store(description.len() as u64, Relaxed);
            file.write(DESCRIPTION, description);
            Ok(())
        })?;
        Ok(Self::new(Ring { file, layout }, plan))
    }
}

impl Ring {
    /// Opens a ring that a [`Writer`] made.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = MappedFile::open(path)?;
        if file.size() > RECORDS && file.u64(FORMAT).load(Relaxed) == THIS_FORMAT {
            let capacity = file.u64(CAPACITY).load(Relaxed) as usize;
            let plausible = capacity.is_power_of_two() && CAPACITIES.contains(&capacity);
            if plausible && ring::layout(capacity).end() == file.size() {
                return Ok(Self { file, layout: ring::layout(capacity) });
            }
        }
        let message = format!("cannot use {}: it is not a ring of this version", path.display());
        Err(io::Error::new(ErrorKind::InvalidData, message))
    }

    /// What the writer said about itself.
    pub fn description(&self) -> Vec<u8> {
        let len = self.file.u64(DESCRIPTION_LEN).load(Relaxed) as usize;
        let mut description = vec![0; len.min(RECORDS - DESCRIPTION)];
        self.file.read(DESCRIPTION, &mut description);
        description
    }
}
