//! The arbiter: makes one source out of redundant publishers that send the same numbered messages.

mod group;

use crate::{Event, Loss, Message, Source, Time};
use group::Group;
use rustc_hash::FxHashMap;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

/// A publisher that appears this soon after its group has ended is a straggler of the same run.
/// A later one begins a new run of numbers.
const STRAGGLER_TIME: Duration = Duration::from_secs(5);
/// Groups whose publishers have all gone keep their place, until there may be this many.
const MAX_DORMANT: usize = 32_768;
const MAX_SPARE_BUFFERS: usize = 64;

/// A copy of a message.
#[derive(Debug)]
struct Held {
    /// Its publisher had nothing that the subscriber wants between this number and `sequence`.
    from: u64,
    sequence: u64,
    label: Option<u64>,
    payload: Vec<u8>,
}

impl Held {
    fn memory(&self) -> usize {
        size_of::<Self>() + self.payload.capacity()
    }
}

#[derive(Debug)]
enum Output {
    Message(Source, Held),
    Lost(Source, Range<u64>),
    Up(Source),
    Ended(Source),
    Vanished(Source),
}

#[derive(Debug, Default)]
struct Outputs {
    queue: VecDeque<Output>,
    spare: Vec<Vec<u8>>,
}

impl Outputs {
    fn hold(&mut self, from: u64, message: &Message<'_>) -> Held {
        let mut payload = self.spare.pop().unwrap_or_default();
        payload.clear();
        payload.extend_from_slice(message.payload);
        Held { from, sequence: message.sequence, label: message.label, payload }
    }

    fn pass(&mut self, event: &Event<'_>) {
        let source = event.source().clone();
        let output = match event {
            Event::Message(message) => Output::Message(source, self.hold(0, message)),
            Event::Lost(loss) => Output::Lost(source, loss.sequences.clone()),
            Event::SourceUp(_) => Output::Up(source),
            Event::SourceEnded(_) => Output::Ended(source),
            Event::SourceVanished(_) => Output::Vanished(source),
        };
        self.queue.push_back(output);
    }

    fn recycle(&mut self, held: Held) {
        if self.spare.len() < MAX_SPARE_BUFFERS && held.payload.capacity() <= 64 << 10 {
            self.spare.push(held.payload);
        }
    }
}

/// Takes the events of sources in failover groups, and gives each number once, from whichever
/// publisher had it first. A loss is reported only if no publisher can supply the messages.
#[derive(Debug, Default)]
pub struct Arbiter {
    groups: FxHashMap<u64, Group>,
    /// By failover group and topic.
    by_name: HashMap<(String, String), u64>,
    by_member: FxHashMap<Source, u64>,
    opened: u64,
    departures: usize,
    outputs: Outputs,
    lent: Option<Output>,
}

impl Arbiter {
    /// Takes in any event; those of sources outside failover groups pass through in order. Drain
    /// [`Self::poll_event`] before the next. `now` is called only when a source comes or goes.
    pub fn handle_event(&mut self, event: &Event<'_>, now: impl FnOnce() -> Time) {
        let source = event.source();
        if source.failover_group.is_none() {
            return self.outputs.pass(event);
        }
        if let Event::SourceUp(_) = event {
            return self.admit(now(), source);
        }
        let id = self.by_member.get(source);
        let Some(group) = id.and_then(|id| self.groups.get_mut(id)) else { return };
        group.handle_event(source, event, &mut self.outputs);
        if let Event::SourceEnded(_) | Event::SourceVanished(_) = event {
            self.by_member.remove(source);
            group.last_left_at = now();
            self.note_departure();
        }
    }

    fn admit(&mut self, now: Time, source: &Source) {
        self.opened += 1;
        let name = (source.failover_group.clone().unwrap_or_default(), source.name.clone());
        let id = *self.by_name.entry(name).or_insert(self.opened);
        self.by_member.insert(source.clone(), id);
        let group = self.groups.entry(id).or_insert_with(|| Group::new(source));
        if group.has_ended() && now >= group.last_left_at + STRAGGLER_TIME {
            *group = Group::new(source);
        }
        group.admit(source, &mut self.outputs);
    }

    fn note_departure(&mut self) {
        self.departures += 1;
        if self.departures > MAX_DORMANT {
            self.departures = 0;
            self.groups.retain(|_, group| group.is_up());
            self.by_name.retain(|_, id| self.groups.contains_key(id));
        }
    }

    /// Whether [`Self::poll_event`] has an event.
    #[inline]
    pub fn has_event(&self) -> bool {
        !self.outputs.queue.is_empty()
    }

    /// Takes the next event.
    pub fn poll_event(&mut self) -> Option<Event<'_>> {
        if let Some(Output::Message(_, held)) =
            std::mem::replace(&mut self.lent, self.outputs.queue.pop_front())
        {
            self.outputs.recycle(held);
        }
        self.lent.as_ref().map(Output::event)
    }
}

impl Output {
    fn event(&self) -> Event<'_> {
        match self {
            Self::Message(source, Held { sequence, label, payload, .. }) => {
                Event::Message(Message { payload, sequence: *sequence, label: *label, source })
            }
            Self::Lost(source, sequences) => {
                Event::Lost(Loss { source: source.clone(), sequences: sequences.clone() })
            }
            Self::Up(source) => Event::SourceUp(source.clone()),
            Self::Ended(source) => Event::SourceEnded(source.clone()),
            Self::Vanished(source) => Event::SourceVanished(source.clone()),
        }
    }
}

#[cfg(test)]
mod tests;
