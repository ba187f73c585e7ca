//! Appending, syncing and retention.
//!
//! Writers share no memory. Whoever takes the append lock first reads on to the true end, so
//! opening, following another writer and recovering from a crash are one piece of code.

use std::sync::Arc;
use std::time::Duration;

use crate::segment::{self, FRAME, Found, HEADER, Mark, SYNCED, Segment};
use crate::{Access, Content, Error, MAX_RECORD, Result, Volume, VolumeFile};

const APPEND_LOCK: &str = "append.lock";

/// How much of a log to keep. Whole segments go, oldest first, and the last one stays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// The most bytes.
    pub size: Option<u64>,
    /// How long a record is kept at least, unless `size` needs its room.
    pub age: Option<Duration>,
}

/// One writer's handle on a log.
#[derive(Debug)]
pub struct Log {
    volume: Arc<dyn Volume>,
    content: Content,
    append_lock: Arc<dyn VolumeFile>,
    /// Its lock is held during a sync, while others go on appending.
    mark: Arc<dyn VolumeFile>,
    segment: Segment,
    end: u64,
    /// An end that another handle has reached, so that the records before it need not be read.
    vouched: u64,
    scratch: Vec<u8>,
}

struct Locked(Arc<dyn VolumeFile>);

impl Locked {
    fn new(file: &Arc<dyn VolumeFile>, volume: &dyn Volume) -> Result<Self> {
        file.lock().map_err(Error::io("lock", volume.path())).map(|()| Self(Arc::clone(file)))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        self.0.unlock();
    }
}

impl Log {
    /// Opens a log, making it if there is none, and cuts off a torn tail. It reads only what was
    /// not known to be synced, so its size does not matter.
    pub fn open(volume: Arc<dyn Volume>, content: Content) -> Result<Self> {
        volume.create().map_err(Error::io("create", volume.path()))?;
        let open = |name| -> Result<Arc<dyn VolumeFile>> {
            let file = volume.open(name, Access::Create);
            Ok(file.map_err(Error::io("open", volume.path().join(name)))?.into())
        };
        let (append_lock, mark) = (open(APPEND_LOCK)?, open(SYNCED)?);
        let _locked = Locked::new(&append_lock, &*volume)?;
        let segment = Self::last_segment(&*volume, content)?;
        let (end, scratch) = (segment.base + HEADER, Vec::new());
        let mut log =
            Self { volume, content, append_lock, mark, segment, end, vouched: 0, scratch };
        log.catch_up().map(|()| log)
    }

    fn last_segment(volume: &dyn Volume, content: Content) -> Result<Segment> {
        let base = match segment::list(volume)?.last() {
            Some(&base) => base,
            None => Segment::create(volume, content, 0).map(|()| 0)?,
        };
        // Its maker may have died before it synced the name.
        volume.sync().map_err(Error::io("sync", volume.path()))?;
        Segment::open(volume, content, base, Access::Write)
    }

    fn synced(&self) -> Result<u64> {
        Mark::read(&*self.mark).map_err(Error::io("read", self.volume.path()))
    }

    /// Takes the append lock, and finds the end.
    fn lock(&mut self) -> Result<Locked> {
        let locked = Locked::new(&self.append_lock, &*self.volume)?;
        self.catch_up().map(|()| locked)
    }

    fn catch_up(&mut self) -> Result<()> {
        let synced = self.synced()?;
        let sound = synced.max(self.vouched);
        loop {
            let limit = self.segment.limit()?;
            if sound > limit {
                if self.move_to_later_segment()? {
                    continue;
                }
                return Err(self.segment.damaged(limit, "what was synced after it is missing"));
            }
            self.end = self.end.max(sound);
            if self.end == limit {
                return Ok(());
            }
            match self.segment.read(self.end, &mut self.scratch)? {
                Found::Record => self.end += FRAME + self.scratch.len() as u64,
                Found::End => self.leave_segment(synced)?,
                Found::Nothing => {
                    self.segment.cut(self.end)?;
                    // Otherwise a power cut could bring the old bytes back among new ones.
                    return self.segment.sync(synced..self.end);
                }
            }
        }
    }

    fn move_to_later_segment(&mut self) -> Result<bool> {
        let last = Self::last_segment(&*self.volume, self.content)?;
        let is_later = last.base > self.segment.base;
        if is_later {
            (self.end, self.segment) = (last.base + HEADER, last);
        }
        Ok(is_later)
    }

