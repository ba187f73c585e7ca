//! Late join, isolation, confirmation, filters, failover, dialling in and encryption.

use crate::support::{GROUP, LINE_LEN, LISTENER, Run, SHORT_TIMEOUT, numbered_lines};
use rustix::process::Signal;
use std::os::unix::fs::PermissionsExt;
use tickwire_hosts::{Network, require_hosts};

/// A channel of each kind, for a publisher on the second host.
fn channels(test: &str) -> [String; 3] {
    let memory = format!("shm://{test}-{}?", std::process::id());
    [format!("{GROUP}&"), format!("{LISTENER}?"), memory]
}

#[test]
fn a_late_subscriber_starts_at_the_oldest_message_the_mark_or_a_number() {
    require_hosts!();
    for via in channels("late") {
        let net = Network::pair().unwrap();
        let first = Run::start(&net[0], &format!("sub t --via {via} --count 5"));
        let arguments = format!("pub t --via {via} --wait-for 1 --mark-at snap");
        let mut publisher = Run::start(&net[1], &arguments);
        publisher.feed(b"snap0\na\nsnap2\nb\nc\n");
        first.finish().expect(0, "wrote 5");
        let late = [("oldest", "snap0\na\nsnap2\nb\nc\n"), ("mark", "snap2\nb\nc\n"), ("4", "c\n")];
        let late = late.map(|(from, history)| {
            let subscriber = Run::start(&net[0], &format!("sub t --via {via} --from {from}"));
            subscriber.wait_for_output(history.len());
            (subscriber, format!("{history}live\n"))
        });
        publisher.feed(b"live\n");
        publisher.finish().expect(0, "published 6");
        for (subscriber, expected) in late {
            assert_eq!(subscriber.finish().expect(0, "0 lost").output, expected.as_bytes());
        }
    }
}

#[test]
fn a_stopped_passive_subscriber_holds_nobody_up_and_is_told_what_it_lost() {
    require_hosts!();
    let input = numbered_lines(200_000);
    for via in channels("passive") {
        let net = Network::pair().unwrap();
        let healthy = Run::start(&net[0], &format!("sub t --via {via}"));
        let stopped = Run::start(&net[0], &format!("sub t --via {via}passive=on"));
        let mut publisher = Run::start(&net[1], &format!("pub t --via {via} --wait-for 2"));
        publisher.feed(&input[..LINE_LEN]);
        stopped.wait_for_output(LINE_LEN);
        stopped.signal(Signal::STOP);
        publisher.feed(&input[LINE_LEN..]);
        healthy.wait_for_output(input.len());
        stopped.signal(Signal::CONT);
        stopped.wait_for_log("lost messages");
        publisher.finish().expect(0, "published 200000");
        assert!(healthy.finish().expect(0, "0 lost").output == input);
        let stopped = stopped.finish().expect(3, "source ended");
        assert_eq!(stopped.output.len() / LINE_LEN + stopped.number_after("source: "), 200_000);
    }
}

#[test]
fn pub_can_insist_on_confirmation() {
    require_hosts!();
    std::thread::scope(|scope| {
        for (via, (quorum, status, text)) in channels("confirm").into_iter().flat_map(|via| {
            [("all", 0, "published"), ("2", 3, "only 0 of 2")].map(|case| (via.clone(), case))
        }) {
            scope.spawn(move || {
                let net = Network::pair().unwrap();
                let subscriber = Run::start(&net[0], &format!("sub {quorum} --via {via}"));
                let arguments = format!("pub {quorum} --via {via} --wait-for 1 --confirm {quorum}");
                Run::start_on(&net[1], &arguments, b"a\nb\n").finish().expect(status, text);
                subscriber.finish().expect(0, "wrote 2");
            });
        }
    });
}

#[test]
fn subscribers_choose_by_label() {
    require_hosts!();
    for via in channels("labels") {
        let net = Network::pair().unwrap();
        let subscribers = [("--labels 1,6", "1 a\n6,c\n"), ("--label-mask 0x2", "2 b\n6,c\n")].map(
            |(choice, out)| (Run::start(&net[0], &format!("sub t --via {via} {choice}")), out),
        );
        let arguments = format!("pub t --via {via} --wait-for 2 --label prefix");
        Run::start_on(&net[1], &arguments, b"1 a\n2 b\n6,c\n8\n").finish().expect(0, "published 4");
        for (subscriber, expected) in subscribers {
            assert_eq!(subscriber.finish().expect(0, "0 lost").output, expected.as_bytes());
        }
    }
}

