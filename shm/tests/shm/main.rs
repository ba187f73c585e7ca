//! Topics over shared memory, within one process and between several.

mod crashes;
mod delivery;
mod pacing;
mod peer;
mod space;
mod support;
