//! What a recording keeps, and how it is found again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tickwire_log::{Access, SimulatedDisk, Volume};
use tickwire_protocol::{Event, Loss, Message};
use tickwire_record::{Pacer, Playback, Recorder, Retention, Start};

use crate::{Story, member, record, source};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/recording-1");
const WHOLE: &str = "a up at 0, a has 0..3, b up at 5, b has 5..8, a lost 3..6, a has 6..8, \
    a ended, b vanished";

fn recorder(disk: &SimulatedDisk, size: Option<u64>) -> Recorder {
    Recorder::open_on(Arc::new(disk.clone()), Retention { size, age: None }).unwrap()
}

fn play(disk: &SimulatedDisk, pattern: &str, start: Start) -> Playback {
    Playback::open_on(Arc::new(disk.clone()), pattern, start).unwrap()
}

fn record_every_kind_of_event(mut recorder: Recorder) {
    let (a, b) = (source("a", 1, 0), source("b", 2, 5));
    record(&mut recorder, &a, 0..3).unwrap();
    record(&mut recorder, &b, 5..8).unwrap();
    recorder.record(&Event::Lost(Loss { source: a.clone(), sequences: 3..6 })).unwrap();
    record(&mut recorder, &a, 6..8).unwrap();
    recorder.record(&Event::SourceEnded(a)).unwrap();
    recorder.record(&Event::SourceVanished(b)).unwrap();
    recorder.close().unwrap();
}

#[test]
fn every_event_comes_back_and_can_be_chosen_by_topic_and_sequence() {
    let disk = SimulatedDisk::default();
    record_every_kind_of_event(recorder(&disk, None));
    let story = |pattern, start| Story::of(play(&disk, pattern, start));
    assert_eq!(story("#", Start::Oldest), WHOLE);
    assert_eq!(story("a", Start::Sequence(4)), "a up at 4, a lost 4..6, a has 6..8, a ended");
    assert_eq!(story("b", Start::Sequence(4)), "b up at 4, b lost 4..5, b has 5..8, b vanished");
}

#[test]
fn the_sample_of_format_1_opens() {
    assert_eq!(Story::of(Playback::open(SAMPLE, "#", Start::Oldest).unwrap()), WHOLE);
}

#[test]
fn a_newer_format_is_refused() {
    let disk = SimulatedDisk::default();
    let content = tickwire_log::Content { name: "", tag: *b"TAPE", version: 2 };
    tickwire_log::Log::open(Arc::new(disk.clone()), content).unwrap();
    let refusal = Playback::open_on(Arc::new(disk), "#", Start::Oldest).unwrap_err();
    assert!(refusal.to_string().contains("upgrade Tickwire"), "{refusal}");
}

#[test]
fn seeks_find_their_message_among_many_segments_and_retention_keeps_the_newest() {
    let disk = SimulatedDisk::default();
    let (mut recorder, a) = (recorder(&disk, Some(4 << 20)), source("a", 1, 0));
    record(&mut recorder, &a, 0..50_000).unwrap();
    recorder.close().unwrap();
    let size = |name: &String| disk.open(name, Access::Read).unwrap().size().unwrap();
    assert!((3 << 20..=4 << 20).contains(&disk.list().unwrap().iter().map(size).sum::<u64>()));
    assert!(Story::of(play(&disk, "#", Start::Sequence(0))).starts_with("a up at 0, a lost 0..1"));

    for sequence in [25_000, 33_333, 49_999] {
        let rest = format!("a up at {sequence}, a has {sequence}..50000");
        assert_eq!(Story::of(play(&disk, "#", Start::Sequence(sequence))), rest);
        let time_of = |start| play(&disk, "#", start).next_event().unwrap().unwrap().0;
        let before = time_of(Start::Sequence(sequence - 1));
        assert_eq!(time_of(Start::Time(before)), before);
        assert!(time_of(Start::Time(before + Duration::from_nanos(1))) > before);
    }
    assert_eq!(Story::of(play(&disk, "#", Start::Sequence(50_000))), "");
}

