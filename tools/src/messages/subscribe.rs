//! `tickwire sub`.

use super::labels::LabelArgs;
use super::reception::{Inbox, Reception, ReceptionArgs};
use super::{say_backend, with_option};
use crate::report::say;
use crate::stop;
use anyhow::Result;
use std::process::ExitCode;
use std::time::Duration;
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
        match self.recv_timeout(timeout) {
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
                reception
                    .announce(format_args!("source vanished: {source}; its tail is unknown"))?;
            }
        }
        Ok(true)
    }

    fn notice(&self) -> Option<Notice> {
        Subscriber::notice(self)
    }

    fn counters(&self) -> Counters {
        Subscriber::counters(self)
    }
}
