//! What the tests share: channels, messages that can be checked, and ways to wait.

use std::fmt::Debug;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;
use std::time::{Duration, Instant};
use tickwire::{
    Connection, Disconnect, Endpoint, Error, Event, EventLoop, LinkEvent, Listener, Message,
    Notice, Peer, Publisher, Queue, Result, Rum, Source, Subscriber, Topic, inline,
};
use tickwire_hosts::{Host, Network};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How long to look for something that must not happen.
pub const MOMENT: Duration = Duration::from_millis(100);

/// The back end under test.
#[derive(Clone, Copy, Debug)]
pub struct Io(pub &'static str);

impl Io {
    /// The channel at `place` on this back end. Closing is patient unless `options` say otherwise.
    pub fn channel(self, place: &str, options: &str) -> String {
        let patience = if options.contains("close-timeout") { "" } else { "&close-timeout=30s" };
        format!("{place}?io={}&{options}{patience}", self.0)
    }

    pub fn group(self, options: &str) -> String {
        self.channel("rmm://239.1.1.1:5000", &format!("iface=eth0&{options}"))
    }

    /// The channel of a listener on a network's first host.
    pub fn unicast(self, options: &str) -> String {
        self.channel("rum://10.0.0.1:5001", options)
    }
}

pub fn publisher(host: &Host, channel: &str) -> Publisher {
    host.run(|| Publisher::open(channel, "topic").unwrap())
}

pub fn subscriber(host: &Host, channel: &str) -> Subscriber {
    host.run(|| Subscriber::open(channel, "#").unwrap())
}

pub fn listener(host: &Host, channel: &str) -> Listener {
    host.run(|| Listener::open(channel, "#").unwrap())
}

pub fn connection(host: &Host, channel: &str) -> Connection {
    host.run(|| Connection::open(channel).unwrap())
}

/// A publisher on the first host, which a subscriber on the second has joined.
pub fn joined(net: &Network, channel: &str) -> (Publisher, Subscriber) {
    let (subscriber, publisher) = (subscriber(&net[1], channel), publisher(&net[0], channel));
    publisher.wait_for_subscribers(1, PATIENCE).unwrap();
    (publisher, subscriber)
}

/// A listener on the first host, and a connection to it from the second.
pub fn connected(net: &Network, channel: &str) -> (Listener, Connection) {
    (listener(&net[0], channel), connection(&net[1], channel))
}

/// Inline ends where [`joined`] puts them. The publisher has been joined.
pub fn inline_joined(
    net: &Network,
    event_loop: &EventLoop,
    channel: &str,
) -> (inline::Publisher, inline::Subscriber) {
    net[1].enter();
    let mut subscriber = inline::Subscriber::open(event_loop, channel, "#").unwrap();
    net[0].enter();
    let mut publisher = inline::Publisher::open(event_loop, channel, "topic").unwrap();
    drive(event_loop, &mut publisher, &mut subscriber, |publisher, _| publisher.has_subscribers(1));
    (publisher, subscriber)
}

/// Inline ends where [`connected`] puts them. They have yet to connect.
pub fn inline_ends(
    net: &Network,
    event_loop: &EventLoop,
    channel: &str,
) -> (inline::Listener, inline::Connection) {
    net[0].enter();
    let listener = inline::Listener::open(event_loop, channel, "#").unwrap();
    net[1].enter();
    (listener, inline::Connection::open(event_loop, channel).unwrap())
}

/// Runs two inline endpoints, with a `step` before each turn, until it says that it is done.
#[track_caller]
pub fn drive<A: Endpoint, B: Endpoint>(
    event_loop: &EventLoop,
    first: &mut A,
    second: &mut B,
    mut step: impl FnMut(&mut A, &mut B) -> bool,
) {
    let start = Instant::now();
    while !step(first, second) {
        event_loop.wait(&mut [first, second], PATIENCE);
        assert!(start.elapsed() < PATIENCE, "the endpoints made no headway");
    }
}

/// Bytes that differ with `seed` and with their place.
pub fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The message that the tests send under a sequence number. Some span frames.
pub fn message(sequence: u64) -> Vec<u8> {
    bytes(sequence, (sequence as usize * 37 + 1) % 3000)
}

#[track_caller]
pub fn check(got: &Message<'_>, sequence: u64) {
    assert_eq!(got.sequence, sequence);
    assert!(got.payload == message(sequence), "message {sequence} was altered");
}

/// Anything that numbers the messages that it is given.
pub trait Sink: Send {
    fn offer(&mut self, message: &[u8], timeout: Duration) -> Result<u64>;

    #[track_caller]
    fn send_run(&mut self, run: Range<u64>) {
        for sequence in run {
            assert_eq!(self.offer(&message(sequence), PATIENCE).unwrap(), sequence);
        }
    }

    /// Sends from message `first` on until there has been no room for a while. Returns the next.
    fn fill(&mut self, first: u64) -> u64 {
        for sequence in first..first + 40_000 {
            // One wait alone could be a stall of the whole machine.
            let mut attempts = (0..4).map(|_| self.offer(&message(sequence), MOMENT));
            match attempts.find(|sent| !matches!(sent, Err(Error::WouldBlock))) {
                None => return sequence,
                Some(sent) => assert_eq!(sent.unwrap(), sequence),
            }
        }
        panic!("60 MB were accepted with nobody reading");
    }
}

impl Sink for Publisher {
    fn offer(&mut self, message: &[u8], timeout: Duration) -> Result<u64> {
        self.send_to(Topic::FIRST, message, timeout)
    }
}

impl Sink for Queue {
    fn offer(&mut self, message: &[u8], timeout: Duration) -> Result<u64> {
        self.send_timeout(message, timeout)
    }
}

/// Anything that receives messages.
pub trait Tap: Send {
    /// Looks at the next message. Before it there may only be news of a new sender.
    fn next_message<T>(&mut self, look: impl FnOnce(&Message<'_>) -> T) -> T;

    fn expect_run(&mut self, run: Range<u64>) {
        run.for_each(|sequence| self.next_message(|got| check(got, sequence)));
    }

    fn next_source(&mut self) -> Source {
        self.next_message(|got| got.source.clone())
    }
}

impl Tap for Subscriber {
    fn next_message<T>(&mut self, look: impl FnOnce(&Message<'_>) -> T) -> T {
        loop {
            match self.recv_timeout(PATIENCE) {
                Some(Event::Message(got)) => return look(&got),
                Some(Event::SourceUp(_)) => {}
                other => panic!("expected a message, got {other:?}"),
            }
        }
    }
}

impl<Side: Debug> Tap for Rum<Side> {
    fn next_message<T>(&mut self, look: impl FnOnce(&Message<'_>) -> T) -> T {
        loop {
            match self.recv_timeout(PATIENCE) {
                Some(LinkEvent::Message(_, got)) => return look(&got),
                Some(LinkEvent::Connected(_)) => {}
                other => panic!("expected a message, got {other:?}"),
            }
        }
    }
}

/// Sends a run of messages while every one of `taps` checks it.
pub fn stream<'a, T: Tap + 'a>(
    sink: &mut impl Sink,
    taps: impl IntoIterator<Item = &'a mut T>,
    run: Range<u64>,
) {
    thread::scope(|scope| {
        for tap in taps {
            scope.spawn(|| tap.expect_run(run.clone()));
        }
        sink.send_run(run.clone());
    });
}

#[track_caller]
pub fn expect_end(subscriber: &mut Subscriber) {
    let event = subscriber.recv_timeout(PATIENCE);
    assert!(matches!(event, Some(Event::SourceEnded(_))), "expected the end, got {event:?}");
}

#[track_caller]
pub fn expect_peer<Side: Debug>(end: &mut Rum<Side>) -> Peer {
    match end.recv_timeout(PATIENCE) {
        Some(LinkEvent::Connected(peer)) => peer,
        other => panic!("expected a new peer, got {other:?}"),
    }
}

#[track_caller]
pub fn expect_disconnect<Side: Debug>(end: &mut Rum<Side>) -> Disconnect {
    loop {
        match end.recv_timeout(PATIENCE) {
            Some(LinkEvent::Disconnected(disconnect)) => return disconnect,
            Some(LinkEvent::Connected(_)) => {}
            other => panic!("expected a disconnect, got {other:?}"),
        }
    }
}

/// Checks messages from `next` on. Returns the first that did not come, and why.
pub fn read_until_disconnect<Side: Debug>(end: &mut Rum<Side>, mut next: u64) -> (u64, Disconnect) {
    loop {
        match end.recv_timeout(PATIENCE) {
            Some(LinkEvent::Message(_, got)) => {
                check(&got, next);
                next += 1;
            }
            Some(LinkEvent::Connected(_)) => {}
            Some(LinkEvent::Disconnected(disconnect)) => return (next, disconnect),
            other => panic!("expected a disconnect, got {other:?}"),
        }
    }
}

/// Takes notices until one is `wanted`.
#[track_caller]
pub fn expect_notice(next: impl Fn() -> Option<Notice>, wanted: fn(&Notice) -> bool) -> Notice {
    wait_for(|| next().filter(wanted))
}

#[track_caller]
pub fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match look() {
            Some(found) => return found,
            None => assert!(start.elapsed() < PATIENCE, "the condition never came true"),
        }
        thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn wait_until(mut is_true: impl FnMut() -> bool) {
    wait_for(|| is_true().then_some(()));
}

/// Drops an endpoint as a panic does.
pub fn crash<T>(endpoint: T) {
    let unwind = AssertUnwindSafe(move || {
        let _held = endpoint;
        resume_unwind(Box::new(()))
    });
    catch_unwind(unwind).unwrap_err();
}

/// Asserts that `outcome` is an error whose text holds all of `words`.
#[track_caller]
pub fn assert_says<T>(outcome: Result<T>, words: &[&str]) {
    let text = outcome.err().unwrap_or_else(|| panic!("no error for {words:?}")).to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} lacks one of {words:?}");
    assert!(!text.contains(char::is_control), "{text:?} could drive a terminal");
}
