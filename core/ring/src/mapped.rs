//! A file that several processes map at once.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use memmap2::{Advice, MmapOptions};
use rustix::fs::{AtFlags, CWD, FallocateFlags, Mode, OFlags};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, getrlimit};

use crate::memory::Buffer;

pub(crate) const OWNER_ONLY: Mode = Mode::RUSR.union(Mode::WUSR);

/// A file of fixed length, private to its owner and mapped for reading and writing.
///
/// All of its space is reserved when it is made, so touching it cannot raise SIGBUS. Each
/// `MappedFile` is a separate holder of [locks](Self::try_lock), even within one process.
#[derive(Debug)]
pub struct MappedFile {
    pub(crate) buffer: Buffer,
    pub(crate) file: File,
    path: PathBuf,
}

impl MappedFile {
    /// Makes a file of `len` zero bytes, has `prepare` fill it in, and only then gives it its name.
    ///
    /// Nobody ever sees it half made, and a process that is killed on the way leaves nothing.
    /// Locks that `prepare` takes are held from the moment the name appears.
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`] if the name is taken, and [`ErrorKind::StorageFull`], with the
    /// bytes needed, if there is no room.
    pub fn create(
        path: &Path,
        len: usize,
        prepare: impl FnOnce(&Self) -> io::Result<()>,
    ) -> io::Result<Self> {
        Self::create_sparse(path, len, len, prepare)
    }

    /// As [`create`](Self::create), but space is reserved only for the first `reserved` bytes. The
    /// rest must not be touched before it is [reserved](Self::reserve).
    pub fn create_sparse(
        path: &Path,
        len: usize,
        reserved: usize,
        prepare: impl FnOnce(&Self) -> io::Result<()>,
    ) -> io::Result<Self> {
        // Going past this limit would raise SIGXFSZ, which ends the process.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len as u64) {
            let message = format!("it needs {len} bytes, so raise `ulimit -f`");
            return Err(failed("create", path)(io::Error::new(ErrorKind::FileTooLarge, message)));
        }
        let dir = path.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."));
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = rustix::fs::open(dir, flags, OWNER_ONLY).map_err(failed("create", path))?;
        rustix::fs::ftruncate(&file, len as u64).map_err(no_room(path, len))?;
        let mapped = Self::map(file.into(), path)?;
        mapped.reserve(0, reserved)?;
        prepare(&mapped)?;
        let nameless = format!("/proc/self/fd/{}", mapped.file.as_raw_fd());
        rustix::fs::linkat(CWD, nameless, CWD, path, AtFlags::SYMLINK_FOLLOW)
            .map_err(failed("create", path))?;
        Ok(mapped)
    }

    /// Maps an existing file. One that another user owns or could open is refused.
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = rustix::fs::open(path, flags, Mode::empty()).map_err(failed("open", path))?;
        let file = File::from(file);
        require_private(path, &file.metadata()?)?;
        Self::map(file, path)
    }

    /// Opens the file, or creates it if it is missing. Processes that race all get the same one.
    pub fn open_or_create(
        path: &Path,
        len: usize,
        mut prepare: impl FnMut(&Self) -> io::Result<()>,
    ) -> io::Result<Self> {
        loop {
            match Self::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                opened => return opened,
            }
            match Self::create(path, len, &mut prepare) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return created,
            }
        }
    }

    fn map(file: File, path: &Path) -> io::Result<Self> {
        let map = MmapOptions::new().map_raw(&file).map_err(failed("map", path))?;
        Ok(Self { buffer: Buffer(map), file, path: path.to_owned() })
    }

    /// Has the file system set space aside for a range.
    pub fn reserve(&self, offset: usize, len: usize) -> io::Result<()> {
        let flags = FallocateFlags::empty();
        retry_on_intr(|| rustix::fs::fallocate(&self.file, flags, offset as u64, len as u64))
            .map_err(no_room(&self.path, len))
    }

    /// Maps the first `len` bytes now, so that their first use takes no page faults.
    pub(crate) fn prefault(&self, len: usize) {
        // It is only advice: without it the pages are mapped as they are touched.
        let _ = self.buffer.0.advise_range(Advice::PopulateWrite, 0, len);
    }

    /// The name under which the file was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's length in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.buffer.0.len()
    }

    /// Whether the file has lost its name since it was opened.
    pub fn is_removed(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.nlink() == 0)
    }

    /// The 64-bit word at a byte offset. Panics if that is misaligned or out of bounds.
    #[inline]
    pub fn u64(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8), "misaligned word");
        // SAFETY: the word is aligned and lies in the mapping, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.pointer(offset, 8).cast()) }
    }

    /// The 32-bit word at a byte offset. Panics if that is misaligned or out of bounds.
    #[inline]
    pub fn u32(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4), "misaligned word");
        // SAFETY: the word is aligned and lies in the mapping, which lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.pointer(offset, 4).cast()) }
    }

    /// Copies bytes in at a multiple of eight, and pads them with zeros to the next one.
    ///
    /// The copy is made of relaxed atomic stores: publish it with a release store.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        for (index, chunk) in bytes.chunks(8).enumerate() {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.u64(offset + index * 8).store(u64::from_ne_bytes(word), Relaxed);
        }
    }

    /// Copies bytes out from a multiple of eight, with relaxed atomic loads.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        let word = |index: usize| self.u64(offset + index * 8).load(Relaxed).to_ne_bytes();
        let (whole, rest) = bytes.as_chunks_mut();
        whole.iter_mut().enumerate().for_each(|(index, chunk)| *chunk = word(index));
        if !rest.is_empty() {
            rest.copy_from_slice(&word(whole.len())[..rest.len()]);
        }
    }

    /// The address of `len` bytes at `offset`, for rings whose protocol says who may touch them.
    /// Panics if they are out of bounds.
    #[inline]
    pub(crate) fn pointer(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(len <= self.size() && offset <= self.size() - len, "range outside the mapped file");
        self.buffer.0.as_mut_ptr().wrapping_add(offset)
    }
}

/// Makes a directory that only this user can enter, or checks that the existing one is such.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            require_private(path, &fs::symlink_metadata(path).map_err(failed("open", path))?)
        }
        made => made.map_err(failed("create", path)),
    }
}

pub(crate) fn require_private(path: &Path, metadata: &Metadata) -> io::Result<()> {
    let (owner, mode) = (metadata.uid(), metadata.mode() & 0o777);
    if owner == rustix::process::geteuid().as_raw() && mode & 0o077 == 0 {
        return Ok(());
    }
    let message = format!(
        "cannot use {}: it must belong to this user alone, but has owner {owner} and mode \
         {mode:o}; remove it, or correct it with chown and chmod",
        path.display()
    );
    Err(io::Error::new(ErrorKind::PermissionDenied, message))
}

/// Adds what was tried to an error, and keeps its kind.
pub(crate) fn failed<E: Into<io::Error>>(verb: &str, path: &Path) -> impl FnOnce(E) -> io::Error {
    move |cause| {
        let cause = cause.into();
        io::Error::new(cause.kind(), format!("cannot {verb} {}: {cause}", path.display()))
    }
}

fn no_room(path: &Path, len: usize) -> impl FnOnce(rustix::io::Errno) -> io::Error {
    move |cause| {
        let message = format!(
            "cannot reserve {len} bytes for {}: {cause}; free that much on its file system, or \
             enlarge it",
            path.display()
        );
        io::Error::new(cause.kind(), message)
    }
}
