//! Receiving the topics of a channel that some patterns select.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use tickwire_protocol::{
    Counters, Event, Labels, Notice, Pattern, Settings, SourceStatus, Start, Time,
};
use tickwire_ring::Doorbell;
use tickwire_ring::broadcast::{Sleep, Terms};
use tickwire_stats::Reporter;

use crate::directory::{Kind, Location};
use crate::feed::{Feed, Next};
use crate::introduction::{Interest, Offer};
use crate::member::Member;
use crate::period::Period;
use crate::survey::Sources;

/// How many events one source may have in a row while another waits.
const TURN: u32 = 64;
/// How often to look for publishers that have died.
const PATROL_INTERVAL: Duration = Duration::from_millis(200);
/// Long enough that a patrol is due afterwards, even by a coarse clock.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// How long [`Sleep::Briefly`] is.
const BRIEF_SLEEP: Duration = Duration::from_millis(1);

/// Receives every message that is sent on matching topics from the moment it opens, whether or not
/// it is polled or even running. By default publishers wait for it when it falls a ring behind.
#[derive(Debug)]
pub struct Subscriber {
    feeds: Vec<Feed>,
    /// The feed whose turn it is.
    current: usize,
    turn_left: u32,
    /// What the current feed has ready.
    next: Option<Next>,
    labels: Option<Labels>,
    /// Every publisher up to this id has been looked at.
    newest_source: u64,
    is_failing: bool,
    notices: Mutex<Option<Notice>>,
    patrol: Period,
    look_again_at: Option<Instant>,
    /// Where to start in sources that open from now on.
    start: Start,
    counters: Counters,
    reporter: Reporter,
    bell: Doorbell,
    member: Member,
}

impl Subscriber {
    /// Joins a channel. Of the settings, `start`, `passive` and `tag` apply.
    pub fn open(
        location: &Location,
        patterns: &[Pattern],
        settings: &Settings,
    ) -> io::Result<Self> {
        let interest = Interest::new(patterns, settings);
        let (member, bell, (feeds, newest_source)) = Member::join(location, |member| {
            interest.post(&member.directory, member.id)?;
            let feeds = join_sources(member, &interest, settings.start)?;
            Ok((feeds, member.directory.newest_source().load(Relaxed)))
        })?;
        let mut reporter = Reporter::new(location.channel(), "shm", None, false);
        reporter.report(Time::ZERO, &Sources(member.id, &feeds), &Counters::default());
        Ok(Self {
            feeds,
            current: 0,
            turn_left: 0,
            next: None,
            labels: None,
            newest_source,
            is_failing: false,
            notices: Mutex::default(),
            patrol: Period::new(PATROL_INTERVAL),
            look_again_at: None,
            // A source that opens later had no mark when this subscriber started.
            start: if settings.start == Start::Mark { Start::Live } else { settings.start },
            counters: Counters::default(),
            reporter,
            bell,
            member,
        })
    }

    /// Chooses among labelled messages from now on.
    pub fn set_labels(&mut self, labels: Labels) {
        self.labels = (labels != Labels::all()).then_some(labels);
        self.next = None;
    }

    /// Whether [`take_event`](Self::take_event) has an event to give.
    #[inline(always)]
    pub fn poll(&mut self) -> bool {
        if self.next.is_some() {
            return true;
        }
        if self.turn_left > 0 && self.labels.is_none() && self.feeds[self.current].is_streaming() {
            self.next = Some(Next::Message);
            return true;
        }
        self.poll_feeds()
    }

    #[inline(never)]
    fn poll_feeds(&mut self) -> bool {
        if self.turn_left > 0 {
            self.next = self.feeds[self.current].poll(&self.member, self.labels.as_ref());
        }
        if self.next.is_none() {
            self.poll_other_feeds();
        }
        self.next.is_some()
    }

