//! Which descriptors are worth reading, and sleeping until one is.

use crate::Idle;
use crate::backend::Traffic;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::rc::{Rc, Weak};
use std::time::Duration;
use tickwire_protocol::Time;

/// For the timer and the waker, whose only job is to end a sleep.
const WAKE_UP: Token = Token(usize::MAX);
/// Reading a socket outright saves a system call on each message, until there are this many.
const MAX_DIRECT: usize = 2;
/// How often a loop that reads its data sockets outright asks about the others.
const CONTROL_PERIOD: Duration = Duration::from_micros(5);

/// One loop's epoll instance.
#[derive(Debug)]
pub(crate) struct Readiness {
    idle: Idle,
    poll: RefCell<(Poll, Events)>,
    /// epoll's own timeout counts in milliseconds, which is longer than a repair takes.
    timer: OwnedFd,
    timer_due: Cell<Time>,
    flags: RefCell<Vec<Weak<Cell<bool>>>>,
    /// The flags of the sockets that are read on each look, rather than asked about.
    periodic: RefCell<Vec<Rc<Cell<bool>>>>,
    direct: Cell<usize>,
    urgent_in_epoll: Cell<usize>,
    next_look: Cell<Time>,
    just_slept: Cell<bool>,
    turn: Rc<Cell<u64>>,
}

/// Lets something that many ports share do its work once in each turn of the loop.
#[derive(Debug)]
pub(crate) struct Turns {
    current: Rc<Cell<u64>>,
    seen: u64,
}

impl Turns {
    /// Whether this is the first time of asking in this turn.
    #[inline]
    pub fn is_new(&mut self) -> bool {
        std::mem::replace(&mut self.seen, self.current.get()) != self.seen
    }
}

/// Says whether one descriptor may have something to read. Drop it no later than the descriptor.
#[derive(Debug)]
pub struct Watch {
    readiness: Rc<Readiness>,
    flag: Rc<Cell<bool>>,
    fd: RawFd,
    is_direct: bool,
    is_urgent: bool,
}

impl Readiness {
    pub fn new(idle: Idle) -> io::Result<Self> {
        let poll = Poll::new()?;
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        poll.registry().register(&mut SourceFd(&timer.as_raw_fd()), WAKE_UP, Interest::READABLE)?;
        Ok(Self {
            idle,
            poll: RefCell::new((poll, Events::with_capacity(256))),
            timer,
            timer_due: Cell::new(Time::ZERO),
            flags: RefCell::default(),
            periodic: RefCell::default(),
            direct: Cell::new(0),
            urgent_in_epoll: Cell::new(0),
            next_look: Cell::new(Time::ZERO),
            just_slept: Cell::new(false),
            turn: Rc::default(),
        })
    }

    pub fn idle(&self) -> Idle {
        self.idle
    }

    pub fn waker(&self) -> io::Result<mio::Waker> {
        mio::Waker::new(self.poll.borrow().0.registry(), WAKE_UP)
    }

    pub fn turns(&self) -> Turns {
        Turns { current: self.turn.clone(), seen: 0 }
    }

    /// Whether one more urgent descriptor would be read outright, rather than through epoll.
    pub fn can_read_directly(&self) -> bool {
        self.idle != Idle::Block && self.direct.get() < MAX_DIRECT
    }

