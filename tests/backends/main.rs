//! One suite for every I/O back end and every pair of them, then what is particular to each.

mod auto;
mod conformance;
mod support;
mod uring;
mod xdp;
