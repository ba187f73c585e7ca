//! Running closures on an endpoint that lives on the background thread.

use super::Background;
use crate::event_loop::RECHECK;
use crate::{Endpoint, EventLoop, Result, now};
use std::sync::mpsc;
use std::time::Duration;
use tickwire_protocol::Time;

const LOOP_PANICKED: &str = "Tickwire's background thread has panicked";

/// Runs on each turn until it says that it is finished.
type Call<E> = Box<dyn FnMut(&mut E, Time) -> bool + Send>;

/// An endpoint with the calls that its handle makes on it.
pub(super) trait Task: Endpoint {
    /// Returns how many calls arrived, or nothing once the handle is gone.
    fn serve_calls(&mut self, now: Time) -> Option<usize>;
}

struct Hosted<E> {
    endpoint: E,
    calls: mpsc::Receiver<Call<E>>,
    waiting: Vec<Call<E>>,
    /// Dropped after the endpoint, which tells the handle that its sockets are closed.
    _alive: mpsc::Sender<()>,
}

/// Owns an endpoint on a background loop. Dropping it drops the endpoint, and waits for that.
#[derive(Debug)]
pub struct Remote<E> {
    calls: Option<mpsc::Sender<Call<E>>>,
    alive: std::sync::Mutex<mpsc::Receiver<()>>,
    background: Background,
}

impl<E: Endpoint + 'static> Remote<E> {
    /// Builds an endpoint on the loop's thread, and has the loop drive it from then on.
    pub fn open(
        background: &Background,
        build: impl FnOnce(&EventLoop) -> Result<E> + Send + 'static,
    ) -> Result<Self> {
        let (call_sender, calls) = mpsc::channel();
        let (_alive, alive) = mpsc::channel();
        let (answer, outcome) = mpsc::sync_channel(1);
        background.submit(Box::new(move |event_loop| {
            let built = build(event_loop);
            let _ = answer.send(built.as_ref().map(drop).map_err(Clone::clone));
            Some(Box::new(Hosted { endpoint: built.ok()?, calls, waiting: Vec::new(), _alive }))
        }));
        outcome.recv().expect(LOOP_PANICKED)?;
        Ok(Self { calls: Some(call_sender), alive: alive.into(), background: background.clone() })
    }

    /// The loop that the endpoint runs on.
    pub fn background(&self) -> &Background {
        &self.background
    }

    /// Runs `action` on the endpoint and returns its result.
    pub fn call<T: Send + 'static>(&self, action: impl FnOnce(&mut E) -> T + Send + 'static) -> T {
        let mut action = Some(action);
        let once = move |endpoint: &mut E| action.take().map(|action| action(endpoint));
        self.wait_for(Duration::ZERO, once).expect(LOOP_PANICKED)
    }

    /// Runs `check` after each turn until it gives a value, or `timeout` passes.
    pub fn wait_for<T: Send + 'static>(
        &self,
        timeout: Duration,
        mut check: impl FnMut(&mut E) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let deadline = now() + timeout;
        let (answer, outcome) = mpsc::sync_channel(1);
        let call = move |endpoint: &mut E, now| {
            let sent = check(endpoint).map(|found| answer.send(found));
            sent.is_some() || now >= deadline
        };
        self.calls.as_ref()?.send(Box::new(call)).ok()?;
        self.background.ring();
        outcome.recv().ok()
    }
}

impl<E> Drop for Remote<E> {
    fn drop(&mut self) {
        self.calls = None;
        self.background.ring();
        // Nothing is ever sent: this returns when the other end is dropped.
        let _ = self.alive.get_mut().map(|alive| alive.recv());
    }
}

impl<E: Endpoint> Task for Hosted<E> {
    #[inline]
    fn serve_calls(&mut self, now: Time) -> Option<usize> {
        let mut arrived = 0;
        loop {
            match self.calls.try_recv() {
                Ok(call) => self.waiting.push(call),
                Err(mpsc::TryRecvError::Empty) => break,
                Err(mpsc::TryRecvError::Disconnected) => return None,
            }
            arrived += 1;
        }
        self.waiting.retain_mut(|call| !call(&mut self.endpoint, now));
        Some(arrived)
    }
}

impl<E: Endpoint> Endpoint for Hosted<E> {
    #[inline]
    fn transmit(&mut self, now: Time) -> usize {
        self.endpoint.transmit(now)
    }

    #[inline]
    fn receive(&mut self, now: Time) -> usize {
        self.endpoint.receive(now)
    }

    fn prepare_to_sleep(&mut self, now: Time) -> Time {
        let recheck = if self.waiting.is_empty() { Time::NEVER } else { now + RECHECK };
        self.endpoint.prepare_to_sleep(now).min(recheck)
    }
}
