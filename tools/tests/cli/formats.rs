//! Lines and frames, repeats and rates, and the limits on a message.

use crate::support::{GROUP, LISTENER, Run, framed, numbered_lines, relay};
use rustix::pty::{self, OpenptFlags};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};
use tickwire::MAX_MESSAGE_LEN;
use tickwire_hosts::{Network, require_hosts};

#[test]
fn lines_are_the_same_however_they_were_saved() {
    require_hosts!();
    for text in ["a\rb\n\nc\n", "a\rb\r\n\r\nc\r\n", "\u{feff}a\rb\n\nc\n", "a\rb\n\nc"] {
        let (_, subscriber) = relay("--repeat 2", text.as_bytes());
        assert_eq!(subscriber.output, framed(&[b"a\rb", b"", b"c"]).repeat(2), "{text:?}");
    }
}

#[test]
fn frames_carry_any_bytes() {
    require_hosts!();
    let input = framed(&[b"", b"\xff\xfe\r\n\0", &[7; 65_536], b"", &[8; 300_000]]);
    let (publisher, subscriber) = relay("--format framed --repeat 3", &input);
    publisher.expect(0, "published 15 messages (1096623 bytes)");
    assert!(subscriber.expect(0, "wrote 15 messages (1096623 bytes)").output == input.repeat(3));
}

#[test]
fn an_empty_input_is_a_complete_stream_however_often_it_is_repeated() {
    require_hosts!();
    let (publisher, subscriber) = relay("--repeat 1000000000000", b"");
    publisher.expect(0, "published 0 messages");
    subscriber.expect(0, "wrote 0 messages");
}

#[test]
fn a_pipe_can_be_repeated() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let input = numbered_lines(5000);
    let receiver = Run::start(&network[1], &format!("recv q --via {LISTENER}"));
    let mut sender = Run::start(&network[0], &format!("send q --via {LISTENER} --repeat 3"));
    sender.feed(&input);
    sender.finish().expect(0, "15000 processed");
    assert!(receiver.finish().output == input.repeat(3));
}

#[test]
fn a_rate_spaces_messages_out() {
    require_hosts!();
    let start = Instant::now();
    let (_, subscriber) = relay("--repeat 11 --rate 10", b"x\n");
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!(subscriber.output, framed(&[b"x"]).repeat(11));
}

#[test]
fn messages_that_lines_cannot_keep_apart_are_pointed_out() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let receiver = Run::start(&network[1], &format!("recv q --via {LISTENER}"));
    let send = format!("send q --via {LISTENER} --format framed");
    let _sender = Run::start_on(&network[0], &send, &framed(&[b"a\nb", b"c"]));
    assert_eq!(receiver.finish().expect(0, "1 message held a newline").output, b"a\nb\nc\n");
}

#[test]
fn a_terminal_is_shown_control_characters_as_text() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let _receiver = Run::start_with(&network[1], &format!("recv q --via {LISTENER}"), |command| {
        command.stdout(pty::ioctl_tiocgptpeer(&screen, flags).unwrap());
    });
    let _sender = Run::start_on(&network[0], &format!("send q --via {LISTENER}"), b"\x1b[2Jhi\n");
    let shown = BufReader::new(File::from(screen)).lines().next().unwrap().unwrap();
    assert_eq!(shown, "\\u{1b}[2Jhi");
}

#[test]
fn input_that_goes_bad_never_looks_complete() {
    require_hosts!();
    let good = framed(&[b"good"]);
    let long_line = [b"good\n".to_vec(), vec![b'x'; MAX_MESSAGE_LEN + 1]].concat();
    let cases = [
        ("framed", [&good, &b"\x09\0\0\0cut"[..]].concat(), "message 2, which starts at byte 8"),
        (
            "framed",
            [&good, &b"\x01\0\0\x01"[..]].concat(),
            "at byte 8, gives its length as 16777217",
        ),
        ("lines", long_line, "line 2 is longer than 16 MiB"),
    ];
    for (format, input, cause) in cases {
        let (publisher, subscriber) = relay(&format!("--format {format}"), &input);
        publisher.expect(1, cause).expect(1, "published 1 message (");
        assert_eq!(subscriber.expect(3, "source vanished").output, good);
    }
}

#[test]
fn the_longest_messages_fit_in_64_mib() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let line = [vec![b'x'; MAX_MESSAGE_LEN], vec![b'\n']].concat();
    let input = [line, numbered_lines(20_000)].concat();
    for (sending, receiving, via) in
        [("pub --wait-for 1", "sub", GROUP), ("send", "recv", LISTENER)]
    {
        let receiver = Run::start(&network[1], &format!("{receiving} t --via {via}"));
        let mut sender = Run::start(&network[0], &format!("{sending} t --via {via}"));
        (0..4).for_each(|_| sender.feed(&input));
        receiver.wait_for_output(4 * input.len());
        let peaks = [sender.peak_memory_mib(), receiver.peak_memory_mib()];
        println!("{sending} and {receiving}: {peaks:?} MiB");
        assert!(peaks.iter().all(|&peak| peak < 64));
        sender.finish().expect(0, "80004 messages");
        assert!(receiver.finish().output.chunks(input.len()).all(|pass| pass == input));
    }
}
