//! Stopping in good order on Ctrl-C or SIGTERM.
//!
//! No wait lasts longer than a [`TICK`], and whoever waits then asks [`is_requested`].

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// The longest that a command goes without looking for signals and news.
pub const TICK: Duration = Duration::from_millis(50);

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on, SIGINT and SIGTERM only request a stop.
///
/// A second signal does no more than the first: `timeout` and shells often deliver one twice.
pub fn catch_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, REQUESTED.clone()).context("cannot catch signals")?;
    }
    Ok(())
}

/// The flag behind [`is_requested`].
pub fn flag() -> Arc<AtomicBool> {
    REQUESTED.clone()
}

pub fn is_requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

/// Runs `work`, which may block for long. If a stop is requested first, it is left behind.
pub fn unless_requested<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || drop(done.send(work())));
    while !is_requested() {
        match outcome.recv_timeout(TICK) {
            Err(RecvTimeoutError::Timeout) => {}
            finished => return Some(finished.expect("the work does not panic")),
        }
    }
    None
}

/// Whether `file` has one of `events`, an error or a hang-up, before `timeout` or a signal.
pub fn is_ready(file: &File, events: PollFlags, timeout: Duration) -> io::Result<bool> {
    let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
    match poll(&mut [PollFd::new(file, events)], Some(&timeout)) {
        Err(Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

/// Whether a read or write that failed with `error` only needs to be tried again.
pub fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}
