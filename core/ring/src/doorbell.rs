//! Waking another process's event loop.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{CWD, Mode, OFlags};

use crate::mapped::{OWNER_ONLY, failed, require_private};
use crate::signal::SLEEPING;

/// A wake-up with a descriptor that epoll can watch: one sleeper, any number of ringers.
///
/// It is a named pipe and a word of shared memory that starts as zero. The sleeper calls
/// [`arm`](Self::arm), checks for work once more, and waits for the descriptor to be readable.
/// A ringer publishes its work and calls [`ring`](Self::ring), which makes no system call unless
/// the bell is armed.
#[derive(Debug)]
pub struct Doorbell(File);

impl Doorbell {
    /// Makes the named pipe if it is missing, and opens it. Removing it is the caller's job.
    pub fn create(path: &Path) -> io::Result<Self> {
        match rustix::fs::mkfifoat(CWD, path, OWNER_ONLY) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => Self::open(path),
            Err(cause) => Err(failed("create", path)(cause)),
        }
    }

    /// Opens an existing doorbell.
    pub fn open(path: &Path) -> io::Result<Self> {
        // With both ends open, the pipe never raises SIGPIPE or reports a hang-up.
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let pipe = rustix::fs::open(path, flags, Mode::empty()).map_err(failed("open", path))?;
        let pipe = File::from(pipe);
        require_private(path, &pipe.metadata()?)?;
        Ok(Self(pipe))
    }

    /// Forgets earlier rings, for a sleeper that has its own way to ask for the next.
    pub fn silence(&self) {
        let mut rings = [0; 256];
        while (&self.0).read(&mut rings).is_ok_and(|count| count == rings.len()) {}
    }

    /// Forgets earlier rings and asks for the next one.
    pub fn arm(&self, word: &AtomicU32) {
        self.silence();
        // Each arming has its own value, so that a slow ringer cannot cancel a later one.
        word.store(word.load(Relaxed).wrapping_add(2) | SLEEPING, Release);
        fence(SeqCst);
    }

    /// Tells ringers that the sleeper is awake again.
    pub fn disarm(&self, word: &AtomicU32) {
        word.fetch_and(!SLEEPING, Relaxed);
    }

    /// Sleeps until a ring or the timeout, for callers with no event loop. It may return early.
    pub fn wait(&self, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // An interrupted wait is an early return.
        let _ = rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], timeout.as_ref());
    }

    /// Makes the descriptor readable if the bell is armed.
    #[inline]
    pub fn ring(&self, word: &AtomicU32) {
        fence(SeqCst);
        let arming = word.load(Acquire);
        if arming & SLEEPING != 0 {
            // Write first: a ringer that is killed in between leaves the bell armed for the next.
            self.ring_regardless();
            let _ = word.compare_exchange(arming, arming & !SLEEPING, Relaxed, Relaxed);
        }
    }

    /// Makes the descriptor readable, armed or not. This is always a system call.
    #[cold]
    pub fn ring_regardless(&self) {
        // It fails only when the pipe is full, and then the pipe is readable already.
        let _ = (&self.0).write(&[0]);
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
