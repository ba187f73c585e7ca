//! `record`, `play` and `sub --recorder`.

use crate::support::{GROUP, LINE_LEN, Run, numbered_lines};
use rustix::process::Signal;
use std::time::{Duration, Instant, SystemTime};
use tempfile::TempDir;
use tickwire_hosts::{Network, require_hosts};

/// Records `count` numbered lines that are published with `options`.
fn recorded(network: &Network, count: usize, options: &str) -> TempDir {
    let tape = tempfile::tempdir().unwrap();
    let recorder = format!("record # --via {GROUP} --to {}", tape.path().display());
    let recorder = Run::start(&network[1], &recorder);
    let publisher = format!("pub a/b --via {GROUP} --wait-for 1{options}");
    Run::start_on(&network[0], &publisher, &numbered_lines(count)).finish().expect(0, "published");
    recorder.finish().expect(0, &format!("recorded {count} messages"));
    tape
}

#[test]
fn a_recording_is_written_out_and_published_again() {
    require_hosts!();
    let (network, lines) = (Network::pair().unwrap(), numbered_lines(20_000));
    let before = humantime::format_rfc3339_nanos(SystemTime::now());
    let tape = recorded(&network, 20_000, "");
    let after = humantime::format_rfc3339_nanos(SystemTime::now());
    let play = |options: &str| {
        Run::start(&network[0], &format!("play {}{options}", tape.path().display())).finish()
    };
    assert!(play("").expect(0, "played 20000").output == lines);
    assert!(play(" --from 19998 --count 1").output == lines[19_998 * LINE_LEN..][..LINE_LEN]);
    play(&format!(" --from {before}")).expect(0, "played 20000");
    play(&format!(" --from {after}")).expect(0, "played 0");
    play(" --topic other").expect(0, "played 0");
    play(" --from 2027-01-31T09:30:00").expect(2, "with its zone");
    play(" --speed 0x").expect(2, "above 0");
    play("/missing").expect(1, "there is no recording");

    let subscriber = Run::start(&network[1], &format!("sub a/b --via {GROUP}"));
    play(&format!(" --via {GROUP} --wait-for 1 --speed max")).expect(0, "played 20000");
    assert!(subscriber.finish().expect(0, "0 lost").output == lines);
}

#[test]
fn a_slowed_replay_takes_its_time_and_damage_is_a_failure() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let tape = recorded(&network, 30, " --rate 100");
    let (play, started) = (format!("play {}", tape.path().display()), Instant::now());
    Run::start(&network[0], &format!("{play} --speed 0.25x")).finish().expect(0, "played 30");
    assert!(started.elapsed() > Duration::from_millis(300));

    let segment = tape.path().join("0000000000000000.log");
    let mut bytes = std::fs::read(&segment).unwrap();
    bytes[2000] ^= 1;
    std::fs::write(&segment, bytes).unwrap();
    let played = Run::start(&network[0], &play).finish().expect(1, "is damaged at byte");
    assert!(numbered_lines(30).starts_with(&played.output));
}

#[test]
fn a_recording_that_stops_before_its_source_is_not_whole() {
    require_hosts!();
    let (network, tape) = (Network::pair().unwrap(), tempfile::tempdir().unwrap());
    let record = format!("record # --via {GROUP} --to {}", tape.path().display());
    let recorder = Run::start(&network[1], &record);
    let mut publisher =
        Run::start(&network[0], &format!("pub a --via {GROUP}&history=0 --wait-for 1"));
    // This is more than a pipe and a publisher hold, so some of it has reached the recorder.
    publisher.feed(&numbered_lines(180_000));
    recorder.signal(Signal::INT);
    recorder.finish();
    publisher.finish();
    let play = format!("play {}", tape.path().display());
    Run::start(&network[0], &play).finish().expect(3, "its tail is unknown");
}

#[test]
fn a_late_subscriber_gets_everything_with_the_recorders_help() {
    require_hosts!();
    let (network, tape) = (Network::bridged(3).unwrap(), tempfile::tempdir().unwrap());
    let (lines, archive) = (numbered_lines(200_000), "rum://10.0.0.2:5002");
    let record = format!("record # --via {GROUP} --to {} --serve {archive}", tape.path().display());
    Run::start(&network[1], &record).finish().expect(2, "key-file");
    let recorder = Run::start(&network[1], &format!("{record} --listen-without-key"));
    let mut publisher =
        Run::start(&network[0], &format!("pub a --via {GROUP}&history=0 --wait-for 1"));
    let (early, late) = lines.split_at(180_000 * LINE_LEN);
    publisher.feed(early);

    let subscribe = format!("sub a --via {GROUP} --from 0");
    let unaided = Run::start(&network[2], &subscribe);
    unaided.wait_for_log("lost messages 0 to");
    unaided.signal(Signal::INT);
    unaided.finish();
    let subscriber = Run::start(&network[2], &format!("{subscribe} --recorder {archive}"));
    subscriber.wait_for_output(LINE_LEN);
    publisher.feed(late);
    publisher.finish();
    assert!(subscriber.finish().expect(0, "0 lost").output == lines);
    recorder.signal(Signal::INT);
    recorder.finish().expect(0, "recorded 200000");
}
