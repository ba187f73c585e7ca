//! Waking the thread or task on the other side of a ring.

use crate::{Idle, Idler};
use atomic_waker::AtomicWaker;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// One waiter arms it, checks its condition once more, and sleeps. The other side changes the
/// condition and rings, which costs no system call unless the bell is armed.
#[derive(Debug, Default)]
pub struct Bell {
    is_armed: AtomicBool,
    waker: AtomicWaker,
}

impl Bell {
    /// Asks for `waker` to be woken by the next ring.
    pub fn arm(&self, waker: &Waker) {
        self.waker.register(waker);
        self.is_armed.store(true, Ordering::Release);
        fence(Ordering::SeqCst);
    }

    pub(super) fn disarm(&self) {
        if self.is_armed.load(Ordering::Relaxed) {
            self.is_armed.store(false, Ordering::Relaxed);
        }
    }

    /// Wakes the waiter, if there is one.
    #[inline]
    pub fn ring(&self) {
        fence(Ordering::SeqCst);
        if self.is_armed.load(Ordering::Relaxed) && self.is_armed.swap(false, Ordering::Acquire) {
            self.waker.wake();
        }
    }

    /// Ready if `is_ready`; otherwise the task is woken by the next ring.
    pub fn poll(&self, context: &Context<'_>, mut is_ready: impl FnMut() -> bool) -> Poll<()> {
        if !is_ready() {
            self.arm(context.waker());
            if !is_ready() {
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    /// Idles the calling thread until `is_ready`, which it returns, or until `timeout` passes.
    pub fn wait(&self, idle: Idle, timeout: Duration, mut is_ready: impl FnMut() -> bool) -> bool {
        block_on(idle, timeout, |context| match context {
            Some(context) => self.poll(context, &mut is_ready).is_ready(),
            None => is_ready(),
        })
    }
}

/// Idles the calling thread until `is_ready`, which it returns, or until `timeout` passes. Before
/// the thread sleeps, `is_ready` is given a context with which to have it woken.
pub fn block_on(
    idle: Idle,
    timeout: Duration,
    mut is_ready: impl FnMut(Option<&Context<'_>>) -> bool,
) -> bool {
    let (start, mut idler) = (Instant::now(), Idler::new(idle));
    while !is_ready(None) {
        let left = timeout.saturating_sub(start.elapsed());
        if left.is_zero() {
            return false;
        }
        if idler.should_sleep()
            && !THIS_THREAD.with(|waker| is_ready(Some(&Context::from_waker(waker))))
        {
            thread::park_timeout(left);
        }
    }
    true
}

thread_local! {
    static THIS_THREAD: Waker = Arc::new(Unpark(thread::current())).into();
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
