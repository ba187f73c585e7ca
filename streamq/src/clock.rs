//! The wall clock, which is the only one that all processes agree on.

use rustix::time::{ClockId, clock_gettime};

pub(crate) const NANOS_PER_MILLI: u64 = 1_000_000;

#[inline]
fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec.max(0) as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds since 1970.
#[inline]
pub(crate) fn nanos() -> u64 {
    read(ClockId::Realtime)
}

/// Milliseconds since 1970, as of the kernel's last tick. It costs a fifth of [`nanos`].
#[inline]
pub(crate) fn coarse_millis() -> u64 {
    read(ClockId::RealtimeCoarse) / NANOS_PER_MILLI
}