    /// Watches `fd`. One that carries messages is urgent: it is looked at on every turn.
    pub fn watch(self: &Rc<Self>, fd: BorrowedFd<'_>, traffic: Traffic) -> io::Result<Watch> {
        let (is_urgent, spins) = (traffic == Traffic::Messages, self.idle == Idle::Spin);
        let is_direct = is_urgent && self.can_read_directly();
        let (fd, flag) = (fd.as_raw_fd(), Rc::new(Cell::new(true)));
        // A socket in an epoll set costs a callback for each datagram that it sends or receives,
        // which a spinning loop can spare.
        if spins && traffic == Traffic::Feedback && self.periodic.borrow().len() < MAX_DIRECT {
            self.periodic.borrow_mut().push(flag.clone());
        } else if !(spins && is_direct) {
            let mut flags = self.flags.borrow_mut();
            let token =
                flags.iter().position(|flag| flag.strong_count() == 0).unwrap_or(flags.len());
            let poll = self.poll.borrow();
            poll.0.registry().register(&mut SourceFd(&fd), Token(token), Interest::READABLE)?;
            let len = flags.len().max(token + 1);
            flags.resize_with(len, Weak::new);
            flags[token] = Rc::downgrade(&flag);
        }
        let watch = Watch { readiness: self.clone(), flag, fd, is_direct, is_urgent };
        if let Some(count) = watch.count() {
            count.update(|count| count + 1);
        }
        Ok(watch)
    }

    /// Makes the loop wake when `fd` becomes readable, unless it never sleeps.
    pub fn wake_on(self: &Rc<Self>, fd: BorrowedFd<'_>) -> io::Result<Option<Watch>> {
        (self.idle != Idle::Spin).then(|| self.watch(fd, Traffic::Control)).transpose()
    }

    /// Begins a turn: brings the flags up to date, without waiting.
    #[inline]
    pub fn refresh(&self, now: Time) {
        self.turn.update(|turn| turn + 1);
        let is_due = now >= self.next_look.get();
        if is_due {
            self.next_look.set(now + CONTROL_PERIOD);
            self.periodic.borrow().iter().for_each(|flag| flag.set(true));
        }
        let is_wanted = is_due || self.idle == Idle::Block || self.urgent_in_epoll.get() > 0;
        if is_wanted && !self.just_slept.take() && !self.flags.borrow().is_empty() {
            self.collect(Some(Duration::ZERO));
        }
    }

    /// Sleeps until a descriptor is readable or `deadline` comes. It may return early.
    pub fn sleep(&self, now: Time, deadline: Time) {
        if deadline <= now {
            return;
        }
        // A timer that is set too early is left alone: a needless wake-up is rare, and setting
        // it for every sleep is not cheap.
        let is_set = self.timer_due.get() > now && self.timer_due.get() <= deadline;
        if !is_set && deadline != Time::NEVER {
            let it_value =
                Timespec::try_from(deadline - now).expect("a span of Time fits a timespec");
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)
                .expect("the timer and the time are valid");
            self.timer_due.set(deadline);
        }
        self.collect(None);
        self.just_slept.set(true);
    }

    fn collect(&self, timeout: Option<Duration>) {
        let (poll, events) = &mut *self.poll.borrow_mut();
        // With valid arguments it fails only when a signal interrupts it.
        if poll.poll(events, timeout).is_err() {
            return;
        }
        let flags = self.flags.borrow();
        for flag in events.iter().filter_map(|event| flags.get(event.token().0)?.upgrade()) {
            flag.set(true);
        }
    }
}

impl AsRawFd for Readiness {
    fn as_raw_fd(&self) -> RawFd {
        self.poll.borrow().0.as_raw_fd()
    }
}

impl Watch {
    /// Whether a read may find something.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.is_direct || self.flag.get()
    }

    /// A read found the descriptor empty, so the next arrival raises the flag again.
    #[inline]
    pub fn drained(&self) {
        self.flag.set(false);
    }

    fn count(&self) -> Option<&Cell<usize>> {
        let Readiness { direct, urgent_in_epoll, .. } = &*self.readiness;
        self.is_urgent.then_some(if self.is_direct { direct } else { urgent_in_epoll })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(count) = self.count() {
            count.update(|count| count - 1);
        }
        self.readiness.periodic.borrow_mut().retain(|flag| !Rc::ptr_eq(flag, &self.flag));
        // It fails only for a descriptor that was never registered.
        let _ = self.readiness.poll.borrow().0.registry().deregister(&mut SourceFd(&self.fd));
    }
}
