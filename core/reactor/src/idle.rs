//! What a thread does when it has no work.

use std::time::Duration;
use tickwire_protocol::Time;

const SPIN_FOR: Duration = Duration::from_micros(50);
const YIELD_FOR: Duration = Duration::from_micros(200);

/// What a loop does when it has no work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Idle {
    /// Look again at once. The lowest latency, for a core of its own.
    Spin,
    /// Spin for 50 µs, yield until 200 µs have passed, then block.
    Backoff,
    /// Sleep in the kernel until there is work.
    #[default]
    Block,
}

/// Follows an [`Idle`] policy through one spell without work.
#[derive(Clone, Copy, Debug)]
pub struct Idler {
    idle: Idle,
    since: Option<Time>,
}

impl Idler {
    /// An idler whose spell has not begun.
    pub fn new(idle: Idle) -> Self {
        Self { idle, since: None }
    }

    /// Spins or yields once if the policy says so. Otherwise returns true: it is time to sleep.
    #[inline]
    pub fn should_sleep(&mut self) -> bool {
        match self.idle {
            Idle::Spin => false,
            Idle::Block => true,
            Idle::Backoff => {
                let now = crate::now();
                let spell = now - *self.since.get_or_insert(now);
                if (SPIN_FOR..YIELD_FOR).contains(&spell) {
                    std::thread::yield_now();
                }
                spell >= YIELD_FOR
            }
        }
    }
}
