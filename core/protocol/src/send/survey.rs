//! A sender's streams and subscribers, for statistics.

use super::{Sender, StreamId};
use crate::{Reading, Subject, Survey};

impl Sender {
    /// A stream as a topic. Its lag is that of the slowest subscriber.
    pub(crate) fn reading(&self, stream: StreamId) -> Reading {
        let outgoing = &self.streams[stream.index()];
        let next = outgoing.log.next_sequence();
        let topic = Reading {
            id: self.session.id,
            stream: outgoing.id,
            messages: next - outgoing.first_sequence,
            nacks: outgoing.nacks_received,
            repairs: outgoing.repairs_sent,
            ..Reading::default()
        };
        self.subscribers(stream).fold(topic, |topic, subscriber| Reading {
            lag: topic.lag.max(topic.messages.min(next.saturating_sub(subscriber.received))),
            is_held: topic.is_held || subscriber.is_holding,
            ..topic
        })
    }
}

impl Survey for Sender {
    fn role(&self) -> &'static str {
        "publisher"
    }

    fn parts(&self) -> usize {
        self.streams.len()
    }

    fn survey(&self, part: usize, visit: &mut dyn FnMut(&str, Reading)) {
        let (stream, outgoing) = (StreamId(part as u32), &self.streams[part]);
        let topic = self.reading(stream);
        visit(&outgoing.name, topic);
        for subscriber in self.subscribers(stream) {
            let messages = subscriber.received.saturating_sub(outgoing.first_sequence);
            let reading = Reading {
                subject: Subject::Subscriber,
                id: subscriber.id,
                address: subscriber.address,
                messages,
                lag: topic.messages.saturating_sub(messages),
                nacks: subscriber.nacks,
                repairs: 0,
                is_held: subscriber.is_holding,
                ..topic
            };
            visit(&outgoing.name, reading);
        }
    }
}
