//! `tickwire bench storage`: persistent puts and the recorder beside plain writes to the same disk.

use std::fmt::{self, Display, Formatter};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use tickwire::record::{Playback, Recorder, Retention, Start};
use tickwire::streamq::QueueManager;
use tickwire::{Event, Publisher, Subscriber};

use crate::queue::Versus;
use crate::{Plan, Spread};

/// The messages in each persistent put.
const BATCHES: [usize; 3] = [1, 64, 1024];
const ROUNDS: u32 = 5;
const SEEKS: usize = 21;
/// Bounds what a fast disk makes the queue hold in memory.
const MOST_PER_ROUND: usize = 256 << 20;

#[derive(Debug, clap::Args)]
pub(crate) struct StorageArgs {
    /// A directory on the disk to measure. What is written there is removed again
    #[arg(long, value_name = "DIR", default_value = ".")]
    directory: PathBuf,
    /// Seek in a recording of a tenth of this size, and then of this size
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    #[arg(value_parser = |text: &str| parse_size::parse_size(text))]
    recording: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct StorageReport {
    size: usize,
    persistent_puts: Vec<Puts>,
    sequential_bytes_per_sec: f64,
    recordings: Vec<Recording>,
}

#[derive(Debug, Serialize)]
struct Puts {
    batch: usize,
    msgs_per_sec_against_plain_writes: Versus,
}

#[derive(Debug, Serialize)]
struct Recording {
    payload_bytes: u64,
    msgs_per_sec: f64,
    reopen_ns: f64,
    seek_sequence_ns: f64,
    seek_time_ns: f64,
    peak_memory_kib: u64,
}

impl StorageArgs {
    pub(crate) fn measure(&self, plan: &Plan) -> Result<StorageReport> {
        let scratch =
            tempfile::Builder::new().prefix("tickwire-bench-").tempdir_in(&self.directory)?;
        let (body, scratch) = (vec![0x5a; plan.size], scratch.path());
        // The recordings come first, so that the peak of memory is theirs.
        let recordings = recordings(&scratch.join("tape"), &body, self.recording)?;
        let megabytes = (self.recording >> 20).clamp(1, 512);
        let sequential_bytes_per_sec = sequential_rate(scratch, megabytes)?;
        let duration = plan.duration / ROUNDS / BATCHES.len() as u32;
        let persistent_puts = BATCHES.iter().map(|&batch| {
            let bodies = vec![&body[..]; batch];
            let pairs = (0..ROUNDS).map(|_| put_beside_writes(scratch, &bodies, duration));
            let rates = Versus::of(&pairs.collect::<Result<Vec<_>>>()?);
            Ok(Puts { batch, msgs_per_sec_against_plain_writes: rates })
        });
        let persistent_puts = persistent_puts.collect::<Result<_>>()?;
        Ok(StorageReport { size: plan.size, persistent_puts, sequential_bytes_per_sec, recordings })
    }
}

fn sequential_rate(scratch: &Path, megabytes: u64) -> Result<f64> {
    let (mut file, block) = (tempfile::tempfile_in(scratch)?, vec![0x5a; 1 << 20]);
    let started = Instant::now();
    (0..megabytes).try_for_each(|_| file.write_all(&block))?;
    file.sync_data()?;
    Ok((megabytes << 20) as f64 / started.elapsed().as_secs_f64())
}

/// Messages a second of persistent puts, and of as many plain writes and syncs of their bodies.
fn put_beside_writes(scratch: &Path, bodies: &[&[u8]], duration: Duration) -> Result<[f64; 2]> {
    let (manager, plain) = (QueueManager::open_or_create(scratch.join("qmgr"))?, bodies.concat());
    let put = || {
        let definition = "DEFINE QLOCAL(KEPT) DEFPSIST(YES) MAXDEPTH(999999999) MAXMSGL(104857600)";
        manager.mqsc(definition)?.check()?;
        let mut session = manager.session()?;
        let queue = session.open("KEPT")?;
        session.put(queue, b"makes the journal")?;
        let (started, mut syncs) = (Instant::now(), 0);
        while syncs == 0 || started.elapsed() < duration && syncs * plain.len() < MOST_PER_ROUND {
            session.put_batch(queue, bodies)?;
            syncs += 1;
        }
        anyhow::Ok((syncs, started.elapsed()))
    };
    let measured = put();
    manager.delete()?;
    let ((syncs, ours), mut file) = (measured?, tempfile::tempfile_in(scratch)?);
    file.sync_all()?;
    let started = Instant::now();
    (0..syncs).try_for_each(|_| file.write_all(&plain).and_then(|()| file.sync_data()))?;
    Ok([ours, started.elapsed()].map(|time| (syncs * bodies.len()) as f64 / time.as_secs_f64()))
}

fn recordings(tape: &Path, body: &[u8], bytes: u64) -> Result<Vec<Recording>> {
    let (mut measured, mut recorded, began) = (Vec::new(), 0, SystemTime::now());
    let mut random = fastrand::Rng::with_seed(0);
    for payload_bytes in [bytes / 10, bytes] {
        let end = (payload_bytes / body.len() as u64).max(recorded + 1);
        let msgs_per_sec = record(tape, body, recorded..end)?;
        let lasted = began.elapsed()?;
        recorded = end;
        let seek = |start| Ok(Playback::open(tape, "#", start)?.next_event().map(drop)?);
        measured.push(Recording {
            payload_bytes,
            msgs_per_sec,
            reopen_ns: median_time(|| Ok(Recorder::open(tape, Retention::default())?.close()?))?,
            seek_sequence_ns: median_time(|| seek(Start::Sequence(random.u64(..end))))?,
            seek_time_ns: median_time(|| seek(Start::Time(began + lasted.mul_f64(random.f64()))))?,
            peak_memory_kib: peak_memory_kib()?,
        });
    }
    fs::remove_dir_all(tape)?;
    Ok(measured)
}

/// Messages a second from a publisher that runs flat out, until all of them are synced.
fn record(tape: &Path, body: &[u8], sequences: std::ops::Range<u64>) -> Result<f64> {
    let channel = format!("shm://bench-{:x}?first-sequence={}", fastrand::u64(..), sequences.start);
    let mut recorder = Recorder::open(tape, Retention::default())?;
    let (subscriber, mut publisher) =
        (Subscriber::open(&channel, "#")?, Publisher::open(&channel, "ticks")?);
    let (count, started) = (sequences.end - sequences.start, Instant::now());
    std::thread::scope(|scope| {
        scope.spawn(move || sequences.into_iter().try_for_each(|_| publisher.send(body).map(drop)));
        // After a failure, dropping it frees the publisher.
        let (mut subscriber, mut received) = (subscriber, 0);
        loop {
            let event = subscriber.recv()?;
            recorder.record(&event)?;
            match event {
                Event::Message(_) => received += 1,
                Event::SourceUp(_) => {}
                Event::SourceEnded(_) => break,
                other => bail!("the recorder met {other:?}"),
            }
        }
        ensure!(received == count, "the recorder got {received} of {count} messages");
        Ok(recorder.close()?)
    })?;
    Ok(count as f64 / started.elapsed().as_secs_f64())
}

fn median_time(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let time = |_| {
        let started = Instant::now();
        work().map(|()| started.elapsed().as_nanos() as f64)
    };
    Ok(Spread::of((0..SEEKS).map(time).collect::<Result<_>>()?).median)
}

fn peak_memory_kib() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mut words = status.split_whitespace().skip_while(|&word| word != "VmHWM:");
    Ok(words.nth(1).context("the kernel does not tell the peak of memory")?.parse()?)
}

