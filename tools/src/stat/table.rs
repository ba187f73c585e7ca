//! A sample as a tree of processes, endpoints and streams, for `stat` and `top`.

use super::entry::{Entry, Kind};
use super::monitor::Sample;
use crate::report::Printable;
use console::{Alignment, measure_text_width, pad_str};
use std::time::Duration;

pub const NOBODY: &str = "none of this user's processes has a Tickwire endpoint open";

const HEADINGS: [&str; 7] = ["MESSAGES", "MSG/S", "LAG", "NACKS", "REPAIRS", "LOST", "DROPS"];
const WIDTHS: [usize; 7] = [8, 6, 6, 6, 7, 6, 6];
/// The columns that a line needs beside its title and its note.
pub const FIGURES_WIDTH: usize = 54;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Heading,
    Faint,
    Trouble,
}

#[derive(Clone, Debug, Default)]
pub struct Line {
    title: String,
    cells: [String; 7],
    note: String,
    pub tone: Tone,
}

impl Line {
    pub fn headings() -> Self {
        Self { title: "NAME".into(), cells: HEADINGS.map(String::from), ..Self::default() }
    }

    fn new(title: impl AsRef<str>, tone: Tone) -> Self {
        Self { title: plain(title.as_ref()), tone, ..Self::default() }
    }

    pub fn title_width(&self) -> usize {
        measure_text_width(&self.title)
    }

    pub fn note_width(&self) -> usize {
        measure_text_width(&self.note)
    }

    /// A title that is wider than `title_width` is cut, if figures follow it.
    pub fn render(&self, title_width: usize) -> String {
        if self.cells.iter().all(String::is_empty) {
            return self.title.clone();
        }
        let cut = (self.title_width() > title_width).then_some("…");
        let mut text = pad_str(&self.title, title_width, Alignment::Left, cut).into_owned();
        text.extend(self.cells.iter().zip(WIDTHS).map(|(cell, width)| format!(" {cell:>width$}")));
        format!("{text}  {}", self.note).trim_end().into()
    }
}

fn plain(text: &str) -> String {
    Printable(text.as_bytes()).to_string().replace('\t', " ")
}

pub fn title_width(lines: &[Line]) -> usize {
    let with_figures = lines.iter().filter(|line| !line.cells[0].is_empty());
    with_figures.map(Line::title_width).max().unwrap_or(0).max("NAME".len())
}

pub fn text(sample: &Sample) -> String {
    let lines = lines(sample);
    let width = title_width(&lines);
    [Line::headings()].iter().chain(&lines).map(|line| line.render(width) + "\n").collect()
}

pub fn lines(sample: &Sample) -> Vec<Line> {
    let (mut lines, mut group) = (Vec::new(), String::new());
    for (index, entry) in sample.entries.iter().enumerate() {
        let heading =
            if entry.kind == Kind::LocalQueue { "local queues".into() } else { entry.process() };
        if heading != group {
            lines.push(Line::new(&heading, Tone::Heading));
            group = heading;
        }
        lines.push(match entry.kind {
            Kind::Loop => loop_line(entry),
            _ => figures_line(entry, &sample.entries[index + 1..]),
        });
    }
    lines
}

fn loop_line(entry: &Entry) -> Line {
    let time = |name| Duration::from_nanos(entry.value(name));
    let title = format!(
        "  loop {} ({}): longest turn {:.1?} lately, {:.1?} ever",
        entry.label("thread"),
        entry.label("idle"),
        time("longest_recent_turn"),
        time("longest_turn"),
    );
    Line::new(title, Tone::Faint)
}

