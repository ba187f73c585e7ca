//! Writing a recording.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use tickwire_log::{Access, Directory, Log, Retention, Volume, VolumeFile};
use tickwire_protocol::{Event, Message, Source};

use crate::entry::{Entry, Identity, Known, RECORDING, SourceId, Summary};
use crate::overlap::Overlap;
use crate::{Error, Result, StoreError};

const BLOCK_LEN: usize = 256 << 10;
/// A seek reads up to one segment.
const SEGMENT_LEN: u64 = 32 << 20;
/// Retention removes whole segments, so a segment is at most this fraction of what is kept.
const SEGMENTS_KEPT: u32 = 8;
/// How many of the sources that have gone are remembered, in case they come back.
const REMEMBERED: usize = 1024;
const SYNC_EVERY: Duration = Duration::from_millis(20);
const RETAIN_EVERY: Duration = Duration::from_secs(1);

/// Adds a subscriber's events to a recording.
///
/// Events gather in memory until they fill a block or [`flush`](Self::flush) is called. From then
/// on they can be played and they outlast this process, and a thread of the recorder's own soon
/// syncs them. A message that the recording has already is left out, and any that a source sent
/// between two runs of the recorder is recorded as lost.
#[derive(Debug)]
pub struct Recorder {
    volume: Arc<dyn Volume>,
    log: Log,
    retention: Retention,
    summary: Summary,
    live: HashMap<Source, SourceId>,
    overlaps: HashMap<SourceId, Overlap>,
    /// Saves the look-up while one source keeps sending.
    latest: Option<(Source, SourceId)>,
    block: Vec<u8>,
    /// The time of the block's last entry.
    block_time: u64,
    /// Times count on from here, so that they never go back, whatever the wall clock does.
    opened: (Instant, u64),
    syncer: Syncer,
    has_failed: bool,
    _sole_recorder: Box<dyn VolumeFile>,
}

impl Recorder {
    /// Begins a recording in `directory`, or goes on with the one that is there.
    pub fn open(directory: impl AsRef<Path>, retention: Retention) -> Result<Self> {
        Self::open_on(Arc::new(Directory(directory.as_ref().into())), retention)
    }

    /// Like [`open`](Self::open), on any volume.
    pub fn open_on(volume: Arc<dyn Volume>, retention: Retention) -> Result<Self> {
        let log = Log::open(Arc::clone(&volume), RECORDING)?;
        let failed = || StoreError::io("lock", volume.path());
        let lock = volume.open("recorder.lock", Access::Create).map_err(failed())?;
        if !lock.try_lock().map_err(failed())? {
            return Err(Error::InUse(volume.path().into()));
        }
        let (summary, last_time) = Summary::read(&volume)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let mut recorder = Self {
            volume: Arc::clone(&volume),
            log,
            retention,
            summary,
            live: HashMap::new(),
            overlaps: HashMap::new(),
            latest: None,
            block: Vec::with_capacity(2 * BLOCK_LEN),
            block_time: 0,
            opened: (Instant::now(), now.max(last_time)),
            syncer: Syncer::start(Log::open(volume, RECORDING)?, retention),
            has_failed: false,
            _sole_recorder: lock,
        };
        recorder.log.refresh()?;
        recorder.begin_block();
        Ok(recorder)
    }

    /// Adds an event, with the time of this call.
    #[inline]
    pub fn record(&mut self, event: &Event) -> Result<()> {
        let source = self.id_of(event.source());
        match *event {
            Event::Message(ref message) => {
                if self.reach(source, message.sequence) == message.sequence {
                    self.push_message(source, message);
                } else {
                    self.take_repeat(source, message)?;
                }
            }
            Event::Lost(ref loss) => _ = self.reach(source, loss.sequences.end),
            Event::SourceUp(_) => {}
            Event::SourceEnded(ref gone) => self.part(gone, &Entry::Ended(source)),
            Event::SourceVanished(ref gone) => self.part(gone, &Entry::Vanished(source)),
        }
        if self.block.len() >= BLOCK_LEN || self.has_failed { self.flush() } else { Ok(()) }
    }

    /// The messages that the recording will lack between its last of `source` and the first that
    /// comes now.
    pub fn gap_before(&self, source: &Source) -> Option<Range<u64>> {
        let (_, known) = self.continued_by(source)?;
        Some(known.next..source.first_sequence).filter(|gap| !gap.is_empty())
    }

    /// The recorded source that `source` goes on with. After its end, a failover group begins a
    /// new run, unless it is the same publisher or takes up the very next number.
    fn continued_by(&self, source: &Source) -> Option<(SourceId, &Known)> {
        self.summary.find(&Identity::of(source)).filter(|(_, known)| {
            !known.has_ended()
                || known.session == source.session
                || known.next == source.first_sequence
        })
    }

    /// Leaves out a message whose number is recorded, unless it shows that a new run has begun.
    #[cold]
    fn take_repeat(&mut self, id: SourceId, message: &Message) -> Result<()> {
        let (&Known { session, next, .. }, source) = (&self.summary.sources[&id], message.source);
        if session == source.session {
            return Ok(());
        }
        if !self.overlaps.contains_key(&id) {
            self.flush()?;
        }
        let open = || Overlap::open(&self.volume, id, message.sequence);
        let is_repeat = self.overlaps.entry(id).or_insert_with(open).is_repeat(message);
        if !is_repeat || message.sequence + 1 == next {
            self.overlaps.remove(&id);
        }
        if !is_repeat {
            let run = self.summary.next_id;
            self.enrol(run, source, source.first_sequence);
            self.reach(run, message.sequence);
            self.push_message(run, message);
        }
        Ok(())
    }