impl Display for StorageReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for Puts { batch, msgs_per_sec_against_plain_writes: rates } in &self.persistent_puts {
            writeln!(f, "{batch} of {} bytes for each sync", self.size)?;
            rates.write(f, ["persistent puts", "plain writes"], 1e3, "k msg/s")?;
        }
        writeln!(f, "plain sequential writes: {:.0} MB/s", self.sequential_bytes_per_sec / 1e6)?;
        for it in &self.recordings {
            let megabytes = it.msgs_per_sec * self.size as f64 / 1e6;
            writeln!(f, "a recording of {} MiB of messages", it.payload_bytes >> 20)?;
            writeln!(f, "  recorded at {:.2} M msg/s, {megabytes:.0} MB/s", it.msgs_per_sec / 1e6)?;
            let [reopen, sequence, time] =
                [it.reopen_ns, it.seek_sequence_ns, it.seek_time_ns].map(|ns| ns / 1e6);
            writeln!(f, "  opened for recording in {reopen:.1} ms")?;
            writeln!(
                f,
                "  opened at a sequence number in {sequence:.1} ms, at a time in {time:.1} ms"
            )?;
            writeln!(f, "  peak memory {:.1} MiB", it.peak_memory_kib as f64 / 1024.0)?;
        }
        Ok(())
    }
}
