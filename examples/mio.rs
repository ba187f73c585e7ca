//! Runs an inline loop inside the application's own mio poll, beside a descriptor of its own.
//!
//! ```text
//! cargo run --example mio [CHANNEL]
//! ```

use mio::unix::{SourceFd, pipe};
use mio::{Events, Interest, Poll, Token};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;
use tickwire::{Event, EventLoop, Idle, inline};

const TICKWIRE: Token = Token(0);
const FEED: Token = Token(1);

fn main() -> anyhow::Result<()> {
    let channel = std::env::args().nth(1).unwrap_or(tickwire::DEFAULT_CHANNEL.into());
    let event_loop = EventLoop::new(Idle::Block)?;
    let mut publisher = inline::Publisher::open(&event_loop, &channel, "prices/eur")?;
    let mut subscriber = inline::Subscriber::open(&event_loop, &channel, "prices/#")?;

    // The pipe stands for whatever else the application waits on.
    let (mut exchange, mut feed) = pipe::new()?;
    let (mut poll, mut ready) = (Poll::new()?, Events::with_capacity(8));
    let descriptor = &mut SourceFd(&event_loop.as_raw_fd());
    poll.registry().register(descriptor, TICKWIRE, Interest::READABLE)?;
    poll.registry().register(&mut feed, FEED, Interest::READABLE)?;

    loop {
        let mut work = event_loop.poll(&mut [&mut publisher, &mut subscriber]);
        while let Some(event) = subscriber.try_recv() {
            work += 1;
            match event {
                Event::SourceUp(_) => exchange.write_all(b"1.0842")?,
                Event::Message(price) => println!("{}", price.escape_ascii()),
                Event::Lost(loss) => eprintln!("{loss}"),
                Event::SourceEnded(_) | Event::SourceVanished(_) => return Ok(()),
            }
        }

        // Only a turn that found no work may be followed by a sleep.
        let timeout = match work {
            0 => event_loop.timeout(&mut [&mut publisher, &mut subscriber]),
            _ => Some(Duration::ZERO),
        };
        poll.poll(&mut ready, timeout)?;
        if ready.iter().any(|event| event.token() == FEED) {
            let mut price = [0; 6];
            feed.read_exact(&mut price)?;
            publisher.try_send(&price)?;
            publisher.end();
        }
    }
}
