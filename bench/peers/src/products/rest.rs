//! The idle strategy of a peer's reader in a shared-memory stream.

use std::hint::spin_loop;
use std::time::{Duration, Instant};

/// Leaves the queue alone for a moment after catching up. A reader that stays on the writer's heels
/// takes each cache line from under it, which costs Aeron two thirds of its throughput.
pub fn let_the_writer_get_ahead() {
    const REST: Duration = Duration::from_micros(20);
    let start = Instant::now();
    while start.elapsed() < REST {
        spin_loop();
    }
}
