//! Senders that run flat out, readers that do not, and processes that stop.

use crate::{PATIENCE, deliver, group, pair, peak_memory, reading};
use tickwire_protocol::{MAX_MESSAGE_LEN, Time};
use tickwire_sim::{Endpoint, Publisher, Subscriber, Workload, micros, millis};

#[test]
fn a_flat_out_sender_is_blocked_and_sees_by_whom() {
    let workload = Workload::flat_out(20_000, 1000);
    let (mut world, publisher, subscribers) = group(2, Publisher::new(2, workload));
    world.node_mut::<Subscriber>(subscribers[1]).appetite.busy_until = Time::NEVER;
    world.run_for(millis(60_000));
    assert!(world.node::<Publisher>(publisher).is_blocked());
    let (sender, stream) = world.node::<Publisher>(publisher).engine();
    let holding = sender.subscribers(stream).filter(|subscriber| subscriber.is_holding);
    let holding: Vec<_> = holding.map(|subscriber| subscriber.address).collect();
    assert_eq!(holding, [Some(subscribers[1].address())]);
    world.node_mut::<Subscriber>(subscribers[1]).appetite.busy_until = Time::ZERO;
    world.settle(millis(100));
    assert_eq!(reading(&world, subscribers[1]).delivered, 20_000);
}

#[test]
fn memory_is_bounded_however_much_is_sent_to_a_slow_reader() {
    // The limits are for both ends together.
    for (len, per_event, limit) in
        [(8000, micros(20), 48 << 20), (MAX_MESSAGE_LEN, millis(50), 100 << 20)]
    {
        let peak = peak_memory(|| {
            let messages = (160 << 20) / len as u64;
            let (mut world, _, subscribers) =
                group(1, Publisher::new(1, Workload::flat_out(messages, len)));
            world.node_mut::<Subscriber>(subscribers[0]).appetite.per_event = per_event;
            world.network.downlink(subscribers[0]).loss = 0.01;
            world.settle(PATIENCE);
        });
        assert!(peak < limit, "{peak} bytes for messages of {len}");
    }
}

#[test]
fn the_window_never_overfills_the_socket_of_a_stopped_subscriber() {
    let (mut world, _, subscribers) = group(1, Publisher::new(1, Workload::flat_out(9000, 1400)));
    deliver(&mut world, subscribers[0], 3000);
    world.pause(subscribers[0], millis(100));
    world.settle(PATIENCE);
    assert_eq!(world.counters(subscribers[0]).socket_drops, 0);
}

#[test]
fn a_process_that_was_stopped_reads_before_it_takes_anybody_for_dead() {
    for pause in [millis(100), millis(5000), millis(60_000)] {
        for stops_publisher in [false, true] {
            let workload = Workload::paced(300, 120, millis(1));
            let (mut world, publisher, subscribers) = group(1, Publisher::new(1, workload));
            deliver(&mut world, subscribers[0], 100);
            world.ledger.allows_timeouts = stops_publisher;
            world.pause(if stops_publisher { publisher } else { subscribers[0] }, pause);
            world.settle(PATIENCE);
            assert_eq!(reading(&world, subscribers[0]).delivered, 300);
            assert!(!stops_publisher || world.notices(publisher).is_empty());
        }
    }
}

#[test]
fn a_connection_survives_when_both_ends_are_stopped_together() {
    let (mut world, listener, dialler) = pair(Workload::paced(300, 120, millis(1)));
    deliver(&mut world, listener, 100);
    world.pause(listener, millis(60_010));
    world.pause(dialler, millis(60_000));
    world.settle(PATIENCE);
    assert_eq!(reading(&world, listener).delivered, 300);
    assert_eq!(world.node::<Endpoint>(dialler).disconnects, []);
}

#[test]
fn a_lost_window_update_does_not_wait_for_the_resting_heartbeat() {
    for seed in 0..40 {
        // Each burst ends near the edge of the window, and is followed by a rest.
        let workload =
            Workload { burst: 10 + seed, gap: millis(300), ..Workload::flat_out(400, 1436) };
        let (mut world, listener, _) = pair(workload);
        world.node_mut::<Endpoint>(listener).appetite.per_event = micros(100);
        world.network.uplink(listener).loss = 0.3;
        world.settle(PATIENCE);
        assert!(reading(&world, listener).worst_latency < millis(300));
    }
}
