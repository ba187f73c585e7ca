//! The engine's behaviour, shown in the simulator.

mod connections;
mod features;
mod goodput;
mod lifetime;
mod policies;
mod repair;
mod scale;
mod seeds;
mod slowness;
mod strangers;

use std::time::Duration;
use tickwire_sim::{Endpoint, Host, Publisher, Reading, Subscriber, Workload, World, millis};

/// Simulated time is free, so waits that only have to end get plenty.
const PATIENCE: Duration = Duration::from_secs(120);

/// A publisher, and default subscribers that it has already heard from. Nothing is sent yet.
fn group(audience: usize, publisher: Publisher) -> (World, Host, Vec<Host>) {
    group_of((0..audience).map(|_| Subscriber::default()), publisher)
}

fn group_of(
    audience: impl IntoIterator<Item = Subscriber>,
    mut publisher: Publisher,
) -> (World, Host, Vec<Host>) {
    let mut world = World::new(1);
    let subscribers = audience.into_iter().map(|subscriber| world.add(subscriber)).collect();
    let messages = std::mem::take(&mut publisher.workload.messages);
    let publisher = world.add(publisher);
    world.run_for(millis(1500));
    world.node_mut::<Publisher>(publisher).workload.messages = messages;
    (world, publisher, subscribers)
}

/// A silent listener, and a dialler that sends `workload` each time it connects.
fn pair(workload: Workload) -> (World, Host, Host) {
    let mut world = World::new(1);
    let listener = world.add(Endpoint::listener(Workload::none()));
    let dialler = world.add(Endpoint::dialler(listener, workload));
    (world, listener, dialler)
}

/// What `host` got of the one stream that it met.
#[track_caller]
fn reading(world: &World, host: Host) -> &Reading {
    let readings: Vec<_> = world.ledger.readings(host).collect();
    assert_eq!(readings.len(), 1);
    readings[0]
}

/// Runs until `host` has had `count` messages, and says how long that took.
#[track_caller]
fn deliver(world: &mut World, host: Host, count: u64) -> Duration {
    world.run_until(PATIENCE, |world| world.counters(host).messages_received >= count)
}

/// The most bytes that `run` has allocated at once.
fn peak_memory(run: impl FnOnce()) -> u64 {
    Workload::prepare();
    allocation_counter::measure(run).bytes_max
}

/// A rule that is true the first `count` times.
fn first(mut count: u32) -> impl FnMut() -> bool {
    move || count.checked_sub(1).inspect(|&left| count = left).is_some()
}