    /// The event that [`poll`](Self::poll) found. A message is lent straight from the ring.
    #[inline(always)]
    pub fn take_event(&mut self) -> Option<Event<'_>> {
        let next = self.next.take()?;
        self.turn_left -= 1;
        if next != Next::Message {
            return Some(self.take_source_event(next));
        }
        self.counters.messages_received += 1;
        Some(Event::Message(self.feeds[self.current].take_message()))
    }

    /// The next event, if there is one.
    #[inline(always)]
    pub fn try_recv(&mut self) -> Option<Event<'_>> {
        self.poll();
        self.take_event()
    }

    /// Whether the event that [`poll`](Self::poll) has found is the coming of a source.
    #[inline]
    pub fn holds_source_up(&self) -> bool {
        self.next == Some(Next::Up)
    }

    /// Whether [`poll`](Self::poll) has found an event that has not been taken.
    #[inline]
    pub fn holds_event(&self) -> bool {
        self.next.is_some()
    }

    /// Says why a new source cannot be opened, once for each spell of that.
    pub fn notice(&self) -> Option<Notice> {
        self.notices.lock().ok()?.take()
    }

    /// Asks the publishers to make the descriptor readable when there is news, after a poll that
    /// found nothing. Returns the longest that the caller may wait before it polls again.
    pub fn prepare_to_sleep(&mut self) -> Duration {
        self.bell.silence();
        let sleep = self.feeds.iter().map(|feed| feed.reader.request_wake()).min();
        let now = Instant::now();
        if sleep == Some(Sleep::No) || (self.has_new_source() && !self.is_failing) {
            return Duration::ZERO;
        }
        if sleep == Some(Sleep::Briefly) {
            self.look_again_at = Some(now + BRIEF_SLEEP);
        }
        self.look_again_at = self.look_again_at.filter(|&at| at > now);
        self.look_again_at.map_or(LONGEST_SLEEP, |at| at - now)
    }

    /// Sleeps until there may be news or `limit` has passed, after a poll that found nothing.
    pub fn sleep(&mut self, limit: Duration) {
        let allowed = self.prepare_to_sleep().min(limit);
        if !allowed.is_zero() {
            self.bell.wait(Some(allowed));
        }
    }

    /// The sources that are being read.
    pub fn sources(&self) -> impl Iterator<Item = SourceStatus> {
        self.feeds.iter().map(|feed| SourceStatus {
            source: feed.source.clone(),
            next_sequence: feed.expected,
            missing_frames: 0,
            repairs: 0,
            lost: feed.lost,
        })
    }

    /// Totals since it opened.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Gives the turn to the next feed that has an event. If none has, the turn stays where it is.
    #[inline]
    fn poll_other_feeds(&mut self) {
        if self.patrol.is_due() {
            self.feeds.iter_mut().for_each(|feed| feed.patrol(&self.member));
            self.reporter.report(Time::ZERO, &Sources(self.member.id, &self.feeds), &self.counters);
            if self.is_failing {
                self.look_for_sources();
            }
        }
        if self.has_new_source() && !self.is_failing {
            self.look_for_sources();
        }
        let count = self.feeds.len();
        let others = count - usize::from(self.turn_left > 0);
        self.turn_left = if count > 0 { TURN } else { 0 };
        for index in (self.current + 1..count).chain(0..count).take(others) {
            self.next = self.feeds[index].poll(&self.member, self.labels.as_ref());
            if self.next.is_some() {
                self.current = index;
                return;
            }
        }
    }

    #[cold]
    fn look_for_sources(&mut self) {
        let failure = self.attach_new_sources().err();
        if !std::mem::replace(&mut self.is_failing, failure.is_some()) {
            let notice = failure.map(|it| Notice::SourceUnreadable { cause: it.to_string() });
            self.notices = Mutex::new(notice);
        }
    }

    #[inline]
    fn has_new_source(&self) -> bool {
        self.member.directory.newest_source().load(Acquire) > self.newest_source
    }

    /// Attaches to the rings in which publishers have enrolled this subscriber.
    #[cold]
    fn attach_new_sources(&mut self) -> io::Result<()> {
        while self.has_new_source() {
            let id = self.newest_source + 1;
            if let Some(ring) = self.member.directory.ring(id)? {
                self.feeds.extend(Feed::attach(&self.member, id, ring, self.start)?);
            }
            self.newest_source = id;
        }
        Ok(())
    }

    #[cold]
    fn take_source_event(&mut self, next: Next) -> Event<'static> {
        let feed = &mut self.feeds[self.current];
        if next == Next::Lost {
            let loss = feed.take_loss();
            self.counters.messages_lost += loss.count();
            return Event::Lost(loss);
        }
        if next == Next::Up {
            feed.is_announced = true;
            return Event::SourceUp(feed.source.clone());
        }
        let feed = self.feeds.remove(self.current);
        (self.current, self.turn_left) = (self.current.saturating_sub(1), 0);
        let publisher = feed.publisher;
        let source = feed.leave(&self.member);
        if !self.member.directory.is_alive(publisher) {
            // If this fails, the next member to join or leave removes the files.
            let _ = self.member.directory.remove_member(publisher);
        }
        if next == Next::Ended { Event::SourceEnded(source) } else { Event::SourceVanished(source) }
    }
}

impl AsFd for Subscriber {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        // A publisher in whose ring this leaves a cursor takes the subscriber for killed.
        let _ = self.attach_new_sources();
        for feed in self.feeds.drain(..) {
            feed.leave(&self.member);
        }
    }
}

/// Enrols in the rings of the publishers that are there already.
fn join_sources(member: &Member, interest: &Interest, start: Start) -> io::Result<Vec<Feed>> {
    let mut feeds = Vec::new();
    for publisher in member.directory.owners(Kind::Ring)? {
        let Some(ring) = member.directory.ring(publisher)? else { continue };
        let offer = Offer::read(&ring)?;
        let terms = Terms { from_oldest: start != Start::Live, paces: interest.paces(&offer) };
        let has_something = terms.from_oldest || !ring.has_ended();
        if interest.selects(&offer) && has_something && member.directory.is_alive(publisher) {
            member.enrol(member.id, &ring, terms, &offer.source.name)?;
            feeds.extend(Feed::attach(member, publisher, ring, start)?);
            member.wake(publisher);
        }
    }
    Ok(feeds)
}
