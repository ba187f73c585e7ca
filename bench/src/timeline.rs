//! How latency went over the course of a run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const MAX_SLICES: u64 = 256;

/// The mean and the longest sample of each slice of time. The default keeps nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timeline {
    /// A slice lasts a power of two of nanoseconds, so that finding it takes no division.
    shift: u32,
    slices: Vec<Slice>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Slice {
    samples: u64,
    sum: u64,
    max: u64,
}

/// One slice that has samples.
pub(crate) struct Moment {
    pub(crate) seconds: f64,
    pub(crate) mean: u64,
    pub(crate) max: u64,
}

impl Timeline {
    pub(crate) fn new(duration: Duration) -> Self {
        let nanos = duration.as_nanos() as u64;
        let shift = nanos.div_ceil(MAX_SLICES).next_power_of_two().ilog2();
        Self { shift, slices: vec![Slice::default(); (nanos >> shift) as usize + 1] }
    }

    #[inline]
    pub(crate) fn record(&mut self, at: Duration, sample: Duration) {
        let nanos = sample.as_nanos() as u64;
        if let Some(slice) = self.slices.get_mut((at.as_nanos() as u64 >> self.shift) as usize) {
            slice.absorb(Slice { samples: 1, sum: nanos, max: nanos });
        }
    }

    /// Adds the samples of another timeline of the same run.
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.slices.iter_mut().zip(&other.slices).for_each(|(ours, theirs)| ours.absorb(*theirs));
    }

    pub(crate) fn moments(&self) -> impl Iterator<Item = Moment> {
        (0u64..).zip(&self.slices).filter_map(|(index, slice)| {
            let seconds = Duration::from_nanos(index << self.shift).as_secs_f64();
            Some(Moment { seconds, mean: slice.sum.checked_div(slice.samples)?, max: slice.max })
        })
    }
}

impl Slice {
    #[inline]
    fn absorb(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_shows_when_it_happened() {
        let (millis, nanos) = (Duration::from_millis, Duration::from_nanos);
        let mut timeline = Timeline::new(millis(2_000));
        for (at, sample) in [(0, 10), (1, 30), (1_999, 5_000)] {
            timeline.record(millis(at), nanos(sample));
        }
        let moments = timeline.moments().map(|at| (at.seconds.round(), at.mean, at.max));
        assert_eq!(moments.collect::<Vec<_>>(), [(0.0, 20, 30), (2.0, 5_000, 5_000)]);
    }
}
