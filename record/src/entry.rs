//! What a recording is made of. docs/storage.md gives the format.
//!
//! Each record of the log is a block of entries. An entry is the nanoseconds since the one before
//! it in its block, or since 1970, and then an [`Entry`]. Variants may be added only at the end.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tickwire_log::{Content, Reader, Volume};
use tickwire_protocol::{Source, SourceInfo};

use crate::Result;

pub(crate) const RECORDING: Content = Content { name: "recording", tag: *b"TAPE", version: 1 };

/// A source's number within a recording.
pub(crate) type SourceId = u64;

/// Tells a source from every other, for every subscriber alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Identity {
    Publisher {
        topic: String,
        session: u64,
        stream: u32,
    },
    /// Each subscriber sees a failover group with the session of the member that it met first.
    Group {
        topic: String,
        name: String,
    },
}

impl Identity {
    pub fn of(source: &SourceInfo) -> Self {
        let topic = source.name.clone();
        match source.failover_group.clone() {
            Some(name) => Self::Group { topic, name },
            None => Self::Publisher { topic, session: source.session, stream: source.stream },
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Known {
    pub topic: String,
    pub session: u64,
    pub stream: u32,
    pub address: Option<SocketAddr>,
    pub group: Option<GroupRun>,
    /// The first sequence number that is neither recorded nor recorded as lost.
    pub next: u64,
}

/// One run of a failover group's numbers. A later run may use the same numbers again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GroupRun {
    pub name: String,
    pub has_ended: bool,
}

impl Known {
    pub fn new(source: &SourceInfo, next: u64) -> Self {
        let SourceInfo { name, session, stream, address, failover_group, .. } = source.clone();
        let group = failover_group.map(|name| GroupRun { name, has_ended: false });
        Self { topic: name, session, stream, address, group, next }
    }

    pub fn source(&self, first_sequence: u64) -> Source {
        let Self { topic: name, session, stream, address, group, .. } = self.clone();
        let failover_group = group.map(|run| run.name);
        Source::new(SourceInfo { name, session, stream, address, first_sequence, failover_group })
    }

    pub fn is(&self, identity: &Identity) -> bool {
        match (identity, &self.group) {
            (Identity::Publisher { topic, session, stream }, None) => {
                (*session, *stream, topic) == (self.session, self.stream, &self.topic)
            }
            (Identity::Group { topic, name }, Some(run)) => {
                *topic == self.topic && *name == run.name
            }
            _ => false,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.group.as_ref().is_some_and(|run| run.has_ended)
    }
}

/// What all earlier entries add up to. Each segment begins with it, so reading can start there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The highest `next` that any source ever had.
    pub highest: u64,
    pub next_id: SourceId,
    pub sources: BTreeMap<SourceId, Known>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Entry<'a> {
    Message {
        source: SourceId,
        sequence: u64,
        label: Option<u64>,
        #[serde(with = "serde_bytes")]
        payload: &'a [u8],
    },
    Lost {
        source: SourceId,
        start: u64,
        end: u64,
    },
    Source(SourceId, Box<Known>),
    Ended(SourceId),
    Vanished(SourceId),
    Summary(Box<Summary>),
}

impl Summary {
    #[inline]
    pub fn add(&mut self, entry: &Entry) {
        let (source, next) = match entry {
            Entry::Message { source, sequence, .. } => (source, sequence.saturating_add(1)),
            Entry::Lost { source, end, .. } => (source, *end),
            Entry::Source(id, known) => {
                self.next_id = self.next_id.max(id.saturating_add(1));
                return drop(self.sources.insert(*id, Known::clone(known)));
            }
            Entry::Summary(summary) => return self.clone_from(summary),
            Entry::Ended(id) => {
                if let Some(Known { group: Some(run), .. }) = self.sources.get_mut(id) {
                    run.has_ended = true;
                }
                return;
            }
            Entry::Vanished(_) => return,
        };
        self.highest = self.highest.max(next);
        if let Some(known) = self.sources.get_mut(source) {
            known.next = next;
        }
    }

    /// That of a whole recording, and the time of its last entry. It reads the last segment.
    pub fn read(volume: &Arc<dyn Volume>) -> Result<(Self, u64)> {
        let mut entries = Entries::seek(Reader::open(Arc::clone(volume), RECORDING)?, |_, _| true)?;
        let mut summary = Self::default();
        while let Some((_, entry)) = entries.next()? {
            summary.add(&entry);
        }
        Ok((summary, entries.time))
    }

    /// Of a failover group, this is the latest run.
    pub fn find(&self, identity: &Identity) -> Option<(SourceId, &Known)> {
        let found = self.sources.iter().rfind(|(_, known)| known.is(identity));
        found.map(|(id, known)| (*id, known))
    }
}

/// Goes through the entries of a recording.
#[derive(Debug)]
pub(crate) struct Entries {
    pub reader: Reader,
    /// How many bytes of the current block are still to come.
    left: usize,
    /// The latest entry's, in nanoseconds since 1970.
    pub time: u64,
}

impl Entries {
    /// Starts at the last segment whose time and summary are `is_early`.
    pub fn seek(mut reader: Reader, is_early: impl Fn(u64, &Summary) -> bool) -> Result<Self> {
        reader.seek_segment(|reader| match postcard::from_bytes(reader.record()) {
            Ok((time, Entry::Summary(summary))) => Ok(is_early(time, &summary)),
            _ => Err(reader.nonsense()),
        })?;
        Ok(Self { reader, left: 0, time: 0 })
    }

    /// The next entry and its time.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(u64, Entry<'_>)>> {
        let mut earlier = self.time;
        while self.left == 0 {
            if !self.reader.advance()? {
                return Ok(None);
            }
            (self.left, earlier) = (self.reader.record().len(), 0);
        }
        let block = self.reader.record();
        let decoded = postcard::take_from_bytes(&block[block.len() - self.left..]);
        let ((delay, entry), rest): ((u64, _), _) = decoded.map_err(|_| self.reader.nonsense())?;
        (self.left, self.time) = (rest.len(), earlier.saturating_add(delay));
        Ok(Some((self.time, entry)))
    }

    /// The last `len` bytes of the latest entry, which is where a message has its payload.
    #[inline]
    pub fn tail(&self, len: usize) -> &[u8] {
        let block = self.reader.record();
        &block[block.len() - self.left - len..][..len]
    }
}
