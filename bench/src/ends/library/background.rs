//! Ends that hold the library's handles, with a loop thread for each end.

use std::fmt::Debug;
use std::mem::take;
use std::time::Duration;

use anyhow::{Context, Result};
use tickwire::{
    Background, Connection, Dialling, Event, LinkEvent, Listener, Listening, Peer, Publisher,
    Queue, Rum, Subscriber, Topic,
};

use super::{NAME, Recipients, TopicChannels, idle, repair_counts, was_accepted};
use crate::{End, RepairCounts, Role, Seat};

/// A handle waits for room in `send`, since nothing in `poll` would wake it when there is some.
const ROOM_WAIT: Duration = Duration::from_millis(5);
/// The loop thread refills the ring as it is read, so a turn needs a bound.
const EVENTS_PER_TURN: usize = 4096;

fn start(seat: &Seat) -> Result<Background> {
    Ok(Background::start(idle(seat), seat.spare_cores.first().copied())?)
}

pub struct Topics {
    publisher: Option<Publisher>,
    subscriber: Option<Subscriber>,
    _silent: Vec<Subscriber>,
    role: Role,
}

impl Topics {
    pub(super) fn open(seat: &Seat, channels: &TopicChannels) -> Result<Self> {
        let background = start(seat)?;
        let publish = |channel: &String| Publisher::open_on(&background, channel, NAME);
        let subscribe = |channel: &String| Subscriber::open_on(&background, channel, NAME);
        Ok(Self {
            _silent: channels.silent.iter().map(subscribe).collect::<Result<_, _>>()?,
            subscriber: channels.inbound.as_ref().map(subscribe).transpose()?,
            publisher: channels.outbound.as_ref().map(publish).transpose()?,
            role: seat.role,
        })
    }
}

impl End for Topics {
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        let publisher = self.publisher.as_mut().context("this end only receives")?;
        was_accepted(publisher.send_to(Topic::FIRST, message, ROOM_WAIT))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn poll(&mut self, mut wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        let Some(subscriber) = &mut self.subscriber else {
            std::thread::sleep(wait);
            return Ok(());
        };
        for _ in 0..EVENTS_PER_TURN {
            match subscriber.recv_timeout(take(&mut wait)) {
                Some(Event::Message(message)) => on_message(message.payload),
                Some(_) => {}
                None => break,
            }
        }
        Ok(())
    }

    fn io(&self) -> String {
        let sending = self.publisher.as_ref().map(Publisher::backend);
        let backend = sending.or(self.subscriber.as_ref().map(Subscriber::backend));
        backend.map(|backend| backend.to_string()).unwrap_or_default()
    }

    fn io_reason(&self) -> Option<String> {
        let sending = self.publisher.as_ref().map(Publisher::backend_reason);
        sending.or(self.subscriber.as_ref().map(Subscriber::backend_reason))
    }

    fn repair_counts(&self) -> Option<RepairCounts> {
        let counters = match self.role {
            Role::Sender => self.publisher.as_ref()?.counters(),
            Role::Receiver(_) => self.subscriber.as_ref()?.counters(),
        };
        Some(repair_counts(self.role, counters))
    }
}

type OpenQueue<Side> = fn(&mut Rum<Side>, &Peer) -> tickwire::Result<Queue>;

pub struct Queues<Side: Debug + 'static> {
    recipients: Recipients<Queue>,
    link: Rum<Side>,
    /// Absent at an end that only receives.
    open_queue: Option<OpenQueue<Side>>,
    role: Role,
}

pub(super) fn listen(seat: &Seat, channel: &str) -> Result<Queues<Listening>> {
    let listener = Listener::open_on(&start(seat)?, channel, NAME)?;
    Ok(Queues::new(seat, listener, |listener, peer| listener.queue(peer, NAME)))
}

pub(super) fn dial(seat: &Seat, channel: &str) -> Result<Queues<Dialling>> {
    let connection = Connection::open_on(&start(seat)?, channel)?;
    Ok(Queues::new(seat, connection, |connection, _| connection.queue(NAME)))
}

impl<Side: Debug> Queues<Side> {
    fn new(seat: &Seat, link: Rum<Side>, open_queue: OpenQueue<Side>) -> Self {
        let open_queue = seat.outbound().map(|_| open_queue);
        Self { recipients: Recipients::new(), link, open_queue, role: seat.role }
    }
}

impl<Side: Debug> End for Queues<Side> {
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        self.recipients.offer(|queue| queue.send_timeout(message, ROOM_WAIT))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn poll(&mut self, mut wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        for _ in 0..EVENTS_PER_TURN {
            let Some(event) = self.link.recv_timeout(take(&mut wait)) else { break };
            match (event, self.open_queue) {
                (LinkEvent::Message(_, message), _) => on_message(message.payload),
                (LinkEvent::Connected(peer), Some(open_queue)) => {
                    let queue = open_queue(&mut self.link, &peer)?;
                    self.recipients.add(peer, queue);
                }
                (LinkEvent::Disconnected(end), _) => self.recipients.remove(&end.peer),
                _ => {}
            }
        }
        Ok(())
    }

    fn io(&self) -> String {
        self.link.backend().to_string()
    }

    fn io_reason(&self) -> Option<String> {
        Some(self.link.backend_reason())
    }

    fn repair_counts(&self) -> Option<RepairCounts> {
        Some(repair_counts(self.role, self.link.counters()))
    }
}
