//! `tickwire record`.

use crate::messages::with_option;
use crate::report::{self, Progress, Tally, say};
use crate::stop::{self, TICK};
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use tickwire::record::{Archive, Recorder, Retention};
use tickwire::{Channel, DEFAULT_CHANNEL, Event, Loss, Subscriber};

/// A busy stream still stops after this many events, to look for signals.
const EVENTS_PER_TURN: usize = 8192;

#[derive(Debug, clap::Args)]
pub struct Record {
    /// A topic, or a pattern in which + is one level and # is any number, such as 'prices/#'
    pattern: String,
    /// The channel, such as 'rmm://239.1.1.1:5000?iface=eth0'
    #[arg(long, value_name = "CHANNEL", default_value = DEFAULT_CHANNEL)]
    via: String,
    /// The recording's directory. A recording that is there is continued
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Remove the oldest messages beyond this size, such as 50GiB [default: keep all]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    max_size: Option<u64>,
    /// Remove messages that are older than this, such as 7days [default: keep all]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_age: Option<Duration>,
    /// Answer `sub --recorder` here, such as 'rum://10.0.0.3:5002?key-file=site.key'
    #[arg(long, value_name = "CHANNEL")]
    serve: Option<String>,
    /// Let anybody who can reach that address read the recording
    #[arg(long, requires = "serve")]
    listen_without_key: bool,
    /// Wait for new sources when all have ended. --serve implies it
    #[arg(long)]
    follow: bool,
}

/// What has been recorded so far.
#[derive(Debug, Default)]
pub struct Totals {
    pub messages: Tally,
    pub lost: u64,
    up: u64,
    ended: u64,
    pub vanished: u64,
}

impl Totals {
    /// Counts an event, and says it unless it is a message.
    #[inline]
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Message(message) => self.messages.add(message.payload),
            Event::Lost(loss) => {
                self.lost += loss.count();
                say(loss);
            }
            Event::SourceUp(source) => {
                self.up += 1;
                say(format_args!("source up: {source}, from message {}", source.first_sequence));
            }
            Event::SourceEnded(source) => {
                self.ended += 1;
                say(format_args!("source ended: {source}"));
            }
            Event::SourceVanished(source) => {
                self.vanished += 1;
                say(format_args!("source vanished: {source}; its tail is unknown"));
            }
        }
    }

    /// Sums up, and tells whether nothing is missing.
    pub fn conclude(&self, verb: &str) -> bool {
        let vanished = report::counted(self.vanished, "source");
        say(format_args!("{verb} {}: {} lost, {vanished} vanished", self.messages, self.lost));
        self.lost == 0 && self.vanished == 0
    }
}

impl Record {
    pub fn run(self) -> Result<ExitCode> {
        stop::catch_signals()?;
        let channel = self.channel()?;
        let _archive = match &self.serve {
            Some(at) if self.listen_without_key => Some(Archive::serve_without_key(&self.to, at)?),
            Some(at) => Some(Archive::serve(&self.to, at)?),
            None => None,
        };
        let retention = Retention { size: self.max_size, age: self.max_age };
        let mut recorder = Recorder::open(&self.to, retention)?;
        let mut subscriber = Subscriber::open(&channel, &self.pattern)?;
        say(format_args!("recording {} on {} to {}", self.pattern, self.via, self.to.display()));
        let totals = self.record(&mut subscriber, &mut recorder)?;
        recorder.close()?;
        Ok(report::status(totals.conclude("recorded")))
    }

    /// Starting at the oldest lets a recorder that restarts fill its own gap.
    fn channel(&self) -> Result<String> {
        let is_reliable = self.via.parse::<Channel>()?.settings.reliable;
        let has_start = self.via.split(['?', '&']).any(|option| option.starts_with("from="));
        Ok(match is_reliable && !has_start {
            true => with_option(&self.via, "from", "oldest"),
            false => self.via.clone(),
        })
    }

    fn record(&self, subscriber: &mut Subscriber, recorder: &mut Recorder) -> Result<Totals> {
        let (mut totals, mut progress) = (Totals::default(), Progress::new("recorded"));
        let mut attended = Instant::now();
        while !stop::is_requested() {
            let is_drained = take_turn(subscriber, recorder, &mut totals)?;
            let have_all_gone = totals.up > 0 && totals.up == totals.ended + totals.vanished;
            if is_drained && have_all_gone && !self.follow && self.serve.is_none() {
                break;
            }
            if attended.elapsed() >= TICK {
                attended = Instant::now();
                std::iter::from_fn(|| subscriber.notice()).for_each(say);
                progress.update(totals.messages);
            }
        }
        // What has arrived is confirmed to its publisher, so a stop must not leave it behind.
        let stopped = Instant::now();
        while stopped.elapsed() < 10 * TICK && !take_turn(subscriber, recorder, &mut totals)? {}
        Ok(totals)
    }
}

/// True if nothing more waits.
fn take_turn(
    subscriber: &mut Subscriber,
    recorder: &mut Recorder,
    totals: &mut Totals,
) -> Result<bool> {
    let mut events = 0;
    while events < EVENTS_PER_TURN
        && let Some(event) =
            subscriber.recv_timeout(if events == 0 { TICK } else { Duration::ZERO })
    {
        totals.add(&event);
        if let Event::SourceUp(source) = &event
            && let Some(sequences) = recorder.gap_before(source)
        {
            totals.add(&Event::Lost(Loss { source: source.clone(), sequences }));
        }
        recorder.record(&event)?;
        events += 1;
    }
    recorder.flush()?;
    Ok(events < EVENTS_PER_TURN)
}
