//! Loss, and what repairing it costs.

use crate::{PATIENCE, deliver, first, group, reading};
use std::cell::Cell;
use std::rc::Rc;
use tickwire_protocol::wire::Body;
use tickwire_protocol::{MAX_MESSAGE_LEN, Notice, Origin, Pace};
use tickwire_sim::{Publisher, SourceState, Subscriber, Workload, micros, millis};

/// Heartbeats follow the last frame after 2, 6 and 22 round trips. The repair takes two more.
#[test]
fn a_lone_message_outlives_the_loss_of_two_heartbeats_within_25_round_trips() {
    let (mut world, _, subscribers) = group(1, Publisher::new(1, Workload::flat_out(1, 120)));
    let (mut frames, mut heartbeats) = (first(1), first(2));
    let round_trip = Rc::new(Cell::new(0));
    let announced = round_trip.clone();
    world.network.drop_packets(move |body| match body {
        Body::Frame(..) => frames(),
        Body::Heartbeat(heartbeat, _) => {
            announced.set(heartbeat.round_trip);
            heartbeats()
        }
        _ => false,
    });
    let took = deliver(&mut world, subscribers[0], 1);
    assert!(round_trip.get() < 50_000, "the path takes 40 µs, not {round_trip:?} ns");
    assert!(took.as_nanos() < 25 * u128::from(round_trip.get()), "{took:?}");
}

#[test]
fn a_lone_message_is_repaired_within_five_round_trips() {
    let (mut world, _, subscribers) = group(1, Publisher::new(1, Workload::flat_out(1, 120)));
    let mut frames = first(1);
    world.network.drop_packets(move |body| matches!(body, Body::Frame(..)) && frames());
    assert!(deliver(&mut world, subscribers[0], 1) < micros(5 * 40));
}

#[test]
fn fifty_receivers_that_miss_the_same_frames_share_one_repair() {
    let workload = Workload::paced(2000, 1000, micros(200));
    let (mut world, publisher, _) = group(50, Publisher::new(50, workload));
    let mut next = 0;
    world.network.drop_packets(move |body| {
        let Body::Frame(header, _) = body else { return false };
        let is_new = header.number >= next;
        next = next.max(header.number + 1);
        is_new && header.number % 20 == 7
    });
    world.settle(PATIENCE);
    let counters = world.counters(publisher);
    assert_eq!((counters.frames_nacked, counters.repairs_sent), (100, 100));
    assert!(counters.nacks_received < 100 * 10, "{} NACKs", counters.nacks_received);
    world.run_for(millis(5000));
    assert_eq!(world.counters(publisher).repairs_sent, 100);
}

#[test]
fn repairs_keep_to_their_rate() {
    let publisher = Publisher::new(4, Workload::flat_out(20_000, 1400))
        .with(|publisher| publisher.settings.repair_rate = 2000);
    let (mut world, publisher, _) = group(4, publisher);
    world.network.uplink(publisher).loss = 0.3;
    world.run_for(millis(1000));
    let (repairs, burst) = (world.counters(publisher).repairs_sent, 256 + 44);
    assert!((1500..=2000 + burst).contains(&repairs), "{repairs}");
    world.settle(PATIENCE);
}

#[test]
fn thirty_two_receivers_get_each_frame_from_one_send_and_few_repairs() {
    for loss in [0.0, 0.01] {
        // Each message fills a frame exactly.
        let (mut world, publisher, _) =
            group(32, Publisher::new(32, Workload::flat_out(4000, 1436)));
        world.network.links().for_each(|link| link.loss = loss);
        world.settle(PATIENCE);
        let counters = world.counters(publisher);
        assert_eq!(counters.frames_sent, 4000);
        assert_eq!(counters.frames_nacked > 1000, loss > 0.0);
        assert!(2 * counters.repairs_sent <= 3 * counters.frames_nacked, "{counters:?}");
    }
}

#[test]
fn a_lossy_receiver_is_named_and_the_others_keep_their_latency() {
    let workload = Workload::paced(5000, 120, micros(100));
    let (mut world, publisher, subscribers) = group(4, Publisher::new(4, workload));
    world.network.downlink(subscribers[0]).loss = 0.3;
    world.settle(PATIENCE);
    for &healthy in &subscribers[1..] {
        let latency = reading(&world, healthy).worst_latency;
        assert!(latency < micros(30), "the path takes 20 µs, not {latency:?}");
    }
    let (sender, stream) = world.node::<Publisher>(publisher).engine();
    let asking = sender.subscribers(stream).filter(|subscriber| subscriber.nacks > 0);
    let asking: Vec<_> = asking.map(|subscriber| subscriber.address).collect();
    assert_eq!(asking, [Some(subscribers[0].address())]);
}

#[test]
fn steady_traffic_draws_no_tail_heartbeats() {
    for gap in [micros(10), micros(100), micros(500), millis(1)] {
        let workload = Workload::paced(u64::MAX, 120, gap);
        let (mut world, publisher, _) = group(1, Publisher::new(1, workload));
        world.run_for(millis(10));
        let before = world.counters(publisher).heartbeats_sent;
        world.run_for(millis(300));
        let heartbeats = world.counters(publisher).heartbeats_sent - before;
        assert!((3..=4).contains(&heartbeats), "{heartbeats} in 300 ms, with a gap of {gap:?}");
    }
}

