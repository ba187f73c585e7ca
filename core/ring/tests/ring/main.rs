//! The rings and their wake-ups, through the public interface.

mod broadcast;
mod mapped;
mod pipe;
mod wake;
