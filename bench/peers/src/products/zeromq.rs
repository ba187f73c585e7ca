//! ZeroMQ's PUB and SUB sockets over PGM in UDP.

use std::ffi::c_int;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tickwire_bench::{End, Route, Seat, Transport};

/// Kilobits a second. The default is 100, and much more than this overflows libzmq's arithmetic.
const RATE: i32 = 2_000_000;
/// The repair window holds this much time at the full rate, and is allocated at the start.
const RECOVERY_MILLIS: i32 = 200;
const SOCKET_BUFFER: i32 = 4 << 20;
/// Messages that may wait for the I/O thread, or for the application.
const HIGH_WATER_MARK: i32 = 10_000;
const MESSAGES_PER_TURN: usize = 1024;
/// From `zmq.h`; the bindings have no setter for it.
const ZMQ_XPUB_NODROP: c_int = 69;

/// ZeroMQ over `epgm://`.
#[derive(Clone, Copy, Debug)]
pub struct ZeroMq;

impl Transport for ZeroMq {
    type End = ZeroMqEnd;

    fn name(&self) -> String {
        "ZeroMQ".to_owned()
    }

    /// PGM has no flow control, so a receiver that falls behind loses messages.
    fn is_reliable(&self) -> bool {
        false
    }

    fn threads_per_end(&self) -> usize {
        2
    }

    fn open(&self, seat: &Seat) -> Result<ZeroMqEnd> {
        ensure!(zmq::has("pgm") == Some(true), "this libzmq lacks PGM; install one that has it");
        // The first context initialises OpenPGM, and a second would not wait for that to finish.
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = STARTING.lock();
        // A context for each end puts its I/O thread in that end's host.
        let context = zmq::Context::new();
        let connect = |kind, route: &Route| {
            let mut socket = context.socket(kind)?;
            tune(&socket, seat)?;
            match kind {
                zmq::PUB => refuse_instead_of_dropping(&mut socket)?,
                _ => socket.set_subscribe(b"")?,
            }
            socket.connect(&format!("epgm://{};{}", seat.address, route.group))?;
            anyhow::Ok(socket)
        };
        Ok(ZeroMqEnd {
            publisher: seat.outbound().map(|route| connect(zmq::PUB, route)).transpose()?,
            subscriber: seat.inbound().map(|route| connect(zmq::SUB, route)).transpose()?,
            message: zmq::Message::new(),
        })
    }
}

fn tune(socket: &zmq::Socket, seat: &Seat) -> Result<()> {
    socket.set_rate(RATE)?;
    socket.set_recovery_ivl(RECOVERY_MILLIS)?;
    socket.set_sndbuf(SOCKET_BUFFER)?;
    socket.set_rcvbuf(SOCKET_BUFFER)?;
    socket.set_sndhwm(HIGH_WATER_MARK)?;
    socket.set_rcvhwm(HIGH_WATER_MARK)?;
    socket.set_multicast_hops(seat.ttl.try_into()?)?;
    Ok(socket.set_linger(0)?)
}

/// Otherwise the sender would spend a core on messages that its own socket throws away.
#[expect(unsafe_code)]
fn refuse_instead_of_dropping(socket: &mut zmq::Socket) -> Result<()> {
    let on: c_int = 1;
    let (socket, value) = (socket.as_mut_ptr(), (&raw const on).cast());
    // SAFETY: the socket is open, and the option is an int, which is copied during the call.
    let status =
        unsafe { zmq_sys::zmq_setsockopt(socket, ZMQ_XPUB_NODROP, value, size_of_val(&on)) };
    ensure!(status == 0, "cannot set ZMQ_XPUB_NODROP: {}", std::io::Error::last_os_error());
    Ok(())
}

/// A PUB socket, a SUB socket, or both.
pub struct ZeroMqEnd {
    publisher: Option<zmq::Socket>,
    subscriber: Option<zmq::Socket>,
    message: zmq::Message,
}

impl End for ZeroMqEnd {
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        let socket = self.publisher.as_ref().context("this end only receives")?;
        went_through(socket.send(message, zmq::DONTWAIT))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        let Some(socket) = &self.subscriber else {
            // A PUB socket always polls as writable, so leave the core to the I/O thread instead.
            std::thread::sleep(wait.min(Duration::from_millis(1)));
            return Ok(());
        };
        if !wait.is_zero() {
            socket.poll(zmq::POLLIN, wait.as_millis().try_into()?)?;
        }
        for _ in 0..MESSAGES_PER_TURN {
            if !went_through(socket.recv(&mut self.message, zmq::DONTWAIT))? {
                break;
            }
            on_message(&self.message);
        }
        Ok(())
    }

    fn io(&self) -> String {
        "epgm".to_owned()
    }
}

fn went_through(outcome: zmq::Result<()>) -> Result<bool> {
    match outcome {
        Err(zmq::Error::EAGAIN) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}
