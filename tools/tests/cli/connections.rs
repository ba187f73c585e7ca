//! `send` and `recv`.

use crate::support::{LINE_LEN, LISTENER, Run, SHORT_TIMEOUT, framed, numbered_lines};
use rustix::process::Signal;
use std::io::Read;
use std::time::Duration;
use tickwire_hosts::{Network, require_hosts};

fn command(name: &str) -> String {
    format!("{name} q --via {LISTENER}?{SHORT_TIMEOUT}")
}

/// A sender that has delivered the line "first", and waits for more input.
fn under_way(network: &Network, recv: &str) -> (Run, Run) {
    let mut sender = Run::start(&network[0], &command("send"));
    let receiver = Run::start(&network[1], &command(recv));
    sender.feed(b"first\n");
    receiver.wait_for_output(6);
    (sender, receiver)
}

#[test]
fn a_receiver_serves_until_its_last_sender_ends() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (sender, receiver) = under_way(&network, "recv");
    Run::start_on(&network[0], &command("send"), b"other\n").finish().expect(0, "1 processed");
    sender.finish().expect(0, "1 processed, 0 in doubt");
    assert_eq!(receiver.finish().expect(0, "from 2 sources").output, b"first\nother\n");
}

#[test]
fn an_empty_input_ends_the_receiver() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let receiver = Run::start(&network[1], &command("recv"));
    Run::start(&network[0], &command("send")).finish().expect(0, "sent 0 messages");
    receiver.finish().expect(0, "wrote 0 messages");
}

#[test]
fn a_sender_waits_for_a_blocked_output() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let input = numbered_lines(2000);
    let (receiver, mut pipe) = Run::start_piped(&network[1], &command("recv"));
    let mut sender = Run::start_on(&network[0], &(command("send") + "&close-timeout=10ms"), &input);
    receiver.wait_for_log("source up");
    std::thread::sleep(Duration::from_secs(2));
    assert!(sender.is_running());
    assert_eq!(pipe.read_to_end(&mut Vec::new()).unwrap(), input.len());
    sender.finish().expect(0, "2000 processed, 0 in doubt");
}

#[test]
fn only_what_was_written_out_counts_as_processed() {
    require_hosts!();
    let network = Network::pair().unwrap();
    for signal in [Signal::TERM, Signal::KILL] {
        let (receiver, mut pipe) = Run::start_piped(&network[1], &command("recv"));
        let sender = Run::start_on(&network[0], &command("send"), &numbered_lines(2000));
        pipe.read_exact(&mut [0; LINE_LEN]).unwrap();
        receiver.signal(signal);
        receiver.wait();
        let written = 1 + pipe.read_to_end(&mut Vec::new()).unwrap() / LINE_LEN;
        let processed = sender.finish().expect(3, "in doubt: queue q").number_after("bytes): ");
        assert!(processed <= written, "{processed} processed, but {written} written");
    }
}

#[test]
fn a_count_confirms_exactly_that_many() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (mut sender, receiver) = under_way(&network, "recv --count 2");
    sender.feed(b"second\nthird\n");
    assert_eq!(receiver.finish().expect(0, "wrote 2 messages").output, b"first\nsecond\n");
    let sender = sender.finish().expect(3, ": 2 processed");
    assert!(sender.log.contains("messages 2 to 2") || sender.log.contains("the rest was not sent"));

    let (sender, receiver) = under_way(&network, "recv --count 1");
    receiver.finish().expect(0, "wrote 1 message (");
    sender.wait_for_log("the peer closed the connection");
    sender.finish().expect(0, "1 processed, 0 in doubt");
}

#[test]
fn a_wrong_queue_fails_the_sender_and_leaves_the_receiver_waiting() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let receiver = Run::start(&network[1], &command("recv"));
    let mistaken = Run::start_on(&network[0], &format!("send typo --via {LISTENER}"), b"x\n");
    mistaken.finish().expect(3, "does not serve the queue typo").expect(3, " 0 processed");
    receiver.wait_for_log("went without delivering anything");
    Run::start_on(&network[0], &command("send"), b"y\n").finish().expect(0, "1 processed");
    assert_eq!(receiver.finish().expect(0, "from 1 source:").output, b"y\n");
}

#[test]
fn input_that_goes_bad_never_looks_complete() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let receiver = Run::start(&network[1], &command("recv"));
    let input = &framed(&[b"good", b"cut"])[..14];
    let sender = Run::start_on(&network[0], &command("send --format framed"), input);
    sender.finish().expect(1, "middle of message 2").expect(1, "1 processed, 0 in doubt");
    assert_eq!(receiver.finish().expect(3, "source vanished").output, b"good\n");
}

#[test]
fn a_short_pause_is_harmless_and_a_long_one_leaves_messages_in_doubt() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (mut sender, receiver) = under_way(&network, "recv");
    receiver.signal(Signal::STOP);
    sender.feed(b"second\n");
    std::thread::sleep(Duration::from_millis(100));
    receiver.signal(Signal::CONT);
    receiver.wait_for_output(13);

    receiver.signal(Signal::STOP);
    // A signal takes a moment to stop every thread.
    std::thread::sleep(Duration::from_millis(500));
    sender.feed(b"third\n");
    sender.wait().expect(3, "fell silent").expect(3, "to 2 were sent but not confirmed");
    receiver.signal(Signal::CONT);
    receiver.finish().expect(3, "source vanished");
}

#[test]
fn a_restarted_receiver_gets_nothing_of_the_old_stream() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (mut sender, receiver) = under_way(&network, "recv");
    receiver.signal(Signal::KILL);
    receiver.wait();
    sender.feed(b"second\n");
    let successor = Run::start(&network[1], &command("recv"));
    sender.wait().expect(3, "to 1 were sent but not confirmed");
    Run::start_on(&network[0], &command("send"), b"new\n").finish().expect(0, "1 processed");
    assert_eq!(successor.finish().expect(0, "0 lost").output, b"new\n");
}

#[test]
fn a_killed_sender_vanishes_and_its_successor_is_served() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (sender, receiver) = under_way(&network, "recv --follow");
    sender.signal(Signal::KILL);
    Run::start_on(&network[0], &command("send"), b"again\n").finish().expect(0, "1 processed");
    receiver.wait_for_log("source vanished");
    receiver.signal(Signal::INT);
    assert_eq!(receiver.finish().expect(3, "1 source vanished").output, b"first\nagain\n");
}

#[test]
fn a_signal_ends_a_sender_cleanly() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let (sender, receiver) = under_way(&network, "recv");
    sender.signal(Signal::INT);
    sender.wait().expect(0, "1 processed, 0 in doubt");
    receiver.finish().expect(0, "source ended");
}
