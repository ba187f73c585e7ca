//! Test hosts: several Linux network stacks in one process, joined by virtual cables.
//!
//! A [`Host`] is an anonymous network namespace, so it vanishes with the last process that uses
//! it, however that process ends, and nothing sent inside it can reach the machine's own
//! interfaces. A socket belongs for life to the host in which it was opened, whichever thread
//! uses it afterwards, and a new thread starts in the host of the thread that spawned it.
//!
//! ```no_run
//! use std::net::UdpSocket;
//! use tickwire_hosts::{Network, require_hosts};
//!
//! fn a_datagram_crosses() { // a #[test]
//!     require_hosts!();
//!     let network = Network::pair().unwrap();
//!     let [left, right] = [0, 1].map(|i| network[i].run(|| UdpSocket::bind("0.0.0.0:9").unwrap()));
//!     left.send_to(b"hello", (network[1].ipv4(), 9)).unwrap();
//!     assert_eq!(right.recv(&mut [0; 16]).unwrap(), 5);
//! }
//! ```
//!
//! Inside a host, `/proc/sys/net` and `/proc/thread-self/net` describe that host, but
//! `/sys/class/net` still describes the machine.

mod error;
mod host;
mod interface;
mod loss;
mod netlink;
mod network;
mod offload;
mod privileges;

pub use error::{Error, Result};
pub use host::{Host, Process};
pub use interface::Interface;
pub use network::Network;
pub use privileges::{gain_privileges, rerun_test_with_privileges};
