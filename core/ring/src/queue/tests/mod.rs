//! Tiny rings on memory that tests control, and the caller's half of a unit of work.

mod killed;
mod model;

use std::sync::Arc;

use super::{Memory, Outcome, Place, Port, Ring};

/// One word of test memory.
trait Cell: Default {
    fn get(&self) -> u64;
    fn set(&self, value: u64);
    fn replace(&self, old: u64, new: u64) -> bool;
    fn swap(&self, value: u64) -> u64;
    fn fence();
}

/// Segments of two slots, so that a few messages go all the way round.
struct Tiny<C>(Vec<C>);

impl<C: Cell> Memory for Tiny<C> {
    const LINE: usize = 8;
    const LINES: usize = 4;
    const SLOTS: usize = 2;
    const SEGMENTS: usize = 5;
    const SEATS: usize = 3;
    const NOTES: usize = 0;
    const PAGE: usize = 8;

    fn load(&self, at: usize) -> u64 {
        self.0[at / 8].get()
    }

    fn store(&self, at: usize, value: u64) {
        self.0[at / 8].set(value);
    }

    fn replace(&self, at: usize, old: u64, new: u64) -> bool {
        self.0[at / 8].replace(old, new)
    }

    fn swap(&self, at: usize, value: u64) -> u64 {
        self.0[at / 8].swap(value)
    }

    fn fence(&self) {
        C::fence();
    }

    unsafe fn write(&self, at: usize, bytes: &[u8]) {
        for (index, word) in bytes.as_chunks().0.iter().enumerate() {
            self.store(at + index * 8, u64::from_ne_bytes(*word));
        }
    }

    unsafe fn copy(&self, at: usize, source: &Self, from: usize, len: usize) {
        (0..len).step_by(8).for_each(|offset| self.store(at + offset, source.load(from + offset)));
    }

    fn peek(&self, at: usize, len: usize, into: &mut Vec<u8>) {
        into.extend((at..at + len).step_by(8).flat_map(|at| self.load(at).to_ne_bytes()));
    }
}

type TinyRing<C> = Arc<Ring<Tiny<C>>>;
type TinyPort<C> = Port<Tiny<C>>;

fn ring<C: Cell>() -> TinyRing<C> {
    let words = (0..Ring::<Tiny<C>>::SPAN / 8).map(|_| C::default()).collect();
    Arc::new(Ring { memory: Tiny(words) })
}

fn port<C: Cell>(ring: &TinyRing<C>, seat: u16) -> TinyPort<C> {
    Port::new(Arc::clone(ring), seat)
}

fn stage<C: Cell>(port: &mut TinyPort<C>, values: &[u64], max_depth: u64) -> bool {
    let bodies: Vec<_> = values.iter().map(|value| value.to_ne_bytes()).collect();
    port.put(&[], &bodies, u64::MAX, max_depth).is_ok()
}

fn settle<C: Cell>(port: &mut TinyPort<C>, outcome: Outcome) {
    port.prepare(outcome);
    port.apply(outcome);
}

fn put<C: Cell>(port: &mut TinyPort<C>, values: &[u64]) {
    assert!(stage(port, values, u64::MAX));
    settle(port, Outcome::Commit);
}

fn peek<C: Cell>(ring: &TinyRing<C>, place: Place) -> Option<u64> {
    let mut buffer = Vec::new();
    let record = ring.peek(place, true, &mut buffer).unwrap()?;
    Some(u64::from_ne_bytes(record.body.try_into().unwrap()))
}

/// Claims a message, and gives its value and backout count.
fn claim<C: Cell>(port: &mut TinyPort<C>) -> Option<(u64, u16)> {
    port.claim(1)?;
    let (place, backouts) = port.held_places().last().unwrap();
    Some((peek(port.ring(), place).expect("a held message stays"), backouts))
}

fn get<C: Cell>(port: &mut TinyPort<C>) -> Option<u64> {
    let (value, _) = claim(port)?;
    settle(port, Outcome::Commit);
    Some(value)
}

fn drain<C: Cell>(port: &mut TinyPort<C>) -> Vec<u64> {
    std::iter::from_fn(|| get(port)).collect()
}

/// An emptied ring counts nothing and keeps only its current segment.
fn assert_clean<C: Cell>(ring: &TinyRing<C>) {
    assert_eq!(ring.removed(), ring.tail().2, "the depth has drifted");
    assert_eq!(ring.live_segments().collect::<Vec<_>>(), [ring.current()], "a segment has leaked");
}