    #[inline]
    fn push_message(&mut self, source: SourceId, message: &Message) {
        let Message { payload, sequence, label, .. } = *message;
        self.push(&Entry::Message { source, sequence, label, payload });
    }

    /// Records all before `sequence` as lost that is not recorded. Returns the source's next.
    #[inline]
    fn reach(&mut self, source: SourceId, sequence: u64) -> u64 {
        let next = self.summary.sources[&source].next;
        if next < sequence {
            self.push(&Entry::Lost { source, start: next, end: sequence });
        }
        next.max(sequence)
    }

    fn part(&mut self, source: &Source, entry: &Entry) {
        self.push(entry);
        if let Some(id) = self.live.remove(source) {
            self.overlaps.remove(&id);
        }
        self.latest = None;
    }

    #[inline]
    fn id_of(&mut self, source: &Source) -> SourceId {
        if let Some((_, id)) = self.latest.as_ref().filter(|latest| latest.0 == *source) {
            return *id;
        }
        let id = self.live.get(source).copied().unwrap_or_else(|| self.admit(source));
        self.latest.insert((source.clone(), id)).1
    }

    #[cold]
    fn admit(&mut self, source: &Source) -> SourceId {
        let (id, next) = match self.continued_by(source) {
            Some((id, known)) => (id, known.next),
            None => (self.summary.next_id, source.first_sequence),
        };
        self.enrol(id, source, next);
        self.reach(id, source.first_sequence);
        id
    }

    fn enrol(&mut self, id: SourceId, source: &Source, next: u64) {
        if self.summary.sources.get(&id).is_none_or(Known::has_ended) {
            self.push(&Entry::Source(id, Known::new(source, next).into()));
        }
        self.live.insert(source.clone(), id);
        self.latest = None;
    }

    #[inline]
    fn push(&mut self, entry: &Entry) {
        let now = self.opened.1 + self.opened.0.elapsed().as_nanos() as u64;
        let delay = now - std::mem::replace(&mut self.block_time, now);
        postcard::to_io(&(delay, entry), &mut self.block).expect("memory takes any entry");
        self.summary.add(entry);
    }

    fn begin_block(&mut self) {
        self.block.clear();
        self.block_time = 0;
        if self.log.segment_len() == 0 {
            let live = HashSet::<_>::from_iter(self.live.values());
            let gone = self.summary.sources.keys().rev().filter(|id| !live.contains(id));
            for id in Vec::from_iter(gone.skip(REMEMBERED).copied()) {
                self.summary.sources.remove(&id);
            }
            self.push(&Entry::Summary(self.summary.clone().into()));
        }
    }

    /// Writes what has gathered. Call it whenever the subscriber has nothing more for now.
    ///
    /// After an error, such as a full disk, the recorder takes no more. Open it again to go on.
    pub fn flush(&mut self) -> Result<()> {
        if self.has_failed {
            return Err(Error::Stopped);
        }
        self.write_block().inspect_err(|_| self.has_failed = true)
    }

    fn write_block(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            self.log.append(&self.block)?;
        }
        let Retention { size, age } = self.retention;
        let is_old = age.is_some_and(|age| self.log.segment_age() > age / SEGMENTS_KEPT);
        let share = size.map_or(u64::MAX, |size| size / u64::from(SEGMENTS_KEPT));
        self.log.roll_at(if is_old {
            1
        } else {
            share.clamp(BLOCK_LEN as u64 / 4, SEGMENT_LEN)
        })?;
        self.begin_block();
        self.syncer.request(self.log.end())
    }

    /// Flushes, and returns once all that was recorded would outlast a power cut.
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        Ok(self.log.sync()?)
    }

    /// Syncs and ends. Dropping the recorder does the same, and discards any error.
    pub fn close(mut self) -> Result<()> {
        self.sync()?;
        self.syncer.stop()
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.flush();
        let _ = self.log.sync();
        let _ = self.syncer.stop();
    }
}

/// The thread that waits for the disk, so that the recorder need not.
#[derive(Debug)]
struct Syncer {
    end: Arc<AtomicU64>,
    /// Dropping the sender stops the thread.
    running: Option<(mpsc::Sender<()>, JoinHandle<Result<()>>)>,
}

impl Syncer {
    fn start(mut log: Log, retention: Retention) -> Self {
        let (end, (stop, stopped)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
        let wanted = Arc::clone(&end);
        let thread = std::thread::spawn(move || {
            let mut retained = (Instant::now(), 0);
            loop {
                let is_last = stopped.recv_timeout(SYNC_EVERY) != Err(RecvTimeoutError::Timeout);
                log.sync_to(wanted.load(Relaxed))?;
                let grown = wanted.load(Relaxed) - retained.1;
                let is_large =
                    retention.size.is_some_and(|size| grown > size / u64::from(SEGMENTS_KEPT));
                if is_last || is_large || retained.0.elapsed() >= RETAIN_EVERY {
                    retained = (Instant::now(), retained.1 + grown);
                    log.refresh().and_then(|()| log.retain(retention))?;
                }
                if is_last {
                    return Ok(());
                }
            }
        });
        Self { end, running: Some((stop, thread)) }
    }

    fn request(&mut self, end: u64) -> Result<()> {
        self.end.store(end, Relaxed);
        let has_failed = self.running.as_ref().is_some_and(|(_, thread)| thread.is_finished());
        if has_failed { self.stop() } else { Ok(()) }
    }

    fn stop(&mut self) -> Result<()> {
        let Some((stop, thread)) = self.running.take() else { return Ok(()) };
        drop(stop);
        thread.join().expect("syncing does not panic")
    }
}
