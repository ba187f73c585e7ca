//! Liveness and mutual exclusion by kernel lock.
//!
//! These are open-file-description locks on single bytes. The kernel lets go of one when its
//! holder dies and at no other time, so the answer is right for a process that is stopped or in
//! another PID namespace. A lock's number is only a name: it guards no bytes, and may lie beyond
//! the end of the file.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_RDLCK, F_UNLCK, F_WRLCK, c_int, c_short};

use crate::mapped::{MappedFile, failed};

/// Holds a lock of a [`MappedFile`] until it is dropped.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct LockGuard<'a> {
    file: &'a MappedFile,
    number: u64,
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        // If this fails, closing the file still releases the lock.
        let _ = self.file.unlock(self.number);
    }
}

impl MappedFile {
    /// Takes a lock unless another holder has it. It is kept until [`unlock`](Self::unlock), the
    /// drop of `self`, or the death of the process.
    pub fn try_lock(&self, number: u64) -> io::Result<bool> {
        match self.request(F_OFD_SETLK, F_WRLCK, number) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            taken => taken.map(|_| true),
        }
    }

    /// Waits for a lock. Threads that share one `MappedFile` do not exclude each other.
    pub fn lock(&self, number: u64) -> io::Result<LockGuard<'_>> {
        self.request(F_OFD_SETLKW, F_WRLCK, number)?;
        Ok(LockGuard { file: self, number })
    }

    /// Takes a lock that any number of holders may share, waiting while one has it to itself.
    /// [`try_lock`](Self::try_lock) then succeeds only for the last of them.
    pub fn lock_shared(&self, number: u64) -> io::Result<()> {
        self.request(F_OFD_SETLKW, F_RDLCK, number).map(drop)
    }

    /// Lets go of a lock.
    pub fn unlock(&self, number: u64) -> io::Result<()> {
        self.request(F_OFD_SETLK, F_UNLCK, number).map(drop)
    }

    /// Whether a holder other than `self` has the lock, and so is alive.
    pub fn is_locked_elsewhere(&self, number: u64) -> io::Result<bool> {
        Ok(self.request(F_OFD_GETLK, F_WRLCK, number)? != F_UNLCK)
    }

    fn request(&self, command: c_int, kind: c_int, number: u64) -> io::Result<c_int> {
        let mut lock = libc::flock {
            l_type: kind as c_short,
            l_whence: libc::SEEK_SET as c_short,
            l_start: number as libc::off_t,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and all three commands take a pointer to one `flock`.
        while unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } == -1 {
            let error = io::Error::last_os_error();
            if error.kind() != ErrorKind::Interrupted {
                return Err(failed("lock", self.path())(error));
            }
        }
        Ok(lock.l_type.into())
    }
}
