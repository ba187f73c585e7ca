//! Reading a recording.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tickwire_log::{Directory, Reader, Volume};
use tickwire_protocol::{Event, Loss, Message, Pattern, Source};

use crate::Result;
use crate::entry::{Entries, Entry, Identity, RECORDING, SourceId, Summary};

/// Where a [`Playback`] begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// At the oldest message that is kept.
    #[default]
    Oldest,
    /// At this sequence number in each source. What is not kept of that becomes a loss event.
    Sequence(u64),
    /// At the first message that was recorded at this time or later.
    Time(SystemTime),
}

#[derive(Debug)]
pub(crate) enum Selection {
    Topics(Pattern),
    Source(Identity),
    /// One run of a failover group.
    Run(SourceId),
}

/// A message whose payload is still in the reader.
#[derive(Clone, Copy, Debug)]
struct Found {
    source: SourceId,
    sequence: u64,
    label: Option<u64>,
    len: usize,
}

/// The events of a recording, as a subscriber would have had them.
///
/// It may be read while it is being recorded. Neither the time to open it nor the memory that it
/// takes depends on the size of the recording.
#[derive(Debug)]
pub struct Playback {
    entries: Entries,
    view: View,
}

/// Turns entries into the events that were asked for.
#[derive(Debug)]
struct View {
    selection: Selection,
    start: Start,
    since: u64,
    summary: Summary,
    /// The sources that have been met: up, or `None` if they are not selected.
    met: BTreeMap<SourceId, Option<Source>>,
    /// Those that were met and have gone. One that comes back goes on where it was.
    gone: BTreeSet<SourceId>,
    events: VecDeque<Event<'static>>,
    /// Comes after `events`.
    message: Option<Found>,
}

impl Playback {
    /// Opens the recording in `directory`, for the topics that `pattern` selects.
    pub fn open(directory: impl AsRef<Path>, pattern: &str, start: Start) -> Result<Self> {
        Self::open_on(Arc::new(Directory(directory.as_ref().into())), pattern, start)
    }

    /// Like [`open`](Self::open), on any volume.
    pub fn open_on(volume: Arc<dyn Volume>, pattern: &str, start: Start) -> Result<Self> {
        let pattern = Pattern::new(pattern).map_err(tickwire_reactor::Error::from)?;
        Self::select(volume, Selection::Topics(pattern), start)
    }

    pub(crate) fn select(
        volume: Arc<dyn Volume>,
        selection: Selection,
        start: Start,
    ) -> Result<Self> {
        let since = match start {
            Start::Time(time) => time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default(),
            _ => Duration::ZERO,
        };
        let since = since.as_nanos().try_into().unwrap_or(u64::MAX);
        let is_early = |time, summary: &Summary| match (start, &selection) {
            (Start::Sequence(first), Selection::Topics(_)) => summary.highest <= first,
            (Start::Sequence(first), Selection::Source(identity)) => {
                summary.find(identity).is_none_or(|(_, known)| known.next <= first)
            }
            (Start::Sequence(first), Selection::Run(id)) => {
                summary.sources.get(id).is_none_or(|known| known.next <= first)
            }
            _ => time < since,
        };
        let entries = Entries::seek(Reader::open(volume, RECORDING)?, is_early)?;
        let (summary, met, gone, events) = Default::default();
        let view = View { selection, start, since, summary, met, gone, events, message: None };
        Ok(Self { entries, view })
    }

    /// The next event, and when it was recorded. `None` at the end, after which a recorder may
    /// add more.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<(SystemTime, Event<'_>)>> {
        while self.view.events.is_empty() && self.view.message.is_none() {
            let Some((time, entry)) = self.entries.next()? else { return Ok(None) };
            self.view.summary.add(&entry);
            if time >= self.view.since && self.view.take(&entry).is_none() {
                return Err(self.entries.reader.nonsense().into());
            }
        }
        let event = self.view.events.pop_front().or_else(|| {
            let Found { source, sequence, label, len } = self.view.message.take()?;
            let (source, payload) = (self.view.met[&source].as_ref()?, self.entries.tail(len));
            Some(Event::Message(Message { payload, sequence, label, source }))
        });
        let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(self.entries.time);
        Ok(event.map(|event| (time, event)))
    }

    /// The sources that have come up and not gone. At the end, these are the ones that were still
    /// sending when the recorder stopped.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.view.met.values().flatten()
    }
}

impl View {
    /// `None` if the entry names a source that the recording never introduced.
    #[inline]
    fn take(&mut self, entry: &Entry) -> Option<()> {
        let first = if let Start::Sequence(first) = self.start { first } else { 0 };
        match *entry {
            Entry::Message { source, sequence, label, payload } if sequence >= first => {
                let found = Found { source, sequence, label, len: payload.len() };
                self.message = self.meet(source, sequence)?.map(|_| found);
            }
            Entry::Lost { source, start, end } if end > first => {
                if let Some(source) = self.meet(source, start.max(first))?.cloned() {
                    let sequences = start.max(first)..end;
                    self.events.push_back(Event::Lost(Loss { source, sequences }));
                }
            }
            Entry::Ended(id) => self.part(id, Event::SourceEnded),
            Entry::Vanished(id) => self.part(id, Event::SourceVanished),
            Entry::Summary(_) => self.gone.retain(|id| self.summary.sources.contains_key(id)),
            _ => {}
        }
        Some(())
    }

    fn part(&mut self, id: SourceId, event: fn(Source) -> Event<'static>) {
        if let Some(source) = self.met.remove(&id).flatten() {
            self.events.push_back(event(source));
            self.gone.insert(id);
        }
    }

    /// The source if it is selected. It is announced the first time, with `sequence` next.
    #[inline]
    fn meet(&mut self, id: SourceId, sequence: u64) -> Option<Option<&Source>> {
        if !self.met.contains_key(&id) {
            let source = self.announce(id, sequence)?;
            self.met.insert(id, source);
        }
        Some(self.met[&id].as_ref())
    }

    #[cold]
    fn announce(&mut self, id: SourceId, sequence: u64) -> Option<Option<Source>> {
        let known = self.summary.sources.get(&id)?;
        let is_selected = match &self.selection {
            Selection::Topics(pattern) => pattern.matches(&known.topic),
            Selection::Source(identity) => known.is(identity),
            Selection::Run(run) => *run == id,
        };
        let first = match self.start {
            Start::Sequence(first) if !self.gone.contains(&id) => first,
            _ => sequence,
        };
        let source = is_selected.then(|| known.source(first));
        self.events.extend(source.clone().map(Event::SourceUp));
        let loss = source.clone().map(|source| Loss { source, sequences: first..sequence });
        self.events.extend(loss.filter(|loss| loss.count() > 0).map(Event::Lost));
        Some(source)
    }
}
