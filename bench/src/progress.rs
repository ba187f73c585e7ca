//! What the user sees on standard error while runs are under way.

use std::io::{self, IsTerminal, Write};
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::{Idle, Plan, Setting};

/// Seldom, since drawing may take a core from a measuring thread.
const REDRAW: Duration = Duration::from_millis(250);
const WIDTH: usize = 20;
const ERASE_LINE: &str = "\r\x1b[K";

/// The default shows nothing.
#[derive(Debug)]
pub(crate) struct Progress {
    is_shown: bool,
    begun: AtomicUsize,
    /// Zero if unknown.
    expected: AtomicUsize,
    warning: Once,
}

impl Default for Progress {
    fn default() -> Self {
        Self { is_shown: false, begun: 0.into(), expected: 0.into(), warning: Once::new() }
    }
}

impl Progress {
    pub(crate) fn shown() -> Self {
        Self { is_shown: true, ..Self::default() }
    }

    pub(crate) fn expect_runs(&self, runs: usize) {
        self.expected.store(runs, Relaxed);
    }

    pub(crate) fn begin_run(&self, name: &str, plan: &Plan, setting: &Setting) -> Option<Bar> {
        if self.is_shown && setting.idle == Idle::Spin && !setting.pinned {
            self.warning.call_once(|| {
                eprintln!(
                    "warning: spinning threads outnumber cores, so they take turns and the \
                     figures show the scheduler; use --idle block, or more cores"
                );
            });
        }
        let place = match (self.begun.fetch_add(1, Relaxed) + 1, self.expected.load(Relaxed)) {
            (run, expected @ 2..) => format!("{run}/{expected} "),
            _ => String::new(),
        };
        self.begin(format!("{place}{name}, {}", plan.workload), plan.warm_up() + plan.duration)
    }

    pub(crate) fn begin(&self, label: String, length: Duration) -> Option<Bar> {
        (self.is_shown && io::stderr().is_terminal()).then(|| Bar::start(label, length))
    }
}

/// A bar that fills with time, and is erased when dropped.
pub(crate) struct Bar(Option<(Sender<()>, JoinHandle<()>)>);

impl Bar {
    fn start(label: String, length: Duration) -> Self {
        let (stop, stopped) = mpsc::channel();
        let start = Instant::now();
        let draw = move || {
            loop {
                let share = start.elapsed().div_duration_f64(length).min(1.0);
                let bar = "█".repeat((share * WIDTH as f64) as usize);
                let line = format!("{ERASE_LINE}{bar:░<WIDTH$} {:3.0}% {label}", share * 100.0);
                // A terminal that has gone is no reason to spoil the run.
                _ = io::stderr().write_all(line.as_bytes());
                if stopped.recv_timeout(REDRAW) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
            _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        };
        Self(Some((stop, thread::spawn(draw))))
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
