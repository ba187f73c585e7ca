//! Traffic that can be checked, and ways to carry it.

use std::sync::RwLock;
use std::time::{Duration, Instant};
use tickwire::{Endpoint, Error, Event, EventLoop, Idle, LinkEvent, Publisher, Subscriber, inline};
use tickwire_hosts::Host;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const GROUP: &str = "239.1.1.1";
pub const GROUPS: [&str; 2] = [GROUP, "[ff15::1]"];
/// The addresses of a network's first host.
pub const LISTENERS: [&str; 2] = ["10.0.0.1", "[fd00::1]"];

/// A child holds a copy of every socket in this process until it has started its program.
pub static STARTING_CHILD: RwLock<()> = RwLock::new(());

/// Peers outwait an overloaded machine. Tests check what arrives, so closing need not wait.
const TIMEOUTS: &str = "peer-timeout=60s&close-timeout=0s";

pub fn rmm(group: &str, options: &str) -> String {
    format!("rmm://{group}:5000?iface=eth0&{TIMEOUTS}&{options}")
}

pub fn rum(host: &str, options: &str) -> String {
    format!("rum://{host}:5001?{TIMEOUTS}&{options}")
}

/// Empty, short, longer than a frame, and now and then longer than a run.
pub fn message(index: u64) -> Vec<u8> {
    let len = if index % 500 == 499 { 200_000 } else { index * 37 % 4000 };
    (0..len).map(|at| (at ^ index) as u8).collect()
}

/// Publishes `count` messages as fast as they are taken, and checks that each subscriber gets
/// exactly those.
pub fn broadcast(publisher: &mut Publisher, subscribers: &mut [Subscriber], count: u64) {
    publisher.wait_for_subscribers(subscribers.len(), PATIENCE).unwrap();
    let first = publisher.next_sequence(tickwire::Topic::FIRST);
    std::thread::scope(|scope| {
        for subscriber in subscribers {
            scope.spawn(move || (first..first + count).for_each(|index| expect(subscriber, index)));
        }
        for index in first..first + count {
            publisher.send(&message(index)).unwrap();
        }
    });
}

pub fn expect(subscriber: &mut Subscriber, index: u64) {
    loop {
        match subscriber.recv_timeout(PATIENCE).expect("a message in time") {
            Event::Message(got) => {
                return assert!(got.sequence == index && got.payload == message(index));
            }
            Event::SourceUp(_) => {}
            other => panic!("{other:?}"),
        }
    }
}

pub fn publisher(host: &Host, channel: &str) -> Publisher {
    host.run(|| Publisher::open(channel, "topic").unwrap())
}

pub fn subscriber(host: &Host, channel: &str) -> Subscriber {
    host.run(|| Subscriber::open(channel, "#").unwrap())
}

/// Whether a send was accepted.
pub fn accepted(result: tickwire::Result<u64>) -> bool {
    match result {
        Ok(_) => true,
        Err(Error::WouldBlock) => false,
        Err(error) => panic!("{error}"),
    }
}

