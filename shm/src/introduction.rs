//! What members write about themselves for those who come later, and whom a publisher waits for.

use std::{fs, io};

use tickwire_protocol::{Pace, Pattern, Settings, SourceInfo, Tag, check_name};
use tickwire_ring::MappedFile;
use tickwire_ring::broadcast::Ring;

use crate::directory::{Directory, Kind};

// A publisher's pace and a subscriber's standing are each one of these, or a tag, which is odd.
const ANY: u64 = 0;
const NONE: u64 = 2;

/// A publisher, as its ring describes it: two words, the topic, and a line for the failover group.
#[derive(Debug)]
pub(crate) struct Offer {
    pub(crate) source: SourceInfo,
    pace: u64,
}

impl Offer {
    pub(crate) fn describe(session: u64, topic: &str, settings: &Settings) -> Vec<u8> {
        let pace = match settings.pace {
            Pace::Slowest => ANY,
            Pace::Tagged(tag) => tag.number(),
            Pace::None => NONE,
        };
        let names = format!("{topic}\n{}", settings.failover_group);
        [&session.to_le_bytes(), &pace.to_le_bytes(), names.as_bytes()].concat()
    }

    pub(crate) fn read(ring: &Ring) -> io::Result<Self> {
        let description = ring.description();
        let (session, rest) = split_word(&description)?;
        let (pace, names) = split_word(rest)?;
        let names = String::from_utf8_lossy(names);
        let (topic, group) = names.split_once('\n').unwrap_or((&names, ""));
        check_name(topic).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        let source = SourceInfo {
            name: topic.into(),
            session,
            stream: 0,
            address: None,
            first_sequence: ring.first_sequence(),
            failover_group: (!group.is_empty()).then(|| group.into()),
        };
        Ok(Self { source, pace })
    }
}

/// A subscriber, as its file describes it: one word, then a pattern on each line.
#[derive(Debug)]
pub(crate) struct Interest {
    patterns: Vec<Pattern>,
    standing: u64,
}

impl Interest {
    pub(crate) fn new(patterns: &[Pattern], settings: &Settings) -> Self {
        let standing = if settings.passive { NONE } else { settings.tag.map_or(ANY, Tag::number) };
        Self { patterns: patterns.into(), standing }
    }

    pub(crate) fn post(&self, directory: &Directory, id: u64) -> io::Result<()> {
        let mut bytes = self.standing.to_le_bytes().to_vec();
        bytes.extend(self.patterns.iter().flat_map(|pattern| format!("{pattern}\n").into_bytes()));
        bytes.resize(bytes.len().next_multiple_of(8), b'\n');
        let write = |file: &MappedFile| {
            file.write(0, &bytes);
            Ok(())
        };
        MappedFile::create(&directory.file(id, Kind::Patterns), bytes.len(), write).map(drop)
    }

    pub(crate) fn read(directory: &Directory, id: u64) -> io::Result<Self> {
        let bytes = fs::read(directory.file(id, Kind::Patterns))?;
        let (standing, text) = split_word(&bytes)?;
        let patterns = String::from_utf8_lossy(text).lines().flat_map(Pattern::new).collect();
        Ok(Self { patterns, standing })
    }

    pub(crate) fn selects(&self, offer: &Offer) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(&offer.source.name))
    }

    /// Whether the publisher waits for this subscriber.
    pub(crate) fn paces(&self, offer: &Offer) -> bool {
        self.standing != NONE && (offer.pace == ANY || offer.pace == self.standing)
    }
}

fn split_word(bytes: &[u8]) -> io::Result<(u64, &[u8])> {
    let (word, rest) = bytes.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
    Ok((u64::from_le_bytes(*word), rest))
}
