//! Opening, closing and restarting.

use crate::{PATIENCE, deliver, first, group, reading};
use std::cell::RefCell;
use std::rc::Rc;
use tickwire_protocol::Unconfirmed;
use tickwire_protocol::wire::Body;
use tickwire_sim::{Publisher, SourceState, Subscriber, Workload, World, millis};

#[test]
fn a_restarted_publisher_is_a_new_source_whatever_old_packets_arrive() {
    let mut world = World::new(1);
    let subscriber = world.add(Subscriber::default());
    let publisher = world.add(Publisher::new(1, Workload::paced(100, 120, millis(1))));
    let recorded = Rc::new(RefCell::new(Vec::<Rc<[u8]>>::new()));
    let tape = recorded.clone();
    world.network.drop_datagrams(move |from, bytes| {
        tape.borrow_mut().extend((from == publisher).then(|| bytes.into()));
        false
    });
    deliver(&mut world, subscriber, 50);
    let old = recorded.take();
    world.restart(publisher);
    for late in [millis(1), millis(20), millis(8000)] {
        for bytes in &old {
            world.network.inject(
                world.now() + late,
                publisher.address(),
                subscriber,
                bytes.clone(),
            );
        }
    }
    world.run_for(millis(9000));
    world.settle(PATIENCE);
    let sources: Vec<_> =
        world.ledger.readings(subscriber).map(|r| (r.delivered, r.state)).collect();
    assert_eq!(sources, [(50, SourceState::Vanished), (100, SourceState::Up)]);
}

#[test]
fn a_listening_subscriber_gets_message_one_though_the_first_datagrams_are_lost() {
    for lost in 0..6 {
        let mut world = World::new(1);
        let subscriber = world.add(Subscriber::default());
        world.run_for(millis(10));
        let mut drops = first(lost);
        world.network.drop_packets(move |_| drops());
        let publisher = Publisher::new(0, Workload::flat_out(1, 120));
        world.add(publisher.with(|publisher| publisher.closes = true));
        world.settle(PATIENCE);
        let reading = reading(&world, subscriber);
        assert_eq!((reading.delivered, reading.state), (1, SourceState::Ended), "{lost} lost");
    }
}

#[test]
fn closing_repairs_the_last_frame() {
    let (mut world, publisher, subscribers) = group(2, Publisher::new(2, Workload::flat_out(1, 9)));
    world.node_mut::<Publisher>(publisher).closes = true;
    let mut drops = first(4);
    world.network.drop_packets(move |body| matches!(body, Body::Frame(..)) && drops());
    world.settle(millis(150));
    assert_eq!(reading(&world, subscribers[1]).state, SourceState::Ended);
    assert_eq!(world.node::<Publisher>(publisher).unconfirmed, []);
}

#[test]
fn closing_reports_what_a_dead_subscriber_did_not_confirm() {
    let workload = Workload::paced(20, 120, millis(100));
    let (mut world, publisher, subscribers) = group(2, Publisher::new(2, workload));
    world.node_mut::<Publisher>(publisher).closes = true;
    world.run_for(millis(1150));
    world.kill(subscribers[0]);
    world.settle(millis(6000));
    let expected = Unconfirmed { address: Some(subscribers[0].address()), sequences: 12..20 };
    assert_eq!(world.node::<Publisher>(publisher).unconfirmed, [expected]);
}

#[test]
fn a_subscriber_that_says_goodbye_holds_nobody_up() {
    let (mut world, _, subscribers) = group(2, Publisher::new(2, Workload::flat_out(5000, 1400)));
    deliver(&mut world, subscribers[0], 100);
    world.node_mut::<Subscriber>(subscribers[0]).closes = true;
    assert!(deliver(&mut world, subscribers[1], 5000) < millis(10));
}
