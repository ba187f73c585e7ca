//! Tickwire itself, through its public API and with its default settings.

mod background;
mod inline;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tickwire::{Backend, Channel, Counters, Dialling, Error, Listening, Peer};

use crate::{End, Idle, Reach, Recipe, RepairCounts, Role, Route, Seat, Transport, Workload};

/// The one topic or queue that a run uses.
const NAME: &str = "bench";

/// The kind of channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scheme {
    /// Reliable multicast, with a group for each direction.
    Rmm,
    /// Reliable unicast. The sender dials, except in a fan-out, where it listens.
    Rum,
    /// Shared memory, with a name for each direction.
    Shm,
}

/// Which of the library's two APIs is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Api {
    /// The measuring thread polls the event loop.
    Inline,
    /// The measuring thread holds handles, and the loop has a thread of its own.
    Background,
}

/// Tickwire as a contender.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tickwire {
    /// The kind of channel.
    pub scheme: Scheme,
    /// The API.
    pub api: Api,
    /// Options for the channel string, such as `io=uring`.
    pub options: Vec<String>,
    /// Silent groups that each end also subscribes to. Only for [`Scheme::Rmm`].
    pub idle_groups: u16,
}

impl Tickwire {
    /// The inline API, with no options.
    pub fn new(scheme: Scheme) -> Self {
        Self { scheme, api: Api::Inline, options: Vec::new(), idle_groups: 0 }
    }

    /// Refuses options that the library would, before any host is made.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.idle_groups == 0 || self.scheme == Scheme::Rmm,
            "--idle-groups applies only to rmm"
        );
        self.sample_channel().map(drop)
    }

    fn sample_channel(&self) -> Result<Channel> {
        let route = Route {
            group: SocketAddrV4::new(Ipv4Addr::new(239, 1, 1, 1), 5000),
            unicast: SocketAddrV4::new(Ipv4Addr::LOCALHOST, 5001),
            name: NAME.to_owned(),
        };
        Ok(self.channel(&route, "lo", 0, 0.0).parse()?)
    }

    fn channel(&self, route: &Route, interface: &str, ttl: u32, loss: f64) -> String {
        let location = match self.scheme {
            Scheme::Rmm => format!("rmm://{}?iface={interface}&ttl={ttl}&", route.group),
            Scheme::Rum => format!("rum://{}?", route.unicast),
            Scheme::Shm => format!("shm://{}?", route.name),
        };
        let loss = if loss > 0.0 { format!("loss={}%&", loss * 100.0) } else { String::new() };
        (location + &loss + &self.options.join("&")).trim_end_matches(['?', '&']).to_owned()
    }

    fn topics(&self, seat: &Seat) -> TopicChannels {
        let channel = |route: &Route| self.channel(route, seat.interface, seat.ttl, seat.own_loss);
        let silent = |index: u16| {
            let [high, low] = index.to_be_bytes();
            let group = SocketAddrV4::new([239, 254, high, low].into(), seat.back.group.port());
            channel(&Route { group, ..seat.back.clone() })
        };
        TopicChannels {
            outbound: seat.outbound().map(channel),
            inbound: seat.inbound().map(channel),
            silent: (1..=self.idle_groups).map(silent).collect(),
            has_link: self.reach() == Reach::Network,
        }
    }
}

impl Transport for Tickwire {
    type End = TickwireEnd;

    fn name(&self) -> String {
        format!("{:?}", self.scheme).to_lowercase()
    }

    fn variant(&self) -> Vec<String> {
        let api = (self.api == Api::Background).then(|| "background".to_owned());
        let groups = (self.idle_groups > 0).then(|| format!("idle-groups={}", self.idle_groups));
        // The back end is reported as it ran, not as it was asked for.
        let options = self.options.iter().filter(|option| !option.starts_with("io=")).cloned();
        api.into_iter().chain(groups).chain(options).collect()
    }

    fn reach(&self) -> Reach {
        if self.scheme == Scheme::Shm { Reach::Memory } else { Reach::Network }
    }

    fn is_reliable(&self) -> bool {
        !self.sample_channel().is_ok_and(|channel| !channel.settings.reliable)
    }

    fn can_inject_loss(&self) -> bool {
        true
    }

    fn threads_per_end(&self) -> usize {
        if self.api == Api::Background { 2 } else { 1 }
    }

    fn recipe(&self) -> Option<Recipe> {
        Some(Recipe::Tickwire(self.clone()))
    }