    /// Goes on from an end frame. A segment is wholly on the disk before it has a successor.
    fn leave_segment(&mut self, synced: u64) -> Result<()> {
        if !self.move_to_later_segment()? {
            self.segment.sync(synced..self.end + FRAME)?;
            Segment::create(&*self.volume, self.content, self.end + FRAME)?;
            self.move_to_later_segment()?;
        }
        Ok(())
    }

    /// Adds a record and returns its position. It outlasts this process at once, and a power cut
    /// after [`sync`](Self::sync). After an error the record is not in the log.
    pub fn append(&mut self, record: &[u8]) -> Result<u64> {
        self.append_after(record, |_| Ok(()))
    }

    /// Like [`append`](Self::append), but first tells `announce` the position, while no other
    /// writer can take it. An error from that calls the append off.
    pub fn append_after<E: From<Error>>(
        &mut self,
        record: &[u8],
        announce: impl FnOnce(u64) -> Result<(), E>,
    ) -> Result<u64, E> {
        if record.len() > MAX_RECORD {
            return Err(Error::TooLong(record.len()).into());
        }
        let _locked = self.lock()?;
        let position = self.end;
        announce(position)?;
        self.segment.write(position, Some(record))?;
        self.end += FRAME + record.len() as u64;
        Ok(position)
    }

    /// Makes all that this handle has appended or seen outlast a power cut. One flush serves every
    /// writer that appended before it began.
    pub fn sync(&mut self) -> Result<()> {
        self.sync_to(self.end)
    }

    /// Syncs on behalf of another handle, whose [`end`](Self::end) this is.
    pub fn sync_to(&mut self, end: u64) -> Result<()> {
        self.vouched = end;
        let _syncing = Locked::new(&self.mark, &*self.volume)?;
        let synced = self.synced()?;
        if synced >= end {
            return Ok(());
        }
        self.refresh()?;
        self.segment.sync(synced..self.end)?;
        // The records are safe by now, and a mark that lags is still true.
        let _ = Mark::write(&*self.mark, self.end);
        Ok(())
    }

    /// Sees what other writers have appended.
    pub fn refresh(&mut self) -> Result<()> {
        self.lock().map(drop)
    }

    /// Begins a new segment if the current one holds at least `len` bytes of records.
    pub fn roll_at(&mut self, len: u64) -> Result<()> {
        if self.segment_len() < len {
            return Ok(());
        }
        let _locked = self.lock()?;
        if self.segment_len() >= len {
            self.segment.write(self.end, None)?;
            self.catch_up()?;
        }
        Ok(())
    }

    /// The position of the next record, as far as this handle has seen.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// The position at which the current segment begins.
    pub fn segment_start(&self) -> u64 {
        self.segment.base
    }

    /// The bytes of records in the current segment.
    pub fn segment_len(&self) -> u64 {
        self.end - self.segment.base - HEADER
    }

    /// How long ago the current segment was begun.
    pub fn segment_age(&self) -> Duration {
        self.segment.created.elapsed().unwrap_or_default()
    }

    /// Removes the segments that lie wholly before `position`.
    pub fn remove_before(&mut self, position: u64) -> Result<()> {
        self.remove_while(|_, successor| Ok(successor <= position))
    }

    /// Removes the segments that `retention` does not keep.
    pub fn retain(&mut self, retention: Retention) -> Result<()> {
        let (volume, content, end) = (Arc::clone(&self.volume), self.content, self.end);
        self.remove_while(|base, successor| {
            if retention.size.is_some_and(|size| end.saturating_sub(base) > size) {
                return Ok(true);
            }
            let Some(age) = retention.age else { return Ok(false) };
            let finished = Segment::open(&*volume, content, successor, Access::Read)?.created;
            Ok(finished.elapsed().is_ok_and(|elapsed| elapsed > age))
        })
    }

    fn remove_while(&mut self, is_spent: impl Fn(u64, u64) -> Result<bool>) -> Result<()> {
        for pair in segment::list(&*self.volume)?.windows(2) {
            if !is_spent(pair[0], pair[1])? {
                break;
            }
            // Syncing each removal keeps a power cut from leaving a hole.
            let name = segment::file_name(pair[0]);
            let removed = self.volume.remove(&name).and_then(|()| self.volume.sync());
            removed.map_err(Error::io("remove", self.volume.path().join(name)))?;
        }
        Ok(())
    }
}
