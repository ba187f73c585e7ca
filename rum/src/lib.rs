//! Tickwire queues over reliable unicast.
