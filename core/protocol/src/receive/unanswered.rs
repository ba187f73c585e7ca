//! Joins that draw no welcome. Without one there is no source, so no event could tell of them.

use super::Key;
use crate::{Notice, Outputs, Time};
use std::net::SocketAddr;

/// Anybody can send a heartbeat, so only this many are kept. The rest go unmentioned.
const MAX_WATCHED: usize = 64;

#[derive(Debug)]
struct Attempt {
    key: Key,
    topic: String,
    address: SocketAddr,
    /// [`Time::NEVER`] once it has been mentioned.
    due: Time,
}

#[derive(Debug, Default)]
pub(super) struct Unanswered {
    attempts: Vec<Attempt>,
}

impl Unanswered {
    /// A join was sent, which should have been answered by `due`.
    pub fn watch(&mut self, key: Key, topic: &str, address: SocketAddr, due: Time) {
        if self.attempts.iter().any(|attempt| attempt.key == key) {
            return;
        }
        if self.attempts.len() == MAX_WATCHED {
            self.attempts.retain(|attempt| attempt.due != Time::NEVER);
        }
        if self.attempts.len() < MAX_WATCHED {
            self.attempts.push(Attempt { key, topic: topic.into(), address, due });
        }
    }

    pub fn answered(&mut self, key: Key) {
        self.attempts.retain(|attempt| attempt.key != key);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.attempts.iter().map(|attempt| attempt.due).min().unwrap_or(Time::NEVER)
    }

    #[inline]
    pub fn poll(&mut self, now: Time, outputs: &mut Outputs) {
        for attempt in self.attempts.iter_mut().filter(|attempt| attempt.due <= now) {
            attempt.due = Time::NEVER;
            let topic = std::mem::take(&mut attempt.topic);
            outputs.notify(Notice::JoinUnanswered { topic, address: attempt.address });
        }
    }
}
