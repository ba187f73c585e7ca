//! Lock-free rings for Tickwire, on the heap or in a mapped file, and their wake-ups.
