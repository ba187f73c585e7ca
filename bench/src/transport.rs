//! What a messaging product must offer to be measured.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Sub;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Idle, Plan, Recipe, Workload};

/// A way to carry messages, which opens one [`End`] for each seat of a run.
pub trait Transport: Sync {
    /// Its ends. Each is opened, used and dropped on one thread, inside its own host.
    type End: End;

    /// The name in reports, such as `rmm`.
    fn name(&self) -> String;

    /// Whatever else sets this contender apart in reports, such as options that are not defaults.
    fn variant(&self) -> Vec<String> {
        Vec::new()
    }

    /// What lies between the ends.
    fn reach(&self) -> Reach {
        Reach::Network
    }

    /// Whether it promises every message. If not, a run does not wait for repairs.
    fn is_reliable(&self) -> bool {
        true
    }

    /// Whether it honours [`Seat::own_loss`]. If not, a run with loss needs test hosts.
    fn can_inject_loss(&self) -> bool {
        false
    }

    /// The busy threads behind each end, counting the one that calls it.
    fn threads_per_end(&self) -> usize {
        1
    }

    /// How a responder opens the same transport. Without this, it runs only on test hosts.
    fn recipe(&self) -> Option<Recipe> {
        None
    }

    /// Opens an end. All ends open at the same time, so this must not wait for a peer: the
    /// workloads send probes until everyone hears them.
    fn open(&self, seat: &Seat) -> Result<Self::End>;
}

/// What lies between the ends of a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// A link, so each end gets a host.
    Network,
    /// Shared memory, so all ends stay on this host.
    Memory,
}

/// One party to a run. It sends on [`Seat::outbound`] and receives on [`Seat::inbound`].
pub trait End {
    /// Offers a message, which may be held back until [`flush`](Self::flush). Returns false if
    /// there is no room or no peer yet; the caller then polls and offers it again.
    fn send(&mut self, message: &[u8]) -> Result<bool>;

    /// Sends whatever was held back.
    fn flush(&mut self) -> Result<()>;

    /// Does one turn of the transport's work, and hands over what has arrived. If there is nothing
    /// to do, it may sleep for at most `wait`, which is always zero in a run that spins.
    fn poll(&mut self, wait: Duration, on_message: impl FnMut(&[u8])) -> Result<()>;

    /// The I/O back end that is really in use, such as `sockets`.
    fn io(&self) -> String;

    /// Why that back end runs, and in what mode, if the transport has a choice.
    fn io_reason(&self) -> Option<String> {
        None
    }

    /// Totals since the end was opened, if the transport keeps them.
    fn repair_counts(&self) -> Option<RepairCounts> {
        None
    }
}

/// Which party an end is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It sends the workload's messages.
    Sender,
    /// It receives them, and in a ping-pong sends them back. Receivers count from zero.
    Receiver(usize),
}

/// Where one direction of traffic goes. A transport takes the form of address that suits it.
#[derive(Clone, Debug)]
pub struct Route {
    /// A multicast group. Its last part is odd, as some products require.
    pub group: SocketAddrV4,
    /// A free port on the receiving host, or on the first of them.
    pub unicast: SocketAddrV4,
    /// A name that no other run uses, for shared memory.
    pub name: String,
}

/// All that a transport needs to open one end.
#[derive(Clone, Debug)]
pub struct Seat<'a> {
    /// The run's plan, by which a transport may choose its best settings.
    pub plan: &'a Plan,
    /// Which party this end is.
    pub role: Role,
    /// From the sender to the receivers.
    pub forward: Route,
    /// From the receiver back to the sender. Only a ping-pong uses it.
    pub back: Route,
    /// The interface to use: `eth0` on a test host, `lo` without one, or a real host's address.
    pub interface: &'a str,
    /// That interface's address.
    pub address: Ipv4Addr,
    /// The multicast TTL to set. It is 0 on `lo`, so that nothing leaves the machine.
    pub ttl: u32,
    /// The fraction of arriving datagrams that the end must drop itself, for lack of a test host.
    pub own_loss: f64,
    /// How threads idle in this run.
    pub idle: Idle,
    /// Cores for the transport's own threads. Empty if this run does not pin.
    pub spare_cores: Vec<usize>,
}

impl Seat<'_> {
    /// Where this end sends, if it does.
    pub fn outbound(&self) -> Option<&Route> {
        match self.role {
            Role::Sender => Some(&self.forward),
            Role::Receiver(_) => self.replies(),
        }
    }

    /// Where this end receives, if it does.
    pub fn inbound(&self) -> Option<&Route> {
        match self.role {
            Role::Sender => self.replies(),
            Role::Receiver(_) => Some(&self.forward),
        }
    }

    fn replies(&self) -> Option<&Route> {
        (self.plan.workload == Workload::PingPong).then_some(&self.back)
    }
}

/// The work that reliability cost one end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepairCounts {
    /// Frames sent for the first time, or received.
    pub frames: u64,
    /// Frames sent again, or gaps that such frames filled.
    pub repairs: u64,
    /// NACKs received, or sent.
    pub nacks: u64,
}

impl Sub for RepairCounts {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            frames: self.frames - earlier.frames,
            repairs: self.repairs - earlier.repairs,
            nacks: self.nacks - earlier.nacks,
        }
    }
}
