//! Failover, dialling in, encryption and leaving.

use crate::{PATIENCE, deliver, group, peak_memory, reading};
use tickwire_protocol::Key;
use tickwire_sim::{Host, Publisher, SourceState, Subscriber, Workload, World, micros, millis};

/// A publisher that waits for `audience` subscribers, which dial it.
fn dialled(audience: usize, workload: Workload) -> (World, Host, Vec<Host>) {
    let mut world = World::new(1);
    let publisher = world.add(Publisher::new(audience, workload).with(|it| it.listens = true));
    let dialler = || Subscriber::default().with(|it| it.dials = Some(publisher));
    let subscribers = (0..audience).map(|_| world.add(dialler())).collect();
    (world, publisher, subscribers)
}

#[test]
fn killing_either_redundant_publisher_costs_no_message_and_no_time() {
    for victim in 0..2 {
        let mut world = World::new(1);
        world.ledger.allows_timeouts = true;
        let subscriber = world.add(Subscriber::default());
        let publishers = [(); 2].map(|()| {
            let publisher = Publisher::new(1, Workload::paced(2000, 120, micros(100)));
            world.add(publisher.with(|it| it.settings.failover_group = "feed".into()))
        });
        world.network.downlink(subscriber).loss = 0.02;
        world.run_for(millis(100));
        world.kill(publishers[victim]);
        world.run_for(millis(130));
        assert_eq!(world.node::<Subscriber>(subscriber).arbitrated(), (2000, 0));
        world.settle(PATIENCE);
    }
}

#[test]
fn copies_for_diallers_fill_the_publishers_link() {
    let (mut world, publisher, subscribers) = dialled(4, Workload::flat_out(6000, 1200));
    let uplink = world.network.uplink(publisher);
    (uplink.megabits, uplink.queue) = (1000, 128 << 10);
    let took = subscribers.iter().map(|&host| deliver(&mut world, host, 6000).as_secs_f64());
    let goodput = 4.0 * 6000.0 * 1200.0 * 8.0 / took.sum::<f64>() / 1e9;
    assert!(goodput > 0.85, "{goodput}: {:?}", world.counters(publisher));
}

#[test]
fn a_dialler_gets_all_of_a_brief_publisher_that_replaces_one_that_crashed() {
    for crash_at in [10, 100, 240] {
        let (mut world, publisher, subscribers) = dialled(1, Workload::flat_out(10, 120));
        world.run_for(millis(crash_at));
        let successor = world.node_mut::<Publisher>(publisher);
        (successor.topics[0].1, successor.closes) = (0, true);
        world.restart(publisher);
        world.settle(PATIENCE);
        assert_eq!(world.ledger.delivered(subscribers[0]), 20);
    }
}

#[test]
fn a_recording_delivers_nothing_to_an_old_subscriber_or_a_new_one() {
    let mut world = World::new(1);
    world.key = Some(Key::new([1; 32]));
    let [old, new] = [(); 2].map(|()| world.add(Subscriber::default()));
    world.add(Publisher::new(2, Workload::flat_out(10, 120)).with(|it| it.closes = true));
    world.settle(PATIENCE);
    world.restart(new);
    let now = world.now();
    world.network.play_back(now);
    world.run_for(millis(1000));
    assert_eq!([old, new].map(|host| world.ledger.delivered(host)), [10, 10]);
    assert!(world.counters(old).replayed > 0 && world.counters(new).strangers > 0);
}

#[test]
fn a_publisher_that_aborts_is_known_at_once_to_have_vanished_and_what_is_missing_is_loss() {
    let publisher = Publisher::new(1, Workload::paced(100, 120, millis(1)));
    let (mut world, publisher, subscribers) = group(1, publisher.with(|it| it.aborts = true));
    deliver(&mut world, subscribers[0], 50);
    world.partition(subscribers[0], micros(10_500));
    world.run_for(micros(10_501));
    world.kill(publisher);
    world.run_for(millis(1));
    let told = reading(&world, subscribers[0]);
    assert_eq!((told.state, told.delivered), (SourceState::Vanished, 50));
    assert_eq!(told.losses.as_slice(), std::slice::from_ref(&(50..60)));
}

#[test]
fn many_busy_topics_share_one_history() {
    let memory = peak_memory(|| {
        let publisher = Publisher::new(1, Workload::flat_out(60_000, 1000)).with(|publisher| {
            publisher.topics = (0..300).map(|topic| (topic.to_string(), 1)).collect();
            publisher.settings.history = 200_000;
        });
        let (mut world, ..) = group(1, publisher);
        world.settle(PATIENCE);
    });
    // Were each topic to keep all of its history, that alone would be 60 MB.
    assert!(memory < 40 << 20, "{memory}");
}
