//! Which of many streams or connections needs attention next.

use crate::Time;

const ABSENT: usize = usize::MAX;

/// A min-heap with at most one deadline for each slot, so that a turn costs nothing for idle slots.
#[derive(Debug, Default)]
pub(crate) struct Schedule {
    heap: Vec<(Time, usize)>,
    /// Where each slot stands in the heap.
    places: Vec<usize>,
    last_turn: Time,
}

impl Schedule {
    /// Makes `slot` due by `time`. Deadlines only move earlier: a needless wake-up is harmless.
    #[inline]
    pub fn wake_by(&mut self, slot: usize, time: Time) {
        // Overdue slots queue behind those that already are, so that none starves.
        let time = time.max(self.last_turn);
        let due = self.places.get(slot).and_then(|&place| self.heap.get(place));
        if time < due.map_or(Time::NEVER, |&(due, _)| due) {
            self.bring_forward(slot, time);
        }
    }

    /// Makes `slot` due at once.
    #[inline]
    pub fn wake(&mut self, slot: usize) {
        self.wake_by(slot, Time::ZERO);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.heap.first().map_or(Time::NEVER, |&(due, _)| due)
    }

    /// Takes the most overdue slot off the schedule.
    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<usize> {
        self.last_turn = now;
        if self.deadline() > now {
            return None;
        }
        let last = self.heap.len().checked_sub(1)?;
        self.swap(0, last);
        let (_, slot) = self.heap.pop()?;
        self.places[slot] = ABSENT;
        self.sink(0);
        Some(slot)
    }

    fn bring_forward(&mut self, slot: usize, time: Time) {
        if slot >= self.places.len() {
            self.places.resize(slot + 1, ABSENT);
        }
        if self.places[slot] == ABSENT {
            self.places[slot] = self.heap.len();
            self.heap.push((time, slot));
        }
        let mut place = self.places[slot];
        self.heap[place].0 = time;
        while place > 0 && self.heap[place] < self.heap[(place - 1) / 2] {
            self.swap(place, (place - 1) / 2);
            place = (place - 1) / 2;
        }
    }

    fn sink(&mut self, mut place: usize) {
        let children = |place: usize, len: usize| 2 * place + 1..len.min(2 * place + 3);
        while let Some(child) = children(place, self.heap.len()).min_by_key(|&at| self.heap[at])
            && self.heap[child] < self.heap[place]
        {
            self.swap(place, child);
            place = child;
        }
    }

    fn swap(&mut self, a: usize, b: usize) {
        self.heap.swap(a, b);
        self.places[self.heap[a].1] = a;
        self.places[self.heap[b].1] = b;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn agrees_with_a_sorted_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut schedule, mut model) = (Schedule::default(), BTreeMap::new());
        let mut last_turn = Time::ZERO;
        for _ in 0..20_000 {
            let (slot, time) = (random.usize(..50), Time::from_nanos(random.u64(..1000)));
            if random.bool() {
                schedule.wake_by(slot, time);
                let time = time.max(last_turn);
                model
                    .entry(slot)
                    .and_modify(|due: &mut Time| *due = time.min(*due))
                    .or_insert(time);
            } else {
                last_turn = time;
                let first = model.iter().map(|(&slot, &due)| (due, slot)).min();
                let expected = first.filter(|&(due, _)| due <= time).map(|(_, slot)| slot);
                assert_eq!(schedule.pop_due(time), expected);
                model.retain(|&slot, _| Some(slot) != expected);
            }
        }
    }
}
