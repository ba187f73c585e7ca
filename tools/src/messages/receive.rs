//! `tickwire recv`.

use super::reception::{Inbox, Reception, ReceptionArgs};
use super::{say_backend, with_unicast_option};
use crate::report::say;
use crate::stop;
use anyhow::Result;
use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Duration;
use tickwire::{
    Counters, Disconnect, DisconnectReason, LinkEvent, Listener, Notice, Peer, Receipt, Source,
};

#[derive(Debug, clap::Args)]
pub struct Receive {
    /// The queue, or a pattern in which + is one level and # is any number
    queue: String,
    /// Where to listen, such as rum://10.0.0.2:5001
    #[arg(long, value_name = "CHANNEL")]
    via: String,
    #[command(flatten)]
    reception: ReceptionArgs,
}

impl Receive {
    pub fn run(self) -> Result<ExitCode> {
        let channel = with_unicast_option(&self.via, "ack", "manual")?;
        stop::catch_signals()?;
        let listener = Listener::open(&channel, &self.queue)?;
        if let Some(address) = listener.local_address() {
            say(format_args!("listening for {} on {address}", self.queue));
        }
        say_backend(listener.backend(), &listener.backend_reason());
        self.reception.run(Senders { listener, silent: HashSet::new(), unconfirmed: Vec::new() })
    }
}

#[derive(Debug)]
struct Senders {
    listener: Listener,
    /// The peers that have yet to send on a queue that is served here.
    silent: HashSet<Peer>,
    /// The last message of each run from one source, since the output was last flushed.
    unconfirmed: Vec<(Source, Receipt)>,
}

impl Inbox for Senders {
    #[inline]
    fn take(&mut self, timeout: Duration, reception: &mut Reception) -> Result<bool> {
        match self.listener.recv_timeout(timeout) {
            None => return Ok(false),
            Some(LinkEvent::Message(peer, message)) => {
                reception.write(message.payload)?;
                match self.unconfirmed.last_mut() {
                    Some((source, receipt)) if source == message.source => {
                        receipt.move_to(&message)
                    }
                    _ => {
                        self.silent.remove(peer);
                        self.unconfirmed.push((message.source.clone(), message.receipt()));
                    }
                }
            }
            Some(LinkEvent::Connected(peer)) => {
                reception.source_came();
                reception.announce(format_args!("source up: {peer}"))?;
                self.silent.insert(peer);
            }
            Some(LinkEvent::Disconnected(Disconnect { peer, reason, .. })) => {
                let has_ended = reason == DisconnectReason::Closed;
                // One that only asked for the wrong queue must not end the wait for the right one.
                if self.silent.remove(&peer) && !has_ended {
                    reception.source_was_none();
                    say(format_args!("{peer} went without delivering anything: {reason}"));
                    return Ok(true);
                }
                reception.source_went(has_ended);
                reception.announce(match has_ended {
                    true => format!("source ended: {peer}"),
                    false => format!("source vanished: {peer}; {reason}, so its tail is unknown"),
                })?;
            }
            // Only an end that sends can be refused.
            Some(LinkEvent::Refused(..)) => {}
        }
        Ok(true)
    }

    fn confirm(&mut self) {
        self.unconfirmed.drain(..).for_each(|(_, receipt)| receipt.mark_processed());
    }

    fn notice(&self) -> Option<Notice> {
        self.listener.notice()
    }

    fn counters(&self) -> Counters {
        self.listener.counters()
    }
}
