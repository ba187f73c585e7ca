//! Recording topics, and playing them again.
//!
//! A [`Recorder`] stores what a subscriber hears, with sequence numbers, times and losses. A
//! [`Playback`] reads that back, a [`Pacer`] spaces it out, and a [`Republisher`] sends it again.
//!
//! ```no_run
//! use std::time::Duration;
//! use tickwire_record::{Playback, Recorder, Retention, Start};
//! # use tickwire_rmm::Subscriber;
//!
//! let mut prices = Subscriber::open("shm://prices", "prices/#")?;
//! let mut recorder = Recorder::open("tape", Retention::default())?;
//! while let Some(event) = prices.recv_timeout(Duration::from_secs(1)) {
//!     recorder.record(&event)?;
//! }
//! recorder.close()?;
//!
//! let mut playback = Playback::open("tape", "prices/eur", Start::Sequence(1000))?;
//! while let Some((time, event)) = playback.next_event()? {
//!     println!("{time:?} {event:?}");
//! }
//! # Ok::<(), tickwire_record::Error>(())
//! ```
//!
//! An [`Archive`] serves a recording to other hosts. A [`BackedSubscriber`] asks it for whatever a
//! publisher no longer has, and so goes from the recording into the live stream with no seam.

#![forbid(unsafe_code)]

mod archive;
mod backed;
mod entry;
mod overlap;
mod playback;
mod recall;
mod recorder;
mod replay;

pub use archive::Archive;
pub use backed::BackedSubscriber;
pub use playback::{Playback, Start};
pub use recorder::Recorder;
pub use replay::{Pacer, Republisher};
pub use tickwire_log::{Error as StoreError, Retention};

/// The result of recording or playing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why recording or playing failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The recording cannot be read or written.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A channel or a name is wrong, or the network refused.
    #[error(transparent)]
    Transport(#[from] tickwire_reactor::Error),
    /// A recording has one recorder at a time.
    #[error("another recorder is writing to {}; stop it, or choose another directory", .0.display())]
    InUse(std::path::PathBuf),
    /// The recorder was used again after it had failed.
    #[error("the recorder stopped at an earlier error; open it again")]
    Stopped,
}