#[test]
fn input_that_goes_bad_makes_the_source_vanish_without_a_timeout() {
    require_hosts!();
    for via in channels("abort") {
        let via = if via.starts_with("shm") { via } else { via + "peer-timeout=1h" };
        let net = Network::pair().unwrap();
        let subscriber = Run::start(&net[0], &format!("sub t --via {via}"));
        let arguments = format!("pub t --via {via} --wait-for 1 --label prefix");
        Run::start_on(&net[1], &arguments, b"1\nx\n").finish().expect(1, "message 2: --label");
        assert_eq!(subscriber.finish().expect(3, "source vanished").output, b"1\n");
    }
}

#[test]
fn killing_either_redundant_publisher_goes_unnoticed() {
    require_hosts!();
    let input = numbered_lines(3000);
    let (head, tail) = input.split_at(1000 * LINE_LEN);
    let [group, _, memory] = channels("failover");
    let group = group + SHORT_TIMEOUT;
    let a_and_b = [group.clone(), format!("rum://10.0.0.2:5001?{SHORT_TIMEOUT}")];
    for (victim, feeds) in [[group.clone(), group], [memory.clone(), memory], a_and_b]
        .iter()
        .flat_map(|feeds| [(0, feeds), (1, feeds)])
    {
        let net = Network::pair().unwrap();
        let second = if feeds[0] == feeds[1] { "".into() } else { format!(" --via {}", feeds[1]) };
        let subscriber = Run::start(&net[0], &format!("sub t --via {}{second}", feeds[0]));
        let mut publishers = Vec::from(feeds.each_ref().map(|via| {
            Run::start(&net[1], &format!("pub t --via {via} --wait-for 1 --failover-group feed"))
        }));
        // More than a pipe holds, so each has been joined by the time that it has been fed.
        publishers.iter_mut().for_each(|publisher| publisher.feed(head));
        subscriber.wait_for_output(head.len());
        publishers[victim].feed(&tail[..tail.len() / 2]);
        publishers.remove(victim).signal(Signal::KILL);
        publishers[0].feed(tail);
        publishers.remove(0).finish().expect(0, "published 3000");
        assert!(subscriber.finish().expect(0, "1 source: 0 lost, 0 sources").output == input);
    }
}

#[test]
fn sub_dials_until_its_timeout_or_a_signal() {
    require_hosts!();
    let net = Network::pair().unwrap();
    let dial = |options| Run::start(&net[0], &format!("sub t --via {LISTENER} {options}"));
    let [patient, stopped] = ["--timeout 60s", "--follow"].map(dial);
    dial("--timeout 300ms").finish().expect(1, "no source appeared within 300ms");
    stopped.wait_for_log("subscribed");
    stopped.signal(Signal::INT);
    stopped.finish().expect(0, "wrote 0 messages");
    let arguments = format!("pub t --via {LISTENER} --wait-for 1");
    Run::start_on(&net[1], &arguments, b"a\n").finish().expect(0, "subscribers on 10.0.0.2:5001");
    assert_eq!(patient.finish().expect(0, "source ended").output, b"a\n");
}

#[test]
fn only_the_right_key_gets_anything_and_the_summary_says_why() {
    require_hosts!();
    let (net, directory) = (Network::pair().unwrap(), tempfile::tempdir().unwrap());
    let [key, other] = ["key", "other"].map(|name| {
        let path = directory.path().join(name).display().to_string();
        Run::start(&net[0], &format!("keygen {path}")).finish().expect(0, "wrote a key");
        let made = std::fs::read(&path).unwrap();
        Run::start(&net[0], &format!("keygen {path}")).finish().expect(1, "exists");
        assert_eq!(std::fs::read(&path).unwrap(), made);
        assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        format!("key-file={path}")
    });
    let input = numbered_lines(2000);
    for via in &channels("")[..2] {
        let [right, wrong, none] = [&key, &other, ""].map(|key| {
            let subscriber = Run::start(&net[0], &format!("sub t --via {via}{key}"));
            subscriber.wait_for_log("subscribed");
            subscriber
        });
        let arguments = format!("pub t --via {via}{key} --wait-for 1 --linger 1s");
        let publisher = Run::start_on(&net[1], &arguments, &input).finish().expect(0, "published");
        assert!(right.finish().expect(0, "0 lost").output == input);
        let [wrong, none] = [wrong, none].map(|subscriber| {
            subscriber.signal(Signal::INT);
            subscriber.finish().expect(0, "wrote 0 messages")
        });
        // Whoever is spoken to first drops what it hears, and never answers.
        if via.starts_with("rmm") {
            wrong.expect(0, "encrypted with another key");
            none.expect(0, "this channel has no key-file");
        } else {
            publisher.expect(0, "encrypted with another key").expect(0, "not encrypted");
        }
    }
}
