//! Ends that poll the event loop from the measuring thread.

use std::time::Duration;

use anyhow::{Context, Result};
use tickwire::inline::{Connection, Listener, Publisher, QueueId, Rum, Subscriber};
use tickwire::{Dialling, Endpoint, Event, EventLoop, LinkEvent, Listening, Peer};

use super::{NAME, Recipients, TopicChannels, idle, repair_counts, was_accepted};
use crate::{End, RepairCounts, Role, Seat};

#[inline]
fn turn(event_loop: &EventLoop, endpoints: &mut [&mut dyn Endpoint], wait: Duration) {
    if wait.is_zero() {
        event_loop.poll(endpoints);
    } else {
        event_loop.wait(endpoints, wait);
    }
}

pub struct Topics {
    /// Dropped first: a closing publisher polls nothing else, so two of them would each wait out
    /// their timeout for the other's subscriber.
    subscriber: Option<Subscriber>,
    publisher: Option<Publisher>,
    silent: Vec<Subscriber>,
    /// Shared memory needs the loop only to sleep.
    has_link: bool,
    event_loop: EventLoop,
    role: Role,
}

impl Topics {
    pub(super) fn open(seat: &Seat, channels: &TopicChannels) -> Result<Self> {
        let event_loop = EventLoop::new(idle(seat))?;
        let publish = |channel: &String| Publisher::open(&event_loop, channel, NAME);
        let subscribe = |channel: &String| Subscriber::open(&event_loop, channel, NAME);
        // The silent ones come first, so that the busy one gains nothing from being the oldest.
        let silent = channels.silent.iter().map(subscribe).collect::<Result<_, _>>()?;
        let subscriber = channels.inbound.as_ref().map(subscribe).transpose()?;
        let publisher = channels.outbound.as_ref().map(publish).transpose()?;
        let has_link = channels.has_link;
        Ok(Self { publisher, subscriber, silent, has_link, event_loop, role: seat.role })
    }

    #[inline]
    fn turn(&mut self, wait: Duration) {
        let turn = |endpoints: &mut [&mut dyn Endpoint]| turn(&self.event_loop, endpoints, wait);
        match (&mut self.publisher, &mut self.subscriber, &mut self.silent[..]) {
            (Some(publisher), Some(subscriber), []) => turn(&mut [publisher, subscriber]),
            (Some(publisher), None, []) => turn(&mut [publisher]),
            (None, Some(subscriber), []) => turn(&mut [subscriber]),
            (publisher, subscriber, silent) => {
                let subscribers = silent.iter_mut().chain(subscriber).map(|each| each as _);
                let publisher = publisher.iter_mut().map(|each| each as &mut dyn Endpoint);
                turn(&mut publisher.chain(subscribers).collect::<Vec<_>>());
            }
        }
    }
}

impl End for Topics {
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        was_accepted(self.publisher.as_mut().context("this end only receives")?.try_send(message))
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        self.publisher.iter_mut().for_each(Publisher::flush);
        Ok(())
    }

    #[inline]
    fn poll(&mut self, wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        if self.has_link || !wait.is_zero() {
            self.turn(wait);
        }
        let Some(subscriber) = &mut self.subscriber else { return Ok(()) };
        while let Some(event) = subscriber.try_recv() {
            if let Event::Message(message) = event {
                on_message(message.payload);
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

type OpenQueue<Side> = fn(&mut Rum<Side>, &Peer) -> tickwire::Result<QueueId>;

pub struct Queues<Side> {
    link: Rum<Side>,
    /// Absent at an end that only receives.
    open_queue: Option<OpenQueue<Side>>,
    recipients: Recipients<QueueId>,
    event_loop: EventLoop,
    role: Role,
}

pub(super) fn listen(seat: &Seat, channel: &str) -> Result<Queues<Listening>> {
    let open = |event_loop: &_| Listener::open(event_loop, channel, NAME);
    Queues::open(seat, open, |listener, peer| listener.queue(peer, NAME))
}

pub(super) fn dial(seat: &Seat, channel: &str) -> Result<Queues<Dialling>> {
    let open = |event_loop: &_| Connection::open(event_loop, channel);
    Queues::open(seat, open, |connection, _| connection.queue(NAME))
}

impl<Side> Queues<Side> {
    fn open(
        seat: &Seat,
        open_link: impl FnOnce(&EventLoop) -> tickwire::Result<Rum<Side>>,
        open_queue: OpenQueue<Side>,
    ) -> Result<Self> {
        let event_loop = EventLoop::new(idle(seat))?;
        Ok(Self {
            link: open_link(&event_loop)?,
            open_queue: seat.outbound().map(|_| open_queue),
            recipients: Recipients::new(),
            event_loop,
            role: seat.role,
        })
    }
}

impl<Side> End for Queues<Side> {
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        self.recipients.offer(|queue| self.link.try_send(*queue, message))
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        self.link.flush();
        Ok(())
    }

    #[inline]
    fn poll(&mut self, wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        turn(&self.event_loop, &mut [&mut self.link], wait);
        while let Some(event) = self.link.try_recv() {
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
