use super::*;
use crate::SourceInfo;
use std::collections::BTreeSet;

fn publisher(session: u64, first_sequence: u64) -> Source {
    let (name, failover_group) = ("prices".into(), Some("feed".into()));
    Source::new(SourceInfo {
        name,
        session,
        stream: 0,
        address: None,
        first_sequence,
        failover_group,
    })
}

fn message<'a>(source: &'a Source, sequence: u64, payload: &'a [u8]) -> Event<'a> {
    Event::Message(Message { payload, sequence, label: None, source })
}

fn lost(source: &Source, sequences: Range<u64>) -> Event<'static> {
    Event::Lost(Loss { source: source.clone(), sequences })
}

fn feed(arbiter: &mut Arbiter, event: Event<'_>) -> Vec<String> {
    feed_at(arbiter, Time::ZERO, event)
}

fn feed_at(arbiter: &mut Arbiter, now: Time, event: Event<'_>) -> Vec<String> {
    arbiter.handle_event(&event, || now);
    let describe = |event: Event<'_>| match event {
        Event::Message(message) => message.sequence.to_string(),
        Event::Lost(loss) => format!("lost {:?}", loss.sequences),
        Event::SourceUp(_) => "up".into(),
        Event::SourceEnded(_) => "ended".into(),
        Event::SourceVanished(_) => "vanished".into(),
    };
    std::iter::from_fn(|| arbiter.poll_event().map(describe)).collect()
}

#[test]
fn a_message_is_lost_only_if_every_publisher_lost_it() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut arbiter, mut supplied, mut heard) =
            (Arbiter::default(), BTreeSet::new(), Vec::new());
        // The first publisher runs to the end; the others start late and die early.
        let span = |random: &mut fastrand::Rng| random.u64(..100)..random.u64(100..200);
        let spans = [0..200, span(&mut random), span(&mut random)];
        let mut publishers: Vec<_> =
            spans.into_iter().map(|span| (publisher(seed, span.start), span)).collect();
        for (source, _) in &publishers {
            heard.extend(feed(&mut arbiter, Event::SourceUp(source.clone())));
        }
        while !publishers.is_empty() {
            let index = random.usize(..publishers.len());
            let (source, left) = &mut publishers[index];
            let event = match left.next() {
                Some(sequence) if random.u8(..4) == 0 => lost(source, sequence..sequence + 1),
                Some(sequence) => {
                    supplied.insert(sequence);
                    message(source, sequence, b"x")
                }
                None if left.end == 200 => Event::SourceEnded(publishers.remove(index).0),
                None => Event::SourceVanished(publishers.remove(index).0),
            };
            heard.extend(feed(&mut arbiter, event));
        }
        assert_eq!((heard.remove(0), heard.pop().unwrap()), ("up".into(), "ended".into()));
        let one_by_one = |text: &String| match text
            .strip_prefix("lost ")
            .and_then(|range| range.split_once(".."))
        {
            Some((start, end)) => {
                (start.parse().unwrap()..end.parse().unwrap()).map(|at| (at, false)).collect()
            }
            None => vec![(text.parse::<u64>().unwrap(), true)],
        };
        let expected: Vec<_> = (0..200).map(|at| (at, supplied.contains(&at))).collect();
        assert_eq!(heard.iter().flat_map(one_by_one).collect::<Vec<_>>(), expected, "seed {seed}");
    }
}

#[test]
fn numbers_carry_on_after_a_crash_and_start_again_after_an_end() {
    let (mut arbiter, [a, b, c]) =
        (Arbiter::default(), [1, 2, 3].map(|session| publisher(session, 0)));
    assert_eq!(feed(&mut arbiter, Event::SourceUp(a.clone())), ["up"]);
    assert_eq!(feed(&mut arbiter, message(&a, 0, b"")), ["0"]);
    assert_eq!(feed(&mut arbiter, Event::SourceVanished(a)), ["vanished"]);
    assert_eq!(feed(&mut arbiter, Event::SourceUp(b.clone())), ["up"]);
    assert_eq!(feed(&mut arbiter, message(&b, 0, b"")), [""; 0]);
    assert_eq!(feed(&mut arbiter, message(&b, 1, b"")), ["1"]);
    assert_eq!(feed(&mut arbiter, Event::SourceEnded(b)), ["ended"]);
    let straggler = publisher(4, 0);
    assert_eq!(feed(&mut arbiter, Event::SourceUp(straggler.clone())), ["up"]);
    assert_eq!(feed(&mut arbiter, message(&straggler, 0, b"")), [""; 0]);
    assert_eq!(feed(&mut arbiter, Event::SourceEnded(straggler)), ["ended"]);
    let later = Time::ZERO + STRAGGLER_TIME;
    assert_eq!(feed_at(&mut arbiter, later, Event::SourceUp(c.clone())), ["up"]);
    assert_eq!(feed(&mut arbiter, message(&c, 0, b"")), ["0"]);
}

