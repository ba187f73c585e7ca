//! Listening on a network channel without taking part.
//!
//! Even a passive subscriber would count towards those that a publisher waits for before it
//! starts. So this joins no stream, and asks only questions that are answered with a challenge.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;
use tickwire::{Backend, Channel, Counters, Endpoint, EventLoop, Idle, Result};
use tickwire_protocol::wire::{Body, FRAME_SIZES, Heartbeat, Offer, Packet, Status};
use tickwire_protocol::{MAX_SOURCES, Outputs, Time};
use tickwire_reactor::{Role, Station, now, random_secret};

const ASK_EVERY: Duration = Duration::from_millis(100);

/// What was heard on a channel.
#[derive(Debug, Default)]
pub struct Heard {
    /// By session and stream.
    pub streams: BTreeMap<(u64, u32), Stream>,
    /// Whether a listener answered at a unicast address, and whether a publisher did.
    pub has_listener: bool,
    pub has_publisher: bool,
    pub counters: Counters,
    /// Why the questions could not be sent.
    pub send_error: Option<tickwire::Error>,
}

/// One topic of one publisher, from its first heartbeat on.
#[derive(Debug)]
pub struct Stream {
    pub name: String,
    pub address: SocketAddr,
    pub first: Heartbeat,
    pub last: Heartbeat,
    /// Frames that arrived between those two heartbeats, not counting repairs.
    pub frames: u64,
    pub longest_payload: usize,
    /// Whether the publisher has shown that it hears this host.
    pub answers: bool,
    pub questions: u64,
    frames_so_far: u64,
    next_frame: u64,
}

struct Ear {
    station: Station,
    heard: Heard,
    /// The sessions under which a unicast address is asked for a listener, and for a publisher.
    sessions: (u64, u64),
    ask_at: Time,
}

pub fn listen(channel: &Channel, wait: Duration) -> Result<Heard> {
    let mut channel = channel.clone();
    // AF_XDP would attach a program, and take the interface from the application.
    channel.options.backend = Some(Backend::Sockets);
    let (event_loop, secret) = (EventLoop::new(Idle::Block)?, random_secret()?);
    let mut ear = Ear {
        station: Station::open(&event_loop, &channel, Role::Visit)?,
        heard: Heard::default(),
        sessions: (secret as u64, (secret >> 64) as u64),
        ask_at: Time::ZERO,
    };
    event_loop.run_until(&mut ear, wait, |_| None::<()>);
    let (counters, send_error) = (ear.station.counters(), ear.station.check_latest().err());
    if ear.heard.has_publisher {
        let (address, close) = (ear.station.address(), Packet::about(ear.sessions.1, Body::Close));
        ear.station.transmit(now(), now(), |outputs, _| outputs.queue(address, close));
    }
    Ok(Heard { counters, send_error, ..ear.heard })
}

impl Heard {
    /// A status without the right token draws a challenge, and changes nothing at the publisher.
    fn ask_publishers(&mut self, outputs: &mut Outputs) {
        for (&(session, stream), it) in self.streams.iter_mut().filter(|(_, it)| !it.answers) {
            it.questions += 1;
            let status = Status { flags: Status::PASSIVE | Status::DONE, ..Status::default() };
            outputs.queue(it.address, Packet { session, stream, body: Body::Status(status, &[]) });
        }
    }

    fn handle_stream_packet(&mut self, from: SocketAddr, packet: &Packet<'_>) {
        let (key, has_room) = ((packet.session, packet.stream), self.streams.len() < MAX_SOURCES);
        match (self.streams.get_mut(&key), packet.body) {
            (None, Body::Heartbeat(heartbeat, names)) if has_room => {
                self.streams.insert(key, Stream::new(names.name, from, heartbeat));
            }
            (Some(it), Body::Heartbeat(heartbeat, _)) => {
                (it.last, it.frames) = (heartbeat, it.frames_so_far);
                it.next_frame = it.next_frame.max(heartbeat.next_frame);
            }
            (Some(it), Body::Frame(header, payload)) if header.number >= it.next_frame => {
                (it.next_frame, it.frames_so_far) = (header.number + 1, it.frames_so_far + 1);
                it.longest_payload = it.longest_payload.max(payload.len());
            }
            (Some(it), Body::Challenge(_)) => it.answers = true,
            _ => {}
        }
    }
}

impl Stream {
    fn new(name: &str, address: SocketAddr, first: Heartbeat) -> Self {
        Self {
            name: name.into(),
            address,
            first,
            last: first,
            frames: 0,
            longest_payload: 0,
            answers: false,
            questions: 0,
            frames_so_far: 0,
            next_frame: first.next_frame,
        }
    }
}

impl Endpoint for Ear {
    fn transmit(&mut self, now: Time) -> usize {
        let (address, (dial, subscribe), due) =
            (self.station.address(), self.sessions, self.ask_at);
        self.station.transmit(now, due, |outputs, _| {
            if now < due {
                return;
            }
            self.ask_at = now + ASK_EVERY;
            if address.ip().is_multicast() {
                self.heard.ask_publishers(outputs);
            } else if !self.heard.has_listener && self.heard.streams.is_empty() {
                let offer = Offer { cookie: 0, frame_size: *FRAME_SIZES.start() as u16 };
                outputs.queue(address, Packet::about(dial, Body::Dial(offer, "")));
                outputs.queue(address, Packet::about(subscribe, Body::Subscribe(0)));
            }
        })
    }

    fn receive(&mut self, _: Time) -> usize {
        let (dial, subscribe) = self.sessions;
        self.station.receive(|from, packet, outputs| match packet.body {
            Body::Challenge(_) if packet.session == dial => self.heard.has_listener = true,
            // Being on the publisher's roster brings its heartbeats, and nothing more.
            Body::Challenge(token) if packet.session == subscribe => {
                self.heard.has_publisher = true;
                outputs.queue(from, Packet::about(subscribe, Body::Subscribe(token)));
            }
            _ => self.heard.handle_stream_packet(from, packet),
        })
    }

    fn prepare_to_sleep(&mut self, _: Time) -> Time {
        self.ask_at
    }
}
