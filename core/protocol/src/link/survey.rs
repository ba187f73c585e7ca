//! The queues of each connection, in both directions, for statistics.

use super::Links;
use crate::{Reading, Subject, Survey};

impl Survey for Links {
    fn role(&self) -> &'static str {
        if self.dialled.is_some() { "connection" } else { "listener" }
    }

    fn messages_retired(&self) -> u64 {
        self.messages_sent
    }

    fn parts(&self) -> usize {
        self.connections.len()
    }

    fn survey(&self, part: usize, visit: &mut dyn FnMut(&str, Reading)) {
        let Some(connection) = &self.connections[part] else { return };
        for (stream, name) in connection.sender.streams() {
            let progress = connection.sender.progress(stream);
            let reading = Reading {
                subject: Subject::Queue,
                address: Some(connection.peer.address),
                lag: progress.accepted - progress.processed,
                ..connection.sender.reading(stream)
            };
            visit(name, reading);
        }
        (0..connection.receiver.parts()).for_each(|part| connection.receiver.survey(part, visit));
    }
}
