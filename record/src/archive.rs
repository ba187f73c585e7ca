//! Serving a recording to subscribers that lack messages.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tickwire_log::{Directory, Volume};
use tickwire_protocol::{Event, LinkEvent, Message};
use tickwire_reactor::Channel;
use tickwire_rum::{Listener, Queue};

use crate::entry::{Identity, Summary};
use crate::playback::Selection;
use crate::recall::{QUEUE, Reply, Request, encode};
use crate::{Error, Playback, Result, Start};

const TICK: Duration = Duration::from_millis(50);
/// How long a request waits for a recorder that has not yet come as far as the subscriber.
const RECORDER_LAG: Duration = Duration::from_secs(2);
/// Each has a thread and a block of memory.
const MOST_SUBSCRIBERS: usize = 256;

/// Answers [`BackedSubscriber`](crate::BackedSubscriber)s from a recording, on threads of its own,
/// until it is dropped.
#[derive(Debug)]
pub struct Archive {
    address: Option<SocketAddr>,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Archive {
    /// Listens on a `rum://` channel, which needs a `key-file` unless it is on loopback.
    pub fn serve(directory: impl AsRef<Path>, channel: &str) -> Result<Self> {
        channel.parse::<Channel>()?.check_private()?;
        Self::serve_without_key(directory, channel)
    }

    /// Like [`serve`](Self::serve), but lets anybody who can reach it read the recording.
    pub fn serve_without_key(directory: impl AsRef<Path>, channel: &str) -> Result<Self> {
        let volume: Arc<dyn Volume> = Arc::new(Directory(directory.as_ref().into()));
        let (listener, is_stopping) = (Listener::open(channel, QUEUE)?, Arc::default());
        let (address, flag) = (listener.local_address(), Arc::clone(&is_stopping));
        let thread = Some(std::thread::spawn(move || listen(listener, &volume, &flag)));
        Ok(Self { address, is_stopping, thread })
    }

    /// Where it listens, which is how to learn the port that 0 chose.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.address
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn listen(mut listener: Listener, volume: &Arc<dyn Volume>, is_stopping: &AtomicBool) {
    let mut desks = HashMap::new();
    while !is_stopping.load(Relaxed) {
        let (peer, request) = match listener.recv_timeout(TICK) {
            Some(LinkEvent::Message(peer, message)) => {
                (peer.clone(), postcard::from_bytes::<Request>(message.payload))
            }
            Some(LinkEvent::Disconnected(over)) => {
                desks.remove(&over.peer);
                continue;
            }
            _ => continue,
        };
        if !desks.contains_key(&peer)
            && desks.len() < MOST_SUBSCRIBERS
            && let Ok(replies) = listener.queue(&peer, QUEUE)
        {
            desks.insert(peer.clone(), open_desk(Arc::clone(volume), replies));
        }
        let taken =
            desks.get(&peer).zip(request.ok()).map(|(desk, request)| desk.try_send(request));
        if !matches!(taken, Some(Ok(()))) {
            listener.disconnect(&peer);
        }
    }
    listener.peers().iter().for_each(|peer| listener.disconnect(peer));
}

/// Starts the thread that answers one subscriber. It ends with their connection.
fn open_desk(volume: Arc<dyn Volume>, mut replies: Queue) -> mpsc::SyncSender<Request> {
    let (desk, requests) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        for request in requests {
            let excuse = match answer(&volume, request, &mut replies) {
                Ok(true) => continue,
                Ok(false) => None,
                Err(Error::Transport(_)) => return,
                Err(error) => Some(error.to_string()),
            };
            let _ = replies.send(&encode(&Reply::NoMore(excuse)));
        }
    });
    desk
}

/// Sends what is recorded of the range. True if its last message was among that.
fn answer(volume: &Arc<dyn Volume>, request: Request, replies: &mut Queue) -> Result<bool> {
    let Request { source, start, end } = request;
    let latest_run = match source {
        Identity::Group { .. } => Summary::read(volume)?.0.find(&source).map(|(id, _)| id),
        Identity::Publisher { .. } => None,
    };
    let selection = latest_run.map_or(Selection::Source(source), Selection::Run);
    let mut playback = Playback::select(Arc::clone(volume), selection, Start::Sequence(start))?;
    let mut dry_since = None;
    loop {
        match playback.next_event()?.map(|(_, event)| event) {
            Some(Event::Message(Message { sequence, label, payload, .. })) if sequence < end => {
                replies.send(&encode(&Reply::Message { sequence, label }))?;
                replies.send(payload)?;
                if sequence + 1 == end {
                    return Ok(true);
                }
                dry_since = None;
            }
            Some(Event::Message(_) | Event::SourceEnded(_)) => return Ok(false),
            Some(_) => {}
            None if dry_since.get_or_insert_with(Instant::now).elapsed() > RECORDER_LAG => {
                return Ok(false);
            }
            None => std::thread::sleep(TICK / 10),
        }
    }
}
