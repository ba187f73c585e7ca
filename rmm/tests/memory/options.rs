//! Late joining, and subscribers that are not waited for.

use crate::{PATIENCE, channel, drain};
use std::ops::Range;
use std::thread;
use tickwire_protocol::Event;
use tickwire_rmm::{Publisher, Subscriber, Topic};

/// With its header, a message takes a 32nd of the smallest ring. Now and then one is too long for it.
fn message(sequence: u64, has_long_ones: bool) -> Vec<u8> {
    vec![sequence as u8; if has_long_ones && sequence.is_multiple_of(50) { 3000 } else { 120 }]
}

fn send(publisher: &mut Publisher, count: usize) {
    for _ in 0..count {
        publisher.send(&message(publisher.next_sequence(Topic::FIRST), false)).unwrap();
    }
}

fn subscribe(channel: &str, options: &str) -> Subscriber {
    Subscriber::open(&format!("{channel}&{options}"), "a").unwrap()
}

/// Reads a source to its end, checking that each message is whole and follows the last event.
/// Returns the sequence numbers that events covered, and those that were lost.
fn account(subscriber: &mut Subscriber, has_long_ones: bool) -> (Range<u64>, u64) {
    let (mut covered, mut lost) = (0..0, 0);
    loop {
        match subscriber.recv_timeout(PATIENCE).unwrap() {
            Event::SourceUp(source) => covered = source.first_sequence..source.first_sequence,
            Event::Message(it) => {
                assert_eq!(it.sequence, covered.end);
                assert_eq!(it.payload, message(it.sequence, has_long_ones));
                covered.end += 1;
            }
            Event::Lost(loss) => {
                assert_eq!(loss.sequences.start, covered.end);
                (covered.end, lost) = (loss.sequences.end, lost + loss.count());
            }
            Event::SourceEnded(_) => break,
            Event::SourceVanished(_) => panic!("the source vanished"),
        }
    }
    assert_eq!(subscriber.counters().messages_lost, lost);
    (covered, lost)
}

#[test]
fn a_late_subscriber_starts_where_it_asks_even_after_the_end() {
    let channel = channel("first-sequence=1000");
    let mut publisher = Publisher::open(&channel, "a").unwrap();
    send(&mut publisher, 10);
    publisher.mark(Topic::FIRST).unwrap();
    send(&mut publisher, 10);
    let mut ahead = subscribe(&channel, "from=1025");
    send(&mut publisher, 10);
    publisher.end();
    assert_eq!(account(&mut ahead, false), (1025..1030, 0));
    for (from, first) in [("oldest", 1000), ("mark", 1010), ("1003", 1003)] {
        let mut subscriber = subscribe(&channel, &format!("from={from}"));
        assert_eq!(account(&mut subscriber, false), (first..1030, 0), "{from}");
    }
    assert_eq!(account(&mut subscribe(&channel, "from=990"), false), (990..1030, 10));
    assert!(drain(&mut subscribe(&channel, "from=live")).is_empty());
}

#[test]
fn history_is_kept_as_asked_and_what_is_older_is_a_loss() {
    let channel = channel("ring-size=4KiB&history=64KiB");
    let mut publisher = Publisher::open(&channel, "a").unwrap();
    send(&mut publisher, 5000);
    publisher.end();
    let (kept, lost) = account(&mut subscribe(&channel, "from=oldest"), false);
    assert!(lost == 0 && kept.start > 7 && (5000 - kept.start) * 120 >= 64 << 10, "{kept:?}");
    assert_eq!(account(&mut subscribe(&channel, "from=7"), false), (7..5000, kept.start - 7));

    let error = Publisher::open(&crate::channel("history=1GiB"), "a").unwrap_err();
    assert!(error.to_string().contains("too large"), "{error}");
}

#[test]
fn numbers_cross_two_to_the_32() {
    let first = (1 << 32) - 50;
    let channel = channel(&format!("ring-size=4KiB&first-sequence={first}"));
    let mut publisher = Publisher::open(&channel, "a").unwrap();
    send(&mut publisher, 60);
    let mut subscriber = subscribe(&channel, &format!("from={}", first + 45));
    publisher.end();
    assert_eq!(account(&mut subscriber, false), (first + 45..first + 60, 0));
}

#[test]
fn the_pace_and_the_subscriber_decide_who_is_waited_for() {
    for (pace, standing, is_waited_for) in [
        ("slowest", "tag=x", true),
        ("slowest", "passive=on", false),
        ("none", "", false),
        ("none", "passive=on", false),
        ("tag:x", "tag=x", true),
        ("tag:x", "tag=y", false),
        ("tag:x", "", false),
    ] {
        let channel = channel("ring-size=4KiB");
        let _early = subscribe(&channel, standing);
        let mut publisher = Publisher::open(&format!("{channel}&pace={pace}"), "a").unwrap();
        let _late = subscribe(&channel, standing);
        let is_held = (0..100).any(|_| publisher.try_send(&[0; 120]).is_err());
        let paces: Vec<_> = publisher.subscribers(Topic::FIRST).iter().map(|it| it.paces).collect();
        assert_eq!((is_held, paces), (is_waited_for, vec![is_waited_for; 2]), "{pace} {standing}");
    }
}

#[test]
fn a_subscriber_that_lags_too_long_is_cut_loose_and_told_what_it_lost() {
    let channel = channel("ring-size=4KiB&max-lag=5ms");
    let mut subscriber = subscribe(&channel, "");
    let mut publisher = Publisher::open(&channel, "a").unwrap();
    send(&mut publisher, 1000);
    assert!(!publisher.subscribers(Topic::FIRST)[0].paces);
    publisher.close().unwrap();
    let (covered, lost) = account(&mut subscriber, false);
    assert!(covered == (0..1000) && (968..1000).contains(&lost), "{covered:?} {lost}");
}

#[test]
fn a_passive_subscriber_that_is_overrun_sees_nothing_torn() {
    const COUNT: u64 = 300_000;
    let channel = channel("ring-size=4KiB");
    let mut subscriber = subscribe(&channel, "passive=on");
    let sending = thread::spawn(move || {
        let mut publisher = Publisher::open(&channel, "a").unwrap();
        assert!((0..COUNT).all(|sequence| publisher.try_send(&message(sequence, true)).is_ok()));
    });
    assert_eq!(account(&mut subscriber, true).0, 0..COUNT);
    sending.join().unwrap();
}
