//! Results as text for a terminal.

use std::fmt::{self, Display, Formatter};

use crate::{Comparison, Hosts, Idle, Latency, LatencyKind, Report, Setting, Spread, Workload};

pub(crate) const ABSENT: &str = "-";

impl Display for Workload {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::PingPong => write!(f, "ping-pong"),
            Self::OpenLoop { rate } => write!(f, "open loop at {}/s", count(rate)),
            Self::Throughput => write!(f, "throughput"),
            Self::Fanout { receivers, rate } => {
                write!(f, "fan-out to {receivers} at {}/s", count(rate))
            }
        }
    }
}

impl Display for LatencyKind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RoundTrip => "round trip",
            Self::OneWay => "one way",
        })
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self.hosts {
            Hosts::VethPair => "two test hosts on a veth pair",
            Hosts::Bridge => "test hosts on a bridge",
            Hosts::Loopback => "no test hosts: lo with TTL 0",
            Hosts::SharedMemory => "one host, shared memory",
            Hosts::Responders => "real hosts",
        })?;
        if let Some(on) = self.offload {
            write!(f, ", offload {}", if on { "on" } else { "off" })?;
        }
        if self.loss > 0.0 {
            write!(f, ", {} loss", percent(self.loss))?;
        }
        if let Some(capture) = &self.capture {
            write!(f, ", messages from {capture}")?;
        }
        let idle = match (self.idle, self.pinned) {
            (Idle::Spin, true) => "spinning, pinned,",
            (Idle::Spin, false) => "spinning, which starves them,",
            (Idle::Block, _) => "blocking",
        };
        let here = if self.hosts == Hosts::Responders { " here" } else { "" };
        let threads = if self.threads == 1 { "thread" } else { "threads" };
        write!(f, "; {} {threads} {idle} on {} cores{here}", self.threads, self.machine.cores)
    }
}

impl Display for Latency {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (name, one_in) in Self::PERCENTILES {
            if let Some(nanos) = self.exceeded_by_one_in(one_in) {
                write!(f, "{name} {}  ", time(Some(nanos)))?;
            }
        }
        write!(f, "max {}  ({} samples)", time(self.max()), count(self.histogram().len()))?;
        f.write_str(&clock_error(self))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}, {}-byte messages", self.contender(), self.workload, self.size)?;
        writeln!(f, "  setting     {}", self.setting)?;
        writeln!(f, "  machine     {}", self.setting.machine)?;
        for (number, each) in (1..).zip(&self.setting.responders) {
            writeln!(
                f,
                "  responder {number} {} with {}, on {}",
                each.address, each.io, each.machine
            )?;
        }
        if let Some(reason) = &self.io_reason {
            writeln!(f, "  back end    {reason}")?;
        }
        let [sent, received, lost] = [self.sent, self.received, self.lost].map(count);
        writeln!(f, "  messages    {sent} sent, {received} received, {lost} lost")?;
        if self.invalid > 0 {
            let invalid = count(self.invalid);
            writeln!(f, "  invalid     {invalid} repeated, out of order or of the wrong size")?;
        }
        match &self.latency_ns {
            Some(latency) => writeln!(f, "  {:<10}  {latency}", latency.kind())?,
            None => writeln!(f, "  rate        {}", self.rate())?,
        }
        self.write_sender(f)?;
        if matches!(self.workload, Workload::Fanout { .. }) {
            self.write_receivers(f)?;
        }
        Ok(())
    }
}

impl Report {
    /// The main figures, in one line.
    pub(crate) fn headline(&self) -> String {
        let figures = match &self.latency_ns {
            Some(latency) => {
                let [p50, p99] = [2, 100].map(|one_in| time(latency.exceeded_by_one_in(one_in)));
                format!(
                    "{:<10}  p50 {p50:>8}  p99 {p99:>8}{}",
                    latency.kind(),
                    clock_error(latency)
                )
            }
            None => self.rate(),
        };
        format!("{:<21} {figures:<38}  {} lost", self.contender(), count(self.lost))
    }

