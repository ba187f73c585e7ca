//! Tickwire topics: publishers and subscribers.
