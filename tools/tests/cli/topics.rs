//! `pub` and `sub`.

use crate::support::{GROUP, LINE_LEN, Run, SHORT_TIMEOUT, numbered_lines};
use rustix::process::Signal;
use std::fs::File;
use std::io::Read;
use std::time::Duration;
use tickwire_hosts::{Host, Network, require_hosts};

/// More lines than all the buffers between two commands hold.
const FLOOD: usize = 250_000;

/// A publisher that has delivered the line "first" to a subscriber, and waits for more input.
fn under_way(network: &Network, channel: &str, sub_options: &str) -> (Run, Run) {
    let subscriber = Run::start(&network[1], &format!("sub a/+ --via {channel}{sub_options}"));
    let mut publisher = Run::start(&network[0], &format!("pub a/b --via {channel} --wait-for 1"));
    publisher.feed(b"first\n");
    subscriber.wait_for_output(6);
    (publisher, subscriber)
}

#[test]
fn a_lone_line_goes_out_at_once_and_a_silent_input_keeps_the_source_alive() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (mut publisher, subscriber) = under_way(&network, &format!("{GROUP}&{SHORT_TIMEOUT}"), "");
    std::thread::sleep(Duration::from_secs(2));
    publisher.feed(b"second\n");
    publisher.finish().expect(0, "published 2 messages (11 bytes)");
    assert_eq!(subscriber.finish().expect(0, "source ended").output, b"first\nsecond\n");
}

#[test]
fn the_default_channel_is_shared_memory() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    let topic = format!("tests/{}", std::process::id());
    let subscriber = Run::start(&host, &format!("sub {topic}"));
    let input = numbered_lines(50_000);
    let publisher = Run::start_on(&host, &format!("pub {topic} --wait-for 1"), &input);
    assert!(subscriber.finish().expect(0, "shm://default").output == input);
    publisher.finish().expect(0, "published 50000 messages");
}

#[test]
fn a_blocked_subscriber_is_named_and_outlasts_every_timeout() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let via = format!("--via {GROUP}&{SHORT_TIMEOUT}&close-timeout=10ms");
    // The buffers on the way take all of three long lines, so those hold it up while it closes.
    let long_lines = [vec![b'x'; 12 << 20], vec![b'\n']].concat().repeat(3);
    for input in [numbered_lines(FLOOD), long_lines] {
        let (subscriber, mut pipe) = Run::start_piped(&network[1], &format!("sub t {via}"));
        let publisher = Run::start_on(&network[0], &format!("pub t {via} --wait-for 1"), &input);
        publisher.wait_for_log("held up by subscriber 10.0.0.2:");
        std::thread::sleep(Duration::from_secs(1));
        let mut output = Vec::new();
        pipe.read_to_end(&mut output).unwrap();
        assert!(output == input);
        publisher.finish().expect(0, "published");
        subscriber.finish().expect(0, "0 lost");
    }
}

#[test]
fn a_lingering_publisher_serves_history() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let publish = format!("pub t --via {GROUP} --wait-for 1 --linger 10min");
    let publisher = Run::start_on(&network[0], &publish, b"0\n1\n2\n3\n");
    for (options, expected) in
        [("oldest", "0\n1\n2\n3\n"), ("2", "2\n3\n"), ("1 --count 2", "1\n2\n")]
    {
        let subscriber = Run::start(&network[1], &format!("sub t --via {GROUP} --from {options}"));
        assert_eq!(subscriber.finish().expect(0, "0 lost").output, expected.as_bytes());
    }
    publisher.signal(Signal::TERM);
    publisher.finish().expect(0, "published 4 messages");
}

#[test]
fn a_publisher_says_when_nobody_listened() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let publisher = Run::start_on(&network[0], &format!("pub t --via {GROUP}"), b"x\n");
    publisher.finish().expect(0, "no subscriber confirmed any");
}

#[test]
fn signals_end_idle_commands_cleanly() {
    require_hosts!();
    let network = Network::pair().unwrap();
    for signal in [Signal::INT, Signal::TERM] {
        let (publisher, subscriber) = under_way(&network, GROUP, " --follow");
        publisher.signal(signal);
        publisher.wait().expect(0, "published 1 message (5 bytes)");
        subscriber.wait_for_log("source ended");
        subscriber.signal(signal);
        subscriber.wait().expect(0, "wrote 1 message (5 bytes) from 1 source");
    }
}

#[test]
fn an_interrupted_publisher_delivers_what_it_counts() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let subscriber = Run::start(&network[1], &format!("sub t --via {GROUP}"));
    let publish = format!("pub t --via {GROUP} --wait-for 1 --rate 1000 --repeat 1000000");
    let publisher = Run::start_on(&network[0], &publish, b"x\n");
    subscriber.wait_for_output(20);
    publisher.signal(Signal::INT);
    let count = publisher.wait().expect(3, "the rest was not sent").number_after("published ");
    assert_eq!(subscriber.finish().expect(0, "source ended").output, b"x\n".repeat(count));
}

#[test]
fn a_signal_ends_a_subscriber_whose_output_blocks() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (subscriber, mut pipe) = Run::start_piped(&network[1], &format!("sub t --via {GROUP}"));
    let publish = format!("pub t --via {GROUP} --wait-for 1");
    let publisher = Run::start_on(&network[0], &publish, &numbered_lines(FLOOD));
    publisher.wait_for_log("held up");
    subscriber.signal(Signal::TERM);
    let count = subscriber.wait().expect(0, "0 lost").number_after("wrote ");
    assert_eq!(count, pipe.read_to_end(&mut Vec::new()).unwrap() / LINE_LEN);
    publisher.finish().expect(0, "published 250000 messages");
}

