//! From the recording into the live stream.

use std::ops::Range;
use std::time::Duration;

use tempfile::TempDir;
use tickwire_protocol::Event;
use tickwire_record::{Archive, BackedSubscriber, Recorder, Retention};
use tickwire_rmm::{Publisher, Subscriber, Topic};

use crate::{Story, member, payload, record};

const PATIENCE: Duration = Duration::from_secs(30);

/// A publisher that keeps a few hundred messages, and a recorder beside it.
struct Scene {
    channel: String,
    publisher: Publisher,
    subscriber: Subscriber,
    recorder: Recorder,
    archive: Archive,
    directory: TempDir,
}

impl Scene {
    fn new() -> Self {
        let channel = format!("shm://record-{:x}?ring-size=64KiB", fastrand::u64(..));
        let directory = tempfile::tempdir().unwrap();
        let subscriber = Subscriber::open(&channel, "#").unwrap();
        let publisher = Publisher::open(&channel, "a").unwrap();
        let recorder = Recorder::open(&directory, Retention::default()).unwrap();
        let archive = Archive::serve(&directory, "rum://127.0.0.1:0").unwrap();
        Self { channel, publisher, subscriber, recorder, archive, directory }
    }

    fn publish(&mut self, sequences: Range<u64>, is_recorded: bool) {
        for sequence in sequences {
            let topic = Topic::FIRST;
            let route = if sequence % 7 == 0 { topic.labelled(sequence) } else { topic.into() };
            self.publisher.send_to(route, &payload(sequence), PATIENCE).unwrap();
            loop {
                if let event @ Event::Message(_) = self.subscriber.recv().unwrap() {
                    break if is_recorded {
                        self.recorder.record(&event).unwrap()
                    };
                }
            }
        }
        self.recorder.flush().unwrap();
    }

    fn archive_channel(&self) -> String {
        format!("rum://{}", self.archive.local_address().unwrap())
    }

    fn subscribe(&self, options: &str) -> BackedSubscriber {
        let channel = format!("{}&{options}", self.channel);
        BackedSubscriber::open(&channel, "#", &self.archive_channel()).unwrap()
    }
}

fn listen(subscriber: &mut BackedSubscriber, story: &mut Story, last: u64) {
    loop {
        let event = subscriber.recv_timeout(PATIENCE).unwrap_or_else(|| panic!("{}", story.tell()));
        story.add(&event);
        if matches!(event, Event::Message(message) if message.sequence == last) {
            return;
        }
    }
}

#[test]
fn a_late_subscriber_starts_in_the_recording_and_ends_live() {
    for (from, first) in [("oldest", 0), ("1234", 1234)] {
        let (mut scene, mut story) = (Scene::new(), Story::default());
        scene.publish(0..5000, true);
        let mut subscriber = scene.subscribe(&format!("from={from}"));
        listen(&mut subscriber, &mut story, 4999);
        scene.publish(5000..5100, false);
        listen(&mut subscriber, &mut story, 5099);
        assert_eq!(story.tell(), format!("a up at {first}, a has {first}..5100"));
    }
}

#[test]
fn a_subscriber_that_is_overrun_loses_only_what_the_recorder_lacks_too() {
    let (mut scene, mut story) = (Scene::new(), Story::default());
    scene.publish(0..3000, true);
    let mut subscriber = scene.subscribe("from=oldest&passive=on");
    listen(&mut subscriber, &mut story, 10);
    scene.publish(3000..4000, true);
    scene.publish(4000..4010, false);
    scene.publish(4010..9000, true);
    listen(&mut subscriber, &mut story, 8999);
    assert_eq!(story.tell(), "a up at 0, a has 0..4000, a lost 4000..4010, a has 4010..9000");
}

#[test]
fn a_subscriber_that_meets_another_member_of_a_group_gets_its_latest_run() {
    let (mut scene, mut story) = (Scene::new(), Story::default());
    let earlier = member(1, 0);
    record(&mut scene.recorder, &earlier, 0..3).unwrap();
    scene.recorder.record(&Event::SourceEnded(earlier)).unwrap();
    record(&mut scene.recorder, &member(2, 1), 1..9).unwrap();
    scene.recorder.flush().unwrap();
    scene.channel = scene.channel.replace("record-", "group-");
    let channel = format!("{}&failover-group=feed&first-sequence=6", scene.channel);
    let mut publisher = Publisher::open(&channel, "a").unwrap();
    publisher.send(&payload(6)).unwrap();
    listen(&mut scene.subscribe("from=oldest"), &mut story, 6);
    assert_eq!(story.tell(), "a up at 1, a has 1..7");
}

#[test]
fn an_archive_that_restarts_is_asked_again() {
    let (mut scene, mut story) = (Scene::new(), Story::default());
    scene.publish(0..100_000, true);
    let (mut subscriber, channel) = (scene.subscribe("from=oldest"), scene.archive_channel());
    listen(&mut subscriber, &mut story, 10);
    drop(scene.archive);
    let _archive = Archive::serve(&scene.directory, &channel).unwrap();
    listen(&mut subscriber, &mut story, 99_999);
    assert_eq!(story.tell(), "a up at 0, a has 0..100000");
}

#[test]
fn an_archive_that_is_gone_leaves_a_loss_and_its_reason() {
    let (mut scene, mut story) = (Scene::new(), Story::default());
    scene.publish(0..3000, true);
    let archive = format!("{}?connect-timeout=2s", scene.archive_channel());
    let channel = format!("{}&from=oldest", scene.channel);
    let mut subscriber = BackedSubscriber::open(&channel, "#", &archive).unwrap();
    drop(scene.archive);
    listen(&mut subscriber, &mut story, 2999);
    assert!(story.tell().starts_with("a up at 0, a lost 0..2"), "{}", story.tell());
    assert!(subscriber.archive_trouble().unwrap().contains("does not answer"));
}

#[test]
fn an_archive_beyond_loopback_needs_a_key() {
    let refusal = Archive::serve("unused", "rum://10.0.0.1:5001").unwrap_err();
    assert!(refusal.to_string().contains("key-file"), "{refusal}");
}