/// Calls `is_done` until it is true.
#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    const SPIN: Duration = Duration::from_micros(200);
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE, "timed out");
        if start.elapsed() > SPIN {
            // What is awaited may be a kernel thread's work, which needs this core.
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

/// A publisher and a subscriber on two hosts, both driven by the calling thread.
pub struct Topic {
    pub subscriber: inline::Subscriber,
    pub publisher: inline::Publisher,
    pub loops: [EventLoop; 2],
}

impl Topic {
    pub fn open(hosts: &[Host], [sending, receiving]: [&str; 2], idle: Idle) -> Self {
        let loops = [(); 2].map(|()| EventLoop::new(idle).unwrap());
        hosts[1].enter();
        let subscriber = inline::Subscriber::open(&loops[1], receiving, "#").unwrap();
        hosts[0].enter();
        let publisher = inline::Publisher::open(&loops[0], sending, "topic").unwrap();
        let mut topic = Self { subscriber, publisher, loops };
        topic.publisher.want_subscribers(1);
        until(|| {
            topic.turn();
            topic.publisher.has_subscribers(1)
        });
        topic
    }

    pub fn turn(&mut self) {
        self.loops[0].poll(&mut [&mut self.publisher]);
        self.loops[1].poll(&mut [&mut self.subscriber]);
    }

    fn try_again(&mut self) -> bool {
        self.turn();
        false
    }

    pub fn send(&mut self, payload: &[u8]) {
        until(|| accepted(self.publisher.try_send(payload)) || self.try_again());
        self.publisher.flush();
    }

    pub fn expect(&mut self, payload: &[u8]) {
        until(|| has_arrived(&mut self.subscriber, payload) || self.try_again());
    }

    pub fn carry(&mut self, payload: &[u8]) {
        self.send(payload);
        self.expect(payload);
    }
}

/// Whether the subscriber has a message, which must be `payload`.
pub fn has_arrived(subscriber: &mut inline::Subscriber, payload: &[u8]) -> bool {
    match subscriber.try_recv() {
        Some(Event::Message(got)) => {
            assert!(got.payload == payload);
            true
        }
        Some(Event::SourceUp(_)) | None => false,
        Some(other) => panic!("{other:?}"),
    }
}

/// A listener that echoes, and a connection to it, both driven by the calling thread.
pub struct Echo {
    pub connection: inline::Connection,
    pub listener: inline::Listener,
    queue: inline::QueueId,
    loops: [EventLoop; 2],
}

impl Echo {
    pub fn open([listening, dialling]: [(&Host, &str); 2]) -> Self {
        let loops = [(); 2].map(|()| EventLoop::new(Idle::Spin).unwrap());
        listening.0.enter();
        let listener = inline::Listener::open(&loops[0], listening.1, "#").unwrap();
        dialling.0.enter();
        let mut connection = inline::Connection::open(&loops[1], dialling.1).unwrap();
        Self { queue: connection.queue("there").unwrap(), connection, listener, loops }
    }

    fn turn(&mut self) {
        let ends: [&mut dyn Endpoint; 2] = [&mut self.listener, &mut self.connection];
        for (event_loop, end) in self.loops.iter().zip(ends) {
            event_loop.poll(&mut [end]);
        }
    }

    fn try_again(&mut self) -> bool {
        self.turn();
        false
    }

    pub fn round_trip(&mut self, payload: &[u8]) {
        until(|| accepted(self.connection.try_send(self.queue, payload)) || self.try_again());
        let mut caller = None;
        until(|| {
            self.turn();
            if let Some(LinkEvent::Message(peer, got)) = self.listener.try_recv() {
                assert!(got.payload == payload);
                caller = Some(peer.clone());
            }
            caller.is_some()
        });
        let back = self.listener.queue(&caller.unwrap(), "back").unwrap();
        until(|| accepted(self.listener.try_send(back, payload)) || self.try_again());
        until(|| {
            self.turn();
            let Some(LinkEvent::Message(_, got)) = self.connection.try_recv() else { return false };
            assert!(got.payload == payload);
            true
        });
    }
}

/// One of the counts that a host's kernel keeps of UDP, for IPv4 and IPv6 together.
pub fn udp_count(host: &Host, name: &str) -> u64 {
    let read = |file| host.run(|| std::fs::read_to_string(format!("/proc/thread-self/net/{file}")));
    let (v4, v6) = (read("snmp").unwrap(), read("snmp6").unwrap());
    let mut rows = v4.lines().filter(|line| line.starts_with("Udp:")).map(str::split_whitespace);
    let (names, values) = (rows.next().unwrap(), rows.next().unwrap());
    let v4 = names.zip(values).find(|column| column.0 == name).unwrap().1;
    let v6 = v6.lines().find_map(|line| line.strip_prefix(&format!("Udp6{name}"))).unwrap();
    [v4, v6].iter().map(|count| count.trim().parse::<u64>().unwrap()).sum()
}
