//! What single operations cost one thread: with and without streaming, and at two depths.

use std::fmt::{self, Display, Formatter};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use tickwire::streamq::{Descriptor, Id, Queue, QueueManager, Select, Session};

use super::{BATCH, Versus};
use crate::Spread;

/// How many operations are timed together, and how many times.
const STRETCH: usize = 1024;
const STRETCHES: usize = 101;

/// Nanoseconds a message. "Ours" streams, and "theirs" does not.
#[derive(Debug, Serialize)]
pub(super) struct PutCosts {
    streamed_put_ns_against_plain: Versus,
    streamed_batch_ns_against_plain: Versus,
}

/// Nanoseconds an operation, each committed by itself, while the queue stays at its depth.
#[derive(Debug, Serialize)]
pub(super) struct DepthCosts {
    depth: u32,
    put_ns: f64,
    get_ns: f64,
    /// A reply that has just come, behind all of the others.
    newest_reply_ns: f64,
    /// Any of the replies, which in a deep queue has left the processor's caches.
    random_reply_ns: f64,
}

fn nanos_each(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_nanos() as f64 / STRETCH as f64)
}

fn get(session: &mut Session, queue: Queue, select: Select, count: usize) -> Result<()> {
    let mut unit = session.begin();
    let first_byte = |got: tickwire::streamq::MessageRef| _ = std::hint::black_box(got.body()[0]);
    ensure!(
        unit.get_batch(queue, select, count, Duration::ZERO, first_byte)? == count,
        "a message is missing"
    );
    Ok(unit.commit()?)
}

pub(super) fn of_streaming(manager: &QueueManager, size: usize) -> Result<PutCosts> {
    let mut session = manager.session()?;
    let streamed = [session.open("STREAMED")?, session.open("COPY")?];
    let plain = [session.open("PLAIN")?];
    let bodies = vec![vec![0; size]; BATCH];
    let mut versus = |batch: usize| {
        let mut cost = |filled: &[Queue]| {
            let put = |_| Ok(session.put_batch(filled[0], &bodies[..batch])?);
            let cost = nanos_each(|| (0..STRETCH / batch).try_for_each(put))?;
            filled
                .iter()
                .try_for_each(|&queue| get(&mut session, queue, Select::Any, STRETCH))
                .map(|()| cost)
        };
        let pairs = (0..STRETCHES).map(|_| Ok([cost(&streamed)?, cost(&plain)?]));
        pairs.collect::<Result<Vec<_>>>().map(|pairs| Versus::of(&pairs))
    };
    Ok(PutCosts {
        streamed_put_ns_against_plain: versus(1)?,
        streamed_batch_ns_against_plain: versus(BATCH)?,
    })
}

fn id(number: u32) -> Id {
    let mut bytes = [0; 24];
    bytes[..4].copy_from_slice(&number.to_le_bytes());
    Id(bytes)
}

/// A queue of replies, each with a number as its correlation id.
struct Replies {
    session: Session,
    queue: Queue,
    body: Vec<u8>,
}

impl Replies {
    fn put(&mut self, numbers: impl IntoIterator<Item = u32>) -> Result<()> {
        numbers.into_iter().try_for_each(|number| {
            let descriptor =
                Descriptor { correlation_id: Some(id(number)), ..Descriptor::default() };
            Ok(self.session.put_with(self.queue, &descriptor, &self.body).map(drop)?)
        })
    }

    /// Times the gets, and then puts the replies back.
    fn find(&mut self, numbers: &[u32]) -> Result<f64> {
        let find =
            |&number| get(&mut self.session, self.queue, Select::CorrelationId(id(number)), 1);
        let cost = nanos_each(|| numbers.iter().try_for_each(find))?;
        self.put(numbers.iter().copied()).map(|()| cost)
    }
}

pub(super) fn at_depth(manager: &QueueManager, depth: u32, size: usize) -> Result<DepthCosts> {
    let mut session = manager.session()?;
    let mut replies = Replies { queue: session.open("DEEP")?, session, body: vec![0; size] };
    let (mut oldest, mut next) = (0, depth);
    replies.put(oldest..next)?;
    let mut costs = [const { Vec::new() }; 4];
    for _ in 0..STRETCHES {
        let newest = Vec::from_iter(next..next + STRETCH as u32);
        costs[0].push(nanos_each(|| replies.put(newest.iter().copied()))?);
        costs[2].push(replies.find(&newest)?);
        let get_one = |_| get(&mut replies.session, replies.queue, Select::Any, 1);
        costs[1].push(nanos_each(|| (0..STRETCH).try_for_each(get_one))?);
        (oldest, next) = (oldest + STRETCH as u32, next + STRETCH as u32);
    }
    let mut numbers = Vec::from_iter(oldest..next);
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    for chosen in numbers.chunks_exact(STRETCH).cycle().take(STRETCHES) {
        costs[3].push(replies.find(chosen)?);
    }
    manager.mqsc("CLEAR QLOCAL(DEEP)")?.check()?;
    let [put_ns, get_ns, newest_reply_ns, random_reply_ns] =
        costs.map(|costs| Spread::of(costs).median);
    Ok(DepthCosts { depth, put_ns, get_ns, newest_reply_ns, random_reply_ns })
}

impl Display for PutCosts {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = ["with a MUSTDUP copy", "without"];
        writeln!(f, "a single put")?;
        self.streamed_put_ns_against_plain.write(f, names, 1.0, "ns")?;
        writeln!(f, "each message of a batch of {BATCH}")?;
        self.streamed_batch_ns_against_plain.write(f, names, 1.0, "ns")
    }
}

pub(super) fn write_depths(f: &mut Formatter<'_>, rows: &[DepthCosts]) -> fmt::Result {
    writeln!(f, "messages with correlation ids, in ns")?;
    writeln!(
        f,
        "  {:>8}{:>8}{:>8}{:>20}{:>22}",
        "depth", "put", "get", "newest reply by id", "a random reply by id"
    )?;
    rows.iter().try_for_each(|DepthCosts { depth, put_ns, get_ns, newest_reply_ns, random_reply_ns }| {
        writeln!(f, "  {depth:>8}{put_ns:>8.0}{get_ns:>8.0}{newest_reply_ns:>20.0}{random_reply_ns:>22.0}")
    })
}