#[test]
fn a_recorder_that_restarts_leaves_out_repeats_and_notes_what_it_missed() {
    let disk = SimulatedDisk::default();
    for sequences in [0..10, 5..20, 30..40] {
        let a = source("a", 1, sequences.start);
        record(&mut recorder(&disk, None), &a, sequences).unwrap();
    }
    let story = Story::of(play(&disk, "#", Start::Oldest));
    assert_eq!(story, "a up at 0, a has 0..20, a lost 20..30, a has 30..40");
}

#[test]
fn a_failover_group_is_one_source_whichever_member_is_met_until_it_ends() {
    let disk = SimulatedDisk::default();
    for (session, sequences) in [(1, 0..10), (2, 5..20), (3, 30..40), (4, 0..45)] {
        record(&mut recorder(&disk, None), &member(session, sequences.start), sequences).unwrap();
    }
    recorder(&disk, None).record(&Event::SourceEnded(member(4, 0))).unwrap();
    record(&mut recorder(&disk, None), &member(5, 0), 0..3).unwrap();
    assert_eq!(
        Story::of(play(&disk, "#", Start::Oldest)),
        "a up at 0, a has 0..20, a lost 20..30, a has 30..45, a ended, a up at 0, a has 0..3"
    );
}

#[test]
fn a_run_that_began_while_the_recorder_was_away_is_not_taken_for_repeats() {
    let disk = SimulatedDisk::default();
    for (session, bodies) in [(1, ["a", "b"]), (2, ["c", "d"]), (3, ["c", "e"])] {
        let (mut recorder, source) = (recorder(&disk, None), &member(session, 0));
        for (sequence, payload) in (0..).zip(bodies.map(str::as_bytes)) {
            let message = Message { payload, sequence, label: None, source };
            recorder.record(&Event::Message(message)).unwrap();
        }
    }
    let (mut playback, mut played) = (play(&disk, "#", Start::Oldest), Vec::new());
    while let Some((_, event)) = playback.next_event().unwrap() {
        match event {
            Event::Message(message) => played.extend(message.payload),
            Event::Lost(_) => played.push(b'?'),
            _ => played.push(b'/'),
        }
    }
    assert_eq!(String::from_utf8(played).unwrap(), "/ab/cd/?e");
}

#[test]
fn a_second_recorder_is_refused() {
    let disk = SimulatedDisk::default();
    let _first = recorder(&disk, None);
    let second = Recorder::open_on(Arc::new(disk), Retention::default());
    assert!(second.unwrap_err().to_string().contains("another recorder"));
}

#[test]
fn power_cuts_and_a_full_disk_lose_nothing_that_was_synced() {
    for seed in 0..60 {
        let (mut random, mut disk) = (fastrand::Rng::with_seed(seed), SimulatedDisk::default());
        let mut synced = 0;
        for round in 1..4 {
            disk.set_capacity(u64::MAX);
            // It is never reached, and makes the segments small.
            let mut recorder = recorder(&disk, Some(1 << 20));
            match seed % 4 {
                0 => disk.set_capacity(round * 200_000),
                _ => disk.cut_power_after(random.u64(..20)),
            }
            let a = source("a", 1, synced);
            loop {
                let end = synced + random.u64(1..400);
                match record(&mut recorder, &a, synced..end).and_then(|()| recorder.sync()) {
                    Ok(()) => synced = end,
                    Err(_) => break,
                }
            }
            disk = disk.after_power_cut(seed);
        }
        let story = Story::of(play(&disk, "#", Start::Oldest));
        let kept = story.strip_prefix("a up at 0, a has 0..").map_or(0, |end| end.parse().unwrap());
        assert!(kept >= synced, "seed {seed}: {synced} were synced, and there is: {story}");
    }
}

#[test]
fn the_pace_is_scaled() {
    let (first, hour) = (SystemTime::UNIX_EPOCH, Duration::from_secs(3600));
    for (speed, minutes) in [(1.0, 60), (4.0, 15), (0.5, 120), (f64::INFINITY, 0)] {
        let mut pacer = Pacer::new(speed);
        assert_eq!(pacer.wait_for(first), Duration::ZERO);
        assert_eq!(pacer.wait_for(first + hour).as_secs().div_ceil(60), minutes);
    }
}