fn figures_line(entry: &Entry, following: &[Entry]) -> Line {
    let (name, peer) = (entry.label("name"), entry.peer());
    let to = |word| if peer.is_empty() { String::new() } else { format!(" {word} {peer}") };
    let title = match entry.kind {
        Kind::Endpoint => {
            let place = entry.label("channel").split('?').next().unwrap_or_default();
            format!("  {} {place}", entry.label("role"))
        }
        Kind::Topic => format!("    topic {name}"),
        Kind::Subscriber => format!("      to {}", subscriber_name(entry)),
        Kind::Source => format!("    {name}{}", to("from")),
        Kind::Queue => format!("    queue {name}{}", to("to")),
        Kind::LocalQueue | Kind::Loop => format!("  {name}"),
    };
    let trouble = trouble(entry, following);
    let tone = if trouble.is_some() { Tone::Trouble } else { Tone::Plain };
    let note = trouble.unwrap_or_else(|| match entry.value("omitted") {
        0 => entry.label("io").into(),
        omitted => format!("{}; {omitted} more rows are left out", entry.label("io")),
    });
    Line { cells: cells(entry), note: plain(&note), ..Line::new(title, tone) }
}

fn subscriber_name(entry: &Entry) -> String {
    Some(entry.peer())
        .filter(|peer| !peer.is_empty())
        .unwrap_or_else(|| format!("subscriber {}", entry.label("id").trim_start_matches('0')))
}

/// What is wrong with an entry, if anything. A topic's subscribers lead the entries that follow.
pub fn trouble(entry: &Entry, following: &[Entry]) -> Option<String> {
    let has = |name| entry.value(name) > 0;
    let is_rising = |name| entry.figure(name).is_some_and(|figure| figure.rate > Some(0.0));
    Some(match entry.kind {
        Kind::Topic if has("held") => {
            let subscribers = following.iter().take_while(|it| it.kind == Kind::Subscriber);
            let holders = subscribers.filter(|it| it.value("holding") > 0).map(subscriber_name);
            format!("held up by {}", Vec::from_iter(holders).join(", "))
        }
        _ if has("held") => "held up by its peer".into(),
        _ if has("holding") => "holding the topic up".into(),
        _ if has("stalled") => "not being polled".into(),
        _ if is_rising("lost") || is_rising("messages_lost") => "losing messages".into(),
        _ if is_rising("socket_drops") => "its socket overflows".into(),
        _ if is_rising("send_errors") => "its sends fail".into(),
        _ if is_rising("missed_copies") => "its copies are not streamed".into(),
        _ => return None,
    })
}

/// Each column adds up the figures that it lists, of those that the entry has.
const COLUMNS: [&[&str]; 6] = [
    &["messages", "messages_sent", "messages_received"],
    &["lag", "depth"],
    &["nacks", "nacks_sent", "nacks_received"],
    &["repairs", "repairs_sent", "repairs_received"],
    &["lost", "messages_lost", "missed_copies"],
    &["socket_drops"],
];

fn cells(entry: &Entry) -> [String; 7] {
    let figures = |names: &'static [&str]| names.iter().filter_map(|name| entry.figure(name));
    let cell = |sum: Option<f64>| sum.map_or_else(|| "-".into(), short);
    let [messages, lag, nacks, repairs, lost, drops] =
        COLUMNS.map(|names| cell(figures(names).map(|it| it.value as f64).reduce(|a, b| a + b)));
    let rate = cell(figures(COLUMNS[0]).filter_map(|it| it.rate).reduce(|a, b| a + b));
    [messages, rate, lag, nacks, repairs, lost, drops]
}

/// A number in at most five characters.
pub fn short(number: f64) -> String {
    if number < 99_999.5 {
        return format!("{number:.0}");
    }
    let scaled = (1..).map(|power| number / 1000_f64.powi(power)).zip("kMGTPE".chars());
    let (number, prefix) = scaled.into_iter().find(|it| it.0 < 999.5).unwrap_or((999.0, 'E'));
    let decimals = [99.95, 9.995].into_iter().filter(|&bound| number < bound).count();
    format!("{number:.decimals$}{prefix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_their_width() {
        let numbers = [0.4, 99_999.0, 99_999.6, 999_499.0, 999_500.0, 9_996e3, u64::MAX as f64];
        assert_eq!(numbers.map(short), ["0", "99999", "100k", "999k", "1.00M", "10.0M", "18.4E"]);
    }

    #[test]
    fn the_figures_are_as_wide_as_is_said() {
        let line = Line { note: "x".into(), ..Line::headings() };
        assert_eq!(line.render(10).len(), 10 + FIGURES_WIDTH + 1);
    }
}
