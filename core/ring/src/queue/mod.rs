//! A lock-free queue for many putters and competing getters, any of which may be killed.
//!
//! A [`Ring`] is a circle of recycled *segments*. Each has a table of *slots*, one a message, and
//! room for their bytes. A segment is reused as soon as its own messages are gone, so a message
//! that stays for hours costs one segment and blocks nothing.
//!
//! Messages that are put together form a *run*, which changes state by one write to its first slot.
//!
//! Each user has a *seat*, a small number that the caller makes sure is its alone, and works
//! through a [`Port`]. Whatever is in progress carries its seat in the same word that makes it so:
//!
//! ```text
//!         reserve              commit            claim               commit
//! Empty ----------> Pending ----------> Ready ----------> Held ----------> Done
//!                      |                  ^--- back out ---'                ^
//!                      '------------------- back out ----------------------'
//! ```
//!
//! A unit of work may span rings. It ends in three steps: [`Port::prepare`] on each ring, one store
//! of the [`Outcome`] to a word of the caller's, then [`Port::apply`] on each. If the owner dies,
//! anybody can [`Port::adopt`] its work and take the steps that are left, choosing to back out if
//! no outcome was stored. Every step can be repeated, so the rescuer may die too.

mod cursor;
mod memory;
mod port;
mod put;
mod ranges;
mod ring;
mod segments;
mod settle;
#[cfg(test)]
mod tests;
mod walk;
mod word;

pub use memory::{Mapped, Memory};
pub use port::{Claim, Port, Record};
pub use put::{MAX_HEADER, Refusal, run_length};
pub use ring::Ring;
pub use settle::Outcome;
pub use walk::{Status, Walk};
pub use word::{MAX_BACKOUTS, Place};

/// How many seats a ring has.
pub const SEATS: usize = Mapped::SEATS;
