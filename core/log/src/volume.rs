//! All that a log asks of the file system, so that tests can cut the power.

use std::fmt::Debug;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// For reading.
    Read,
    /// For writing too.
    Write,
    /// For writing too, and made if it is missing.
    Create,
}

/// A directory of files.
pub trait Volume: Debug + Send + Sync {
    /// Its name in errors.
    fn path(&self) -> &Path;
    /// Makes it, if it is missing, so that it outlasts a power cut.
    fn create(&self) -> io::Result<()>;
    /// The names of its files. A missing directory has none.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Opens a file.
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn VolumeFile>>;
    /// Renames a file in one step.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names of its files outlast a power cut.
    fn sync(&self) -> io::Result<()>;
    /// How many more bytes fit.
    fn free_space(&self) -> io::Result<u64>;
}

/// An open file of a [`Volume`].
pub trait VolumeFile: Debug + Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Fills `bytes`. False if the file ends first.
    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<bool>;
    /// Writes all of `bytes`, or fails after some of them.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Shortens it.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes its bytes outlast a power cut.
    fn sync(&self) -> io::Result<()>;
    /// Waits until no other opener has it locked, and locks it.
    fn lock(&self) -> io::Result<()>;
    /// Locks it, unless another opener has.
    fn try_lock(&self) -> io::Result<bool>;
    /// Lets go of the lock, as closing the file does.
    fn unlock(&self);
}

/// A real directory, whose files belong to their owner alone.
#[derive(Clone, Debug)]
pub struct Directory(pub PathBuf);

impl Volume for Directory {
    fn path(&self) -> &Path {
        &self.0
    }

    fn create(&self) -> io::Result<()> {
        let path = std::path::absolute(&self.0)?;
        let missing = path.ancestors().take_while(|path| !path.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|above| File::open(above)?.sync_all())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        match fs::read_dir(&self.0) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(name).collect(),
        }
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn VolumeFile>> {
        let mut options = OpenOptions::new();
        options.read(true).write(access != Access::Read).create(access == Access::Create);
        Ok(Box::new(options.mode(0o600).open(self.0.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }

    fn free_space(&self) -> io::Result<u64> {
        let space = rustix::fs::statvfs(&self.0)?;
        // A file system with no limit counts no blocks at all.
        Ok(if space.f_blocks == 0 { u64::MAX } else { space.f_bavail * space.f_frsize })
    }
}

impl VolumeFile for File {
    fn size(&self) -> io::Result<u64> {
        // Unlike a stat, this does not make the next write record a fine-grained time.
        io::Seek::seek(&mut &*self, io::SeekFrom::End(0))
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<bool> {
        match self.read_exact_at(bytes, offset) {
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(false),
            read => read.map(|()| true),
        }
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn lock(&self) -> io::Result<()> {
        let lock = || rustix::fs::flock(self, rustix::fs::FlockOperation::LockExclusive);
        Ok(rustix::io::retry_on_intr(lock)?)
    }

    fn try_lock(&self) -> io::Result<bool> {
        match File::try_lock(self) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    fn unlock(&self) {
        // If this fails, closing the file still releases the lock.
        let _ = File::unlock(self);
    }
}
