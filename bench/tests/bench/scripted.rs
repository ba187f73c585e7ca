//! A transport in memory that misbehaves on cue.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::Result;
use tickwire_bench::{End, Reach, Role, Seat, Transport};

/// Given a message's number and bytes, says what arrives in its place.
pub type Script = fn(u64, &[u8]) -> Result<Vec<Vec<u8>>>;

/// Two ends, good for one run. The script acts on what the sender sends.
pub struct Scripted(Mutex<[Option<ScriptedEnd>; 2]>);

pub struct ScriptedEnd {
    script: Script,
    outbox: Sender<Vec<u8>>,
    inbox: Receiver<Vec<u8>>,
}

pub fn unharmed(_: u64, message: &[u8]) -> Result<Vec<Vec<u8>>> {
    Ok(vec![message.to_vec()])
}

impl Scripted {
    pub fn new(script: Script) -> Self {
        let (forward, back) = (channel(), channel());
        let sender = ScriptedEnd { script, outbox: forward.0, inbox: back.1 };
        let receiver = ScriptedEnd { script: unharmed, outbox: back.0, inbox: forward.1 };
        Self(Mutex::new([Some(sender), Some(receiver)]))
    }
}

impl Transport for Scripted {
    type End = ScriptedEnd;

    fn name(&self) -> String {
        "scripted".to_owned()
    }

    fn reach(&self) -> Reach {
        Reach::Memory
    }

    fn open(&self, seat: &Seat) -> Result<ScriptedEnd> {
        Ok(self.0.lock().unwrap()[usize::from(seat.role != Role::Sender)].take().unwrap())
    }
}

impl End for ScriptedEnd {
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        let number = u64::from_le_bytes(*message.first_chunk().unwrap());
        for arrival in (self.script)(number, message)? {
            // A peer that has left is for the workload to notice.
            _ = self.outbox.send(arrival);
        }
        Ok(true)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        self.inbox.recv_timeout(wait).iter().for_each(|message| on_message(message));
        Ok(())
    }

    fn io(&self) -> String {
        "channel".to_owned()
    }
}
