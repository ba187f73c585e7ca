//! Which messages enough subscribers have.

use std::ops::Range;

/// How many subscribers must have a message for it to count as confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quorum {
    /// At least this many.
    AtLeast(usize),
    /// Every subscriber that is present. With none present, one that has left will do.
    All,
}

/// What one subscriber vouches for.
#[derive(Clone, Debug)]
pub struct Holding {
    /// Its messages since it started, or since its latest loss.
    pub run: Range<u64>,
    /// False if it has left or fallen silent.
    pub is_present: bool,
}

impl Quorum {
    /// The latest unbroken run of the `accepted` messages that this quorum holds. It may be empty.
    pub fn confirmed_run(
        self,
        accepted: Range<u64>,
        holdings: impl Iterator<Item = Holding> + Clone,
    ) -> Range<u64> {
        let present = holdings.clone().filter(|it| it.is_present).map(|it| it.run);
        let runs = holdings.map(|it| it.run).filter(|run| !run.is_empty());
        let confirmed = match self {
            Self::AtLeast(0) => Some(accepted.clone()),
            Self::AtLeast(count) => latest_shared(runs, count),
            Self::All => present
                .reduce(|all, run| all.start.max(run.start)..all.end.min(run.end))
                .or_else(|| latest_shared(runs, 1)),
        };
        confirmed.filter(|run| !run.is_empty()).unwrap_or(accepted.start..accepted.start)
    }
}

/// The latest run that `count` of `runs` share, as far back as they share it.
fn latest_shared(
    runs: impl Iterator<Item = Range<u64>> + Clone,
    count: usize,
) -> Option<Range<u64>> {
    let end_below = |bound: u64| runs.clone().map(|run| run.end).filter(|&end| end < bound).max();
    std::iter::successors(end_below(u64::MAX), |&end| end_below(end)).find_map(|end| {
        let starts = runs.clone().filter(|run| run.contains(&(end - 1))).map(|run| run.start);
        let is_shared = |&start: &u64| starts.clone().filter(|&s| s <= start).count() >= count;
        starts.clone().nth(count - 1)?;
        starts.clone().filter(is_shared).min().map(|start| start..end)
    })
}
