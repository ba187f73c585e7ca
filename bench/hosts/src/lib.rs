//! Test hosts in network namespaces, for Tickwire's tests and benchmarks.
