//! Low-latency messaging for x86 Linux.