#[test]
fn a_closed_pipe_ends_a_subscriber_and_a_full_disk_fails_it() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let subscribe = format!("sub t --via {GROUP}");
    let (piped, mut pipe) = Run::start_piped(&network[1], &subscribe);
    let full = Run::start_with(&network[1], &subscribe, |command| {
        command.stdout(File::options().write(true).open("/dev/full").unwrap());
    });
    let mut publisher = Run::start(&network[0], &format!("pub t --via {GROUP} --wait-for 2"));
    publisher.feed(b"first\n");
    pipe.read_exact(&mut [0; 6]).unwrap();
    drop(pipe);
    piped.wait().expect(0, "standard output was closed").expect(0, "wrote 1 message (");
    full.wait().expect(1, "No space left").expect(1, "wrote 0 messages");
}

#[test]
fn a_short_pause_of_either_end_loses_nothing() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let input = numbered_lines(FLOOD / 2);
    let subscriber = Run::start(&network[1], &format!("sub t --via {GROUP}"));
    let publish = format!("pub t --via {GROUP} --wait-for 1 --rate 250000");
    let publisher = Run::start_on(&network[0], &publish, &input);
    subscriber.wait_for_output(1);
    for paused in [&subscriber, &publisher] {
        paused.signal(Signal::STOP);
        std::thread::sleep(Duration::from_millis(100));
        paused.signal(Signal::CONT);
    }
    publisher.finish().expect(0, "published");
    assert!(subscriber.finish().expect(0, "0 lost").output == input);
}

#[test]
fn a_subscriber_paused_past_the_timeout_learns_exactly_what_it_lost() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (mut publisher, subscriber) = under_way(&network, &format!("{GROUP}&{SHORT_TIMEOUT}"), "");
    subscriber.signal(Signal::STOP);
    let input = numbered_lines(FLOOD);
    publisher.feed(&input);
    publisher.wait_for_log("fell silent and was dropped");
    subscriber.signal(Signal::CONT);
    subscriber.wait_for_log("lost messages");
    publisher.finish().expect(3, "published 250001 messages");
    let subscriber = subscriber.finish().expect(3, "source ended");
    let mut expected: Vec<_> = input.chunks(LINE_LEN).map(Some).collect();
    for range in subscriber.log.lines().filter_map(|line| line.strip_prefix("lost messages ")) {
        let number = |word| range.split(' ').nth(word).unwrap().parse::<usize>().unwrap();
        expected[number(0) - 1..number(2)].fill(None);
    }
    assert!(subscriber.output[6..].chunks(LINE_LEN).eq(expected.into_iter().flatten()));
}

#[test]
fn a_publisher_paused_past_the_timeout_vanishes_and_returns() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let channel = format!("{GROUP}&{SHORT_TIMEOUT}");
    let (mut publisher, subscriber) = under_way(&network, &channel, " --follow --count 2");
    publisher.signal(Signal::STOP);
    subscriber.wait_for_log("source vanished");
    publisher.signal(Signal::CONT);
    publisher.feed(b"second\n");
    assert_eq!(subscriber.finish().expect(3, "0 lost").output, b"first\nsecond\n");
}

#[test]
fn a_killed_publisher_vanishes_and_its_successor_is_a_new_source() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let channel = format!("{GROUP}&{SHORT_TIMEOUT}");
    let (publisher, subscriber) = under_way(&network, &channel, "");
    publisher.signal(Signal::KILL);
    let mut successor = Run::start(&network[0], &format!("pub a/b --via {channel} --wait-for 1"));
    successor.feed(b"again\n");
    subscriber.wait_for_log("source vanished");
    successor.finish().expect(0, "published 1 message");
    let subscriber = subscriber.finish().expect(3, "from 2 sources: 0 lost, 1 source vanished");
    assert_eq!(subscriber.output, b"first\nagain\n");
}

#[test]
fn a_killed_subscriber_is_reported_and_its_successor_catches_up() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let channel = format!("{GROUP}&{SHORT_TIMEOUT}");
    let (mut publisher, subscriber) = under_way(&network, &channel, "");
    subscriber.signal(Signal::KILL);
    subscriber.wait();
    publisher.feed(b"second\n");
    let successor = Run::start(&network[1], &format!("sub a/b --via {channel} --from 1"));
    successor.wait_for_output(7);
    publisher.finish().expect(3, "to 1 were not confirmed by 10.0.0.2:");
    assert_eq!(successor.finish().expect(0, "0 lost").output, b"second\n");
}

#[test]
fn a_publisher_outlasts_an_outage_of_its_own_link() {
    require_hosts!();
    let network = Network::bridged(2).unwrap();
    let channel = format!("{GROUP}&{SHORT_TIMEOUT}");
    let (mut publisher, subscriber) = under_way(&network, &channel, " --follow --count 21");
    network[0].eth0().set_up(false).unwrap();
    publisher.wait_for_log("fell silent");
    for _ in 0..20 {
        publisher.feed(b"later\n");
        std::thread::sleep(Duration::from_millis(50));
    }
    network[0].eth0().set_up(true).unwrap();
    publisher.wait_for_log("sends work again");
    subscriber.wait_for_output(21 * 6);
    assert!(publisher.finish().log.contains("published 21 messages"));
}
