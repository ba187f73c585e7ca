//! Topics over shared memory, for inline endpoints and handles alike.

mod publisher;
mod relay;
mod subscriber;

pub use publisher::Publisher;
pub use subscriber::Subscriber;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;
use tickwire_protocol::Time;
use tickwire_reactor::{Channel, Error, EventLoop, Idle, Idler, Result, Watch, now};

const BACKEND_REASON: &str = "an shm:// channel needs no network";

fn failed(channel: &Channel) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format!("use {channel}"), cause)
}

/// Has a loop wake when a doorbell rings. A loop that spins has no use for that.
pub fn watch(event_loop: &EventLoop, doorbell: impl AsFd) -> Result<Option<Watch>> {
    (event_loop.idle() != Idle::Spin).then(|| event_loop.watch(doorbell.as_fd())).transpose()
}

/// One spell of waiting on the calling thread.
struct Wait {
    idler: Idler,
    deadline: Time,
}

impl Wait {
    #[inline]
    fn new(idle: Idle, timeout: Duration) -> Self {
        let deadline = match timeout {
            Duration::ZERO => Time::ZERO,
            Duration::MAX => Time::NEVER,
            _ => now() + timeout,
        };
        Self { idler: Idler::new(idle), deadline }
    }

    /// Idles once, by calling `sleep` with the time left if the policy says so. Returns false,
    /// without idling, once time has run out.
    #[inline]
    fn idle(&mut self, sleep: impl FnOnce(Duration)) -> bool {
        // Reading the clock would be a good part of a round trip, so the usual cases avoid it.
        let left = match self.deadline {
            Time::ZERO => Duration::ZERO,
            Time::NEVER => Duration::MAX,
            deadline => deadline - now(),
        };
        if left.is_zero() {
            return false;
        }
        if self.idler.should_sleep() {
            sleep(left);
        } else {
            std::hint::spin_loop();
        }
        true
    }
}
