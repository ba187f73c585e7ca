//! Runs a row, and sets out what it found.

use anyhow::{Context, Result, bail};
use tabled::builder::Builder;
use tabled::settings::Style;
use tickwire_bench::{Comparison, Ratio, Testbed, compare};

use crate::rows::Row;
use crate::target::{Metric, Target};

const HEADINGS: [&str; 10] =
    ["Row", "Metric", "Subject", "Figure", "Against", "Figure", "Ratio", "Spread", "Target", "Met"];

/// One metric of one row against one rival, or the reason why there is none.
pub struct Line {
    row: String,
    metric: Metric,
    target: Option<Target>,
    outcome: Result<(String, Ratio), String>,
}

impl Line {
    /// Whether it was measured, and met its target if it has one.
    pub fn passes(&self) -> bool {
        let meets = |figures| self.target.is_none_or(|target| target.is_met(figures));
        self.outcome.as_ref().is_ok_and(|(_, figures)| meets(figures))
    }

    fn cells(&self) -> Vec<String> {
        let mut cells = vec![self.row.clone(), self.metric.key().to_owned()];
        match &self.outcome {
            Ok((subject, Ratio { against, ours, theirs, ratio, .. })) => cells.extend([
                subject.clone(),
                self.metric.show(ours.median),
                against.clone(),
                self.metric.show(theirs.median),
                format!("{:.3}", ratio.median),
                format!("{:.3} to {:.3}", ratio.min, ratio.max),
            ]),
            Err(_) => cells.resize(HEADINGS.len() - 2, String::new()),
        }
        let verdict = match (&self.outcome, self.target) {
            (Err(_), _) => "FAILED",
            (Ok(_), None) => "",
            (Ok(_), Some(_)) if self.passes() => "yes",
            (Ok(_), Some(_)) => "NO",
        };
        cells.push(self.target.map(|target| target.to_string()).unwrap_or_default());
        cells.push(verdict.to_owned());
        cells
    }
}

/// Runs the row. A row that cannot run still gives its lines, each with the error.
pub fn measure(row: &Row, testbed: &Testbed, pairs: usize) -> Vec<Line> {
    let contenders: Vec<_> =
        [&row.subject].into_iter().chain(&row.rivals).map(Box::as_ref).collect();
    lines(row, &compare(&contenders, &row.plan, testbed, pairs).and_then(refuse_broken_promises))
}

/// Speed that was bought by losing messages is no result.
fn refuse_broken_promises(comparison: Comparison) -> Result<Comparison> {
    if let Some(run) = comparison.runs.iter().flatten().find(|run| run.broke_promise()) {
        let (who, lost, invalid) = (run.contender(), run.lost, run.invalid);
        bail!("{who} lost {lost} messages, and {invalid} came twice, out of order or damaged");
    }
    Ok(comparison)
}

fn lines(row: &Row, comparison: &Result<Comparison>) -> Vec<Line> {
    let read = |metric: Metric, rival: usize| {
        let comparison = comparison.as_ref().map_err(|error| format!("{error:#}"))?;
        figures(comparison, metric, rival).map_err(|error| error.to_string())
    };
    let line = |metric, target, rival| Line {
        row: row.name.clone(),
        metric,
        target,
        outcome: read(metric, rival),
    };
    let rivals = 0..row.rivals.len();
    let for_each_rival = |&(metric, target)| rivals.clone().map(move |n| line(metric, target, n));
    row.checks.iter().flat_map(for_each_rival).collect()
}

/// The subject's name as it really ran, and its figures against that rival.
fn figures(comparison: &Comparison, metric: Metric, rival: usize) -> Result<(String, Ratio)> {
    let against = comparison.runs[rival + 1][0].contender();
    let is_wanted = |ratio: &&Ratio| ratio.metric == metric.key() && ratio.against == against;
    let ratio = comparison.ratios.iter().find(is_wanted).with_context(|| {
        format!("a run had too few samples for {}; raise --duration", metric.key())
    })?;
    Ok((comparison.typical().contender(), Ratio { against, ..*ratio }))
}

/// An aligned Markdown table, then the error of each row that failed.
pub fn render(lines: &[Line]) -> String {
    let mut builder = Builder::from_iter(lines.iter().map(Line::cells));
    builder.insert_record(0, HEADINGS);
    let mut failures: Vec<_> = lines
        .iter()
        .filter_map(|line| Some(format!("\n- {}: {}", line.row, line.outcome.as_ref().err()?)))
        .collect();
    failures.dedup();
    format!("{}\n{}", builder.build().with(Style::markdown()), failures.concat())
}

#[cfg(test)]
mod tests {
    use tickwire_bench::Spread;

    use super::*;

    fn line(target: Target, outcome: Result<(f64, f64), &str>) -> Line {
        let spread = |median| Spread { median, min: median / 2.0, max: median * 2.0 };
        let outcome = outcome.map_err(str::to_owned).map(|(ours, theirs)| {
            let (ratio, ours, theirs) = (spread(ours / theirs), spread(ours), spread(theirs));
            let figures = Ratio { against: "them".to_owned(), metric: "p50", ours, theirs, ratio };
            ("us".to_owned(), figures)
        });
        Line { row: "row".to_owned(), metric: Metric::P50, target: Some(target), outcome }
    }

    #[test]
    fn the_median_decides_before_it_is_rounded() {
        assert!(line(Target::AtMost(0.5), Ok((5_000.0, 10_000.0))).passes());
        assert!(!line(Target::AtMost(0.5), Ok((5_001.0, 10_000.0))).passes());
        assert!(line(Target::AtLeast(2.0), Ok((20_000.0, 10_000.0))).passes());
        assert!(!line(Target::AtLeast(2.0), Ok((19_999.0, 10_000.0))).passes());
        assert!(line(Target::BelowMicros(500.0), Ok((499_000.0, 1.0))).passes());
        assert!(!line(Target::BelowMicros(500.0), Ok((500_000.0, 1e9))).passes());
    }

    #[test]
    fn a_failed_row_keeps_its_line_and_gives_its_error() {
        let failed = line(Target::AtMost(1.0), Err("no such back end"));
        assert!(!failed.passes());
        let text = render(&[failed]);
        assert!(text.contains("| ≤ 1    | FAILED |"), "{text}");
        assert!(text.ends_with("- row: no such back end"), "{text}");
    }
}
