//! Every interleaving of a few users, within a bound on preemptions, under loom's memory model.

use loom::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use loom::sync::atomic::{AtomicU64, fence};
use loom::thread::spawn;

use super::*;

impl Cell for AtomicU64 {
    fn get(&self) -> u64 {
        self.load(Acquire)
    }

    fn set(&self, value: u64) {
        self.store(value, Release);
    }

    fn replace(&self, old: u64, new: u64) -> bool {
        let replaced = self.compare_exchange(old, new, AcqRel, Acquire).is_ok();
        fence(SeqCst);
        replaced
    }

    fn swap(&self, value: u64) -> u64 {
        let old = self.swap(value, AcqRel);
        fence(SeqCst);
        old
    }

    fn fence() {
        fence(SeqCst);
    }
}

fn check(scenario: impl Fn(TinyRing<AtomicU64>) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(2));
    model.max_branches = 10_000;
    model.check(move || scenario(ring()));
}

#[test]
fn putters_that_race_for_a_new_segment_lose_nothing() {
    check(|ring| {
        let (mut first, mut second) = (port(&ring, 0), port(&ring, 1));
        put(&mut first, &[1]);
        let other = spawn(move || put(&mut second, &[10, 11]));
        put(&mut first, &[2]);
        other.join().unwrap();
        let got = drain(&mut first);
        assert!(got == [1, 2, 10, 11] || got == [1, 10, 11, 2], "{got:?}");
        assert_clean(&ring);
    });
}

#[test]
fn competing_getters_take_each_message_once_and_free_the_segment() {
    check(|ring| {
        let (mut first, mut second) = (port(&ring, 0), port(&ring, 1));
        put(&mut first, &[1, 2]);
        put(&mut first, &[3]);
        let other = spawn(move || get(&mut second));
        let mut got = [get(&mut first), other.join().unwrap()];
        got.sort();
        assert_eq!(got, [Some(1), Some(2)]);
        assert_eq!(drain(&mut first), [3]);
        assert_clean(&ring);
    });
}

#[test]
fn a_getter_that_has_passed_a_pending_message_keeps_its_putters_order() {
    check(|ring| {
        let (mut slow, mut quick, mut getter) = (port(&ring, 0), port(&ring, 1), port(&ring, 2));
        assert!(stage(&mut slow, &[1], 9));
        put(&mut quick, &[10]);
        assert_eq!(get(&mut getter), Some(10), "an open unit holds nobody up");
        let putter = spawn(move || {
            settle(&mut slow, Outcome::Commit);
            put(&mut slow, &[2]);
        });
        let mut got = Vec::from_iter(get(&mut getter));
        putter.join().unwrap();
        got.extend(drain(&mut getter));
        assert_eq!(got, [1, 2]);
        assert_clean(&ring);
    });
}

#[test]
fn a_backed_out_message_is_found_by_a_getter_that_races_past_it() {
    check(|ring| {
        let (mut first, mut second) = (port(&ring, 0), port(&ring, 1));
        put(&mut first, &[1, 2]);
        assert_eq!(claim(&mut first), Some((1, 0)));
        let other = spawn(move || settle(&mut first, Outcome::BackOut));
        let early = claim(&mut second);
        other.join().unwrap();
        let mut got = [early, claim(&mut second)];
        got.sort();
        assert_eq!(got, [Some((1, 1)), Some((2, 0))]);
    });
}

#[test]
fn a_batch_and_a_single_get_share_a_run() {
    check(|ring| {
        let (mut batcher, mut single) = (port(&ring, 0), port(&ring, 1));
        put(&mut batcher, &[1, 2]);
        let other = spawn(move || get(&mut single));
        batcher.claim(2);
        let mut got =
            Vec::from_iter(batcher.held_places().flat_map(|(place, _)| peek(&ring, place)));
        settle(&mut batcher, Outcome::Commit);
        got.extend(other.join().unwrap().into_iter().chain(drain(&mut batcher)));
        got.sort();
        assert_eq!(got, [1, 2]);
        assert_clean(&ring);
    });
}

#[test]
fn a_claim_in_the_middle_of_a_run_and_one_at_its_front_never_overlap() {
    check(|ring| {
        let (mut chooser, mut getter) = (port(&ring, 0), port(&ring, 1));
        put(&mut chooser, &[1, 2]);
        let (second, _) = ring.walk(Place::START).nth(1).unwrap();
        let other = spawn(move || drain(&mut getter));
        let chosen = chooser.claim_at(second).and_then(|_| peek(&ring, second));
        settle(&mut chooser, Outcome::Commit);
        let mut got = other.join().unwrap();
        got.extend(chosen);
        assert_eq!(got, [1, 2]);
        assert_clean(&ring);
    });
}

#[test]
fn racing_putters_never_exceed_the_depth() {
    check(|ring| {
        let (mut first, mut second) = (port(&ring, 0), port(&ring, 1));
        put(&mut first, &[1]);
        let other = spawn(move || stage(&mut second, &[2], 2));
        assert_ne!(stage(&mut first, &[3], 2), other.join().unwrap());
        assert_eq!(ring.depth(), 2);
    });
}

#[test]
fn a_browser_never_sees_the_bytes_of_a_reused_segment() {
    check(|ring| {
        let mut user = port(&ring, 0);
        put(&mut user, &[1, 2]);
        put(&mut user, &[3, 4]);
        let (place, _) = ring.walk(Place::START).next().unwrap();
        let other = spawn(move || {
            assert_eq!([get(&mut user), get(&mut user)], [Some(1), Some(2)]);
            put(&mut user, &[5, 6]);
            assert_eq!(user.ring().current().index(), place.segment.index());
        });
        assert!(matches!(peek(&ring, place), None | Some(1)));
        other.join().unwrap();
    });
}

#[test]
fn a_putter_that_falls_a_whole_lap_behind_loses_nothing() {
    check(|ring| {
        let (mut late, mut busy) = (port(&ring, 0), port(&ring, 1));
        put(&mut busy, &[1, 2]);
        let other = spawn(move || put(&mut late, &[9]));
        let mut got = Vec::new();
        for pair in [[3, 4], [5, 6]] {
            put(&mut busy, &pair);
            got.extend(drain(&mut busy));
        }
        other.join().unwrap();
        got.extend(drain(&mut busy));
        got.sort();
        assert_eq!(got, [1, 2, 3, 4, 5, 6, 9]);
        assert_clean(&ring);
    });
}

#[test]
fn a_rescue_beside_a_live_putter_takes_only_what_the_dead_left() {
    check(|ring| {
        let (mut dead, mut live) = (port(&ring, 0), port(&ring, 1));
        assert!(stage(&mut dead, &[1, 2], 9));
        let other = spawn(move || put(&mut live, &[3]));
        let mut rescuer = Port::adopt(Arc::clone(&ring), 0);
        settle(&mut rescuer, Outcome::BackOut);
        other.join().unwrap();
        assert_eq!(drain(&mut rescuer), [3]);
        assert_clean(&ring);
    });
}

#[test]
fn a_put_is_refused_by_a_seal_or_seen_by_the_sealer() {
    check(|ring| {
        let mut putter = port(&ring, 0);
        let other = spawn(move || stage(&mut putter, &[1], 9));
        ring.seal(1);
        let seen = ring.depth() == 1;
        assert!(!other.join().unwrap() || seen);
    });
}
