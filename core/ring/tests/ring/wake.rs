use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;

use rustix::io::ioctl_fionread;
use tickwire_ring::{Doorbell, Signal};

/// Two threads take turns and sleep with no timeout, so one missed wake-up would hang them.
fn take_turns(sleep_unless: impl Fn(usize, &dyn Fn() -> bool) + Sync, wake: impl Fn(usize) + Sync) {
    let turn = AtomicU32::new(0);
    let play = |side: usize| {
        for mine in (side as u32..2000).step_by(2) {
            let ready = || turn.load(Acquire) == mine;
            while !ready() {
                sleep_unless(side, &ready);
            }
            turn.store(mine + 1, Release);
            wake(1 - side);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(0));
        play(1);
    });
    assert_eq!(turn.into_inner(), 2000);
}

#[test]
fn a_signal_misses_no_wake_up() {
    let word = AtomicU32::new(0);
    let signal = Signal::new(&word);
    let sleep_unless = |_, ready: &dyn Fn() -> bool| {
        let ticket = signal.prepare();
        if !ready() {
            signal.wait(ticket, None);
        }
    };
    take_turns(sleep_unless, |_| signal.notify());
}

#[test]
fn a_doorbell_misses_no_wake_up() {
    let dir = tempfile::tempdir().unwrap();
    let bells = ["a", "b"].map(|name| Doorbell::create(&dir.path().join(name)).unwrap());
    let words = [AtomicU32::new(0), AtomicU32::new(0)];
    let sleep_unless = |side: usize, ready: &dyn Fn() -> bool| {
        bells[side].arm(&words[side]);
        if !ready() {
            bells[side].wait(None);
        }
    };
    take_turns(sleep_unless, |side| bells[side].ring(&words[side]));
}

#[test]
fn a_doorbell_rings_once_for_each_arming() {
    let dir = tempfile::tempdir().unwrap();
    let (path, word) = (dir.path().join("bell"), AtomicU32::new(0));
    let sleeper = Doorbell::create(&path).unwrap();
    let ringer = Doorbell::open(&path).unwrap();
    let rings_heard = || {
        ringer.ring(&word);
        ringer.ring(&word);
        ioctl_fionread(&sleeper).unwrap()
    };
    assert_eq!(rings_heard(), 0);
    sleeper.arm(&word);
    assert_eq!(rings_heard(), 1);
    sleeper.arm(&word);
    sleeper.disarm(&word);
    assert_eq!(rings_heard(), 0);
}
