//! Tickwire topics over shared memory.