    fn open(&self, seat: &Seat) -> Result<TickwireEnd> {
        use TickwireEnd::*;
        let options = self.sample_channel()?.options;
        let hosts_drop = seat.plan.loss > seat.own_loss;
        if options.backend == Some(Backend::Xdp) && hosts_drop && options.loss == 0.0 {
            // The hosts drop datagrams in their firewalls, which AF_XDP bypasses.
            let mut lossy = self.clone();
            lossy.options.push(format!("loss={}%", seat.plan.loss * 100.0));
            return lossy.open(seat);
        }
        self.check()?;
        let is_fanout = matches!(seat.plan.workload, Workload::Fanout { .. });
        let listens = (seat.role == Role::Sender) == is_fanout;
        let listener = if is_fanout { &seat.back } else { &seat.forward };
        let link = self.channel(listener, seat.interface, seat.ttl, seat.own_loss);
        Ok(match (self.api, self.scheme) {
            (Api::Inline, Scheme::Rum) if listens => InlineListener(inline::listen(seat, &link)?),
            (Api::Inline, Scheme::Rum) => InlineConnection(inline::dial(seat, &link)?),
            (Api::Inline, _) => InlineTopics(inline::Topics::open(seat, &self.topics(seat))?),
            (Api::Background, Scheme::Rum) if listens => Listener(background::listen(seat, &link)?),
            (Api::Background, Scheme::Rum) => Connection(background::dial(seat, &link)?),
            (Api::Background, _) => Topics(background::Topics::open(seat, &self.topics(seat))?),
        })
    }
}

/// One end of Tickwire.
#[allow(clippy::large_enum_variant, reason = "there is one for each thread, and it never moves")]
pub enum TickwireEnd {
    InlineTopics(inline::Topics),
    InlineListener(inline::Queues<Listening>),
    InlineConnection(inline::Queues<Dialling>),
    Topics(background::Topics),
    Listener(background::Queues<Listening>),
    Connection(background::Queues<Dialling>),
}

macro_rules! with_end {
    ($self:expr, $end:ident => $call:expr) => {
        match $self {
            Self::InlineTopics($end) => $call,
            Self::InlineListener($end) => $call,
            Self::InlineConnection($end) => $call,
            Self::Topics($end) => $call,
            Self::Listener($end) => $call,
            Self::Connection($end) => $call,
        }
    };
}

impl End for TickwireEnd {
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        with_end!(self, end => end.send(message))
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        with_end!(self, end => end.flush())
    }

    #[inline]
    fn poll(&mut self, wait: Duration, on_message: impl FnMut(&[u8])) -> Result<()> {
        with_end!(self, end => end.poll(wait, on_message))
    }

    fn io(&self) -> String {
        with_end!(self, end => end.io())
    }

    fn io_reason(&self) -> Option<String> {
        with_end!(self, end => end.io_reason())
    }

    fn repair_counts(&self) -> Option<RepairCounts> {
        with_end!(self, end => end.repair_counts())
    }
}

struct TopicChannels {
    outbound: Option<String>,
    inbound: Option<String>,
    silent: Vec<String>,
    has_link: bool,
}

/// A queue to each peer, all of which get every message.
struct Recipients<Q> {
    queues: Vec<(Peer, Q)>,
    /// How many have taken the message that is being offered.
    served: usize,
}

impl<Q> Recipients<Q> {
    fn new() -> Self {
        Self { queues: Vec::new(), served: 0 }
    }

    fn add(&mut self, peer: Peer, queue: Q) {
        self.queues.push((peer, queue));
    }

    /// What the peer misses from now on shows in its tally.
    fn remove(&mut self, peer: &Peer) {
        if let Some(index) = self.queues.iter().position(|(known, _)| known == peer) {
            self.queues.remove(index);
            self.served -= usize::from(index < self.served);
        }
    }

    #[inline]
    fn offer(&mut self, mut send: impl FnMut(&mut Q) -> tickwire::Result<u64>) -> Result<bool> {
        while let Some((_, queue)) = self.queues.get_mut(self.served) {
            if !was_accepted(send(queue))? {
                return Ok(false);
            }
            self.served += 1;
        }
        Ok(std::mem::take(&mut self.served) > 0)
    }
}

#[inline]
fn was_accepted(outcome: tickwire::Result<u64>) -> Result<bool> {
    match outcome {
        Ok(_) => Ok(true),
        Err(Error::WouldBlock) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn idle(seat: &Seat) -> tickwire::Idle {
    match seat.idle {
        Idle::Spin => tickwire::Idle::Spin,
        Idle::Block => tickwire::Idle::Block,
    }
}

fn repair_counts(role: Role, counters: Counters) -> RepairCounts {
    match role {
        Role::Sender => RepairCounts {
            frames: counters.frames_sent,
            repairs: counters.repairs_sent,
            nacks: counters.nacks_received,
        },
        Role::Receiver(_) => RepairCounts {
            frames: counters.frames_received,
            repairs: counters.repairs_received,
            nacks: counters.nacks_sent,
        },
    }
}
