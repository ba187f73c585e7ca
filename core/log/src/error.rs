//! What can go wrong with a log.

use std::io;
use std::path::PathBuf;

/// The result of an operation on a log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a log failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error("cannot {verb} {}: {cause}", path.display())]
    Io {
        /// What was tried.
        verb: &'static str,
        /// On which file.
        path: PathBuf,
        /// Why it failed.
        cause: io::Error,
    },
    /// Bytes that had reached the disk have changed or gone.
    #[error("{} is damaged at byte {offset}: {fault}; restore it from a copy", path.display())]
    Damaged {
        /// The segment.
        path: PathBuf,
        /// Where in it.
        offset: u64,
        /// What is wrong there.
        fault: &'static str,
    },
    /// A later version wrote the log.
    #[error(
        "{} has format {found}, which is newer than the {known} that this version knows; upgrade \
         Tickwire",
        path.display()
    )]
    Newer {
        /// The segment.
        path: PathBuf,
        /// Its version.
        found: u16,
        /// The latest that can be read.
        known: u16,
    },
    /// The directory holds no log, or one of something else.
    #[error("there is no {wanted} in {}; check the directory's name", path.display())]
    Missing {
        /// The directory.
        path: PathBuf,
        /// What was looked for.
        wanted: &'static str,
    },
    /// Retention has removed what a reader was about to read.
    #[error("{} was removed before it was read; keep more, or read faster", .0.display())]
    Overtaken(PathBuf),
    /// The record is longer than [`MAX_RECORD`](crate::MAX_RECORD).
    #[error("{0} bytes are too many to store in one step; split them")]
    TooLong(usize),
}

impl Error {
    /// Wraps a failure of a [`Volume`](crate::Volume), which does not name the file.
    pub fn io(verb: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { verb, path: path.into(), cause }
    }

    /// The kind of the operating system's refusal, if it was one.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Self::Io { cause, .. } = self { Some(cause.kind()) } else { None }
    }
}
