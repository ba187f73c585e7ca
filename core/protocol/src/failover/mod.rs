//! The arbiter: makes one source out of redundant publishers that send the same numbered messages.

mod group;

use crate::{Event, Loss, Message, Source};
use group::Group;
use rustc_hash::FxHashMap;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

/// Groups whose publishers have all vanished keep their place, until there are this many.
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
    dormant: usize,
    outputs: Outputs,
    lent: Option<Output>,
}

impl Arbiter {
    /// Whether `event` is the arbiter's business rather than the application's.
    #[inline]
    pub fn wants(event: &Event<'_>) -> bool {
        event.source().failover_group.is_some()
    }

    /// Takes in an event that it [wants](Self::wants). Drain [`Self::poll_event`] before the next.
    pub fn handle_event(&mut self, event: &Event<'_>) {
        let source = event.source();
        if let Event::SourceUp(_) = event {
            return self.admit(source);
        }
        let Some(&id) = self.by_member.get(source) else { return };
        let Some(group) = self.groups.get_mut(&id) else { return };
        group.handle_event(source, event, &mut self.outputs);
        if let Event::SourceEnded(_) | Event::SourceVanished(_) = event {
            self.by_member.remove(source);
        }
        if group.has_ended() {
            // Whoever publishes under this name next begins a new run of numbers.
            self.groups.remove(&id);
            self.by_name.remove(&name_of(source));
        } else if !group.is_up() {
            self.note_dormant();
        }
    }

    fn admit(&mut self, source: &Source) {
        self.opened += 1;
        let id = *self.by_name.entry(name_of(source)).or_insert(self.opened);
        self.by_member.insert(source.clone(), id);
        let group = self.groups.entry(id).or_insert_with(|| Group::new(source));
        group.admit(source, &mut self.outputs);
    }

    fn note_dormant(&mut self) {
        self.dormant += 1;
        if self.dormant > MAX_DORMANT {
            self.dormant = 0;
            self.groups.retain(|_, group| group.is_up());
            self.by_name.retain(|_, id| self.groups.contains_key(id));
        }
    }

    /// Whether [`Self::poll_event`] has an event.
    #[inline]
    pub fn has_event(&self) -> bool {
        !self.outputs.queue.is_empty()
    }

    /// The next event, without taking it.
    pub fn peek(&self) -> Option<Event<'_>> {
        self.outputs.queue.front().map(Output::event)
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

fn name_of(source: &Source) -> (String, String) {
    (source.failover_group.clone().unwrap_or_default(), source.name.clone())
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
