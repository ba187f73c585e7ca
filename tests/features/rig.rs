//! Test hosts with one channel between them, and traffic that can be checked.

use std::ops::Range;
use std::time::Duration;
use tickwire::{Background, Event, Idle, Publisher, Quorum, Subscriber, Topic};
use tickwire_hosts::Network;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(40);
/// How long to look for something that must not happen.
pub const MOMENT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Multicast,
    Unicast,
    Memory,
}

/// Publishers run on the first host, and subscribers on the second.
pub struct Rig {
    pub net: Network,
    pub transport: Transport,
    /// One for each host, since only one loop can have XDP on an interface.
    loops: [Background; 2],
    io: &'static str,
    name: u64,
}

impl Rig {
    pub fn new(transport: Transport, io: &'static str) -> Self {
        let net = Network::pair().unwrap();
        let loops =
            [0, 1].map(|host| net[host].run(|| Background::start(Idle::Block, None).unwrap()));
        Self { net, loops, transport, io, name: fastrand::u64(..) }
    }

    /// The channel numbered `feed`. No test can pass by waiting for a peer to time out.
    pub fn channel(&self, feed: u8, options: &str) -> String {
        let (io, port) = (self.io, 5000 + u16::from(feed));
        let place = match self.transport {
            Transport::Multicast => format!("rmm://239.1.1.1:{port}"),
            Transport::Unicast => format!("rum://10.0.0.1:{port}"),
            Transport::Memory => return format!("shm://test-{:x}-{feed}?{options}", self.name),
        };
        let io = if options.contains("io=") { String::new() } else { format!("&io={io}") };
        format!("{place}?iface=eth0{io}&peer-timeout=1h&{options}")
    }

    pub fn publisher_on(&self, feed: u8, options: &str) -> Publisher {
        Publisher::open_on(&self.loops[0], &self.channel(feed, options), "topic").unwrap()
    }

    pub fn publisher(&self, options: &str) -> Publisher {
        self.publisher_on(0, options)
    }

    pub fn subscriber(&self, options: &str) -> Subscriber {
        Subscriber::open_on(&self.loops[1], &self.channel(0, options), "#").unwrap()
    }

    /// A publisher, and subscribers that have joined it.
    pub fn joined<const N: usize>(
        &self,
        publisher: &str,
        subscribers: [&str; N],
    ) -> (Publisher, [Subscriber; N]) {
        let (subscribers, publisher) =
            (subscribers.map(|options| self.subscriber(options)), self.publisher(publisher));
        publisher.wait_for_subscribers(N, PATIENCE).unwrap();
        (publisher, subscribers)
    }
}

pub fn message(sequence: u64) -> Vec<u8> {
    format!("secret {sequence};").repeat(sequence as usize % 150 + 1).into_bytes()
}

pub fn send(publisher: &mut Publisher, run: Range<u64>) {
    for sequence in run {
        let sent = publisher.send_to(Topic::FIRST, &message(sequence), PATIENCE);
        assert_eq!(sent.unwrap(), sequence);
    }
}

/// Waits until one subscriber has the latest message.
pub fn flush(publisher: &Publisher) {
    let end = publisher.next_sequence(Topic::FIRST);
    publisher
        .wait_until_confirmed(Topic::FIRST, end - 1..end, Quorum::AtLeast(1), PATIENCE)
        .unwrap();
}

/// Checks that `run` comes next, each message either delivered or in a loss. Returns the losses.
#[track_caller]
pub fn account_for(subscriber: &mut Subscriber, mut run: Range<u64>) -> Vec<Range<u64>> {
    let mut losses = Vec::new();
    while !run.is_empty() {
        match subscriber.recv_timeout(PATIENCE) {
            Some(Event::Message(got)) => {
                assert_eq!(Some(got.sequence), run.next());
                assert!(got.payload == message(got.sequence));
            }
            Some(Event::Lost(loss)) => {
                assert!(loss.sequences.start == run.start && loss.sequences.end <= run.end);
                run.start = loss.sequences.end;
                losses.push(loss.sequences);
            }
            Some(Event::SourceUp(_)) => {}
            other => panic!("{other:?} came in place of {run:?}"),
        }
    }
    losses
}

#[track_caller]
pub fn expect(subscriber: &mut Subscriber, run: Range<u64>) {
    assert_eq!(account_for(subscriber, run), []);
}

/// Sends `run` while `subscriber` checks it.
pub fn stream(publisher: &mut Publisher, subscriber: &mut Subscriber, run: Range<u64>) {
    std::thread::scope(|scope| {
        scope.spawn(|| expect(subscriber, run.clone()));
        send(publisher, run.clone());
    });
}

/// The next event but for new sources, in a word.
pub fn next_event(subscriber: &mut Subscriber) -> String {
    match subscriber.recv_timeout(PATIENCE).expect("an event") {
        Event::Message(got) => got.sequence.to_string(),
        Event::Lost(loss) => format!("lost {:?}", loss.sequences),
        Event::SourceUp(_) => next_event(subscriber),
        Event::SourceEnded(_) => "ended".into(),
        Event::SourceVanished(_) => "vanished".into(),
    }
}
