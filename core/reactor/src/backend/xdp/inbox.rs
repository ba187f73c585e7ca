//! Where a port's datagrams wait for its turn.
//!
//! They are copied here, so that a port that is not being read holds none of the device's chunks.

use std::net::{IpAddr, SocketAddr};

#[derive(Debug)]
pub(super) struct Inbox {
    /// The only senders to hear; empty for any. The kernel's own filter is bypassed.
    sources: Vec<IpAddr>,
    bytes: Vec<u8>,
    datagrams: Vec<(SocketAddr, usize)>,
}

impl Inbox {
    /// An inbox that holds `capacity` bytes of full frames. It never grows.
    pub fn new(capacity: usize, sources: Vec<IpAddr>) -> Self {
        let (bytes, datagrams) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity / 512));
        Self { sources, bytes, datagrams }
    }

    /// False if the datagram is wanted but there is no room for it.
    #[inline]
    pub fn offer(&mut self, from: SocketAddr, datagram: &[u8]) -> bool {
        if !self.sources.is_empty() && !self.sources.contains(&from.ip()) {
            return true;
        }
        let has_room = self.datagrams.len() < self.datagrams.capacity()
            && self.bytes.len() + datagram.len() <= self.bytes.capacity();
        if has_room {
            self.bytes.extend_from_slice(datagram);
            self.datagrams.push((from, datagram.len()));
        }
        has_room
    }

    /// Passes every datagram to `sink`, and says how many there were.
    #[inline]
    pub fn drain(&mut self, sink: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        let (count, mut start) = (self.datagrams.len(), 0);
        for &(from, len) in &self.datagrams {
            sink(from, &self.bytes[start..][..len]);
            start += len;
        }
        self.datagrams.clear();
        self.bytes.clear();
        count
    }
}
