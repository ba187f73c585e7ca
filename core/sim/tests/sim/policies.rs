//! Late join, isolation, rate limits, filters and confirmation.

use crate::{PATIENCE, deliver, group, group_of, reading};
use std::time::Duration;
use tickwire_protocol::wire::Body;
use tickwire_protocol::{Labels, Notice, Pace, Quorum, Settings, Start, Tag};
use tickwire_sim::{Host, Publisher, Subscriber, Workload, World, micros, millis};

fn starting(start: Start) -> Subscriber {
    Subscriber::default().with(|subscriber| subscriber.settings.start = start)
}

#[test]
fn late_joiners_start_where_they_ask_and_merge_into_the_live_stream() {
    let publisher = Publisher::new(1, Workload::paced(2000, 120, micros(500)))
        .with(|publisher| publisher.mark_at = Some(700));
    let (mut world, _, subscribers) = group(1, publisher);
    deliver(&mut world, subscribers[0], 1000);
    world.run_for(micros(200));
    let starts =
        [(Start::Oldest, 0), (Start::Mark, 700), (Start::Sequence(5), 5), (Start::Live, 1000)];
    let joiners = starts.map(|(start, first)| (world.add(starting(start)), first));
    world.settle(PATIENCE);
    for (joiner, first) in joiners {
        assert_eq!(reading(&world, joiner).covered, first..2000);
    }
    assert!(reading(&world, subscribers[0]).worst_latency < micros(30));
}

#[test]
fn a_late_joiner_overtakes_a_fast_stream_of_short_frames() {
    let (mut world, _, subscribers) =
        group(1, Publisher::new(1, Workload::paced(u64::MAX, 120, micros(20))));
    deliver(&mut world, subscribers[0], 10_000);
    let joiner = world.add(starting(Start::Oldest));
    let count = |world: &World, host| world.counters(host).messages_received;
    world.run_until(millis(300), |world| count(world, joiner) == count(world, subscribers[0]));
    let live = reading(&world, subscribers[0]);
    assert!(live.worst_latency < micros(30), "{live:?}");
}

#[test]
fn a_start_that_is_too_old_is_a_loss_event_even_on_an_idle_topic() {
    for history in [0, 20_000] {
        let publisher = Publisher::new(1, Workload::flat_out(1000, 120))
            .with(|publisher| publisher.settings.history = history);
        let (mut world, _, _) = group(1, publisher);
        world.run_for(millis(500));
        let joiner = world.add(starting(Start::Sequence(3)).with(|joiner| joiner.may_lose = true));
        world.settle(PATIENCE);
        let reading = reading(&world, joiner);
        assert_eq!((reading.losses.len(), reading.covered.clone()), (1, 3..1000));
        assert_eq!(reading.delivered > 100, history > 0);
    }
}

/// How long a healthy subscriber takes over a flat-out stream, beside one that `trouble` befalls.
fn time_beside(pace: Pace, troubled: Settings, trouble: fn(&mut World, Host)) -> Duration {
    let healthy = Subscriber::default().with(|it| it.settings.tag = Some(Tag::new("core")));
    let troubled = Subscriber::default().with(|it| (it.settings, it.may_lose) = (troubled, true));
    let publisher = Publisher::new(2, Workload::flat_out(15_000, 1400));
    let (mut world, _, subscribers) =
        group_of([healthy, troubled], publisher.with(|it| it.settings.pace = pace));
    trouble(&mut world, subscribers[1]);
    let took = deliver(&mut world, subscribers[0], 15_000);
    world.settle(PATIENCE);
    assert_eq!(reading(&world, subscribers[1]).covered, 0..15_000);
    took
}

#[test]
fn an_isolated_subscriber_leaves_the_throughput_of_the_others_within_a_tenth() {
    let stop = |world: &mut World, host| world.pause(host, millis(1000));
    let lose = |world: &mut World, host| world.network.downlink(host).loss = 0.3;
    let passive = Settings { passive: true, ..Settings::default() };
    let untroubled = time_beside(Pace::Slowest, Settings::default(), |_, _| {});
    for (pace, settings) in [
        (Pace::Slowest, passive),
        (Pace::Tagged(Tag::new("core")), Settings::default()),
        (Pace::None, Settings::default()),
    ] {
        for trouble in [stop, lose] {
            let took = time_beside(pace, settings.clone(), trouble);
            assert!(took < untroubled * 11 / 10, "{pace:?}: {took:?} against {untroubled:?}");
        }
    }
    assert!(time_beside(Pace::Slowest, Settings::default(), stop) > millis(1000));
}

