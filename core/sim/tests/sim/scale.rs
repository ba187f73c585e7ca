//! Many topics, many subscribers and many connections.

use crate::{PATIENCE, deliver, group, peak_memory};
use tickwire_protocol::{MAX_SOURCES, Pattern};
use tickwire_sim::{Endpoint, Publisher, Subscriber, Workload, World, micros, millis};

#[test]
fn ten_thousand_topics_cost_memory_and_packets_in_proportion() {
    let peak = peak_memory(|| {
        let mut world = World::new(1);
        let all = world.add(Subscriber::default());
        let pattern = Pattern::new("prices/77").unwrap();
        let one = world.add(Subscriber::default().with(|it| it.pattern = pattern));
        let topics = (0..10_000).map(|number| (format!("prices/{number}"), 0)).collect();
        let workload = Workload { burst: 10, ..Workload::paced(30_000, 120, micros(100)) };
        world.add(Publisher::new(0, workload).with(|it| it.topics = topics));
        world.network.links().for_each(|link| link.loss = 0.005);
        let took = deliver(&mut world, all, 30_000);
        assert!(took < millis(1500), "{took:?}");
        world.settle(PATIENCE);
        assert_eq!(world.ledger.delivered(one), 3);
        world.run_for(millis(2000));
        let before = world.network.datagrams;
        world.run_for(millis(1000));
        let at_rest = world.network.datagrams - before;
        assert!(at_rest < 22_000, "{at_rest} datagrams a second");
    });
    assert!(peak < 10_000 * (12 << 10), "{peak} bytes");
}

#[test]
fn a_subscriber_that_was_full_takes_new_sources_once_the_old_are_gone() {
    let mut world = World::new(1);
    let subscriber =
        world.add(Subscriber::default().with(|it| it.settings.socket_buffer = 8 << 20));
    let topics = (0..MAX_SOURCES).map(|number| (number.to_string(), 1)).collect();
    let crowd = Publisher::new(0, Workload::none()).with(|it| it.topics = topics);
    let publisher = world.add(crowd);
    world.run_for(millis(2500));
    assert_eq!(world.ledger.readings(subscriber).count(), MAX_SOURCES);
    world.kill(publisher);
    world.run_for(millis(11_000));
    world.add(Publisher::new(1, Workload::flat_out(1, 120)));
    deliver(&mut world, subscriber, 1);
}

#[test]
fn a_thousand_subscribers_cause_no_storm() {
    let workload = Workload::paced(100, 1000, millis(2));
    let (mut world, publisher, _) = group(1000, Publisher::new(1000, workload));
    world.network.uplink(publisher).loss = 0.1;
    world.settle(PATIENCE);
    let counters = world.counters(publisher);
    assert!(counters.frames_nacked >= 5, "{counters:?}");
    assert!(counters.repairs_sent <= 2 * counters.frames_nacked, "{counters:?}");
    assert!(counters.nacks_received <= 50 * counters.frames_nacked, "{counters:?}");
}

#[test]
fn a_thousand_connections_share_one_listener() {
    let peak = peak_memory(|| {
        let mut world = World::new(1);
        let listener = world.add(Endpoint::listener(Workload::flat_out(5, 120)));
        for _ in 0..1000 {
            world.add(Endpoint::dialler(listener, Workload::flat_out(20, 1000)));
        }
        world.network.links().for_each(|link| link.loss = 0.005);
        let took = deliver(&mut world, listener, 20_000);
        assert!(took < millis(500), "{took:?}");
        world.settle(PATIENCE);
        let before = world.network.datagrams;
        world.run_for(millis(3000));
        let at_rest = world.network.datagrams - before;
        assert!(at_rest < 10_000, "{at_rest} datagrams in three seconds");
    });
    assert!(peak < 1000 * (96 << 10), "{peak} bytes");
}
