//! Topics, connections and queues for async Rust on tokio.
//!
//! These are the background handles with `async` in place of waiting. Every send and receive is
//! cancel safe: a future that is dropped before it finishes, as by `select!` or a timeout, has sent
//! nothing and taken nothing. [`Subscriber`] and [`Rum`] are also `Stream`s of events that own
//! their messages. Each type dereferences to its blocking namesake, for counters and the like.
//!
//! The runtime needs its timer enabled.

#![forbid(unsafe_code)]

/// Lets a handle be used as the blocking one inside it.
macro_rules! dereferences {
    ($handle:ty => $inner:ty) => {
        impl std::ops::Deref for $handle {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }

        impl std::ops::DerefMut for $handle {
            fn deref_mut(&mut self) -> &mut $inner {
                &mut self.0
            }
        }
    };
}

mod blocking;
mod connection;
mod getter;
mod owned;
mod topics;

pub use connection::{Connection, Listener, Queue, Rum};
pub use getter::Getter;
pub use owned::{OwnedEvent, OwnedLinkEvent, OwnedMessage};
pub use topics::{Publisher, Subscriber};
