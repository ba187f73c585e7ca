//! A whole run from one number: its shape, its policies and its faults.

mod connections;
mod faults;
mod multicast;

use crate::{Appetite, Host, Workload, World, micros, millis};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use tickwire_protocol::{Counters, Key, Labels, MAX_MESSAGE_LEN, Settings};

/// What a stream may cost at one end: its bookkeeping, and a few copies of the bytes that it
/// carries. Tests with far more traffic than any window holds check the limits themselves.
const MEMORY_PER_END: u64 = 256 << 10;
const COPIES: u64 = 6;

/// What a run did. The same seed always gives the same outcome.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The totals of all hosts.
    pub counters: Counters,
    /// Turns that processes took.
    pub turns: u64,
}

/// Runs one seed. A broken promise is printed, and the error gives the command that replays it.
pub fn run_seed(seed: u64, is_traced: bool) -> Result<Outcome, String> {
    let mut outcome = None;
    Workload::prepare();
    catch_unwind(AssertUnwindSafe(|| {
        let mut budget = 0;
        let memory = allocation_counter::measure(|| {
            let (world, allowed) = run(seed, is_traced);
            let mut counters = Counters::default();
            world.hosts().for_each(|host| counters += world.counters(host));
            (outcome, budget) = (Some(Outcome { counters, turns: world.turns }), allowed);
        });
        assert!(memory.bytes_max <= budget, "{} bytes in use, of {budget}", memory.bytes_max);
    }))
    .ok()
    .and(outcome)
    .ok_or_else(|| format!("seed {seed} failed; replay it: cargo run -p tickwire-sim -- {seed}"))
}

/// Returns the world as it ended, and the memory that it was allowed.
fn run(seed: u64, is_traced: bool) -> (World, u64) {
    let mut dice = Dice(fastrand::Rng::with_seed(seed));
    let mut world = World::new(dice.0.u64(..));
    world.is_traced = is_traced;
    world.ledger.allows_timeouts = dice.one_in(3);
    world.key = dice.one_in(5).then(|| Key::new([1; 32]));
    let settings =
        Settings { peer_timeout: millis(dice.pick(&[300, 1000, 5000])), ..Settings::default() };
    let cast = if dice.one_in(3) {
        connections::populate(&mut world, &mut dice, &settings)
    } else {
        multicast::populate(&mut world, &mut dice, &settings)
    };
    faults::inflict(&mut world, &mut dice, &cast, settings.peer_timeout);
    world.run_for(settings.peer_timeout * 3 / 2);
    world.settle(millis(120_000));
    let streams = world.ledger.records.len() as u64;
    let readings: usize = world.ledger.records.iter().map(|record| record.readings.len()).sum();
    let ends = streams + readings as u64 + world.hosts().count() as u64;
    // A dialler with the wrong key is never answered, and asks 80 times a second.
    let calls = cast.diallers * (10 + settings.peer_timeout.as_millis() as u64 / 125)
        + cast.diallers.min(1) * settings.peer_timeout.as_millis() as u64 / 12;
    check_quiet(&mut world, ends + calls.div_ceil(10), settings.peer_timeout);
    let carried = |host| world.counters(host).bytes_sent + world.counters(host).bytes_received;
    let budget = ends * MEMORY_PER_END + COPIES * world.hosts().map(carried).sum::<u64>();
    (world, budget + (1 << 20))
}

/// With nothing left to do, only the signs of life remain: a few in each peer timeout.
fn check_quiet(world: &mut World, ends: u64, timeout: Duration) {
    world.run_for(timeout * 3 / 2);
    let (datagrams, turns) = (world.network.datagrams, world.turns);
    world.run_for(timeout);
    let (datagrams, turns) = (world.network.datagrams - datagrams, world.turns - turns);
    assert!(datagrams <= 10 * ends, "{datagrams} datagrams at rest, among {ends} ends");
    let hosts = world.hosts().count() as u64;
    assert!(turns <= 30 * ends + hosts * datagrams, "{turns} turns at rest, among {ends} ends");
    world.settle(Duration::ZERO);
}

/// The hosts of a run, as its faults need to know them.
#[derive(Default)]
struct Cast {
    /// These start while the others are at work.
    latecomers: Vec<Host>,
    subscribers: Vec<Host>,
    publishers: Vec<Host>,
    endpoints: Vec<Host>,
    /// How many subscribers dial in.
    diallers: u64,
    changes_labels: bool,
}

struct Dice(fastrand::Rng);

impl Dice {
    fn one_in(&mut self, count: u32) -> bool {
        self.0.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    fn up_to(&mut self, most: Duration) -> Duration {
        most.mul_f64(self.0.f64())
    }

    /// What each host chooses for itself.
    fn settings(&mut self, shared: &Settings) -> Settings {
        Settings {
            frame_size: self.pick(&[640, 1232, 1472, 1472, 1472, 8972]),
            socket_buffer: self.pick(&[64 << 10, shared.socket_buffer, 8 << 20]),
            repair_rate: self.pick(&[5_000, shared.repair_rate, shared.repair_rate]),
            rate: self.one_in(8).then(|| self.pick(&[2 << 20, 50 << 20])),
            ..shared.clone()
        }
    }

    /// About `bytes` of messages at most.
    fn workload(&mut self, bytes: usize) -> Workload {
        if bytes >= MAX_MESSAGE_LEN {
            return Workload::flat_out(2, MAX_MESSAGE_LEN);
        }
        let lengths =
            [0..=0, 0..=40, 120..=120, 0..=3000, 1430..=1440, 0..=70_000, 65_270..=65_290];
        let lengths = self.pick(&lengths);
        let messages = self.0.u64(1..=(bytes / (lengths.end() + 100)).max(1) as u64);
        let burst = self.pick(&[1, 7, 256]).max(messages / 60);
        let gap = self.pick(&[micros(0), micros(30), micros(700), millis(5), millis(150)]);
        let gap = gap.min(millis(600) / messages.div_ceil(burst) as u32);
        Workload { messages, lengths, burst, gap, is_labelled: self.one_in(3) }
    }

    fn labels(&mut self) -> Labels {
        self.pick(&[Labels::only([1, 2, 5]), Labels::any_bit(4), Labels::only([]), Labels::all()])
    }

    fn appetite(&mut self) -> Appetite {
        Appetite { per_event: micros(self.pick(&[0, 0, 0, 0, 5, 100])), ..Appetite::default() }
    }
}
