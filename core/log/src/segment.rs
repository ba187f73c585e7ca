//! The bytes of a log: segments, records, and the note of how far it is synced.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::{Access, Error, Result, Volume, VolumeFile};

/// The longest record, in bytes.
pub const MAX_RECORD: usize = 1 << 30;

const MAGIC: [u8; 8] = *b"TICKWLOG";
const VERSION: u16 = 1;
const DRAFT: &str = "segment.new";
/// The length that marks a segment's end.
const END: u32 = u32::MAX;

pub(crate) const HEADER: u64 = size_of::<Header>() as u64;
pub(crate) const FRAME: u64 = size_of::<Frame>() as u64;
pub(crate) const SYNCED: &str = "synced";

/// What a log's records are, so that no program reads another's.
#[derive(Clone, Copy, Debug)]
pub struct Content {
    /// What errors call it.
    pub name: &'static str,
    /// Stands for it in each segment.
    pub tag: [u8; 4],
    /// The version that is written, and the latest that is read.
    pub version: u16,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U16,
    content_version: U16,
    tag: [u8; 4],
    base: U64,
    created: U64,
    reserved: [u8; 28],
    checksum: U32,
}

impl Header {
    fn sum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..size_of::<Self>() - 4])
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Frame {
    len: U32,
    checksum: U32,
}

/// Covers the position too, so that bytes in the wrong place never pass for a record.
fn checksum(position: u64, len: u32, record: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&position.to_le_bytes());
    hasher.update(&len.to_le_bytes());
    hasher.update(record);
    hasher.finalize()
}

/// What lies at a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Record,
    /// The segment is finished, and the next begins behind this frame.
    End,
    /// The file ends, or these bytes are no record.
    Nothing,
}

#[derive(Debug)]
pub(crate) struct Segment {
    /// The position of the file's first byte.
    pub base: u64,
    pub created: SystemTime,
    file: Box<dyn VolumeFile>,
    path: PathBuf,
}

pub(crate) fn file_name(base: u64) -> String {
    format!("{base:016x}.log")
}

/// The bases of the segments, in order.
pub(crate) fn list(volume: &dyn Volume) -> Result<Vec<u64>> {
    let base = |name: &String| {
        let base = u64::from_str_radix(name.strip_suffix(".log")?, 16).ok()?;
        (file_name(base) == *name).then_some(base)
    };
    let names = volume.list().map_err(Error::io("list", volume.path()))?;
    let mut bases = Vec::from_iter(names.iter().filter_map(base));
    bases.sort_unstable();
    Ok(bases)
}

