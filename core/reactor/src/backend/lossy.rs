//! Seeded loss on the way in, around any back end, for tests and benchmarks.

use super::{Port, SendReport};
use socket2::Socket;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use tickwire_protocol::Wire;

/// Each port has its own seed, or receivers would all lose the same frames.
static NEXT_SEED: AtomicU64 = AtomicU64::new(1);

#[derive(Debug)]
struct Lossy {
    port: Box<dyn Port>,
    loss: f64,
    random: fastrand::Rng,
}

/// Makes `port` drop the fraction `loss` of what arrives.
pub(super) fn wrap(port: Box<dyn Port>, loss: f64) -> Box<dyn Port> {
    if loss == 0.0 {
        return port;
    }
    let random = fastrand::Rng::with_seed(NEXT_SEED.fetch_add(1, Ordering::Relaxed)).fork();
    Box::new(Lossy { port, loss, random })
}

impl Wire for Lossy {
    fn send(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        self.port.send(to, run, frame_size)
    }
}

impl Port for Lossy {
    fn receive(&mut self, sink: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        self.port.receive(&mut |from, datagram| {
            if self.random.f64() >= self.loss {
                sink(from, datagram);
            }
        })
    }

    fn flush(&mut self) -> bool {
        self.port.flush()
    }

    fn prefer(&mut self, peer: Option<SocketAddr>) {
        self.port.prefer(peer);
    }

    fn take_report(&mut self) -> SendReport {
        self.port.take_report()
    }

    fn socket(&self) -> &Socket {
        self.port.socket()
    }
}
