//! A unit of work over three rings, killed before each of its writes in turn, and its rescuer too.

use std::cell::Cell as Local;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::*;

thread_local! {
    static WRITES_LEFT: Local<usize> = const { Local::new(usize::MAX) };
}

#[derive(Default)]
struct Mortal(Local<u64>);

impl Cell for Mortal {
    fn get(&self) -> u64 {
        self.0.get()
    }

    fn set(&self, value: u64) {
        let left = WRITES_LEFT.get().checked_sub(1);
        WRITES_LEFT.set(left.unwrap_or_else(|| resume_unwind(Box::new("killed"))));
        self.0.set(value);
    }

    fn replace(&self, old: u64, new: u64) -> bool {
        (self.get() == old).then(|| self.set(new)).is_some()
    }

    fn swap(&self, value: u64) -> u64 {
        let old = self.get();
        self.set(value);
        old
    }

    fn fence() {}
}

/// Runs `work`, and says whether it ended within that many writes.
fn survives(writes: usize, work: impl FnOnce()) -> bool {
    WRITES_LEFT.set(writes);
    let ended = catch_unwind(AssertUnwindSafe(work));
    WRITES_LEFT.set(usize::MAX);
    ended.map_err(|cause| assert_eq!(cause.downcast_ref(), Some(&"killed"))).is_ok()
}

const UNDECIDED: u64 = 0;
const COMMITTED: u64 = 1;
const BACKED_OUT: u64 = 2;

/// Takes three messages from the first ring and puts three on each of the others.
fn work(rings: &[TinyRing<Mortal>; 3], decision: &Mortal) {
    let mut ports = rings.each_ref().map(|ring| port(ring, 0));
    // Both ways of splitting a range: to take its front, and to let go of its end.
    assert!(claim(&mut ports[0]).is_some() && claim(&mut ports[0]).is_some());
    assert_eq!(ports[0].claim(9).map(|claimed| claimed.0), Some(2));
    ports[0].unclaim(1);
    let [_, original, copy] = &mut ports;
    for run in [&[7][..], &[8, 9]] {
        assert!(stage(original, run, 9) && copy.duplicate(original, u64::MAX, 9).is_ok());
    }
    ports.iter_mut().for_each(|port| port.prepare(Outcome::Commit));
    decision.set(COMMITTED);
    ports.iter_mut().for_each(|port| _ = port.apply(Outcome::Commit));
}

fn rescue(rings: &[TinyRing<Mortal>; 3], decision: &Mortal) {
    let adopted = || rings.iter().map(|ring| Port::adopt(Arc::clone(ring), 0));
    if decision.get() == UNDECIDED {
        adopted().for_each(|mut port| port.prepare(Outcome::BackOut));
        decision.set(BACKED_OUT);
    }
    let outcome = if decision.get() == COMMITTED { Outcome::Commit } else { Outcome::BackOut };
    adopted().for_each(|mut port| _ = port.apply(outcome));
}

/// Says whether the worker and its first rescuer lived to the end.
fn kill_after(worker_writes: usize, rescuer_writes: usize) -> (bool, bool) {
    let (rings, decision) = ([ring(), ring(), ring()], Mortal::default());
    let mut bystanders = rings.each_ref().map(|ring| port(ring, 1));
    put(&mut bystanders[0], &[1, 2]);
    put(&mut bystanders[0], &[3, 4]);

    let worker = survives(worker_writes, || work(&rings, &decision));
    put(&mut bystanders[1], &[4]);
    let mut early = drain(&mut bystanders[1]);
    assert_eq!(early.pop(), Some(4), "the dead hold nobody up");
    let rescuer = survives(rescuer_writes, || rescue(&rings, &decision));
    rescue(&rings, &decision);

    let [source, mut original, copy] = bystanders.each_mut().map(drain);
    original.splice(..0, early);
    if decision.get() == COMMITTED {
        assert_eq!([source, original, copy], [vec![4], vec![7, 8, 9], vec![7, 8, 9]]);
    } else {
        assert_eq!([source, original, copy], [vec![1, 2, 3, 4], vec![], vec![]]);
    }
    for (ring, bystander) in rings.iter().zip(&mut bystanders) {
        // These fit only if no stretch of memory was left taken.
        (0..4).for_each(|_| put(bystander, &[5, 6]));
        assert_eq!(drain(bystander).len(), 8);
        assert_clean(ring);
    }
    (worker, rescuer)
}

#[test]
fn a_unit_is_all_or_nothing_wherever_it_and_its_rescuer_are_killed() {
    for worker_writes in 0.. {
        let finished = (0..).map(|writes| kill_after(worker_writes, writes)).find(|lived| lived.1);
        if finished == Some((true, true)) {
            assert!(worker_writes > 50, "the worker was hardly ever killed");
            return;
        }
    }
}

#[test]
fn a_putter_stopped_for_a_lap_does_not_revive_a_segment_that_others_may_remember() {
    let ring = ring::<Mortal>();
    let mut user = port(&ring, 0);
    put(&mut user, &[1, 2]);
    let (first, tail, base) = ring.tail();
    put(&mut user, &[3, 4]);
    let second = ring.current();
    drain(&mut user);
    put(&mut user, &[5, 6]);

    ring.advance(first, tail, base, 1).unwrap();
    assert!(ring.tail_of(second).is_none_or(|tail| tail.closed), "a put there would be lost");
}