#[test]
fn max_lag_cuts_the_laggard_loose_and_nobody_else() {
    let publisher = Publisher::new(2, Workload::flat_out(30_000, 1400))
        .with(|publisher| publisher.settings.max_lag = Some(millis(10)));
    let (mut world, publisher, subscribers) = group(2, publisher);
    // The healthy subscriber is slower than the publisher too, but it keeps moving.
    world.network.downlink(subscribers[0]).megabits = 2000;
    world.node_mut::<Subscriber>(subscribers[1]).may_lose = true;
    world.pause(subscribers[1], millis(1000));
    assert!(deliver(&mut world, subscribers[0], 30_000) < millis(250));
    world.settle(PATIENCE);
    let (topic, address) = ("prices".into(), subscribers[1].address());
    let notices = world.notices(publisher);
    assert_eq!(notices[0], Notice::SubscriberCutLoose { topic, address });
    assert!(matches!(notices[1..], [Notice::SubscriberMissed { .. }]), "{notices:?}");
    assert_eq!(reading(&world, subscribers[1]).losses.len(), 1);
}

#[test]
fn max_lag_spares_a_late_joiner_that_is_not_the_one_holding_up() {
    let publisher = Publisher::new(1, Workload::paced(3000, 1400, micros(50)))
        .with(|publisher| publisher.settings.max_lag = Some(millis(5)));
    let (mut world, publisher, subscribers) = group(1, publisher);
    world.node_mut::<Subscriber>(subscribers[0]).may_lose = true;
    deliver(&mut world, subscribers[0], 2000);
    let joiner = world.add(starting(Start::Oldest));
    world.network.downlink(joiner).megabits = 500;
    world.pause(subscribers[0], millis(1000));
    world.settle(PATIENCE);
    let (topic, address) = ("prices".into(), subscribers[0].address());
    assert_eq!(world.notices(publisher)[0], Notice::SubscriberCutLoose { topic, address });
}

#[test]
fn a_burst_after_a_quiet_spell_reaches_a_lone_passive_subscriber_at_once() {
    let passive = Subscriber::default().with(|subscriber| subscriber.settings.passive = true);
    let workload = Workload { burst: 100, gap: millis(500), ..Workload::flat_out(300, 1400) };
    let (mut world, _, subscribers) = group_of([passive], Publisher::new(1, workload));
    world.settle(PATIENCE);
    assert!(reading(&world, subscribers[0]).worst_latency < millis(1));
}

#[test]
fn a_rate_limit_holds() {
    let publisher = Publisher::new(1, Workload::flat_out(2000, 1436))
        .with(|publisher| publisher.settings.rate = Some(1472 * 1000));
    let (mut world, _, subscribers) = group(1, publisher);
    let took = deliver(&mut world, subscribers[0], 2000);
    assert!((millis(1990)..millis(2010)).contains(&took), "{took:?}");
}

#[test]
fn an_unreliable_stream_reports_gaps_and_repairs_none() {
    let publisher = Publisher::new(1, Workload::paced(10, 120, millis(1)))
        .with(|publisher| publisher.settings.reliable = false);
    let (mut world, publisher, subscribers) = group(1, publisher);
    world.node_mut::<Subscriber>(subscribers[0]).may_lose = true;
    world.network.drop_packets(|body| matches!(body, Body::Frame(at, _) if at.number % 5 == 4));
    world.settle(PATIENCE);
    assert_eq!(reading(&world, subscribers[0]).losses, [4..5, 9..10]);
    assert_eq!(world.counters(publisher).nacks_received, 0);
}

#[test]
fn filtered_messages_are_not_loss() {
    let picky = Subscriber::default().with(|subscriber| subscriber.labels = Labels::only([3]));
    let workload = Workload { is_labelled: true, ..Workload::flat_out(1000, 120) };
    let (mut world, _, subscribers) = group_of([picky], Publisher::new(1, workload));
    world.settle(PATIENCE);
    // One in ten has that label, and two in ten have none.
    assert!((250..350).contains(&reading(&world, subscribers[0]).delivered));
    assert_eq!(world.counters(subscribers[0]).messages_lost, 0);
}

#[test]
fn confirmation_counts_only_those_who_have_the_message() {
    let publisher = Publisher::new(2, Workload::paced(10, 120, millis(1)));
    let (mut world, publisher, subscribers) = group(2, publisher.with(|it| it.quorum = Some(1)));
    let confirmed = |world: &World| {
        let (sender, stream) = world.node::<Publisher>(publisher).engine();
        let quorums = [Quorum::AtLeast(1), Quorum::AtLeast(2), Quorum::AtLeast(3), Quorum::All];
        quorums.map(|quorum| sender.confirmed_run(stream, quorum))
    };
    world.run_for(micros(5500));
    world.pause(subscribers[1], millis(2000));
    world.run_for(micros(3800));
    assert_eq!(confirmed(&world), [0..10, 0..6, 0..0, 0..6]);
    world.run_for(millis(1));
    let joiner = world.add(Subscriber::default());
    world.run_for(millis(1500));
    assert_eq!(reading(&world, joiner).covered, 10..10);
    assert_eq!(confirmed(&world), [0..10, 0..6, 0..0, 0..0]);
}
