//! Keeping the handles' waits away from the runtime's workers.

use std::ops::{Deref, DerefMut};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tickwire_reactor::{Background, Error, Result};
use tokio::runtime::Handle;
use tokio::task::coop;

/// How often to ask about a condition that wakes no task.
const RECHECK: Duration = Duration::from_millis(1);

/// A handle whose opening, closing and dropping may wait, and so happen on the blocking pool.
#[derive(Debug)]
pub(crate) struct Offloaded<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Offloaded<T> {
    pub async fn open(
        background: &Background,
        open: impl FnOnce(&Background) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let background = background.clone();
        offload(move || open(&background).map(|handle| Self(Some(handle)))).await
    }

    pub async fn close(mut self, close: fn(T) -> Result<()>) -> Result<()> {
        let handle = self.0.take();
        offload(move || handle.map_or(Ok(()), close)).await
    }
}

async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(cancelled) => Err(Error::io("use the runtime's blocking pool", cancelled.into())),
    })
}

impl<T: Send + 'static> Deref for Offloaded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("only closing takes the handle")
    }
}

impl<T: Send + 'static> DerefMut for Offloaded<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only closing takes the handle")
    }
}

impl<T: Send + 'static> Drop for Offloaded<T> {
    fn drop(&mut self) {
        // A handle that is dropped by a panic must see that, so as not to tell peers all is well.
        if let (Some(handle), Ok(runtime)) = (self.0.take(), Handle::try_current())
            && !std::thread::panicking()
        {
            runtime.spawn_blocking(move || drop(handle));
        }
    }
}

/// Like `poll`, but yields now and then, so that a busy handle starves no other task.
#[inline]
pub(crate) fn poll_fairly<T>(
    context: &mut Context<'_>,
    poll: impl FnOnce(&Context<'_>) -> Poll<T>,
) -> Poll<T> {
    let budget = ready!(coop::poll_proceed(context));
    let value = ready!(poll(context));
    budget.made_progress();
    Poll::Ready(value)
}

/// Sends in the very poll that finishes, which makes it cancel safe.
#[inline]
pub(crate) fn send<H>(
    handle: &mut H,
    try_send: impl Fn(&mut H) -> Result<u64>,
    poll_room: impl Fn(&mut H, &Context<'_>) -> Poll<()>,
) -> impl Future<Output = Result<u64>> {
    std::future::poll_fn(move |context| {
        poll_fairly(context, |context| {
            loop {
                match try_send(handle) {
                    Err(Error::WouldBlock) => ready!(poll_room(handle, context)),
                    outcome => return Poll::Ready(outcome),
                }
            }
        })
    })
}

/// Repeats a wait of no length until it does not time out.
pub(crate) async fn until<T>(mut wait: impl FnMut(Duration) -> Result<T>) -> Result<T> {
    loop {
        match wait(Duration::ZERO) {
            Err(Error::TimedOut(_)) => tokio::time::sleep(RECHECK).await,
            outcome => return outcome,
        }
    }
}
