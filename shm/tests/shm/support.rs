use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use tempfile::TempDir;
use tickwire_protocol::{Event, Pattern, Refusal, Settings};
use tickwire_shm::{Location, Publisher, RingOptions, Subscriber};

pub const PATIENCE: Duration = Duration::from_secs(60);

/// A channel in a directory that no other test uses.
pub struct Channel {
    pub location: Location,
    pub root: PathBuf,
    _owned: Option<TempDir>,
}

impl Channel {
    pub fn new() -> Self {
        let root = tempfile::tempdir_in("/dev/shm").unwrap();
        let channel = Self::at(root.path(), "test");
        Self { _owned: Some(root), ..channel }
    }

    pub fn at(root: &Path, name: &str) -> Self {
        Self { location: Location::within(root, name).unwrap(), root: root.into(), _owned: None }
    }

    pub fn publisher(&self, topic: &str) -> Publisher {
        self.try_publisher(topic).unwrap()
    }

    pub fn try_publisher(&self, topic: &str) -> io::Result<Publisher> {
        Publisher::open(&self.location, topic, RingOptions::default(), &Settings::default())
    }

    pub fn subscriber(&self, pattern: &str) -> Subscriber {
        self.try_subscriber(pattern).unwrap()
    }

    pub fn try_subscriber(&self, pattern: &str) -> io::Result<Subscriber> {
        Subscriber::open(&self.location, &[Pattern::new(pattern).unwrap()], &Settings::default())
    }
}

pub fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

pub fn try_send(publisher: &mut Publisher, message: &[u8]) -> Result<u64, Refusal> {
    publisher.claim(None, message.len()).unwrap()?.copy_from_slice(message);
    Ok(publisher.commit())
}

pub fn send(publisher: &mut Publisher, message: &[u8]) {
    let start = Instant::now();
    while try_send(publisher, message) == Err(Refusal::WouldBlock) {
        assert!(start.elapsed() < PATIENCE, "the publisher stayed blocked");
        let allowed = publisher.prepare_to_sleep();
        if publisher.is_held() {
            publisher.sleep(allowed);
        }
    }
}

/// Sends until a subscriber holds the publisher up, and returns how many were accepted.
pub fn fill(publisher: &mut Publisher) -> usize {
    (0..100_000).position(|_| try_send(publisher, &[0; 1016]).is_err()).expect("nobody held it")
}

pub fn recv(subscriber: &mut Subscriber) -> Event<'_> {
    let start = Instant::now();
    while !subscriber.poll() {
        assert!(start.elapsed() < PATIENCE, "no event came");
        subscriber.sleep(PATIENCE);
    }
    subscriber.take_event().unwrap()
}

pub fn describe(event: Event<'_>) -> String {
    match event {
        Event::Message(message) => {
            let text = String::from_utf8_lossy(message.payload);
            format!("{} {} {text}", message.source.name, message.sequence)
        }
        Event::SourceUp(source) => format!("{} up at {}", source.name, source.first_sequence),
        Event::SourceEnded(source) => format!("{} ended", source.name),
        Event::SourceVanished(source) => format!("{} vanished", source.name),
        Event::Lost(loss) => loss.to_string(),
    }
}

/// Every event that is there now.
pub fn drain(subscriber: &mut Subscriber) -> Vec<String> {
    std::iter::from_fn(|| subscriber.try_recv().map(describe)).collect()
}

/// The message that a test stream has at `sequence`. Now and then it needs the side buffer.
pub fn numbered(sequence: u64) -> Vec<u8> {
    let len = if sequence % 97 == 96 { 100_000 } else { sequence * 37 % 3000 };
    vec![sequence as u8 | 1; len as usize]
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never came true");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Checks that the events of [`numbered`] streams keep the promise.
#[derive(Default)]
pub struct Ledger {
    /// The next sequence number of each source that is up.
    pub open: HashMap<u64, u64>,
    pub messages: u64,
    pub ended: usize,
    pub vanished: usize,
}

impl Ledger {
    pub fn check(&mut self, event: Event<'_>) {
        match event {
            Event::SourceUp(source) => {
                assert_eq!(self.open.insert(source.session, source.first_sequence), None);
            }
            Event::Message(message) => {
                let next = self.open.get_mut(&message.source.session).unwrap();
                assert_eq!(message.sequence, *next);
                assert!(message.payload == numbered(*next), "message {next} is torn");
                *next += 1;
                self.messages += 1;
            }
            Event::SourceEnded(source) => {
                self.open.remove(&source.session).unwrap();
                self.ended += 1;
            }
            Event::SourceVanished(source) => {
                self.open.remove(&source.session).unwrap();
                self.vanished += 1;
            }
            Event::Lost(loss) => panic!("{loss}"),
        }
    }
}
