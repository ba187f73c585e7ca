//! Sending recorded messages again, at a chosen pace.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use tickwire_protocol::Message;
use tickwire_reactor::{Channel, Result};
use tickwire_rmm::{Publisher, Topic};

/// Spaces recorded events out as they were, or scaled.
#[derive(Clone, Copy, Debug)]
pub struct Pacer {
    speed: f64,
    first: Option<(SystemTime, Instant)>,
}

impl Pacer {
    /// `1.0` is the original pace, `2.0` twice as fast, and [`f64::INFINITY`] flat out.
    pub fn new(speed: f64) -> Self {
        Self { speed, first: None }
    }

    /// How long it is until the event that was recorded at `time` is due. The first is due now.
    #[inline]
    pub fn wait_for(&mut self, time: SystemTime) -> Duration {
        if self.speed == f64::INFINITY {
            return Duration::ZERO;
        }
        let (recorded, started) = *self.first.get_or_insert_with(|| (time, Instant::now()));
        let later = time.duration_since(recorded).unwrap_or_default().as_secs_f64() / self.speed;
        let later = Duration::try_from_secs_f64(later).unwrap_or(Duration::MAX);
        later.saturating_sub(started.elapsed())
    }
}

/// Publishes recorded messages on their topics, with their labels and with new sequence numbers.
#[derive(Debug)]
pub struct Republisher {
    channel: String,
    publisher: Option<Publisher>,
    topics: HashMap<String, Topic>,
}

impl Republisher {
    /// Checks the channel. Each topic is opened when it is first needed.
    pub fn new(channel: &str) -> Result<Self> {
        channel.parse::<Channel>()?;
        Ok(Self { channel: channel.into(), publisher: None, topics: HashMap::new() })
    }

    /// The publisher, and its topic of that name.
    pub fn topic(&mut self, name: &str) -> Result<(&mut Publisher, Topic)> {
        let publisher = match self.publisher {
            Some(ref mut publisher) => publisher,
            None => {
                let publisher = Publisher::open(&self.channel, name)?;
                self.topics.insert(name.into(), Topic::FIRST);
                self.publisher.insert(publisher)
            }
        };
        if !self.topics.contains_key(name) {
            self.topics.insert(name.into(), publisher.add_topic(name)?);
        }
        Ok((publisher, self.topics[name]))
    }

    /// Sends a message. After `timeout` it gives `WouldBlock`.
    #[inline]
    pub fn send(&mut self, message: &Message, timeout: Duration) -> Result<u64> {
        let (publisher, topic) = self.topic(&message.source.name)?;
        let route = message.label.map_or(topic.into(), |label| topic.labelled(label));
        publisher.send_to(route, message.payload, timeout)
    }

    /// The publisher, for closing, unless no topic was opened.
    pub fn into_publisher(self) -> Option<Publisher> {
        self.publisher
    }
}
