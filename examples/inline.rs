//! A publisher and a subscriber on one spinning loop, with no other thread. Each message is
//! written in the send log and read in the receive buffer.
//!
//! ```text
//! cargo run --release --example inline [CHANNEL]
//! ```

use anyhow::bail;
use tickwire::{Error, Event, EventLoop, Idle, Topic, inline};

const TICKS: u64 = 100_000;

fn main() -> anyhow::Result<()> {
    let channel = std::env::args().nth(1).unwrap_or("rmm://239.1.1.1:5000?iface=lo".into());
    let event_loop = EventLoop::new(Idle::Spin)?;
    let mut subscriber = inline::Subscriber::open(&event_loop, &channel, "ticks")?;
    let mut publisher = inline::Publisher::open(&event_loop, &channel, "ticks")?;

    let (mut sent, mut received) = (0, 0);
    while received < TICKS || !publisher.is_finished() {
        if sent == TICKS {
            publisher.end();
        } else {
            match publisher.try_claim(Topic::FIRST, 8) {
                Ok(mut claim) => {
                    claim.bytes().copy_from_slice(&sent.to_le_bytes());
                    sent = claim.commit() + 1;
                }
                // The subscriber is behind, and polling lets it catch up.
                Err(Error::WouldBlock) => {}
                Err(error) => return Err(error.into()),
            }
        }
        event_loop.poll(&mut [&mut publisher, &mut subscriber]);
        while let Some(event) = subscriber.try_recv() {
            match event {
                Event::Message(_) => received += 1,
                Event::Lost(loss) => bail!("{loss}"),
                Event::SourceVanished(source) => bail!("{source} vanished"),
                Event::SourceUp(_) | Event::SourceEnded(_) => {}
            }
        }
    }
    println!("received {received} ticks");
    Ok(publisher.close()?)
}
