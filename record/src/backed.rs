//! A subscriber that has a recording behind it.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use tickwire_protocol::{Event, Loss, Message, Source, SourceInfo, Start};
use tickwire_reactor::{Channel, Error, Result};
use tickwire_rmm::Subscriber;

use crate::entry::Identity;
use crate::recall::{Recall, Reply, Request};

/// A [`Subscriber`] that asks an [`Archive`](crate::Archive) for what a publisher no longer has.
///
/// With `from=oldest` or `from=SEQ` it starts in the recording and merges into the live stream,
/// with no gap or duplicate. Any later loss is filled in the same way. What the archive lacks too
/// is a loss event, as usual.
///
/// While it reads the recording it holds its publishers up, like any slow subscriber. With
/// `passive=on` it does not, and goes back to the recording until it has caught up.
#[derive(Debug)]
pub struct BackedSubscriber {
    live: Subscriber,
    start: Start,
    /// Under each source as the live subscriber knows it.
    tracks: HashMap<Source, Track>,
    /// The next sequence number of each source that has vanished, in case it comes back.
    vanished: HashMap<Identity, u64>,
    filler: Filler,
}

#[derive(Debug)]
struct Track {
    /// The source as the application knows it, which may start earlier.
    shown: Source,
    next: u64,
}

#[derive(Debug)]
struct Gap {
    source: Source,
    sequences: Range<u64>,
    /// Set while the source has not been announced, since the recording decides where it starts.
    is_opening: bool,
}

/// Turns a gap into messages and losses.
#[derive(Debug)]
struct Filler {
    recall: Recall,
    gap: Option<Gap>,
    events: VecDeque<Event<'static>>,
    /// Comes after `events`: its source, sequence number and label.
    message: Option<(Source, u64, Option<u64>)>,
    trouble: Option<String>,
}

impl BackedSubscriber {
    /// Subscribes like [`Subscriber::open`], and dials the archive on the channel `archive`.
    pub fn open(channel: &str, pattern: &str, archive: &str) -> Result<Self> {
        let (start, recall) = (channel.parse::<Channel>()?.settings.start, Recall::open(archive)?);
        let filler =
            Filler { recall, gap: None, events: VecDeque::new(), message: None, trouble: None };
        let live = Subscriber::open(channel, pattern)?;
        Ok(Self { live, start, tracks: HashMap::new(), vanished: HashMap::new(), filler })
    }

    /// Waits for the next event.
    pub fn recv(&mut self) -> Result<Event<'_>> {
        self.recv_timeout(Duration::MAX).ok_or_else(|| Error::TimedOut("an event".into()))
    }

    /// The next event, if one comes within `timeout`.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Event<'_>> {
        let Self { live, start, tracks, vanished, filler } = self;
        if !filler.is_busy() {
            match live.recv_timeout(timeout)? {
                Event::Message(message) => {
                    let track = tracks.get_mut(message.source).expect("a source comes up first");
                    track.next = message.sequence + 1;
                    return Some(Event::Message(Message { source: &track.shown, ..message }));
                }
                Event::Lost(Loss { source, sequences }) => {
                    tracks.get_mut(&source).expect("a source comes up first").next = sequences.end;
                    filler.begin(Gap { source, sequences, is_opening: false });
                }
                Event::SourceUp(source) => {
                    let resumed = vanished.remove(&Identity::of(&source)).map(Start::Sequence);
                    let track = filler.open(&source, resumed.unwrap_or(*start));
                    tracks.insert(source, track);
                }
                Event::SourceEnded(source) => {
                    return Some(Event::SourceEnded(tracks.remove(&source)?.shown));
                }
                Event::SourceVanished(source) => {
                    let Track { shown, next } = tracks.remove(&source)?;
                    vanished.insert(Identity::of(&source), next);
                    return Some(Event::SourceVanished(shown));
                }
            }
        }
        filler.work(tracks, timeout);
        filler.events.pop_front().or_else(|| {
            let (source, sequence, label) = filler.message.take()?;
            let (source, payload) = (&tracks[&source].shown, &filler.recall.payload);
            Some(Event::Message(Message { payload, sequence, label, source }))
        })
    }

    /// Why the archive failed to answer in full, if it has since this was last asked.
    pub fn archive_trouble(&mut self) -> Option<String> {
        self.filler.trouble.take()
    }

    /// The live subscriber, for its notices and counters.
    pub fn live(&self) -> &Subscriber {
        &self.live
    }
}

fn starting_at(source: &Source, first_sequence: u64) -> Source {
    Source::new(SourceInfo { first_sequence, ..SourceInfo::clone(source) })
}

#[expect(clippy::mutable_key_type, reason = "a source is hashed by its address")]
impl Filler {
    fn is_busy(&self) -> bool {
        self.gap.is_some() || self.has_event()
    }

    fn has_event(&self) -> bool {
        self.message.is_some() || !self.events.is_empty()
    }

    fn open(&mut self, source: &Source, start: Start) -> Track {
        let next = source.first_sequence;
        let first = match start {
            Start::Oldest => 0,
            Start::Sequence(first) => first.min(next),
            Start::Live | Start::Mark => next,
        };
        let (shown, is_opening) =
            (starting_at(source, first), start == Start::Oldest && first < next);
        if !is_opening {
            self.events.push_back(Event::SourceUp(shown.clone()));
        }
        self.begin(Gap { source: source.clone(), sequences: first..next, is_opening });
        Track { shown, next }
    }

    fn begin(&mut self, gap: Gap) {
        let Range { start, end } = gap.sequences;
        if start < end {
            self.recall.ask(Request { source: Identity::of(&gap.source), start, end });
            self.gap = Some(gap);
        }
    }

    /// Reads replies until there is an event or `timeout` has passed.
    fn work(&mut self, tracks: &mut HashMap<Source, Track>, timeout: Duration) {
        let started = Instant::now();
        while self.gap.is_some() && !self.has_event() {
            let left = timeout.saturating_sub(started.elapsed());
            match self.recall.step(left) {
                Some(reply) => self.take(reply, tracks),
                None if left.is_zero() => return,
                None => {}
            }
        }
    }

    fn take(&mut self, reply: Reply, tracks: &mut HashMap<Source, Track>) {
        let Some(Gap { source, sequences: Range { mut start, end }, is_opening }) = self.gap.take()
        else {
            return;
        };
        let (reached, excuse) = match reply {
            Reply::Message { sequence, label } if (start..end).contains(&sequence) => {
                self.message = Some((source.clone(), sequence, label));
                (sequence, None)
            }
            Reply::Message { .. } => (end, Some("it sent a message out of turn".into())),
            Reply::NoMore(excuse) => (end, excuse),
        };
        let shown = &mut tracks.get_mut(&source).expect("a gap's source is up").shown;
        if is_opening {
            // After a failure nobody knows where the recording starts, so all of it counts as lost.
            start = if excuse.is_some() { start } else { reached };
            *shown = starting_at(&source, start);
            self.events.push_back(Event::SourceUp(shown.clone()));
        }
        if start < reached {
            self.events
                .push_back(Event::Lost(Loss { source: shown.clone(), sequences: start..reached }));
        }
        if reached + 1 < end {
            self.gap = Some(Gap { source, sequences: reached + 1..end, is_opening: false });
        }
        if let Some(why) = excuse {
            self.trouble = Some(format!("the recorder cannot fill a gap: {why}"));
        }
    }
}
