//! Tickwire's benchmarks.
