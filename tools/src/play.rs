//! `tickwire play`.

use crate::output::{Output, OutputArgs};
use crate::record::Totals;
use crate::report::{self, say};
use crate::stop::{self, TICK};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};
use tickwire::record::{Pacer, Playback, Republisher, Start};
use tickwire::{Error, Event, Message};

#[derive(Debug, clap::Args)]
pub struct Play {
    /// The recording's directory
    directory: PathBuf,
    /// Publish on this channel [default: write to standard output]
    #[arg(long, value_name = "CHANNEL")]
    via: Option<String>,
    /// Only these topics
    #[arg(long, value_name = "PATTERN", default_value = "#")]
    topic: String,
    /// A sequence number in each source, or a time such as 2027-01-31T09:30:00Z [default: oldest]
    #[arg(long, value_name = "SEQ|TIME", value_parser = parse_start)]
    from: Option<Start>,
    /// 1x is the original pace, 10x or 0.5x scales it [default: 1x with --via, else max]
    #[arg(long, value_name = "1x|max", value_parser = parse_speed)]
    speed: Option<f64>,
    /// Send nothing on a topic until this many subscribers have joined it
    #[arg(long, value_name = "N", default_value_t = 0, requires = "via")]
    wait_for: usize,
    #[command(flatten)]
    output: OutputArgs,
}

fn parse_start(text: &str) -> Result<Start> {
    if text == "oldest" {
        return Ok(Start::Oldest);
    }
    let time = |_| text.parse::<jiff::Timestamp>().map(|time| Start::Time(time.into()));
    (text.parse().map(Start::Sequence).or_else(time).ok())
        .context("give a sequence number, or a time with its zone, such as 2027-01-31T09:30:00Z")
}

fn parse_speed(text: &str) -> Result<f64> {
    let speed = match text {
        "max" => Some(f64::INFINITY),
        _ => text.strip_suffix(['x', 'X']).unwrap_or(text).parse().ok(),
    };
    speed.filter(|&speed| speed > 0.0).context("give max, or a factor above 0 such as 1x or 0.5x")
}

#[derive(Debug)]
enum Sink {
    Output(Output),
    Channel(Republisher),
}

impl Play {
    pub fn run(self) -> Result<ExitCode> {
        let mut playback =
            Playback::open(&self.directory, &self.topic, self.from.unwrap_or_default())?;
        let (mut sink, usual_speed) = match &self.via {
            Some(channel) => (Sink::Channel(Republisher::new(channel)?), 1.0),
            None => (Sink::Output(self.output.open()?), f64::INFINITY),
        };
        stop::catch_signals()?;
        let (mut totals, pacer) =
            (Totals::default(), Pacer::new(self.speed.unwrap_or(usual_speed)));
        let played = self.play(&mut playback, pacer, &mut sink, &mut totals);
        let is_delivered = sink.close(played.is_ok())?;
        let is_whole = totals.conclude("played");
        Ok(report::status(played? && is_delivered && is_whole))
    }

    /// False if a stop was requested first.
    fn play(
        &self,
        playback: &mut Playback,
        mut pacer: Pacer,
        sink: &mut Sink,
        totals: &mut Totals,
    ) -> Result<bool> {
        while self.output.count != Some(totals.messages.messages) && sink.is_open() {
            let Some((time, event)) = playback.next_event()? else {
                for source in playback.sources() {
                    totals.vanished += 1;
                    say(format_args!(
                        "the recording stops before the end of {source}; its tail is unknown"
                    ));
                }
                break;
            };
            match &event {
                Event::Message(message) => {
                    if !(sink.wait(&mut pacer, time)? && sink.send(message)?) {
                        return Ok(false);
                    }
                }
                Event::SourceUp(source) => sink.open_topic(&source.name, self.wait_for)?,
                _ => sink.flush()?,
            }
            totals.add(&event);
        }
        Ok(true)
    }
}

impl Sink {
    fn is_open(&self) -> bool {
        !matches!(self, Self::Output(output) if !output.wants_more())
    }

    fn flush(&mut self) -> Result<()> {
        if let Self::Output(output) = self { output.flush().map(drop) } else { Ok(()) }
    }

    fn open_topic(&mut self, name: &str, subscribers: usize) -> Result<()> {
        let Self::Channel(republisher) = self else { return self.flush() };
        let (publisher, topic) = republisher.topic(name)?;
        if publisher.subscribers(topic).len() < subscribers {
            say(format_args!("waiting for subscribers of {name}"));
        }
        while publisher.subscribers(topic).len() < subscribers && !stop::is_requested() {
            std::thread::sleep(TICK / 10);
        }
        Ok(())
    }

    /// False if a stop was requested before the message was due.
    #[inline]
    fn wait(&mut self, pacer: &mut Pacer, time: SystemTime) -> Result<bool> {
        while !stop::is_requested() {
            match pacer.wait_for(time) {
                Duration::ZERO => return Ok(true),
                wait => self.flush().map(|()| std::thread::sleep(wait.min(TICK)))?,
            }
        }
        Ok(false)
    }

    /// False if a stop was requested before there was room.
    #[inline]
    fn send(&mut self, message: &Message) -> Result<bool> {
        match self {
            Self::Output(output) => output.write(message.payload).map(|()| true),
            Self::Channel(republisher) => loop {
                match republisher.send(message, TICK) {
                    Err(Error::WouldBlock) if stop::is_requested() => return Ok(false),
                    Err(Error::WouldBlock) => {}
                    sent => return Ok(sent.map(|_| true)?),
                }
            },
        }
    }

    /// True if all was delivered. Unless `is_sound`, subscribers see the source vanish.
    fn close(self, is_sound: bool) -> Result<bool> {
        let mut publisher = match self {
            Self::Output(mut output) => {
                output.warn_of_newlines();
                return output.flush().map(|_| true);
            }
            Self::Channel(republisher) => match republisher.into_publisher() {
                Some(publisher) => publisher,
                None => return Ok(true),
            },
        };
        if !is_sound {
            publisher.abort().unwrap_or_else(say);
            return Ok(false);
        }
        while !publisher.wait_until_finished(TICK) && !stop::is_requested() {}
        std::iter::from_fn(|| publisher.notice()).for_each(say);
        match publisher.close() {
            Err(unconfirmed @ Error::Unconfirmed(_)) => say(unconfirmed),
            closed => return Ok(closed.map(|()| true)?),
        }
        Ok(false)
    }
}
