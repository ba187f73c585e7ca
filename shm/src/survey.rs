//! Statistics. A subscriber reports its own. A publisher's are read from its ring by whoever wants
//! them, which costs the publisher nothing.

use std::io;
use std::path::Path;

use tickwire_protocol::{Reading, Subject, Survey};
use tickwire_ring::broadcast::{Progress, Ring};

use crate::directory::Directory;
use crate::feed::Feed;
use crate::introduction::Offer;

/// Reads the topic of the ring at `path`, and its living subscribers, from any process.
/// `refused` is the sequence number that the publisher last found no room for.
pub fn survey_ring(
    path: &Path,
    refused: u64,
    visit: &mut dyn FnMut(&str, Reading),
) -> io::Result<()> {
    let (ring, directory) = (Ring::open(path)?, Directory::beside(path)?);
    let source = Offer::read(&ring)?.source;
    let readers = Vec::from_iter(ring.progress().filter(|reader| directory.is_alive(reader.id)));
    let (first, next) = (ring.first_sequence(), ring.next_sequence());
    let lag_of = |reader: &Progress| next.saturating_sub(reader.next_sequence);
    let slowest = readers.iter().filter(|reader| reader.paces).map(lag_of).max().unwrap_or(0);
    let topic = Reading {
        id: source.session,
        stream: source.stream,
        messages: next - first,
        lag: readers.iter().map(lag_of).max().unwrap_or(0),
        is_held: refused == next && slowest > 0,
        ..Reading::default()
    };
    visit(&source.name, topic);
    for reader in &readers {
        let reading = Reading {
            subject: Subject::Subscriber,
            id: reader.id,
            messages: reader.next_sequence.saturating_sub(first),
            lag: lag_of(reader),
            is_held: topic.is_held && reader.paces && lag_of(reader) == slowest,
            ..topic
        };
        visit(&source.name, reading);
    }
    Ok(())
}

/// The sources of the subscriber with this id.
pub(crate) struct Sources<'a>(pub u64, pub &'a [Feed]);

impl Survey for Sources<'_> {
    fn role(&self) -> &'static str {
        "subscriber"
    }

    fn subscriber_id(&self) -> u64 {
        self.0
    }

    fn parts(&self) -> usize {
        self.1.len()
    }

    fn survey(&self, part: usize, visit: &mut dyn FnMut(&str, Reading)) {
        let Feed { source, reader, expected, lost, .. } = &self.1[part];
        let reading = Reading {
            subject: Subject::Source,
            id: source.session,
            stream: source.stream,
            messages: expected.saturating_sub(source.first_sequence + lost),
            lag: reader.ring().next_sequence().saturating_sub(*expected),
            lost: *lost,
            ..Reading::default()
        };
        visit(&source.name, reading);
    }
}
