//! Other processes: this test program, run again with a role to play.

use std::io::{BufRead, BufReader, Lines, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, io, process};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::support::*;

const ROLE: &str = "TICKWIRE_TEST_ROLE";
const ROOT: &str = "TICKWIRE_TEST_ROOT";
const ENTRY: &str = "peer::a_stream_crosses_from_another_process";

/// A process that is killed with SIGKILL when this is dropped.
pub struct Peer {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    /// Starts a peer on `channel`, and returns when it says that it is ready.
    pub fn start(channel: &Channel, role: &str) -> Self {
        Self::start_under(&["env"], channel, role)
    }

    /// The same, under a command that takes a program to run.
    pub fn start_under(wrapper: &[&str], channel: &Channel, role: &str) -> Self {
        let mut child = Command::new(wrapper[0])
            .args(&wrapper[1..])
            .arg(env::current_exe().unwrap())
            .args(["--exact", ENTRY, "--nocapture"])
            .env(ROLE, role)
            .env(ROOT, &channel.root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut peer = Self { child, output };
        assert!(peer.output.any(|line| line.unwrap().ends_with("ready")), "{role} failed");
        peer
    }

    pub fn stop(&self) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, Signal::STOP).unwrap();
        assert!(waitpid(Some(pid), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
    }

    /// Lets the peer play the rest of its role, and checks that it succeeds.
    pub fn finish(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// Says that the peer is ready, and waits for [`Peer::finish`] to close standard input.
fn pause() {
    println!("ready");
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

fn play(role: &str, channel: &Channel) {
    match role {
        "stream" => {
            let mut publisher = channel.publisher("a");
            println!("ready");
            (0..20_000).for_each(|sequence| send(&mut publisher, &numbered(sequence)));
        }
        "open and close" => {
            println!("ready");
            let parent = rustix::process::getppid();
            while rustix::process::getppid() == parent {
                let (_subscriber, mut publisher) =
                    (channel.subscriber("b"), channel.publisher("a"));
                (0..100).for_each(|sequence| send(&mut publisher, &numbered(sequence)));
            }
        }
        "pause in mid-write" => {
            let mut publisher = channel.publisher("a");
            send(&mut publisher, b"first");
            let room = publisher.claim(None, 6).unwrap().unwrap();
            room[..3].copy_from_slice(b"sec");
            pause();
            room[3..].copy_from_slice(b"ond");
            publisher.commit();
        }
        "pause before reading" => {
            let mut subscriber = channel.subscriber("a");
            pause();
            assert_eq!(drain(&mut subscriber).len(), 1 + 512);
        }
        _ => {
            crate::space::play(role);
            pause();
        }
    }
}

#[test]
fn a_stream_crosses_from_another_process() {
    if let (Ok(role), Some(root)) = (env::var(ROLE), env::var_os(ROOT)) {
        play(&role, &Channel::at(Path::new(&root), "test"));
        process::exit(0);
    }
    let channel = Channel::new();
    let (mut subscriber, mut ledger) = (channel.subscriber("a"), Ledger::default());
    let peer = Peer::start(&channel, "stream");
    while ledger.ended + ledger.vanished == 0 {
        ledger.check(recv(&mut subscriber));
    }
    assert_eq!((ledger.messages, ledger.ended), (20_000, 1));
    peer.finish();
}
