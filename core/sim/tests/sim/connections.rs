//! Listeners and diallers.

use crate::{PATIENCE, deliver, first, pair, reading};
use tickwire_protocol::wire::Body;
use tickwire_protocol::{DisconnectReason, InDoubt, Time};
use tickwire_sim::{Endpoint, Host, Workload, World, micros, millis};

fn await_disconnect(world: &mut World, host: Host) -> (DisconnectReason, Vec<InDoubt>) {
    world.run_until(PATIENCE, |world| !world.node::<Endpoint>(host).disconnects.is_empty());
    let (_, disconnect) = &world.node::<Endpoint>(host).disconnects[0];
    (disconnect.reason, disconnect.in_doubt.clone())
}

#[test]
fn a_restart_in_mid_burst_leaves_an_exact_list_and_nothing_is_sent_again() {
    let (mut world, listener, dialler) = pair(Workload::flat_out(20_000, 1000));
    world.ledger.allows_timeouts = true;
    world.node_mut::<Endpoint>(listener).appetite.per_event = micros(10);
    deliver(&mut world, listener, 2000);
    world.restart(listener);
    let (reason, in_doubt) = await_disconnect(&mut world, dialler);
    world.settle(PATIENCE);
    let [doubt] = in_doubt.as_slice() else { panic!("{in_doubt:?}") };
    assert_eq!(reason, DisconnectReason::Reset);
    assert!((1900..=2000).contains(&doubt.received.start), "{doubt:?}");
    assert!(!doubt.received.is_empty() && !doubt.unsent.is_empty(), "{doubt:?}");
    let resumed = world.ledger.readings(listener).nth(1).expect("it connected again");
    assert_eq!(resumed.covered, doubt.unsent.end..doubt.unsent.end + 20_000);
}

#[test]
fn received_and_processed_are_confirmed_apart() {
    let (mut world, listener, dialler) = pair(Workload::paced(10, 120, millis(100)));
    world.ledger.allows_timeouts = true;
    deliver(&mut world, listener, 4);
    world.node_mut::<Endpoint>(listener).appetite.busy_until = Time::NEVER;
    world.run_for(millis(350));
    world.kill(listener);
    let doubt = InDoubt { queue: "orders".into(), received: 4..7, sent: 7..10, unsent: 10..10 };
    assert_eq!(await_disconnect(&mut world, dialler), (DisconnectReason::TimedOut, vec![doubt]));
}

#[test]
fn a_clean_close_is_told_from_one_that_leaves_messages_behind() {
    for (waits, expected) in [(true, DisconnectReason::Closed), (false, DisconnectReason::Reset)] {
        let (mut world, listener, dialler) = pair(Workload::flat_out(1000, 1000));
        world.ledger.allows_timeouts = true;
        deliver(&mut world, listener, 100);
        if waits {
            world.settle(PATIENCE);
        }
        world.node_mut::<Endpoint>(dialler).hangs_up = true;
        assert_eq!(await_disconnect(&mut world, listener).0, expected);
    }
}

#[test]
fn a_dead_peer_is_noticed_in_50_ms_and_a_lossy_one_is_never_taken_for_dead() {
    let mut world = World::new(1);
    let quick = |endpoint: &mut Endpoint| endpoint.settings.peer_timeout = millis(50);
    let listener = world.add(Endpoint::listener(Workload::none()).with(quick));
    let dialler = world.add(Endpoint::dialler(listener, Workload::flat_out(1, 1)).with(quick));
    world.network.links().for_each(|link| link.loss = 0.05);
    world.run_for(millis(60_000));
    world.ledger.allows_timeouts = true;
    world.kill(dialler);
    let killed_at = world.now();
    assert_eq!(await_disconnect(&mut world, listener).0, DisconnectReason::TimedOut);
    assert!(world.now() - killed_at < millis(51));
}

#[test]
fn a_dialler_whose_session_was_given_up_before_it_opened_dials_afresh() {
    let (mut world, listener, dialler) = pair(Workload::flat_out(10, 120));
    world.ledger.allows_timeouts = true;
    let mut accepts = first(1);
    world.network.drop_packets(move |body| matches!(body, Body::Accept(..)) && accepts());
    world.run_for(micros(70));
    world.partition(dialler, millis(6000));
    assert_eq!(await_disconnect(&mut world, listener).0, DisconnectReason::TimedOut);
    assert!(deliver(&mut world, listener, 10) < millis(1300));
}

#[test]
fn peers_with_different_frame_sizes_use_the_smaller() {
    let mut world = World::new(1);
    let sized = |size| move |endpoint: &mut Endpoint| endpoint.settings.frame_size = size;
    let workload = Workload::flat_out(50, 20_000);
    let listener = world.add(Endpoint::listener(workload.clone()).with(sized(8972)));
    let dialler = world.add(Endpoint::dialler(listener, workload).with(sized(1232)));
    world.network.links().for_each(|link| link.longest_datagram = 1232);
    world.settle(PATIENCE);
    assert_eq!([listener, dialler].map(|host| reading(&world, host).delivered), [50, 50]);
}

#[test]
fn flat_out_senders_get_equal_shares_of_a_slow_reader_or_a_narrow_link() {
    for (per_event, megabits) in [(micros(5), 10_000), (micros(0), 1000)] {
        let mut world = World::new(1);
        let listener = Endpoint::listener(Workload::none());
        let listener = world.add(listener.with(|it| it.appetite.per_event = per_event));
        world.network.downlink(listener).megabits = megabits;
        for _ in 0..4 {
            world.add(Endpoint::dialler(listener, Workload::flat_out(u64::MAX, 500)));
            world.run_for(millis(10));
        }
        let counts = |world: &World| -> Vec<u64> {
            world.ledger.readings(listener).map(|reading| reading.delivered).collect()
        };
        let before = counts(&world);
        world.run_for(millis(200));
        let shares: Vec<_> =
            counts(&world).iter().zip(before).map(|(now, then)| now - then).collect();
        assert_eq!(shares.len(), 4);
        assert!(shares.iter().all(|share| (9000..13_000).contains(share)), "{shares:?}");
    }
}

#[test]
fn a_flood_does_not_delay_a_quiet_sender() {
    let (mut world, listener, _) = pair(Workload::flat_out(u64::MAX, 500));
    world.node_mut::<Endpoint>(listener).appetite.per_event = micros(5);
    world.run_for(millis(50));
    world.add(Endpoint::dialler(listener, Workload::paced(50, 120, millis(1))));
    world.run_for(millis(60));
    let quiet = world.ledger.readings(listener).nth(1).expect("it connected");
    assert!(quiet.delivered == 50 && quiet.worst_latency < millis(1), "{quiet:?}");
}
