//! The other process, which gets what this one puts.

use std::hint::black_box;
use std::io::Read;
use std::ops::Add;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tickwire::streamq::{Queue, QueueManager, Reason, Select, Session};

use super::{BATCH, on_core};
use crate::{Latency, LatencyKind};

const NOW: Duration = Duration::ZERO;
/// How long one side waits for the other before the run fails.
const PATIENCE: Duration = Duration::from_secs(15);
/// An empty message ends a run.
const END: &[u8] = &[];

/// What went through in one run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flow {
    pub(super) sent: u64,
    /// Messages that came out of both queues, in order.
    pub(super) received: u64,
    pub(super) time: Duration,
}

impl Flow {
    pub(super) fn rate(self) -> f64 {
        self.received as f64 / self.time.as_secs_f64()
    }
}

impl Add for Flow {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            sent: self.sent + other.sent,
            received: self.received + other.received,
            time: self.time + other.time,
        }
    }
}

/// This process's handle on the other one.
pub(super) struct Peer {
    child: Child,
    session: Session,
    size: usize,
}

impl Peer {
    /// Runs this program again with the same arguments, and `--peer`.
    pub(super) fn start(manager: &QueueManager, size: usize) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(std::env::args_os().skip(1)).arg("--peer").arg(manager.directory());
        // In a group of its own it outlives Ctrl-C, and can clean up.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0);
        let session = manager.session()?;
        manager.mqsc(super::DEFINITIONS)?.check()?;
        Ok(Self {
            child: command.spawn().context("cannot start the second process")?,
            session,
            size,
        })
    }

    /// Gives an order, and waits until the other process is at it.
    fn order(&mut self, order: &str) -> Result<()> {
        let orders = self.session.open("ORDERS")?;
        self.session.put(orders, order.as_bytes())?;
        self.count().map(drop)
    }

    fn count(&mut self) -> Result<u64> {
        let counts = self.session.open("COUNTS")?;
        let answer =
            self.session.take(counts, PATIENCE)?.context("the second process does not answer")?;
        Ok(number(&answer.body))
    }

    pub(super) fn stream(&mut self, duration: Duration) -> Result<Flow> {
        self.order("drain")?;
        let streamed = self.session.open("STREAMED")?;
        let mut batch = vec![vec![0; self.size]; BATCH];
        let (start, mut sent) = (Instant::now(), 0u64);
        while start.elapsed() < duration {
            for _ in 0..16 {
                for body in &mut batch {
                    body[..8].copy_from_slice(&sent.to_le_bytes());
                    sent += 1;
                }
                put_when_there_is_room(&mut self.session, streamed, &batch)?;
            }
        }
        put_when_there_is_room(&mut self.session, streamed, &[END])?;
        Ok(Flow { sent, received: self.count()?, time: start.elapsed() })
    }

    pub(super) fn ping_pong(&mut self, duration: Duration) -> Result<Latency> {
        self.order("echo")?;
        let (ping, pong) = (self.session.open("PING")?, self.session.open("PONG")?);
        let (body, mut latency) = (vec![0; self.size], Latency::new(LatencyKind::RoundTrip));
        let (start, mut echo) = (Instant::now(), Vec::new());
        while start.elapsed() < duration {
            let departure = Instant::now();
            self.session.put(ping, &body)?;
            let (mut unit, mut turns) = (self.session.begin(), 0u32);
            while unit
                .get_batch(pong, Select::Any, 1, NOW, |got| got.body().clone_into(&mut echo))?
                == 0
            {
                turns = turns.wrapping_add(1);
                ensure!(turns % 4096 != 0 || departure.elapsed() < PATIENCE, "no echo came");
            }
            latency.record(departure.elapsed());
            ensure!(echo == body, "the echo differs");
            unit.commit()?;
        }
        self.session.put(ping, END)?;
        self.count().map(|_| latency)
    }
}

impl Drop for Peer {
    /// Waiting closes its input, on which it removes the queue manager and exits.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

fn number(body: &[u8]) -> u64 {
    body.first_chunk().map_or(u64::MAX, |bytes| u64::from_le_bytes(*bytes))
}

#[inline]
fn put_when_there_is_room(
    session: &mut Session,
    queue: Queue,
    bodies: &[impl AsRef<[u8]>],
) -> Result<()> {
    let mut since = None;
    loop {
        match session.put_batch(queue, bodies) {
            Err(why)
                if why.reason() == Reason::Full
                    && since.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {}
            put => return Ok(put?),
        }
    }
}

/// The second process's whole life.
pub(crate) fn serve(directory: &Path) -> Result<()> {
    let manager = QueueManager::open(directory)?;
    let mut session = manager.session()?;
    let worker = std::thread::spawn(move || on_core(1, || obey(&mut session)));
    // The input ends when the first process does, however it does.
    let _ = std::io::stdin().read(&mut [0]);
    let failed = worker.is_finished().then(|| worker.join().ok()).flatten();
    // `delete` would refuse, since the worker is still using it.
    for tree in [manager.shared_memory(), manager.directory()] {
        let _ = std::fs::remove_dir_all(tree);
    }
    failed.unwrap_or(Ok(()))
}

fn obey(session: &mut Session) -> Result<()> {
    let (orders, counts) = (session.open("ORDERS")?, session.open("COUNTS")?);
    while let Some(order) = session.take(orders, Duration::MAX)? {
        session.put(counts, END)?;
        let count = if order.body == b"drain" { drain(session)? } else { echo(session)? };
        session.put(counts, &count.to_le_bytes())?;
    }
    Ok(())
}

/// Copies each message out, as a pop from crossbeam's queue does.
fn drain(session: &mut Session) -> Result<u64> {
    let mut sides =
        [session.open("STREAMED")?, session.open("COPY")?].map(|queue| (queue, 0, false));
    let mut copy = Vec::new();
    while sides.iter().any(|(_, _, ended)| !ended) {
        for (queue, in_order, ended) in &mut sides {
            let mut unit = session.begin();
            unit.get_batch(*queue, Select::Any, BATCH, NOW, |got| {
                got.body().clone_into(&mut copy);
                *ended |= copy.is_empty();
                *in_order += u64::from(number(black_box(&copy)) == *in_order);
            })?;
            unit.commit()?;
        }
    }
    Ok(sides[0].1.min(sides[1].1))
}

fn echo(session: &mut Session) -> Result<u64> {
    let (ping, pong) = (session.open("PING")?, session.open("PONG")?);
    let (mut body, mut echoed) = (Vec::new(), 0);
    loop {
        let mut unit = session.begin();
        while unit.get_batch(ping, Select::Any, 1, NOW, |got| got.body().clone_into(&mut body))?
            == 0
        {}
        if body.is_empty() {
            return Ok(unit.commit().map(|()| echoed)?);
        }
        unit.put(pong, &body)?;
        unit.commit()?;
        echoed += 1;
    }
}
