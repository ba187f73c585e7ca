//! Slow subscribers, the rate limit and the unreliable mode.

use crate::rig::{Rig, account_for, expect, send, stream};
use std::time::{Duration, Instant};

on_each!(transport: a_stopped_subscriber_that_is_not_waited_for_gets_its_loss_and_then_live_data);
on_each!(network:
    a_lossy_passive_subscriber_accounts_for_every_message,
    a_rate_limit_is_kept,
    an_unreliable_stream_reports_gaps_and_repairs_none,
);

/// More than all the buffers between a publisher and a subscriber hold.
const FLOOD: u64 = 25_000;

fn a_stopped_subscriber_that_is_not_waited_for_gets_its_loss_and_then_live_data(rig: &Rig) {
    for (pace, stopped) in [("", "passive=on"), ("pace=tag:core", ""), ("max-lag=2s", "")] {
        let (mut publisher, [mut healthy, mut stopped]) = rig.joined(pace, ["tag=core", stopped]);
        stream(&mut publisher, &mut healthy, 0..FLOOD);
        assert_ne!(account_for(&mut stopped, 0..FLOOD), [], "{pace}");
        stream(&mut publisher, &mut healthy, FLOOD..FLOOD + 10);
        expect(&mut stopped, FLOOD..FLOOD + 10);
    }
}

fn a_lossy_passive_subscriber_accounts_for_every_message(rig: &Rig) {
    let (mut publisher, [mut healthy, mut lossy]) = rig.joined("", ["", "passive=on&loss=30%"]);
    stream(&mut publisher, &mut healthy, 0..2000);
    expect(&mut lossy, 0..2000);
}

fn a_rate_limit_is_kept(rig: &Rig) {
    let (mut publisher, [mut subscriber]) = rig.joined("rate=1MB", [""]);
    let start = Instant::now();
    stream(&mut publisher, &mut subscriber, 0..400);
    let least = Duration::from_micros(publisher.counters().bytes_sent - 5000);
    assert!(start.elapsed() >= least && least > Duration::from_millis(250));
}

fn an_unreliable_stream_reports_gaps_and_repairs_none(rig: &Rig) {
    let (mut publisher, [mut subscriber]) = rig.joined("reliable=off", ["loss=20%"]);
    send(&mut publisher, 0..1000);
    assert_ne!(account_for(&mut subscriber, 0..1000), []);
    assert_eq!((publisher.counters().repairs_sent, subscriber.counters().nacks_sent), (0, 0));
}
