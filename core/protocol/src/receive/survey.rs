//! A receiver's sources, for statistics.

use super::Receiver;
use super::stream::Told;
use crate::{Reading, Subject, Survey};

impl Survey for Receiver {
    fn role(&self) -> &'static str {
        "subscriber"
    }

    fn subscriber_id(&self) -> u64 {
        self.session.id
    }

    fn parts(&self) -> usize {
        self.sources.len()
    }

    fn survey(&self, part: usize, visit: &mut dyn FnMut(&str, Reading)) {
        let incoming = &self.sources[part];
        if matches!(incoming.told, Told::Ended | Told::Vanished) {
            return;
        }
        let (source, next) = (&incoming.source, incoming.assembler.wanted());
        let reading = Reading {
            subject: Subject::Source,
            id: source.session,
            stream: source.stream,
            address: source.address,
            messages: next.saturating_sub(source.first_sequence + incoming.lost),
            lag: incoming.known_sequence.saturating_sub(next),
            nacks: incoming.nacks_sent,
            repairs: incoming.repairs,
            lost: incoming.lost,
            is_held: false,
        };
        visit(&source.name, reading);
    }
}