    fn rate(&self) -> String {
        let gigabits = self.msgs_per_sec as f64 * self.size as f64 * 8e-9;
        format!("{} msg/s, {gigabits:.2} Gbit/s", count(self.msgs_per_sec))
    }

    fn write_sender(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(counts) = self.sender.counts else { return Ok(()) };
        let (frames, repairs) = (count(counts.frames), count(counts.repairs));
        write!(f, "  sender      {frames} frames, {repairs} repairs")?;
        match self.sender.packets {
            Some(packets) => writeln!(f, "; {} packets of all kinds left it", count(packets))?,
            None => writeln!(f)?,
        }
        if let Some((lost, ratio)) =
            self.sender.frames_anyone_lost.zip(self.sender.repairs_per_lost_frame)
        {
            let lost = count(lost);
            writeln!(
                f,
                "  repairs     {ratio:.2} for each of about {lost} frames that anyone lost"
            )?;
        }
        Ok(())
    }

    pub(crate) fn write_receivers(&self, out: &mut impl fmt::Write) -> fmt::Result {
        let mut row = |cells: [&str; 8], remark: String| {
            cells.iter().try_for_each(|cell| write!(out, "{cell:>10}"))?;
            writeln!(out, "{remark}")
        };
        row(
            ["receiver", "received", "lost", "repairs", "NACKs", "p50", "p99", "max"],
            String::new(),
        )?;
        for (number, receiver) in (1..).zip(&self.receivers) {
            let latency = receiver.latency_ns.as_ref();
            let percentile = |one_in| time(latency.and_then(|all| all.exceeded_by_one_in(one_in)));
            row(
                [
                    &count(number),
                    &count(receiver.received),
                    &count(receiver.lost),
                    &receiver.counts.map_or(ABSENT.to_owned(), |counts| count(counts.repairs)),
                    &receiver.counts.map_or(ABSENT.to_owned(), |counts| count(counts.nacks)),
                    &percentile(2),
                    &percentile(100),
                    &time(latency.and_then(Latency::max)),
                ],
                latency.map(clock_error).unwrap_or_default(),
            )?;
        }
        Ok(())
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (subject, pairs) = (self.typical(), self.runs[0].len());
        writeln!(f, "{subject}")?;
        writeln!(f, "Median of {pairs} runs in turn (least to most):")?;
        for ratio in &self.ratios {
            let figure = |value: f64| match subject.latency_ns {
                Some(_) => time(Some(value as u64)),
                None => count(value as u64),
            };
            writeln!(f, "  {}", ratio.metric)?;
            writeln!(f, "    {:<24} {}", subject.contender(), spread(&ratio.ours, figure))?;
            writeln!(f, "    {:<24} {}", ratio.against, spread(&ratio.theirs, figure))?;
            writeln!(f, "    {:<24} {}", "ratio", spread(&ratio.ratio, |x| format!("{x:.3}")))?;
        }
        Ok(())
    }
}

fn spread(spread: &Spread, show: impl Fn(f64) -> String) -> String {
    format!("{} ({} to {})", show(spread.median), show(spread.min), show(spread.max))
}

/// What follows any one-way figure that spans two clocks.
fn clock_error(latency: &Latency) -> String {
    latency
        .clock_error()
        .map_or(String::new(), |error| format!("  ± {} clock error", time(Some(error))))
}

/// Text from a file or another host, made safe for a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// A fraction, without the noise of binary floating point.
pub(crate) fn percent(fraction: f64) -> String {
    format!("{}%", (fraction * 100.0) as f32)
}

pub(crate) fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// Three significant digits, which is what the histogram keeps.
pub(crate) fn time(nanos: Option<u64>) -> String {
    let Some(nanos) = nanos else { return ABSENT.to_owned() };
    let (value, unit) = match nanos {
        0..1_000 => return format!("{nanos} ns"),
        1_000..1_000_000 => (nanos as f64 / 1e3, "µs"),
        1_000_000..1_000_000_000 => (nanos as f64 / 1e6, "ms"),
        _ => (nanos as f64 / 1e9, "s"),
    };
    let decimals = 2usize.saturating_sub(value.log10() as usize);
    format!("{value:.decimals$} {unit}")
}
