//! Recording and playing, through the public interface.

mod merging;
mod store;

use std::ops::Range;

use tickwire_protocol::{Event, Message, Source, SourceInfo};
use tickwire_record::{Playback, Recorder};

fn source(topic: &str, session: u64, first_sequence: u64) -> Source {
    let (name, address) = (topic.into(), "10.0.0.1:5000".parse().ok());
    Source::new(SourceInfo {
        name,
        session,
        stream: 0,
        address,
        first_sequence,
        failover_group: None,
    })
}

/// A failover group on topic `a`, as a subscriber sees it that met this member first.
fn member(session: u64, first_sequence: u64) -> Source {
    let plain = SourceInfo::clone(&source("a", session, first_sequence));
    Source::new(SourceInfo { failover_group: Some("feed".into()), ..plain })
}

fn payload(sequence: u64) -> Vec<u8> {
    format!("{sequence:0100}").into_bytes()
}

fn record(
    recorder: &mut Recorder,
    source: &Source,
    sequences: Range<u64>,
) -> tickwire_record::Result<()> {
    sequences.into_iter().try_for_each(|sequence| {
        let (payload, label) = (&payload(sequence), (sequence % 7 == 0).then_some(sequence));
        recorder.record(&Event::Message(Message { payload, sequence, label, source }))
    })
}

/// Events in words, with each run of messages as one.
#[derive(Default)]
struct Story(Vec<(String, &'static str, Range<u64>)>);

impl Story {
    fn of(mut playback: Playback) -> String {
        let mut story = Self::default();
        while let Some((_, event)) = playback.next_event().unwrap() {
            story.add(&event);
        }
        story.tell()
    }

    fn add(&mut self, event: &Event) {
        let topic = event.source().name.clone();
        let (what, range) = match event {
            Event::Message(Message { sequence, payload: bytes, label, .. }) => {
                assert_eq!(
                    (bytes.to_vec(), *label),
                    (payload(*sequence), (sequence % 7 == 0).then_some(*sequence))
                );
                match self.0.last_mut() {
                    Some((last, "has", run)) if *last == topic && run.end == *sequence => {
                        return run.end += 1;
                    }
                    _ => ("has", *sequence..sequence + 1),
                }
            }
            Event::Lost(loss) => ("lost", loss.sequences.clone()),
            Event::SourceUp(source) => ("up", source.first_sequence..source.first_sequence),
            Event::SourceEnded(_) => ("ended", 0..0),
            Event::SourceVanished(_) => ("vanished", 0..0),
        };
        self.0.push((topic, what, range));
    }

    fn tell(&self) -> String {
        let tell = |(topic, what, range): &(String, &str, Range<u64>)| match *what {
            "has" | "lost" => format!("{topic} {what} {range:?}"),
            "up" => format!("{topic} up at {}", range.start),
            _ => format!("{topic} {what}"),
        };
        Vec::from_iter(self.0.iter().map(tell)).join(", ")
    }
}
