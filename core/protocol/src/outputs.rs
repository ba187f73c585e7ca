//! Where the engine leaves its control packets, counts and notices for its owner.

use crate::wire::Packet;
use crate::{Counters, Notice};
use std::collections::VecDeque;
use std::net::SocketAddr;

/// Past this, control packets are dropped as the network might drop them; all are sent again.
const MAX_CONTROL_PACKETS: usize = 4096;
const MAX_NOTICES: usize = 256;

/// The way out for datagrams.
pub trait Wire {
    /// Sends `run` as datagrams of `frame_size` bytes each; the last may be shorter.
    ///
    /// Returns how many datagrams were taken. Fewer than all means "no room now", and the caller
    /// offers the rest again. A datagram that fails counts as taken: it is repaired like any loss.
    fn send(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> usize;
}

/// All that an endpoint's state machines produce, apart from frames and events.
#[derive(Debug, Default)]
pub struct Outputs {
    /// The endpoint's totals.
    pub counters: Counters,
    notices: VecDeque<Notice>,
    control_bytes: Vec<u8>,
    control: Vec<(SocketAddr, usize)>,
}

impl Outputs {
    /// Validates a datagram. A bad one is counted and dropped.
    #[inline]
    pub fn decode<'a>(&mut self, datagram: &'a [u8]) -> Option<Packet<'a>> {
        Packet::decode(datagram).inspect_err(|fault| fault.count(&mut self.counters)).ok()
    }

    /// Queues a control packet for [`Self::poll_control`].
    pub fn queue(&mut self, to: SocketAddr, packet: Packet<'_>) {
        if self.control.len() < MAX_CONTROL_PACKETS {
            let start = self.control_bytes.len();
            packet.encode(&mut self.control_bytes);
            self.control.push((to, self.control_bytes.len() - start));
        }
    }

    /// Whether control packets are waiting.
    #[inline]
    pub fn has_control(&self) -> bool {
        !self.control.is_empty()
    }

    /// Sends the waiting control packets and says how many there were.
    ///
    /// Call it after the state machines have transmitted: a heartbeat vouches for earlier frames.
    pub fn poll_control(&mut self, wire: &mut dyn Wire) -> usize {
        let count = self.control.len();
        let mut rest = self.control_bytes.as_slice();
        for (to, len) in self.control.drain(..) {
            let packet;
            (packet, rest) = rest.split_at(len);
            wire.send(to, packet, len);
        }
        self.control_bytes.clear();
        count
    }

    /// Keeps a notice. If nobody reads them, the oldest make room.
    pub fn notify(&mut self, notice: Notice) {
        if self.notices.len() == MAX_NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back(notice);
    }

    /// Takes the oldest notice.
    #[inline]
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }
}
