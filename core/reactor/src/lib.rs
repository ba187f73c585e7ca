//! Tickwire's event loop and I/O back ends.
