//! Asking an archive for a range of one source's messages.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tickwire_protocol::LinkEvent;
use tickwire_reactor::{Channel, Result};
use tickwire_rum::{Connection, Queue};

use crate::entry::Identity;

/// Carries requests one way and replies the other. Its name holds the protocol's version.
pub(crate) const QUEUE: &str = "tickwire/recall/1";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub source: Identity,
    pub start: u64,
    pub end: u64,
}

/// The answer to a request ends with the range's last message, or else with `NoMore`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The payload follows by itself, since it may be as long as a message can be.
    Message { sequence: u64, label: Option<u64> },
    /// With the reason, if it is not just that the rest was never recorded.
    NoMore(Option<String>),
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("memory takes any value")
}

/// A connection to an archive, with at most one request under way.
#[derive(Debug)]
pub(crate) struct Recall {
    requests: Queue,
    connection: Connection,
    patience: Duration,
    away_since: Option<Instant>,
    /// What has not come yet, and whether this connection has been asked for it.
    wanted: Option<(Request, bool)>,
    announced: Option<Reply>,
    /// That of the latest [`Reply::Message`].
    pub payload: Vec<u8>,
}

impl Recall {
    pub fn open(channel: &str) -> Result<Self> {
        let patience = channel.parse::<Channel>()?.options.connect_timeout;
        let mut connection = Connection::open(channel)?;
        let (requests, payload) = (connection.queue(QUEUE)?, Vec::new());
        let (away_since, wanted, announced) = (None, None, None);
        Ok(Self { requests, connection, patience, away_since, wanted, announced, payload })
    }

    pub fn ask(&mut self, request: Request) {
        self.wanted = Some((request, false));
    }

    /// Does one step, and waits at most `timeout` for it. An archive that restarts is asked again.
    pub fn step(&mut self, timeout: Duration) -> Option<Reply> {
        let (request, is_asked) = self.wanted.as_mut()?;
        if !*is_asked && self.away_since.is_none() {
            *is_asked = self.requests.send(&encode(request)).is_ok();
        }
        let left = self.away_since.map(|since| self.patience.saturating_sub(since.elapsed()));
        let give_up = |why: &str| Some(Reply::NoMore(Some(why.into())));
        match self.connection.recv_timeout(timeout.min(left.unwrap_or(timeout))) {
            Some(LinkEvent::Message(_, message)) => match self.announced.take() {
                Some(reply @ Reply::Message { sequence, .. }) => {
                    message.payload.clone_into(&mut self.payload);
                    request.start = sequence.saturating_add(1);
                    return Some(reply);
                }
                _ => match postcard::from_bytes(message.payload) {
                    Ok(reply @ Reply::Message { .. }) => self.announced = Some(reply),
                    Ok(no_more) => return Some(no_more),
                    Err(_) => return give_up("its answer cannot be understood"),
                },
            },
            Some(LinkEvent::Connected(_)) => self.away_since = None,
            Some(LinkEvent::Disconnected(_)) => {
                (self.away_since, self.announced, *is_asked) = (Some(Instant::now()), None, false);
            }
            Some(LinkEvent::Refused(..)) => return give_up("it is no recorder of this version"),
            None if left == Some(Duration::ZERO) => return give_up("it does not answer"),
            None => {}
        }
        None
    }
}