#[test]
fn a_silent_publisher_is_waited_for_only_while_memory_lasts() {
    let (mut arbiter, [silent, busy]) =
        (Arbiter::default(), [1, 2].map(|session| publisher(session, 0)));
    feed(&mut arbiter, Event::SourceUp(silent));
    feed(&mut arbiter, Event::SourceUp(busy.clone()));
    assert_eq!(feed(&mut arbiter, lost(&busy, 0..5)), [""; 0]);
    assert_eq!(feed(&mut arbiter, message(&busy, 5, &vec![0; 5 << 20])), [""; 0]);
    assert_eq!(feed(&mut arbiter, message(&busy, 6, &vec![0; 5 << 20])), ["lost 0..5", "5", "6"]);
}

#[test]
fn a_publisher_that_returns_does_not_hide_what_it_delivered_before() {
    let (mut arbiter, [a, b]) = (Arbiter::default(), [1, 2].map(|session| publisher(session, 0)));
    feed(&mut arbiter, Event::SourceUp(a.clone()));
    feed(&mut arbiter, Event::SourceUp(b.clone()));
    assert_eq!(feed(&mut arbiter, lost(&a, 0..3)), [""; 0]);
    assert_eq!(feed(&mut arbiter, Event::SourceVanished(a.clone())), [""; 0]);
    assert_eq!(feed(&mut arbiter, Event::SourceUp(a.clone())), [""; 0]);
    assert_eq!(feed(&mut arbiter, message(&a, 3, b"")), [""; 0]);
    assert_eq!(feed(&mut arbiter, Event::SourceVanished(b)), ["lost 0..3", "3"]);
}

#[test]
fn filtered_messages_are_not_loss_when_a_younger_publisher_takes_over() {
    let (mut arbiter, old, young) = (Arbiter::default(), publisher(1, 0), publisher(2, 2));
    arbiter.set_labels(Labels::only([7]));
    let labelled = |source, sequence, label| {
        Event::Message(Message { payload: b"", sequence, label: Some(label), source })
    };
    feed(&mut arbiter, Event::SourceUp(old.clone()));
    feed(&mut arbiter, Event::SourceUp(young.clone()));
    assert_eq!(feed(&mut arbiter, labelled(&old, 0, 1)), [""; 0]);
    assert_eq!(feed(&mut arbiter, labelled(&old, 1, 1)), [""; 0]);
    assert_eq!(feed(&mut arbiter, labelled(&young, 2, 7)), ["2"]);
    let mut counters = Counters { messages_received: 3, ..Counters::default() };
    arbiter.correct(&mut counters);
    assert_eq!((counters.messages_received, counters.messages_lost), (1, 0));
}

#[test]
fn a_publisher_that_is_up_but_sends_nothing_is_waited_for_only_a_second() {
    let (mut arbiter, [idle, busy]) = (Arbiter::default(), [1, 2].map(|id| publisher(id, 0)));
    feed(&mut arbiter, Event::SourceUp(idle.clone()));
    feed(&mut arbiter, Event::SourceUp(busy.clone()));
    feed(&mut arbiter, lost(&busy, 0..5));
    assert_eq!(feed(&mut arbiter, message(&busy, 5, b"")), [""; 0]);
    let deadline = arbiter.poll_timers(|| Time::ZERO);
    assert_eq!((deadline - Time::ZERO, arbiter.has_event()), (Duration::from_secs(1), false));
    assert_eq!(arbiter.poll_timers(|| deadline), Time::NEVER);
    assert_eq!(feed(&mut arbiter, message(&idle, 0, b"")), ["lost 0..5", "5"]);
}

#[test]
fn history_that_the_first_publisher_heard_lacks_may_come_from_the_next() {
    let [young, old] = [1, 2].map(|session| publisher(session, 0));
    let after_the_young = || {
        let mut arbiter = Arbiter::default();
        feed(&mut arbiter, Event::SourceUp(young.clone()));
        assert_eq!(feed(&mut arbiter, lost(&young, 0..1)), [""; 0]);
        assert_eq!(feed(&mut arbiter, message(&young, 1, b"")), [""; 0]);
        arbiter
    };
    let mut joined = after_the_young();
    assert_eq!(feed(&mut joined, Event::SourceUp(old.clone())), [""; 0]);
    assert_eq!(feed(&mut joined, message(&old, 0, b"")), ["0", "1"]);

    let mut alone = after_the_young();
    let deadline = alone.poll_timers(|| Time::ZERO);
    alone.poll_timers(|| deadline);
    assert_eq!(feed(&mut alone, message(&young, 2, b"")), ["lost 0..1", "1", "2"]);
}
