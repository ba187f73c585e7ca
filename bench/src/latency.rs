//! Latency samples, and the percentiles that they can support.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::timeline::Timeline;

/// What a sample spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LatencyKind {
    /// From sending a message to receiving its echo.
    RoundTrip,
    /// From a message's scheduled time to its arrival.
    OneWay,
}

/// A histogram of latencies in nanoseconds, exact to three digits.
#[derive(Clone, Debug)]
pub struct Latency {
    kind: LatencyKind,
    histogram: Histogram<u64>,
    timeline: Timeline,
    clock_error: Option<u64>,
}

/// A [`Latency`]'s samples, as they travel between hosts.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Samples {
    counts: Vec<(u64, u64)>,
    timeline: Timeline,
}

impl Latency {
    /// Each reported percentile: its name, and the N for which one sample in N lies above it.
    pub const PERCENTILES: [(&str, u64); 5] =
        [("p50", 2), ("p90", 10), ("p99", 100), ("p99.9", 1_000), ("p99.99", 10_000)];

    /// Allocates all the room that recording will need.
    pub fn new(kind: LatencyKind) -> Self {
        let longest = Duration::from_secs(24 * 3600).as_nanos() as u64;
        let histogram = Histogram::new_with_max(longest, 3).expect("the bounds are valid");
        Self { kind, histogram, timeline: Timeline::default(), clock_error: None }
    }

    /// Also keeps the course of a run of that length.
    pub(crate) fn over(kind: LatencyKind, duration: Duration) -> Self {
        Self { timeline: Timeline::new(duration), ..Self::new(kind) }
    }

    /// One-way samples from a host whose clock is known only to within `clock_error` nanoseconds.
    pub(crate) fn from_afar(samples: &Samples, duration: Duration, clock_error: u64) -> Self {
        let mut latency = Self::over(LatencyKind::OneWay, duration);
        for &(nanos, count) in &samples.counts {
            latency.histogram.saturating_record_n(nanos, count);
        }
        latency.timeline.absorb(&samples.timeline);
        Self { clock_error: Some(clock_error), ..latency }
    }

    pub(crate) fn into_samples(self) -> Samples {
        let recorded = self.histogram.iter_recorded();
        let counts =
            recorded.map(|each| (each.value_iterated_to(), each.count_at_value())).collect();
        Samples { counts, timeline: self.timeline }
    }

    /// Adds a sample that began `at` that time into the run.
    #[inline]
    pub(crate) fn record_at(&mut self, at: Duration, sample: Duration) {
        self.record(sample);
        self.timeline.record(at, sample);
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// By how many nanoseconds any sample may be wrong, if it spans two clocks.
    pub fn clock_error(&self) -> Option<u64> {
        self.clock_error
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

    /// The most that p99 can be, given the clock error.
    pub(crate) fn p99_at_most(&self) -> Option<Duration> {
        let p99 = self.exceeded_by_one_in(100)?;
        Some(Duration::from_nanos(p99.saturating_add(self.clock_error.unwrap_or(0))))
    }

    /// The longest sample.
    pub fn max(&self) -> Option<u64> {
        (!self.histogram.is_empty()).then(|| self.histogram.max())
    }

    pub(crate) fn merged(mut self, other: Self) -> Self {
        self.histogram.add(other.histogram).expect("all histograms have the same bounds");
        self.timeline.absorb(&other.timeline);
        self.clock_error = self.clock_error.max(other.clock_error);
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
        if let Some(error) = self.clock_error {
            map.serialize_entry("clock_error", &error)?;
        }
        map.end()
    }
}
