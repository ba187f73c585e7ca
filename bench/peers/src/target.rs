//! What is read from a comparison, and the bound that it must keep.

use std::fmt::{self, Display, Formatter};

use tickwire_bench::Ratio;

/// A figure that a run yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The median latency.
    P50,
    /// The latency that one message in a hundred exceeds.
    P99,
    /// Messages delivered each second.
    Rate,
}

impl Metric {
    /// Its name in a [`Ratio`].
    pub fn key(self) -> &'static str {
        match self {
            Self::P50 => "p50",
            Self::P99 => "p99",
            Self::Rate => "msgs_per_sec",
        }
    }

    /// A figure with its unit.
    pub fn show(self, figure: f64) -> String {
        match self {
            Self::Rate => format!("{:.2} M/s", figure / 1e6),
            Self::P50 | Self::P99 => format!("{:.2} µs", figure / 1e3),
        }
    }
}

/// A bound on a comparison's median.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// The ratio is this or less.
    AtMost(f64),
    /// The ratio is this or more.
    AtLeast(f64),
    /// The subject's own latency is below this.
    BelowMicros(f64),
}

impl Target {
    /// Whether the unrounded median keeps the bound.
    pub fn is_met(self, figures: &Ratio) -> bool {
        match self {
            Self::AtMost(bound) => figures.ratio.median <= bound,
            Self::AtLeast(bound) => figures.ratio.median >= bound,
            Self::BelowMicros(bound) => figures.ours.median < bound * 1e3,
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(bound) => write!(f, "≤ {bound}"),
            Self::AtLeast(bound) => write!(f, "≥ {bound}"),
            Self::BelowMicros(bound) => write!(f, "< {bound} µs"),
        }
    }
}
