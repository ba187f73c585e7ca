//! `tickwire top`: the table of `stat`, live.

use crate::report::Printable;
use crate::stat::table::{self, FIGURES_WIDTH, Line, Tone, short};
use crate::stat::{Kind, Sample, WatchArgs};
use crate::stop;
use anyhow::{Context, Result, ensure};
use console::{Alignment, measure_text_width, pad_str};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::{cursor, execute, queue, terminal};
use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Instant;

/// The figures of all endpoints that are plotted, with their captions.
const PLOTS: [(&str, &str); 3] =
    [("messages_sent", "sent"), ("messages_received", "received"), ("repairs_sent", "repairs")];
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const HISTORY: usize = 500;
/// Titles are cut to make room for notes, but to no less than this.
const LEAST_TITLE: usize = 26;

#[derive(Debug, clap::Args)]
pub struct Top {
    #[command(flatten)]
    watch: WatchArgs,
}

impl Top {
    pub fn run(self) -> Result<ExitCode> {
        ensure!(io::stdout().is_terminal(), "top needs a terminal; `tickwire stat` prints once");
        stop::catch_signals()?;
        let (mut monitor, mut view) = (self.watch.monitor(), View::default());
        let _screen = Screen::take().context("cannot take the terminal over")?;
        let mut due = Instant::now();
        while !stop::is_requested() {
            if Instant::now() >= due {
                view.update(&monitor.sample()?);
                due = Instant::now() + self.watch.interval;
            } else if !event::poll(stop::TICK)? {
                continue;
            } else if let Event::Key(key) = event::read()? {
                let is_interrupt = key.modifiers == KeyModifiers::CONTROL && key.code.is_char('c');
                if is_interrupt || matches!(key.code, KeyCode::Char('q') | KeyCode::Esc) {
                    break;
                }
                view.press(key.code);
            }
            view.draw()?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Gives the terminal back as it was when dropped.
struct Screen;

impl Screen {
    fn take() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), terminal::EnterAlternateScreen, cursor::Hide)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only if the terminal is gone.
        let _ = execute!(io::stdout(), cursor::Show, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

#[derive(Default)]
struct View {
    summary: String,
    lines: Vec<Line>,
    /// Each plot's rates, newest last.
    history: [VecDeque<f64>; PLOTS.len()],
    first_shown: usize,
    page: usize,
    shows_only_trouble: bool,
}

impl View {
    fn update(&mut self, sample: &Sample) {
        self.lines = table::lines(sample);
        let count = |kind| sample.of_kind(kind).count();
        let troubles = self.lines.iter().filter(|line| line.tone == Tone::Trouble).count();
        self.summary = format!(
            "tickwire top   endpoints {}   topics {}   sources {}   queues {}   in trouble {troubles}",
            count(Kind::Endpoint),
            count(Kind::Topic),
            count(Kind::Source),
            count(Kind::Queue) + count(Kind::LocalQueue),
        );
        if let Some(warning) = sample.warnings.first() {
            self.summary += &format!("   {}", Printable(warning.as_bytes()));
        }
        for ((name, _), history) in PLOTS.iter().zip(&mut self.history) {
            let rates = sample.of_kind(Kind::Endpoint).filter_map(|it| it.figure(name)?.rate);
            history.push_back(rates.fold(0.0, |sum, rate| sum + rate));
            history.drain(..history.len().saturating_sub(HISTORY));
        }
    }

    fn press(&mut self, key: KeyCode) {
        self.shows_only_trouble ^= key == KeyCode::Char('t');
        self.first_shown = match key {
            KeyCode::Up | KeyCode::Char('k') => self.first_shown.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.first_shown + 1,
            KeyCode::PageUp => self.first_shown.saturating_sub(self.page),
            KeyCode::PageDown | KeyCode::Char(' ') => self.first_shown + self.page,
            KeyCode::Home => 0,
            KeyCode::End => self.lines.len(),
            _ => self.first_shown,
        };
    }

    fn draw(&mut self) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        let mut frame = Vec::new();
        for (row, text) in (0..height).zip(self.rows(width.into(), height.into())) {
            queue!(frame, cursor::MoveTo(0, row), Print(text))?;
        }
        let mut output = io::stdout().lock();
        output.write_all(&frame).and_then(|()| output.flush())
    }

    /// Every row of the screen, each filled to its edge.
    fn rows(&mut self, width: usize, height: usize) -> Vec<String> {
        let fit = |text: &str| {
            let cut = (measure_text_width(text) > width).then_some("");
            pad_str(text, width, Alignment::Left, cut).into_owned()
        };
        let mut rows = vec![fit(&self.summary).bold().to_string()];
        for ((_, caption), history) in PLOTS.iter().zip(&self.history) {
            let rate = short(history.back().copied().unwrap_or(0.0));
            let caption = format!("{caption:<9}{rate:>6}/s ");
            let bars = sparkline(history, width.saturating_sub(caption.len()));
            rows.push(fit(&format!("{caption}{}", bars.cyan())));
        }
        let is_shown = |line: &&Line| {
            !self.shows_only_trouble || matches!(line.tone, Tone::Heading | Tone::Trouble)
        };
        let lines = Vec::from_iter(self.lines.iter().filter(is_shown));
        let notes = lines.iter().map(|line| line.note_width()).max().unwrap_or(0);
        let room = width.saturating_sub(FIGURES_WIDTH + notes.min(width / 5)).max(LEAST_TITLE);
        let title_width = table::title_width(&self.lines).min(room);
        rows.push(fit(&Line::headings().render(title_width)).reverse().to_string());

        self.page = height.saturating_sub(rows.len() + 1);
        self.first_shown = self.first_shown.min(lines.len().saturating_sub(self.page));
        let shown = &lines[self.first_shown..lines.len().min(self.first_shown + self.page)];
        rows.extend(shown.iter().map(|line| toned(fit(&line.render(title_width)), line.tone)));
        rows.extend(self.lines.is_empty().then(|| fit(table::NOBODY)));
        rows.resize(height.saturating_sub(1), fit(""));
        let filter = if self.shows_only_trouble { "show all" } else { "only trouble" };
        let below = lines.len() - self.first_shown - shown.len();
        let more = if below > 0 { format!("   {below} more below") } else { String::new() };
        rows.push(fit(&format!("q quit   ↑↓ scroll   t {filter}{more}")).dim().to_string());
        rows
    }
}

fn toned(text: String, tone: Tone) -> String {
    match tone {
        Tone::Plain => text,
        Tone::Heading => text.bold().to_string(),
        Tone::Faint => text.dim().to_string(),
        Tone::Trouble => text.red().bold().to_string(),
    }
}

/// The latest rates that fit `width`, scaled to the highest of them.
fn sparkline(history: &VecDeque<f64>, width: usize) -> String {
    let latest = history.range(history.len().saturating_sub(width)..);
    let highest = latest.clone().copied().fold(1.0, f64::max);
    latest.map(|rate| BARS[(rate / highest * 8.0).ceil() as usize]).collect()
}
