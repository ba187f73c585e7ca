//! The queue manager, through its public interface.

mod crash;
mod jobs;
mod lookup;
mod mqsc;
mod persistent;
mod queues;
mod remote;
mod replay;
mod store;
mod streaming;
mod units;
mod waking;

use std::ops::Deref;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tickwire_streamq::{Descriptor, Message, Queue, QueueManager, Select, Session};

const NOW: Duration = Duration::ZERO;
const PATIENCE: Duration = Duration::from_secs(30);

/// A queue manager that is removed afterwards.
struct Scratch {
    manager: QueueManager,
    _directory: TempDir,
}

impl Scratch {
    fn new(script: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let manager = QueueManager::open_or_create(directory.path().join("QM1")).unwrap();
        let scratch = Self { manager, _directory: directory };
        scratch.run(script);
        scratch
    }

    #[track_caller]
    fn run(&self, script: &str) {
        self.mqsc(script).unwrap().check().unwrap();
    }

    /// The text of the response to one command.
    fn say(&self, command: &str) -> String {
        self.mqsc(command).unwrap().responses[0].to_string()
    }

    fn open(&self, queue: &str) -> (Session, Queue) {
        let mut session = self.session().unwrap();
        let queue = session.open(queue).unwrap();
        (session, queue)
    }

    fn depths<const N: usize>(&self, queues: [&str; N]) -> [u64; N] {
        queues.map(|queue| self.depth(queue).unwrap())
    }

    fn messages(&self, queue: &str) -> Vec<Message> {
        let (mut session, queue) = self.open(queue);
        session.browse(queue, Select::Any).unwrap().map(Result::unwrap).collect()
    }

    fn bodies(&self, queue: &str) -> Vec<String> {
        self.messages(queue).into_iter().map(text).collect()
    }

    /// The bytes of shared memory that are really taken.
    fn memory(&self) -> u64 {
        fn size(path: &std::path::Path) -> u64 {
            let inside =
                path.read_dir().into_iter().flatten().map(|entry| size(&entry.unwrap().path()));
            inside.sum::<u64>()
                + std::os::unix::fs::MetadataExt::blocks(&path.metadata().unwrap()) * 512
        }
        size(self.shared_memory())
    }
}

impl Deref for Scratch {
    type Target = QueueManager;

    fn deref(&self) -> &QueueManager {
        &self.manager
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.manager.shared_memory());
    }
}

fn text(message: Message) -> String {
    String::from_utf8(message.body).unwrap()
}

fn correlated(id: impl ToString) -> Descriptor {
    Descriptor { correlation_id: Some(id.to_string().parse().unwrap()), ..Descriptor::default() }
}

fn expiring(millis: u64) -> Descriptor {
    Descriptor { expiry: Some(Duration::from_millis(millis)), ..Descriptor::default() }
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}
