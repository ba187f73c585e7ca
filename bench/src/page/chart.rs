//! Line charts as inline SVG.

use std::fmt::{self, Display, Formatter};

use super::markup::Text;

/// As many as the style sheet has.
pub(super) const COLOURS: usize = 8;

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 270.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 34.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = HEIGHT - 24.0;
/// A series with more points than this has no dots on them.
const MAX_DOTS: usize = 32;
const MAX_TICKS: usize = 8;

pub(super) struct Series {
    pub(super) name: String,
    /// A solid line.
    pub(super) major: Vec<(f64, f64)>,
    /// A dashed line of the same colour.
    pub(super) minor: Vec<(f64, f64)>,
}

/// An axis: where values lie on it, and what is written along it.
pub(super) struct Scale {
    is_logarithmic: bool,
    /// In rising order. The axis runs from the first to the last.
    ticks: Vec<(f64, String)>,
}

impl Scale {
    /// Ticks at 1, 2 and 5 times the powers of ten, or at fewer if those are too many.
    pub(super) fn logarithmic(
        values: impl Iterator<Item = f64>,
        show: impl Fn(f64) -> String,
    ) -> Self {
        let (low, high) = values
            .fold((f64::MAX, 1.0_f64), |(low, high), value| (low.min(value), high.max(value)));
        let covering = |steps: &[f64]| {
            let all =
                (0..20).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
            let all: Vec<_> = all.collect();
            let first =
                all.partition_point(|&tick| tick <= low.min(high)).clamp(1, all.len() - 1) - 1;
            let last = all.partition_point(|&tick| tick < high).clamp(first + 1, all.len() - 1);
            all[first..=last].to_vec()
        };
        let fine = Some(covering(&[1.0, 2.0, 5.0])).filter(|ticks| ticks.len() <= MAX_TICKS);
        Self::marked(true, fine.unwrap_or_else(|| covering(&[1.0])), show)
    }

    /// From zero, in round steps. `high` is above zero.
    pub(super) fn linear(high: f64, show: impl Fn(f64) -> String) -> Self {
        let unit = 10f64.powf(high.log10().floor() - 1.0);
        let steps = [2.0, 5.0, 10.0].map(|step| step * unit).into_iter();
        let step =
            steps.into_iter().find(|step| high / step < MAX_TICKS as f64).unwrap_or(20.0 * unit);
        Self::marked(
            false,
            (0..=(high / step).ceil() as u32).map(|index| f64::from(index) * step).collect(),
            show,
        )
    }

    /// With at least two ticks of the caller's choice.
    pub(super) fn marked(
        is_logarithmic: bool,
        ticks: Vec<f64>,
        show: impl Fn(f64) -> String,
    ) -> Self {
        Self { is_logarithmic, ticks: ticks.into_iter().map(|tick| (tick, show(tick))).collect() }
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let stretch = |value: f64| if self.is_logarithmic { value.max(1.0).ln() } else { value };
        let (low, high) = (stretch(self.ticks[0].0), stretch(self.ticks[self.ticks.len() - 1].0));
        from + (to - from) * (stretch(value) - low) / (high - low)
    }
}

pub(super) struct Chart {
    x: Scale,
    y: Scale,
    series: Vec<Series>,
}

impl Chart {
    /// Its vertical axis is logarithmic, and covers all the series.
    pub(super) fn new(x: Scale, series: Vec<Series>, show_y: impl Fn(f64) -> String) -> Self {
        let points = series.iter().flat_map(|each| each.major.iter().chain(&each.minor));
        Self { x, y: Scale::logarithmic(points.map(|&(_, y)| y), show_y), series }
    }

    fn draw_grid(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (value, label) in &self.x.ticks {
            let (x, below) = (self.x.place(*value, LEFT, RIGHT), BOTTOM + 16.0);
            write!(f, r#"<line x1="{x:.1}" x2="{x:.1}" y1="{TOP}" y2="{BOTTOM}"/>"#)?;
            writeln!(
                f,
                r#"<text x="{x:.1}" y="{below}" text-anchor="middle">{}</text>"#,
                Text(label)
            )?;
        }
        for (value, label) in &self.y.ticks {
            let (y, beside) = (self.y.place(*value, BOTTOM, TOP), LEFT - 8.0);
            write!(f, r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#)?;
            writeln!(
                f,
                r#"<text x="{beside}" y="{y:.1}" dy="4" text-anchor="end">{}</text>"#,
                Text(label)
            )?;
        }
        Ok(())
    }

    fn draw_line(&self, f: &mut Formatter<'_>, class: &str, points: &[(f64, f64)]) -> fmt::Result {
        let mut places = points
            .iter()
            .map(|&(x, y)| (self.x.place(x, LEFT, RIGHT), self.y.place(y, BOTTOM, TOP)));
        write!(f, r#"<polyline class="{class}" points=""#)?;
        places.clone().try_for_each(|(x, y)| write!(f, "{x:.1},{y:.1} "))?;
        writeln!(f, r#""/>"#)?;
        if points.len() <= MAX_DOTS {
            places
                .try_for_each(|(x, y)| write!(f, r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5"/>"#))?;
        }
        Ok(())
    }
}

impl Display for Chart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">"#)?;
        self.draw_grid(f)?;
        let coloured = || (0..COLOURS).cycle().zip(&self.series);
        for (colour, series) in coloured() {
            let is_dense = series.minor.len() > MAX_DOTS;
            let density = if is_dense { " dense" } else { "" };
            write!(f, r#"<g class="c{colour}{density}"><title>{}</title>"#, Text(&series.name))?;
            self.draw_line(f, "minor", &series.minor)?;
            self.draw_line(f, "major", &series.major)?;
            writeln!(f, "</g>")?;
        }
        write!(f, "</svg><ul>")?;
        for (colour, series) in coloured() {
            write!(f, r#"<li class="c{colour}"><span>{}</span></li>"#, Text(&series.name))?;
        }
        write!(f, "</ul>")
    }
}
