//! Reading a log, also while it is being written.

use std::io::ErrorKind;
use std::sync::Arc;

use crate::segment::{self, FRAME, Found, HEADER, Mark, SYNCED, Segment};
use crate::{Access, Content, Error, Result, Volume};

/// Reads a log's records in order. It holds one of them in memory.
#[derive(Debug)]
pub struct Reader {
    volume: Arc<dyn Volume>,
    content: Content,
    segment: Segment,
    /// Those of the latest record and of the next.
    positions: (u64, u64),
    record: Vec<u8>,
}

impl Reader {
    /// Opens a log at its oldest record.
    pub fn open(volume: Arc<dyn Volume>, content: Content) -> Result<Self> {
        let missing = || Error::Missing { path: volume.path().into(), wanted: content.name };
        let oldest = || segment::list(&*volume)?.first().copied().ok_or_else(missing);
        let segment = loop {
            let base = oldest()?;
            match Segment::open(&*volume, content, base, Access::Read) {
                // A writer has just removed it.
                Err(_) if oldest()? > base => {}
                opened => break opened?,
            }
        };
        let positions = (segment.base + HEADER, segment.base + HEADER);
        Ok(Self { volume, content, segment, positions, record: Vec::new() })
    }

    /// Moves to the next record. False at the end, after which more may come.
    pub fn advance(&mut self) -> Result<bool> {
        let mut is_promised = false;
        loop {
            let position = self.positions.1;
            match self.segment.read(position, &mut self.record)? {
                Found::Record => {
                    self.positions = (position, position + FRAME + self.record.len() as u64);
                    return Ok(true);
                }
                Found::End if self.has_more_than(position + FRAME)? => {
                    self.enter(position + FRAME)?;
                    is_promised = false;
                }
                Found::Nothing if is_promised => {
                    let fault = "a record that was synced is cut short or fails its checksum";
                    return Err(self.segment.damaged(position, fault));
                }
                // A writer may have finished it meanwhile, so it is read once more.
                Found::Nothing if self.has_more_than(position)? => is_promised = true,
                Found::End | Found::Nothing => return Ok(false),
            }
        }
    }

    /// Whether the log is known to go on beyond `position` of the current segment.
    fn has_more_than(&self, position: u64) -> Result<bool> {
        let synced = match self.volume.open(SYNCED, Access::Read) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(0),
            file => file.and_then(|file| Mark::read(&*file)),
        };
        Ok(synced.map_err(Error::io("read", self.volume.path().join(SYNCED)))? > position
            || segment::list(&*self.volume)?.last() > Some(&self.segment.base))
    }

    fn enter(&mut self, base: u64) -> Result<()> {
        self.segment = match Segment::open(&*self.volume, self.content, base, Access::Read) {
            Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => {
                return Err(match segment::list(&*self.volume)?.first() > Some(&base) {
                    true => Error::Overtaken(self.volume.path().join(segment::file_name(base))),
                    false => self.missing(base),
                });
            }
            opened => opened?,
        };
        self.positions = (base + HEADER, base + HEADER);
        Ok(())
    }

    /// The record that [`advance`](Self::advance) has found.
    #[inline]
    pub fn record(&self) -> &[u8] {
        &self.record
    }

    /// Its position.
    pub fn position(&self) -> u64 {
        self.positions.0
    }

    /// The position at which its segment begins.
    pub fn segment_start(&self) -> u64 {
        self.segment.base
    }

    /// The error for a segment that should begin at `position`, and is not there.
    pub fn missing(&self, position: u64) -> Error {
        let path = self.volume.path().join(segment::file_name(position));
        Error::Damaged { path, offset: 0, fault: "the file is missing" }
    }

    /// The error for a record that passes its checksum and still makes no sense.
    pub fn nonsense(&self) -> Error {
        self.segment.damaged(self.position(), "a record cannot be understood")
    }

    /// Makes the record at `position`, which a writer or a reader gave, the next.
    pub fn seek(&mut self, position: u64) -> Result<()> {
        if !(self.segment.base..self.segment.limit()?).contains(&position) {
            let bases = segment::list(&*self.volume)?;
            self.enter(bases.into_iter().rfind(|&base| base <= position).unwrap_or(0))?;
        }
        self.positions = (position, position);
        Ok(())
    }

    /// Goes to the start of the last segment whose first record `is_early`, or else of the oldest,
    /// by bisection. A damaged one counts as late, so reading reports it when it gets there.
    pub fn seek_segment(&mut self, mut is_early: impl FnMut(&Self) -> Result<bool>) -> Result<()> {
        let bases = segment::list(&*self.volume)?;
        let (mut early, mut late) = (0, bases.len());
        while late - early > 1 {
            let middle = early.midpoint(late);
            let entered = self.enter(bases[middle]);
            match entered.and_then(|()| Ok(self.advance()? && is_early(self)?)) {
                Ok(true) => early = middle,
                Ok(false) | Err(Error::Damaged { .. }) => late = middle,
                Err(error) => return Err(error),
            }
        }
        self.enter(bases.get(early).copied().unwrap_or(self.segment.base))
    }
}
