//! Tickwire topics over shared memory.
//!
//! A channel is a private directory in which publishers and subscribers meet. Each publisher
//! writes a broadcast ring, and each subscriber reads the rings of the topics that it selects.
//! Nothing here starts a thread or waits for a peer: calls return at once, and `prepare_to_sleep`
//! with the endpoint's descriptor lets the caller wait in whatever way it likes.
//!
//! Applications use these types through `tickwire::Publisher` and `tickwire::Subscriber`, with a
//! channel such as `shm://prices`.

#![forbid(unsafe_code)]

mod directory;
mod feed;
mod introduction;
mod lag;
mod member;
mod message;
mod period;
mod publisher;
mod subscriber;
mod survey;

pub use directory::Location;
pub use publisher::{DEFAULT_RING_SIZE, Publisher, RingOptions};
pub use subscriber::Subscriber;
pub use survey::survey_ring;
