//! The rival: each message pushed through two `ArrayQueue`s, between two threads.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crossbeam_queue::ArrayQueue;

use super::on_core;
use super::peer::Flow;

pub(super) const SIZES: [usize; 4] = [32, 120, 256, 1024];
/// The same as a queue's default `MAXDEPTH`.
const CAPACITY: usize = 5000;

pub(super) fn stream(size: usize, duration: Duration) -> Result<Flow> {
    Ok(match size {
        32 => stream_of::<32>(duration),
        120 => stream_of::<120>(duration),
        256 => stream_of::<256>(duration),
        1024 => stream_of::<1024>(duration),
        _ => bail!("crossbeam's queues are not built for {size} bytes"),
    })
}

fn stream_of<const SIZE: usize>(duration: Duration) -> Flow {
    let queues = [(); 2].map(|()| ArrayQueue::<[u8; SIZE]>::new(CAPACITY));
    let (ended, start) = (AtomicBool::new(false), Instant::now());
    let (sent, received) = std::thread::scope(|scope| {
        let popper = scope.spawn(|| on_core(1, || pop_all(&queues, &ended)));
        let sent = on_core(0, || push_until(&queues, start + duration));
        ended.store(true, Release);
        (sent, popper.join().expect("popping does not panic"))
    });
    Flow { sent, received, time: start.elapsed() }
}

fn push_until<const SIZE: usize>(queues: &[ArrayQueue<[u8; SIZE]>; 2], finish: Instant) -> u64 {
    let (mut message, mut sent) = ([0; SIZE], 0u64);
    while sent % 1024 != 1023 || Instant::now() < finish {
        message[..8].copy_from_slice(&sent.to_le_bytes());
        for queue in queues {
            while queue.push(message).is_err() {}
        }
        sent += 1;
    }
    sent
}

fn pop_all<const SIZE: usize>(queues: &[ArrayQueue<[u8; SIZE]>; 2], ended: &AtomicBool) -> u64 {
    let mut in_order = [0u64; 2];
    loop {
        let was_last_turn = ended.load(Acquire) && queues.iter().all(ArrayQueue::is_empty);
        for (queue, in_order) in queues.iter().zip(&mut in_order) {
            for message in std::iter::from_fn(|| queue.pop()).take(super::BATCH) {
                *in_order += u64::from(black_box(&message)[..8] == in_order.to_le_bytes());
            }
        }
        if was_last_turn {
            return in_order[0].min(in_order[1]);
        }
    }
}
