//! `tickwire send`.

use super::{say_backend, say_unsent_input, with_dial_timeout, with_unicast_option};
use crate::input::{Input, InputArgs, Next};
use crate::report::{self, Progress, Tally, say};
use crate::stop::{self, TICK};
use anyhow::Result;
use std::process::ExitCode;
use std::time::Duration;
use tickwire::{
    Connection, Disconnect, DisconnectReason, Error, InDoubt, LinkEvent, Queue, Refusal,
};

#[derive(Debug, clap::Args)]
pub struct Send {
    /// The queue, such as orders
    #[arg(value_parser = queue_name)]
    queue: String,
    /// The listener to dial, such as rum://10.0.0.2:5001
    #[arg(long, value_name = "CHANNEL")]
    via: String,
    #[command(flatten)]
    input: InputArgs,
    /// Fail if the listener has not answered after this long [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

/// The library checks a name only once it is connected, which is late to hear of a typing mistake.
fn queue_name(name: &str) -> Result<String, tickwire::NameError> {
    tickwire::check_name(name).map(|()| name.into())
}

impl Send {
    pub fn run(self) -> Result<ExitCode> {
        // Replies are not written anywhere, so they must not be confirmed as processed.
        let channel = with_unicast_option(&self.via, "ack", "manual")?;
        let channel = with_dial_timeout(&channel, self.timeout)?;
        let mut input = self.input.open()?;
        stop::catch_signals()?;
        let Some(connection) = stop::unless_requested(move || Connection::open(&channel)) else {
            say("stopped before the listener answered: nothing was sent");
            return Ok(report::status(false));
        };
        let connection = connection?;
        say_backend(connection.backend(), &connection.backend_reason());
        let mut delivery = Delivery::new(connection, &self.queue)?;
        let sent = delivery.send_all(&mut input).map_err(|error| report::failure(&error));
        drop(input);
        delivery.wait_until_processed();
        if sent.is_ok() && !delivery.is_refused {
            return Ok(report::status(delivery.close()? && sent == Ok(true)));
        }
        delivery.abandon(&self.queue);
        Ok(sent.err().unwrap_or(report::status(false)))
    }
}

#[derive(Debug)]
struct Delivery {
    /// Nothing once the listener has gone. The library would dial again, but a new listener would
    /// get a stream with a hole in it.
    link: Option<(Connection, Queue)>,
    sent: Tally,
    progress: Progress,
    in_doubt: u64,
    is_refused: bool,
    /// Whether the listener went without saying that all was well.
    is_broken: bool,
}

impl Delivery {
    fn new(mut connection: Connection, queue: &str) -> Result<Self> {
        let queue = connection.queue(queue)?;
        Ok(Self {
            link: Some((connection, queue)),
            sent: Tally::default(),
            progress: Progress::new("sent"),
            in_doubt: 0,
            is_refused: false,
            is_broken: false,
        })
    }

    fn should_stop(&self) -> bool {
        self.is_refused || self.is_broken || stop::is_requested()
    }

    /// False if it had to stop while there was more to send.
    fn send_all(&mut self, input: &mut Input) -> Result<bool> {
        let has_more = loop {
            match input.next()? {
                Next::Message(message) if self.send(message)? => {}
                Next::Message(_) => break true,
                Next::Tick if self.should_stop() => break input.has_more()?,
                Next::Tick => self.attend(Duration::ZERO),
                Next::End => break false,
            }
        };
        if has_more {
            say_unsent_input();
        }
        Ok(!has_more)
    }

    /// False if it had to stop before there was room.
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        while !self.should_stop()
            && let Some((_, queue)) = &mut self.link
        {
            match queue.send_timeout(message, TICK) {
                Err(Error::WouldBlock) => self.attend(Duration::ZERO),
                Err(Error::Refused(Refusal::Disconnected | Refusal::NotServed)) => {
                    self.attend(TICK)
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

    /// Waits for as long as the listener lives.
    fn wait_until_processed(&mut self) {
        while !self.should_stop()
            && let Some((_, queue)) = &self.link
        {
            match queue.wait_until_processed(TICK) {
                Ok(_) => return,
                Err(Error::TimedOut(_)) => self.attend(Duration::ZERO),
                Err(_) => self.attend(TICK),
            }
        }
    }

    /// Passes on the news, after waiting at most `timeout` for some.
    fn attend(&mut self, mut timeout: Duration) {
        self.progress.update(self.sent);
        while let Some((connection, _)) = &mut self.link {
            std::iter::from_fn(|| connection.notice()).for_each(say);
            match connection.recv_timeout(std::mem::take(&mut timeout)) {
                None => return,
                Some(LinkEvent::Message(..)) => {}
                Some(LinkEvent::Connected(peer)) => say(format_args!("connected to {peer}")),
                Some(LinkEvent::Refused(peer, queue)) => {
                    say(format_args!("{peer} does not serve the queue {queue}: check its name"));
                    self.is_refused = true;
                }
                Some(LinkEvent::Disconnected(disconnect)) => {
                    // It may have dialled again, and a new listener must not take that for an
                    // empty stream. Nothing was sent on it, so nothing more is in doubt.
                    let _ = self.link.take().map(|(connection, _queue)| connection.abort());
                    self.account_for(&disconnect);
                }
            }
        }
    }

    fn account_for(&mut self, Disconnect { peer, reason, in_doubt }: &Disconnect) {
        say(format_args!("disconnected from {peer}: {reason}"));
        in_doubt.iter().for_each(|doubt| self.note(doubt));
        self.is_broken |= *reason != DisconnectReason::Closed || !in_doubt.is_empty();
    }

    fn note(&mut self, doubt: &InDoubt) {
        say(format_args!("in doubt: {doubt}"));
        self.in_doubt += doubt.sequences().end - doubt.sequences().start;
    }

    /// True if every message that was sent was processed.
    fn close(mut self) -> Result<bool> {
        match self.link.take().map(|(connection, _queue)| connection.close()) {
            Some(Err(Error::InDoubt(ends))) => ends.iter().for_each(|end| self.account_for(end)),
            closed => closed.unwrap_or(Ok(()))?,
        }
        self.say_summary();
        Ok(!self.is_broken)
    }

    /// Never closes the connection: the listener must see the sender vanish, rather than take
    /// the stream for whole.
    fn abandon(mut self, name: &str) {
        if let Some((connection, queue)) = self.link.take() {
            // If the connection has just gone, a progress that covers everything is still on record.
            let progress = queue.wait_until_processed(Duration::ZERO).or_else(|_| queue.progress());
            let accepted = self.sent.messages;
            let unknown = tickwire::Progress { sent: accepted, accepted, ..Default::default() };
            InDoubt::of(name, progress.unwrap_or(unknown)).inspect(|doubt| self.note(doubt));
            // What is in doubt has just been said.
            let _ = connection.abort();
        }
        self.say_summary();
    }

    fn say_summary(&self) {
        let (sent, in_doubt) = (self.sent, self.in_doubt);
        say(format_args!(
            "sent {sent}: {} processed, {in_doubt} in doubt",
            sent.messages - in_doubt
        ));
    }
}
