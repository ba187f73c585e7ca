//! The Rust ends of a measurement. `c/speed.c` and `java/Speed.java` follow the inline one.

use anyhow::{Result, ensure};
use std::time::{Duration, Instant};
use tickwire::{Error, Event, EventLoop, Idle, inline};

const SIZE: usize = 120;
const BURST: u64 = 2000;
const TRIPS: usize = 30_000;
const WARM_TRIPS: usize = 30_000;
const WARM_UP: Duration = Duration::from_millis(500);
const DURATION: Duration = Duration::from_millis(300);

/// What one process does. `Ping` and `Drain` print a figure; the others run until they are killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    Ping,
    Pong,
    Flood,
    Drain,
}

#[derive(Debug, clap::Args)]
pub struct Seat {
    role: Role,
    inbound: String,
    outbound: String,
    core: usize,
}

#[inline]
fn admit(event: Event<'_>, received: &mut u64) -> Result<()> {
    if let Event::Message(message) = event {
        let is_next = message.len() == SIZE && message[..8] == received.to_ne_bytes();
        ensure!(is_next, "a message is out of order");
        *received += 1;
    }
    Ok(())
}

fn rate(messages: u64, start: Instant) -> u64 {
    (messages as f64 / start.elapsed().as_secs_f64()) as u64
}

struct End {
    event_loop: EventLoop,
    subscriber: Option<inline::Subscriber>,
    publisher: Option<inline::Publisher>,
    message: [u8; SIZE],
    received: u64,
}

impl End {
    fn open(Seat { role, inbound, outbound, core }: &Seat) -> Result<Self> {
        let event_loop = EventLoop::pinned(Idle::Spin, *core)?;
        let subscribe = || inline::Subscriber::open(&event_loop, inbound, "speed");
        let publish = || inline::Publisher::open(&event_loop, outbound, "speed");
        let subscriber = (*role != Role::Flood).then(subscribe).transpose()?;
        let mut publisher = (*role != Role::Drain).then(publish).transpose()?;
        publisher.iter_mut().for_each(|publisher| publisher.want_subscribers(1));
        let mut end = Self { event_loop, subscriber, publisher, message: [0; SIZE], received: 0 };
        while end.publisher.as_ref().is_some_and(|publisher| !publisher.has_subscribers(1)) {
            end.turn()?;
        }
        Ok(end)
    }

    #[inline]
    fn turn(&mut self) -> Result<()> {
        match (&mut self.subscriber, &mut self.publisher) {
            (Some(subscriber), Some(publisher)) => {
                self.event_loop.poll(&mut [subscriber, publisher])
            }
            (Some(subscriber), None) => self.event_loop.poll(&mut [subscriber]),
            (None, Some(publisher)) => self.event_loop.poll(&mut [publisher]),
            (None, None) => 0,
        };
        while let Some(event) = self.subscriber.as_mut().and_then(inline::Subscriber::try_recv) {
            admit(event, &mut self.received)?;
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, number: u64) -> Result<()> {
        self.message[..8].copy_from_slice(&number.to_ne_bytes());
        while let Some(publisher) = &mut self.publisher {
            match publisher.try_send(&self.message) {
                Err(Error::WouldBlock) => self.turn()?,
                outcome => return Ok(outcome.map(drop)?),
            }
        }
        Ok(())
    }

    fn send_now(&mut self, number: u64) -> Result<()> {
        self.send(number)?;
        self.publisher.iter_mut().for_each(inline::Publisher::flush);
        Ok(())
    }

    fn await_number(&mut self, number: u64) -> Result<()> {
        while self.received <= number {
            self.turn()?;
        }
        Ok(())
    }

    fn ping(&mut self) -> Result<u64> {
        let mut trips = Vec::with_capacity(WARM_TRIPS + TRIPS);
        for number in 0..(WARM_TRIPS + TRIPS) as u64 {
            let start = Instant::now();
            self.send_now(number)?;
            self.await_number(number)?;
            trips.push(start.elapsed().as_nanos() as u64);
        }
        Ok(*trips[WARM_TRIPS..].select_nth_unstable(TRIPS / 2).1)
    }

    fn rate_over(&mut self, span: Duration) -> Result<u64> {
        let (start, before) = (Instant::now(), self.received);
        while start.elapsed() < span {
            self.turn()?;
        }
        Ok(rate(self.received - before, start))
    }
}

/// Leaves at once: closing would wait for a peer that is about to be killed.
fn report(figure: u64) -> ! {
    println!("{figure}");
    std::process::exit(0)
}

pub fn inline(seat: &Seat) -> Result<()> {
    let mut end = End::open(seat)?;
    match seat.role {
        Role::Ping => report(end.ping()?),
        Role::Pong => (0..).try_for_each(|number| {
            end.await_number(number)?;
            end.send_now(number)
        }),
        Role::Flood => (0..).try_for_each(|burst: u64| {
            (burst * BURST..(burst + 1) * BURST).try_for_each(|number| end.send(number))?;
            end.turn()
        }),
        Role::Drain => {
            end.await_number(0)?;
            end.rate_over(WARM_UP)?;
            report(end.rate_over(DURATION)?)
        }
    }
}

/// Throughput only, with the defaults: nothing spins, and nothing is pinned.
#[tokio::main(flavor = "current_thread")]
pub async fn tokio(seat: &Seat) -> Result<()> {
    if seat.role == Role::Flood {
        let mut publisher = tickwire::tokio::Publisher::open(&seat.outbound, "speed").await?;
        publisher.wait_for_subscribers(1).await?;
        let mut message = [0; SIZE];
        for number in 0..u64::MAX {
            message[..8].copy_from_slice(&number.to_ne_bytes());
            publisher.send(&message).await?;
        }
    }
    let mut subscriber = tickwire::tokio::Subscriber::open(&seat.inbound, "speed").await?;
    let (mut received, mut figure) = (0, 0);
    for span in [Duration::ZERO, WARM_UP, DURATION] {
        let (start, before) = (Instant::now(), received);
        while received == before || start.elapsed() < span {
            for _ in 0..BURST {
                admit(subscriber.recv().await?, &mut received)?;
            }
        }
        figure = rate(received - before, start);
    }
    report(figure)
}
