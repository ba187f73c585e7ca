//! Tickwire's event loop and I/O back ends.
//!
//! An [`EventLoop`] drives [`Endpoint`]s on the caller's thread. A [`Background`] runs one on a
//! thread of its own, behind rings. A network endpoint is a state machine from
//! `tickwire-protocol` and a [`Station`], which holds the sockets that a [`Channel`] describes.

mod backend;
pub mod background;
mod channel;
mod claim;
mod clock;
mod error;
mod event_loop;
mod idle;
mod interface;
mod key_file;
mod readiness;
mod station;

pub use backend::probe;
pub use background::Background;
pub use channel::{Acknowledge, Address, Backend, Channel, Options, Use, XdpMode};
pub use claim::Claim;
pub use clock::now;
pub use error::{Error, Result};
pub use event_loop::{Endpoint, EventLoop};
pub use idle::{Idle, Idler};
pub use key_file::create_key_file;
pub use readiness::Watch;
pub use station::{Role, Station};

/// Random bits from the kernel, for sessions and secrets.
pub fn random_secret() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::io("draw a random session", cause.into()))?;
    Ok(u128::from_ne_bytes(bytes))
}
