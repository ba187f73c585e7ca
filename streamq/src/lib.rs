//! Tickwire's streaming queues.
