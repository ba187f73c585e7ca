//! `tickwire pub`.

use super::labels::Labelling;
use super::{say_backend, say_unsent_input, with_option};
use crate::input::{Input, InputArgs, Next};
use crate::report::{self, Progress, Tally, counted, say};
use crate::stop::{self, TICK};
use anyhow::{Context, Result};
use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::ops::Range;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use tickwire::{
    Address, Backend, Channel, DEFAULT_CHANNEL, Error, Notice, Publisher, Quorum, SubscriberStatus,
    Topic,
};

/// A subscriber is named once it has held the publisher up this long, and then at each reminder.
const HOLD_UP: Duration = Duration::from_secs(1);
const REMINDER: Duration = Duration::from_secs(10);
/// How long `--confirm` waits for more subscribers, once those that it has are up to date.
const CONFIRM_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub struct Publish {
    /// The topic, such as prices/eur
    topic: String,
    /// The channel, such as 'rmm://239.1.1.1:5000?iface=eth0'
    #[arg(long, value_name = "CHANNEL", default_value = DEFAULT_CHANNEL)]
    via: String,
    #[command(flatten)]
    input: InputArgs,
    /// Send nothing until this many subscribers have joined
    #[arg(long, value_name = "N", default_value_t = 0)]
    wait_for: usize,
    /// Fail if they have not joined after this long, such as 30s [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Keep serving history for this long after the input ends, such as 5s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    linger: Option<Duration>,
    /// Be one of this group of redundant publishers, which all send the same messages
    #[arg(long, value_name = "NAME", value_parser = group_name)]
    failover_group: Option<String>,
    /// Give every message this label, or each the number that it starts with
    #[arg(long, value_name = "N|prefix")]
    label: Option<Labelling>,
    /// Move the mark, for `sub --from mark`, to each message that starts with this text
    #[arg(long, value_name = "TEXT")]
    mark_at: Option<String>,
    /// Exit 3 unless this many subscribers, or all that are present, confirm every message
    #[arg(long, value_name = "N|all", value_parser = quorum)]
    confirm: Option<Quorum>,
}

fn group_name(name: &str) -> Result<String> {
    anyhow::ensure!(!name.contains(['&', '?']), "a group's name cannot hold `&` or `?`");
    tickwire::check_name(name)?;
    Ok(name.into())
}

fn quorum(text: &str) -> Result<Quorum, &'static str> {
    match text {
        "all" => Ok(Quorum::All),
        _ => text.parse().map(Quorum::AtLeast).map_err(|_| "give a number, or the word all"),
    }
}

impl Publish {
    pub fn run(self) -> Result<ExitCode> {
        let input = self.input.open()?;
        stop::catch_signals()?;
        let mut publication = Publication::new(self.open()?, self.label, self.mark_at);
        let sent = publication
            .wait_for_subscribers(self.wait_for, self.timeout.unwrap_or(Duration::MAX))
            .and_then(|()| publication.send_all(input));
        match sent {
            Ok(is_all_sent) => {
                let is_confirmed = self.confirm.is_none_or(|quorum| publication.confirm(quorum));
                let is_delivered = publication.close(self.linger.unwrap_or_default())?;
                Ok(report::status(is_all_sent && is_confirmed && is_delivered))
            }
            Err(error) => {
                let status = report::failure(&error);
                publication.abandon();
                Ok(status)
            }
        }
    }

    fn open(&self) -> Result<Publisher> {
        let channel = match &self.failover_group {
            Some(group) => with_option(&self.via, "failover-group", group),
            None => self.via.clone(),
        };
        let publisher = Publisher::open(&channel, &self.topic)?;
        say_backend(publisher.backend(), &publisher.backend_reason());
        if let Address::Unicast(_) = channel.parse::<Channel>()?.address
            && let Some(address) = publisher.local_address()
        {
            say(format_args!("listening for subscribers on {address}"));
        }
        Ok(publisher)
    }
}

#[derive(Debug)]
struct Publication {
    publisher: Publisher,
    label: Option<Labelling>,
    mark_at: Option<String>,
    sent: Tally,
    progress: Progress,
    /// The subscribers that are being waited for, and when to name each.
    holders: HashMap<u64, Instant>,
    cut_loose: HashSet<SocketAddr>,
    has_left_one_behind: bool,
}

impl Publication {
    fn new(publisher: Publisher, label: Option<Labelling>, mark_at: Option<String>) -> Self {
        Self {
            publisher,
            label,
            mark_at,
            cut_loose: HashSet::new(),
            sent: Tally::default(),
            progress: Progress::new("published"),
            holders: HashMap::new(),
            has_left_one_behind: false,
        }
    }

    fn wait_for_subscribers(&mut self, count: usize, timeout: Duration) -> Result<()> {
        let (start, mut said) = (Instant::now(), None);
        while count > 0 && !stop::is_requested() {
            match self.publisher.wait_for_subscribers(count, TICK) {
                Err(Error::TimedOut(_)) if start.elapsed() < timeout => self.say_notices(),
                outcome => return Ok(outcome?),
            }
            let joined = self.publisher.subscribers(Topic::FIRST).len();
            if said.replace(joined) != Some(joined) {
                say(format_args!("waiting for subscribers: {joined} of {count} have joined"));
            }
        }
        Ok(())
    }

    /// False if a stop was requested while there was more to send.
    fn send_all(&mut self, mut input: Input) -> Result<bool> {
        let has_more = loop {
            match input.next()? {
                Next::Message(message) if self.send(message)? => {}
                Next::Message(_) => break true,
                Next::Tick if stop::is_requested() => break input.has_more()?,
                Next::Tick => self.attend(|subscriber| subscriber.is_holding),
                Next::End => break false,
            }
        };
        if has_more {
            say_unsent_input();
        }
        Ok(!has_more)
    }

