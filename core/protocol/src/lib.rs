//! Tickwire's wire format and reliability engine, with no I/O.
