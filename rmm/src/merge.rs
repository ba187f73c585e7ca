//! Making one run of events out of a subscriber's channels and failover groups.

use tickwire_protocol::{Arbiter, Counters, Event, Labels, Time};
use tickwire_reactor::{Channel, Result, now};

/// A subscription to one channel.
pub trait Feed {
    fn try_recv(&mut self) -> Option<Event<'_>>;
    fn has_event(&mut self) -> bool;
    fn set_labels(&mut self, labels: Labels);
    fn counters(&self) -> Counters;
}

/// With one channel and no failover group, events pass straight through and nothing is copied.
#[derive(Debug)]
pub struct Merge<F> {
    pub feeds: Vec<F>,
    channels: Vec<Channel>,
    arbiter: Option<Box<Arbiter>>,
    labels: Labels,
    /// When a failover group stops waiting for a message, as of the last time there was no event.
    pub deadline: Time,
    /// The feed that is read next.
    turn: usize,
}

impl<F: Feed> Merge<F> {
    pub fn new(channel: Channel, first: F) -> Self {
        Self {
            feeds: vec![first],
            channels: vec![channel],
            arbiter: None,
            labels: Labels::all(),
            deadline: Time::NEVER,
            turn: 0,
        }
    }

    /// Adds the feed that `open` makes, unless it would bring every message a second time.
    pub fn add(
        &mut self,
        channel: Channel,
        open: impl FnOnce(&Channel) -> Result<F>,
    ) -> Result<()> {
        if let Some(twin) = self.channels.iter().find(|other| carry_the_same(other, &channel)) {
            return Err(channel.error(format!(
                "the subscriber has it already, as {twin}, and would get each message twice: \
                 name it once"
            )));
        }
        let mut feed = open(&channel)?;
        self.channels.push(channel);
        feed.set_labels(self.labels.clone());
        self.feeds.push(feed);
        self.arbiter.get_or_insert_default().set_labels(self.labels.clone());
        Ok(())
    }

    #[inline]
    pub fn is_plain(&self) -> bool {
        self.arbiter.is_none()
    }

    /// While [plain](Self::is_plain): the event that `recv` gets from the one feed.
    #[inline]
    pub fn recv_plain<'a>(
        &'a mut self,
        recv: impl FnOnce(&'a mut F) -> Option<Event<'a>>,
    ) -> Option<Event<'a>> {
        match recv(&mut self.feeds[0])? {
            Event::SourceUp(source) if source.failover_group.is_some() => {
                let arbiter = self.arbiter.get_or_insert_default();
                arbiter.set_labels(self.labels.clone());
                arbiter.handle_event(&Event::SourceUp(source), now);
                arbiter.poll_event()
            }
            event => Some(event),
        }
    }

    #[inline]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        if self.is_plain() {
            return self.recv_plain(F::try_recv);
        }
        self.has_event();
        self.arbiter.as_mut()?.poll_event()
    }

    #[inline]
    pub fn has_event(&mut self) -> bool {
        let Some(arbiter) = &mut self.arbiter else { return self.feeds[0].has_event() };
        let mut empty_in_a_row = 0;
        while !arbiter.has_event() && empty_in_a_row < self.feeds.len() {
            self.turn = if self.turn + 1 < self.feeds.len() { self.turn + 1 } else { 0 };
            match self.feeds[self.turn].try_recv() {
                Some(event) => {
                    empty_in_a_row = 0;
                    arbiter.handle_event(&event, now);
                }
                None => empty_in_a_row += 1,
            }
        }
        if !arbiter.has_event() {
            self.deadline = arbiter.poll_timers(now);
        }
        arbiter.has_event()
    }

    pub fn set_labels(&mut self, labels: Labels) {
        self.feeds.iter_mut().for_each(|feed| feed.set_labels(labels.clone()));
        self.arbiter.iter_mut().for_each(|arbiter| arbiter.set_labels(labels.clone()));
        self.labels = labels;
    }

    pub fn counters(&self) -> Counters {
        let mut total = Counters::default();
        self.feeds.iter().for_each(|feed| total += feed.counters());
        self.arbiter.iter().for_each(|arbiter| arbiter.correct(&mut total));
        total
    }
}

fn carry_the_same(one: &Channel, other: &Channel) -> bool {
    let (ours, theirs) = (&one.options, &other.options);
    one.address == other.address
        && ours.interface == theirs.interface
        && ours.sources == theirs.sources
        && ours.key_file == theirs.key_file
}
