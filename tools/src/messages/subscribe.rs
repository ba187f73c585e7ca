//! `tickwire sub`.

use super::labels::LabelArgs;
use super::reception::{Inbox, Reception, ReceptionArgs};
use super::{say_backend, with_option};
use crate::report::say;
use crate::stop;
use anyhow::{Result, bail};
use std::process::ExitCode;
use std::time::Duration;
use tickwire::record::BackedSubscriber;
use tickwire::{Counters, DEFAULT_CHANNEL, Event, Notice, Subscriber};

#[derive(Debug, clap::Args)]
pub struct Subscribe {
    /// A topic, or a pattern in which + is one level and # is any number, such as 'prices/#'
    pattern: String,
    /// The channel, such as 'rmm://239.1.1.1:5000?iface=eth0'. Repeat it for several
    #[arg(long, value_name = "CHANNEL", default_value = DEFAULT_CHANNEL)]
    via: Vec<String>,
    /// Where to start in each source [default: live]
    #[arg(long, value_name = "live|oldest|mark|SEQ")]
    from: Option<String>,
    /// Ask this `record --serve` for whatever a publisher no longer has
    #[arg(long, value_name = "CHANNEL", conflicts_with = "LabelArgs")]
    recorder: Option<String>,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    reception: ReceptionArgs,
}

impl Subscribe {
    pub fn run(self) -> Result<ExitCode> {
        let channel = |via: &String| match &self.from {
            Some(from) => with_option(via, "from", from),
            None => via.clone(),
        };
        stop::catch_signals()?;
        if let Some(recorder) = &self.recorder {
            let [via] = &self.via[..] else {
                bail!("--recorder goes with one --via; give only one")
            };
            let subscriber = BackedSubscriber::open(&channel(via), &self.pattern, recorder)?;
            say(format_args!("subscribed to {} on {via}, with a recorder", self.pattern));
            return self.reception.run(subscriber);
        }
        let mut subscriber = Subscriber::open(&channel(&self.via[0]), &self.pattern)?;
        subscriber.set_labels(self.labels.choice());
        self.via[1..].iter().try_for_each(|via| subscriber.add_channel(&channel(via)))?;
        say(format_args!("subscribed to {} on {}", self.pattern, self.via.join(" and ")));
        say_backend(subscriber.backend(), &subscriber.backend_reason());
        self.reception.run(subscriber)
    }
}

impl Inbox for Subscriber {
    #[inline]
    fn take(&mut self, timeout: Duration, reception: &mut Reception) -> Result<bool> {
        pass_on(self.recv_timeout(timeout), reception)
    }

    fn notice(&self) -> Option<Notice> {
        Subscriber::notice(self)
    }

    fn counters(&self) -> Counters {
        Subscriber::counters(self)
    }
}

impl Inbox for BackedSubscriber {
    fn take(&mut self, timeout: Duration, reception: &mut Reception) -> Result<bool> {
        self.archive_trouble().inspect(|trouble| say(trouble));
        pass_on(self.recv_timeout(timeout), reception)
    }

    fn notice(&self) -> Option<Notice> {
        self.live().notice()
    }

    fn counters(&self) -> Counters {
        self.live().counters()
    }
}

/// False if there is no event.
#[inline]
fn pass_on(event: Option<Event>, reception: &mut Reception) -> Result<bool> {
    match event {
        None => return Ok(false),
        Some(Event::Message(message)) => reception.write(message.payload)?,
        Some(Event::Lost(loss)) => {
            reception.count_lost(loss.count());
            reception.announce(loss)?;
        }
        Some(Event::SourceUp(source)) => {
            reception.source_came();
            let first = source.first_sequence;
            reception.announce(format_args!("source up: {source}, from message {first}"))?;
        }
        Some(Event::SourceEnded(source)) => {
            reception.source_went(true);
            reception.announce(format_args!("source ended: {source}"))?;
        }
        Some(Event::SourceVanished(source)) => {
            reception.source_went(false);
            reception.announce(format_args!("source vanished: {source}; its tail is unknown"))?;
        }
    }
    Ok(true)
}
