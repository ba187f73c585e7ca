//! Latency samples, and the percentiles that they can support.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// What a sample spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LatencyKind {
    /// From sending a message to receiving its echo.
    RoundTrip,
    /// From a message's scheduled time to its arrival, both read from one clock.
    OneWay,
}

/// A histogram of latencies in nanoseconds, exact to three digits.
#[derive(Clone, Debug)]
pub struct Latency {
    kind: LatencyKind,
    histogram: Histogram<u64>,
}

impl Latency {
    /// Each reported percentile: its name, and the N for which one sample in N lies above it.
    pub const PERCENTILES: [(&str, u64); 5] =
        [("p50", 2), ("p90", 10), ("p99", 100), ("p99.9", 1_000), ("p99.99", 10_000)];

    /// Allocates all the room that recording will need.
    pub fn new(kind: LatencyKind) -> Self {
        let longest = Duration::from_secs(24 * 3600).as_nanos() as u64;
        let histogram = Histogram::new_with_max(longest, 3).expect("the bounds are valid");
        Self { kind, histogram }
    }

    /// Adds a sample.
    #[inline]
    pub fn record(&mut self, sample: Duration) {
        self.histogram.saturating_record(sample.as_nanos() as u64);
    }

    /// What the samples span.
    pub fn kind(&self) -> LatencyKind {
        self.kind
    }

    /// The samples themselves, for curves and logs.
    pub fn histogram(&self) -> &Histogram<u64> {
        &self.histogram
    }

    /// The latency that one sample in `one_in` exceeds: 100 gives p99. With fewer samples than
    /// that there is none, since the answer would be the maximum under another name.
    pub fn exceeded_by_one_in(&self, one_in: u64) -> Option<u64> {
        let quantile = 1.0 - 1.0 / one_in as f64;
        (self.histogram.len() >= one_in).then(|| self.histogram.value_at_quantile(quantile))
    }

    /// The longest sample.
    pub fn max(&self) -> Option<u64> {
        (!self.histogram.is_empty()).then(|| self.histogram.max())
    }

    pub(crate) fn merged(mut self, other: Self) -> Self {
        self.histogram.add(other.histogram).expect("all histograms have the same bounds");
        self
    }
}

impl Serialize for Latency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", &self.kind)?;
        map.serialize_entry("samples", &self.histogram.len())?;
        for (name, one_in) in Self::PERCENTILES {
            map.serialize_entry(&name.replace('.', "_"), &self.exceeded_by_one_in(one_in))?;
        }
        map.serialize_entry("max", &self.max())?;
        map.end()
    }
}