    /// False if a stop was requested before there was room.
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        let route = self.label.map_or(Ok(Topic::FIRST.into()), |label| label.route(message));
        let route = route.with_context(|| format!("message {}", self.sent.messages + 1))?;
        if self.mark_at.as_ref().is_some_and(|text| message.starts_with(text.as_bytes())) {
            self.publisher.mark(Topic::FIRST)?;
        }
        while !stop::is_requested() {
            match self.publisher.send_to(route, message, TICK) {
                Err(Error::WouldBlock) => self.attend(|subscriber| subscriber.is_holding),
                // A notice says that sends are failing. A link that is down may come back.
                Err(Error::Io { .. }) if self.publisher.backend() != Backend::Shm => {
                    std::thread::sleep(TICK);
                    self.say_notices();
                }
                Err(error) => return Err(error.into()),
                Ok(_) => {
                    self.sent.add(message);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn sequences(&self) -> Range<u64> {
        let end = self.publisher.next_sequence(Topic::FIRST);
        end - self.sent.messages..end
    }

    /// Waits until `quorum` has every message, for as long as that may still come about.
    fn confirm(&mut self, quorum: Quorum) -> bool {
        let (all, mut hopeful_at) = (self.sequences(), Instant::now());
        let is_behind =
            |subscriber: &SubscriberStatus| subscriber.paces && subscriber.received < all.end;
        while self.publisher.wait_until_confirmed(Topic::FIRST, all.clone(), quorum, TICK).is_err()
        {
            self.attend(is_behind);
            if !self.holders.is_empty() {
                hopeful_at = Instant::now();
            }
            if stop::is_requested() || hopeful_at.elapsed() >= CONFIRM_TIME {
                let run = self.publisher.confirmed(Topic::FIRST, quorum);
                let (count, sent) = (run.end - run.start, self.sent.messages);
                say(format_args!("too few subscribers: enough confirmed only {count} of {sent}"));
                return false;
            }
        }
        true
    }

    /// Ends the stream, and waits for every subscriber that lives. True if none lacks anything.
    fn close(mut self, linger: Duration) -> Result<bool> {
        let (start, end) = (Instant::now(), self.publisher.next_sequence(Topic::FIRST));
        while !stop::is_requested() {
            if self.publisher.wait_until_finished(TICK) {
                let Some(left) = linger.checked_sub(start.elapsed()) else { break };
                std::thread::sleep(left.min(TICK));
            }
            self.attend(|subscriber| subscriber.paces && subscriber.received < end);
        }
        // After a stop, those that keep up still get to confirm before the summary is drawn up.
        self.publisher.wait_until_finished(4 * TICK);
        self.say_notices();
        self.has_left_one_behind |= self.publisher.subscribers(Topic::FIRST).iter().any(|it| {
            it.received < end && it.address.is_some_and(|address| self.cut_loose.contains(&address))
        });
        report::say_key_trouble(&self.publisher.counters());
        let summary = self.summary();
        let is_confirmed = match self.publisher.close() {
            Ok(()) => Ok(true),
            Err(Error::Unconfirmed(ranges)) => {
                ranges.iter().for_each(say);
                Ok(false)
            }
            Err(error) => Err(error),
        };
        say(summary);
        Ok(is_confirmed? && !self.has_left_one_behind)
    }

    /// Delivers what was accepted, but never ends the stream: subscribers must see it vanish
    /// rather than take it for whole.
    fn abandon(mut self) {
        let end = self.publisher.next_sequence(Topic::FIRST);
        let is_behind =
            |subscriber: &SubscriberStatus| subscriber.paces && subscriber.received < end;
        if self.sent.messages > 0 {
            // Subscribers that are listening may not have joined yet.
            let _ = self.publisher.wait_for_subscribers(usize::MAX, 4 * TICK);
        }
        while !stop::is_requested()
            && self.publisher.subscribers(Topic::FIRST).iter().any(is_behind)
        {
            std::thread::sleep(TICK);
            self.attend(is_behind);
        }
        report::say_key_trouble(&self.publisher.counters());
        let summary = self.summary();
        let _ = self.publisher.abort().inspect_err(|error| say(error));
        say(summary);
    }

    /// Passes on the news, and names the subscribers that have long been `is_awaited`.
    fn attend(&mut self, is_awaited: impl Fn(&SubscriberStatus) -> bool) {
        self.say_notices();
        self.progress.update(self.sent);
        let (now, earlier) = (Instant::now(), std::mem::take(&mut self.holders));
        for holder in self.publisher.subscribers(Topic::FIRST).into_iter().filter(is_awaited) {
            let mut due = earlier.get(&holder.id).copied().unwrap_or(now + HOLD_UP);
            if due <= now {
                let name = holder.address.map_or(format!("{:x}", holder.id), |at| at.to_string());
                let next = holder.received;
                say(format_args!("held up by subscriber {name}, which is at message {next}"));
                due = now + REMINDER;
            }
            self.holders.insert(holder.id, due);
        }
    }

    fn say_notices(&mut self) {
        while let Some(notice) = self.publisher.notice() {
            match notice {
                Notice::SubscriberCutLoose { address, .. } => _ = self.cut_loose.insert(address),
                Notice::SubscriberMissed { .. } => self.has_left_one_behind = true,
                _ => {}
            }
            say(notice);
        }
    }

    fn summary(&self) -> String {
        let is_unheard = self.sent.messages > 0
            && self.publisher.confirmed(Topic::FIRST, Quorum::AtLeast(1)).is_empty();
        let repairs = counted(self.publisher.counters().repairs_sent, "repair");
        let audience = if is_unheard { "; no subscriber confirmed any" } else { "" };
        format!("published {}, with {repairs}{audience}", self.sent)
    }
}
