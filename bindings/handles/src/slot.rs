//! Lending an endpoint to one use at a time.

use crate::{Error, Result};
use std::cell::{Cell, RefCell, RefMut};

/// Holds an endpoint that its handle and its loop both reach.
#[derive(Debug)]
pub(crate) struct Slot<T> {
    endpoint: RefCell<Option<T>>,
    /// The application holds a pointer into the endpoint, so nothing else may touch it.
    is_claimed: Cell<bool>,
}

impl<T> Slot<T> {
    pub fn new(endpoint: T) -> Self {
        Self { endpoint: RefCell::new(Some(endpoint)), is_claimed: Cell::new(false) }
    }

    /// The endpoint, unless it is in use, claimed or closed.
    #[inline]
    pub fn available(&self) -> Option<RefMut<'_, T>> {
        let endpoint = self.endpoint.try_borrow_mut().ok().filter(|_| !self.is_claimed.get())?;
        RefMut::filter_map(endpoint, Option::as_mut).ok()
    }

    #[inline]
    pub fn get(&self) -> Result<RefMut<'_, T>> {
        self.available().ok_or_else(|| self.explain())
    }

    /// Takes the endpoint out for good.
    pub fn take(&self) -> Result<T> {
        drop(self.get()?);
        self.endpoint.take().ok_or_else(|| self.explain())
    }

    #[inline]
    pub fn set_claimed(&self, is_claimed: bool) {
        self.is_claimed.set(is_claimed);
    }

    pub fn is_closed(&self) -> bool {
        self.endpoint.try_borrow().is_ok_and(|endpoint| endpoint.is_none())
    }

    #[cold]
    fn explain(&self) -> Error {
        if self.is_closed() {
            tickwire::Error::from(tickwire::Refusal::Ended).into()
        } else if self.is_claimed.get() {
            Error::misuse("a claim is open: commit or cancel it first")
        } else {
            in_handler()
        }
    }
}

pub(crate) fn in_handler() -> Error {
    Error::misuse("this cannot be done from the handle's own handler: return from it first")
}

pub(crate) fn no_claim() -> Error {
    Error::misuse("there is nothing to commit: make a claim first")
}
