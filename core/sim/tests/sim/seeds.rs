//! Worlds that a seed makes up.

use std::ops::Range;
use tickwire_sim::run_seed;

fn run(seeds: Range<u64>) {
    let failures: Vec<_> = seeds.filter_map(|seed| run_seed(seed, false).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_promise_holds_for_the_first_seeds() {
    run(0..1500);
}

#[test]
fn the_promise_holds_for_the_next_seeds() {
    run(1500..3000);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..30 {
        assert_eq!(run_seed(seed, false), run_seed(seed, false));
    }
    assert_ne!(run_seed(1, false), run_seed(2, false));
}
