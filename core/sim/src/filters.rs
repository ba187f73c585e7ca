//! A subscriber's choices of labels over time.

use tickwire_protocol::{Labels, Time};

/// Each choice, with the time from which it held.
#[derive(Debug)]
pub(crate) struct Filters(Vec<(Time, Labels)>);

impl Filters {
    pub fn new(labels: Labels) -> Self {
        Self(vec![(Time::ZERO, labels)])
    }

    pub fn change(&mut self, now: Time, labels: Labels) {
        self.0.push((now, labels));
    }

    pub fn current(&self) -> &Labels {
        &self.0[self.0.len() - 1].1
    }

    /// Whether a message must be delivered: every choice since it came to be has selected it.
    pub fn require(&self, label: Option<u64>, since: Time) -> bool {
        let first = self.0.partition_point(|&(from, _)| from < since).saturating_sub(1);
        self.0[first..].iter().all(|(_, labels)| labels.selects(label))
    }
}

impl Default for Filters {
    fn default() -> Self {
        Self::new(Labels::all())
    }
}
