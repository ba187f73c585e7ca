//! The arbiter: makes one source out of redundant publishers that send the same numbered messages.

mod group;

use crate::{Counters, Event, Labels, Loss, Message, Source, Time};
use group::Group;
use rustc_hash::{FxHashMap, FxHashSet};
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
    labels: Labels,
    /// The messages and losses that groups have given out.
    given: Counters,
}

impl Outputs {
    fn hold(&mut self, message: &Message<'_>) -> Held {
        let mut payload = self.spare.pop().unwrap_or_default();
        payload.clear();
        payload.extend_from_slice(message.payload);
        Held { sequence: message.sequence, label: message.label, payload }
    }

    fn pass(&mut self, event: &Event<'_>) {
        let source = event.source().clone();
        let output = match event {
            Event::Message(message) => Output::Message(source, self.hold(message)),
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
    /// Groups that may be waiting for a message.
    with_holes: FxHashSet<u64>,
    opened: u64,
    departures: usize,
    /// The messages and losses that groups have taken in.
    taken: Counters,
    outputs: Outputs,
    lent: Option<Output>,
}

impl Arbiter {
    /// Chooses among the labelled messages of failover groups. Their publishers are not filtered
    /// one by one, since only a whole run of numbers shows that nothing is missing.
    pub fn set_labels(&mut self, labels: Labels) {
        self.outputs.labels = labels;
    }

    /// Turns totals of what went into the arbiter into totals of what came out.
    pub fn correct(&self, counters: &mut Counters) {
        *counters += self.outputs.given;
        counters.messages_received -= self.taken.messages_received;
        counters.messages_lost -= self.taken.messages_lost;
    }

    /// Takes in any event; those of sources outside failover groups pass through in order. Drain
    /// [`Self::poll_event`] before the next. `now` is called only when a source comes or goes.
    pub fn handle_event(&mut self, event: &Event<'_>, now: impl FnOnce() -> Time) {
        let source = event.source();
        if source.failover_group.is_none() {
            return self.outputs.pass(event);
        }
        match event {
            Event::SourceUp(_) => return self.admit(now(), source),
            Event::Message(_) => self.taken.messages_received += 1,
            Event::Lost(loss) => self.taken.messages_lost += loss.count(),
            Event::SourceEnded(_) | Event::SourceVanished(_) => {}
        }
        let Some(&id) = self.by_member.get(source) else { return };
        let Some(group) = self.groups.get_mut(&id) else { return };
        group.handle_event(source, event, &mut self.outputs);
        if group.has_hole() {
            self.with_holes.insert(id);
        }
        if let Event::SourceEnded(_) | Event::SourceVanished(_) = event {
            self.by_member.remove(source);
            group.last_left_at = now();
            self.note_departure();
        }
    }

    /// Call it once all events have been taken in. It reports as lost what has been waited for too
    /// long, and says when to call again. `now` is called only while something is waited for.
    #[inline]
    pub fn poll_timers(&mut self, now: impl FnOnce() -> Time) -> Time {
        if self.with_holes.is_empty() {
            return Time::NEVER;
        }
        let (now, mut deadline) = (now(), Time::NEVER);
        self.with_holes.retain(|id| {
            let Some(group) = self.groups.get_mut(id) else { return false };
            deadline = deadline.min(group.poll_timer(now, &mut self.outputs));
            group.has_hole()
        });
        deadline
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