impl Segment {
    /// A segment never has its name before its header is on the disk.
    pub fn create(volume: &dyn Volume, content: Content, base: u64) -> Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut header = Header {
            magic: MAGIC,
            version: VERSION.into(),
            content_version: content.version.into(),
            tag: content.tag,
            base: base.into(),
            created: (now.as_nanos() as u64).into(),
            ..Header::new_zeroed()
        };
        header.checksum = header.sum().into();
        let create = || {
            let file = volume.open(DRAFT, Access::Create)?;
            file.write(0, header.as_bytes())?;
            file.sync()?;
            volume.rename(DRAFT, &file_name(base))
        };
        create().map_err(Error::io("create", volume.path().join(file_name(base))))
    }

    pub fn open(volume: &dyn Volume, content: Content, base: u64, access: Access) -> Result<Self> {
        let (name, mut header) = (file_name(base), Header::new_zeroed());
        let path = volume.path().join(&name);
        let file = volume.open(&name, access).map_err(Error::io("open", &path))?;
        let is_whole = file.read(0, header.as_mut_bytes()).map_err(Error::io("read", &path))?;
        let created = SystemTime::UNIX_EPOCH + Duration::from_nanos(header.created.get());
        let segment = Self { base, created, file, path };
        if !is_whole || header.magic != MAGIC {
            return Err(segment.damaged(base, "it does not begin like a segment"));
        }
        // A later version may check its header differently.
        segment.check_version(header.version.get(), VERSION)?;
        if header.checksum != header.sum() || header.base != base {
            return Err(segment.damaged(base, "its header fails its checksum, or it was renamed"));
        }
        if header.tag != content.tag {
            return Err(Error::Missing { path: volume.path().into(), wanted: content.name });
        }
        segment.check_version(header.content_version.get(), content.version).map(|()| segment)
    }

    fn check_version(&self, found: u16, known: u16) -> Result<()> {
        if found > known {
            return Err(Error::Newer { path: self.path.clone(), found, known });
        }
        Ok(())
    }

    pub fn damaged(&self, position: u64, fault: &'static str) -> Error {
        Error::Damaged { path: self.path.clone(), offset: position - self.base, fault }
    }

    /// The position behind the file's last byte.
    pub fn limit(&self) -> Result<u64> {
        Ok(self.base + self.file.size().map_err(Error::io("read", &self.path))?)
    }

    fn read_bytes(&self, position: u64, bytes: &mut [u8]) -> Result<bool> {
        self.file.read(position - self.base, bytes).map_err(Error::io("read", &self.path))
    }

    pub fn read(&self, position: u64, record: &mut Vec<u8>) -> Result<Found> {
        let mut frame = Frame::new_zeroed();
        if !self.read_bytes(position, frame.as_mut_bytes())? {
            return Ok(Found::Nothing);
        }
        let (found, len) = match frame.len.get() {
            END => (Found::End, 0),
            len => (Found::Record, len as usize),
        };
        // A damaged length must not decide how much memory is taken.
        if len > record.capacity() && position + FRAME + len as u64 > self.limit()? {
            return Ok(Found::Nothing);
        }
        record.resize(len, 0);
        let is_sound = self.read_bytes(position + FRAME, record)?
            && frame.checksum == checksum(position, frame.len.get(), record);
        Ok(if is_sound { found } else { Found::Nothing })
    }

    /// Writes a record, or with `None` the segment's end.
    pub fn write(&self, position: u64, record: Option<&[u8]>) -> Result<()> {
        let (len, record) = record.map_or((END, &[][..]), |record| (record.len() as u32, record));
        let frame = Frame { len: len.into(), checksum: checksum(position, len, record).into() };
        let offset = position - self.base;
        (self.file.write(offset, frame.as_bytes()))
            .and_then(|()| self.file.write(offset + FRAME, record))
            .inspect_err(|_| drop(self.file.truncate(offset)))
            .map_err(Error::io("write", &self.path))
    }

    pub fn cut(&self, position: u64) -> Result<()> {
        self.file.truncate(position - self.base).map_err(Error::io("shorten", &self.path))
    }

    /// Syncs the file, of which only `unsynced` can be new.
    pub fn sync(&self, unsynced: std::ops::Range<u64>) -> Result<()> {
        let synced = self.file.sync().map_err(Error::io("sync", &self.path));
        // Linux takes pages that it failed to write for clean, and the next sync would skip them.
        synced.inspect_err(|_| drop(self.write_again(unsynced)))
    }

    fn write_again(&self, positions: std::ops::Range<u64>) -> std::io::Result<()> {
        const STEP: usize = 1 << 20;
        let end = positions.end - self.base;
        for offset in (positions.start.saturating_sub(self.base)..end).step_by(STEP) {
            let mut bytes = vec![0; STEP.min((end - offset) as usize)];
            if self.file.read(offset, &mut bytes)? {
                self.file.write(offset, &bytes)?;
            }
        }
        Ok(())
    }
}

/// The content of the file [`SYNCED`]. That is not synced each time, so the log may be further.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Mark {
    position: U64,
    checksum: U32,
}

impl Mark {
    /// One that is missing or torn promises nothing.
    pub fn read(file: &dyn VolumeFile) -> std::io::Result<u64> {
        let mut mark = Self::new_zeroed();
        let is_sound = file.read(0, mark.as_mut_bytes())?
            && mark.checksum == crc32fast::hash(mark.position.as_bytes());
        Ok(if is_sound { mark.position.get() } else { 0 })
    }

    pub fn write(file: &dyn VolumeFile, position: u64) -> std::io::Result<()> {
        let checksum = crc32fast::hash(&position.to_le_bytes()).into();
        file.write(0, Self { position: position.into(), checksum }.as_bytes())
    }
}
