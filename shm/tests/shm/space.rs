//! A `/dev/shm` that is small, or full.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tickwire_protocol::{Event, MAX_MESSAGE_LEN};
use tickwire_shm::DEFAULT_RING_SIZE;

use crate::peer::Peer;
use crate::support::*;

/// Runs a program with a `/dev/shm` of its own, as small as a container's.
const SMALL_DEV_SHM: &[&str] = &[
    "unshare",
    "--mount",
    "sh",
    "-c",
    r#"mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$0" "$@""#,
];

#[test]
fn a_default_ring_is_reserved_at_once_and_a_hundred_fit_in_64_mib() {
    let channel = Channel::new();
    let _publisher = channel.publisher("a");
    let files = entries(&channel.location.path());
    let bytes: u64 = files.iter().map(|path| path.metadata().unwrap().blocks() * 512).sum();
    assert!((DEFAULT_RING_SIZE as u64..(64 << 20) / 100).contains(&bytes), "{bytes}");
}

#[test]
#[ignore = "needs root and unshare"]
fn the_defaults_fit_a_small_dev_shm() {
    Peer::start_under(SMALL_DEV_SHM, &Channel::new(), "fit").finish();
}

#[test]
#[ignore = "needs root and unshare"]
fn a_full_dev_shm_is_an_error_that_names_the_bytes() {
    Peer::start_under(SMALL_DEV_SHM, &Channel::new(), "overflow").finish();
}

/// The part of those tests that runs in the other process.
pub fn play(role: &str) {
    let channel = Channel::at(Path::new("/dev/shm"), "test");
    match role {
        "fit" => fit(&channel),
        "overflow" => overflow(&channel),
        _ => panic!("unknown role {role}"),
    }
    assert!(entries(&channel.root).is_empty());
}

fn fit(channel: &Channel) {
    drop((0..100).map(|topic| channel.publisher(&topic.to_string())).collect::<Vec<_>>());
    let mut subscriber = channel.subscriber("#");
    let mut publishers = ["a", "b", "c"].map(|topic| channel.publisher(topic));
    publishers.iter_mut().for_each(|publisher| send(publisher, &vec![1; MAX_MESSAGE_LEN]));
    let lengths = (0..6).map(|_| match recv(&mut subscriber) {
        Event::Message(message) => message.len(),
        _ => 0,
    });
    assert_eq!(lengths.sum::<usize>(), 3 * MAX_MESSAGE_LEN);
}

fn overflow(channel: &Channel) {
    let (mut subscriber, mut publisher) = (channel.subscriber("a"), channel.publisher("a"));
    let ballast = channel.root.join("ballast");
    let mut zeros = io::repeat(0).take(65 << 20);
    io::copy(&mut zeros, &mut File::create(&ballast).unwrap()).unwrap_err();

    let elsewhere = Channel::at(&channel.root, "other");
    for (error, bytes) in [
        (channel.try_publisher("b").unwrap_err(), 626_688),
        (channel.try_subscriber("a").unwrap_err(), 16),
        (elsewhere.try_subscriber("a").unwrap_err(), 4096),
        (publisher.claim(None, 1 << 20).unwrap_err(), 1 << 20),
    ] {
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        assert!(error.to_string().contains(&format!("reserve {bytes} bytes")), "{error}");
    }
    for _ in 0..3 {
        let accepted = fill(&mut publisher);
        assert!(accepted > 0 && drain(&mut subscriber).len() >= accepted);
    }
    fs::remove_file(ballast).unwrap();
    assert!(try_send(&mut publisher, &vec![0; 1 << 20]).is_ok());
}