#[test]
fn a_receiver_cut_off_past_the_history_gets_one_exact_loss_and_then_live_data() {
    let publisher = Publisher::new(2, Workload::paced(12_000, 1000, millis(1)))
        .with(|publisher| publisher.settings.history = 100_000);
    let (mut world, publisher, subscribers) = group(2, publisher);
    world.ledger.allows_timeouts = true;
    deliver(&mut world, subscribers[0], 1000);
    world.partition(subscribers[0], millis(8000));
    world.settle(PATIENCE);
    let cut_off = reading(&world, subscribers[0]);
    let [lost] = cut_off.losses.as_slice() else { panic!("{cut_off:?}") };
    assert_eq!((lost.start, cut_off.covered.end), (1000, 12_000));
    assert_eq!(cut_off.delivered, 12_000 - (lost.end - lost.start));
    assert!(cut_off.delivered > 3000);
    assert_eq!(reading(&world, subscribers[1]).delivered, 12_000);
    let [Notice::SubscriberDropped { .. }, Notice::SubscriberMissed { resumes_at, .. }] =
        world.notices(publisher)
    else {
        panic!("{:?}", world.notices(publisher))
    };
    assert_eq!(*resumes_at, lost.end);
}

#[test]
fn a_large_message_that_is_partly_beyond_repair_is_lost_whole() {
    let publisher = Publisher::new(1, Workload::paced(3, 100_000, millis(10))).with(|publisher| {
        (publisher.settings.pace, publisher.settings.history) = (Pace::None, 0);
    });
    let (mut world, _, subscribers) = group(1, publisher);
    world.node_mut::<Subscriber>(subscribers[0]).may_lose = true;
    world.network.drop_packets(|body| matches!(body, Body::Frame(at, _) if { at.number } == 100));
    world.settle(PATIENCE);
    let reading = reading(&world, subscribers[0]);
    assert_eq!((reading.delivered, reading.losses.first()), (2, Some(&(1..2))));
}

#[test]
fn a_receiver_that_joins_inside_a_large_message_starts_at_the_next() {
    let (mut world, _, _) = group(1, Publisher::new(1, Workload::flat_out(2, MAX_MESSAGE_LEN)));
    world.run_for(millis(5));
    let joiner = world.add(Subscriber::default());
    world.settle(PATIENCE);
    assert_eq!(reading(&world, joiner).covered, 1..2);
}

#[test]
fn numbers_cross_16_31_and_32_bits_under_loss() {
    for bits in [16, 31, 32] {
        let start = (1 << bits) - 500;
        let publisher = Publisher::new(2, Workload::flat_out(1000, 1500))
            .with(|publisher| publisher.origin = Origin { frame: start, sequence: start });
        let (mut world, _, subscribers) = group(2, publisher);
        world.network.links().for_each(|link| link.loss = 0.05);
        world.settle(PATIENCE);
        assert_eq!(reading(&world, subscribers[1]).covered, start..start + 1000);
    }
}

#[test]
fn a_path_that_is_narrower_than_the_frames_is_named_at_both_ends() {
    let (mut world, publisher, subscribers) =
        group(1, Publisher::new(1, Workload::flat_out(500, 1000)));
    world.network.downlink(subscribers[0]).longest_datagram = 1252;
    world.run_for(millis(2000));
    for (host, peer) in [(publisher, subscribers[0]), (subscribers[0], publisher)] {
        let blocked = Notice::FramesBlocked { peer: peer.address(), frame_size: 1472 };
        assert_eq!(world.notices(host), [blocked]);
    }
    world.network.downlink(subscribers[0]).longest_datagram = 1472;
    world.settle(PATIENCE);
    assert_eq!(reading(&world, subscribers[0]).delivered, 500);
}

#[test]
fn a_link_that_is_down_for_a_second_loses_nothing() {
    let workload = Workload::paced(3000, 120, millis(1));
    let (mut world, publisher, subscribers) = group(1, Publisher::new(1, workload));
    deliver(&mut world, subscribers[0], 100);
    world.partition(publisher, millis(1000));
    world.settle(PATIENCE);
    let reading = reading(&world, subscribers[0]);
    assert_eq!(reading.delivered, 3000);
    assert!(reading.worst_latency < millis(1050), "{reading:?}");
}

#[test]
fn a_link_that_is_down_for_half_a_minute_is_reported_and_recovers() {
    let workload = Workload::paced(4000, 120, millis(10));
    let (mut world, publisher, subscribers) = group(1, Publisher::new(1, workload));
    world.ledger.allows_timeouts = true;
    deliver(&mut world, subscribers[0], 100);
    world.partition(publisher, millis(30_000));
    world.run_for(millis(5100));
    assert_eq!(reading(&world, subscribers[0]).state, SourceState::Vanished);
    assert!(matches!(world.notices(publisher), [Notice::SubscriberDropped { .. }]));
    world.settle(PATIENCE);
    assert_eq!(reading(&world, subscribers[0]).delivered, 4000);
}
