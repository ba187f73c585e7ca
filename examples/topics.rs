//! Publishes prices on two topics, and subscribes to both with a wildcard.
//!
//! ```text
//! cargo run --example topics [CHANNEL]
//! ```

use std::time::Duration;
use tickwire::{Event, Publisher, Subscriber, Topic};

fn main() -> anyhow::Result<()> {
    let channel = std::env::args().nth(1).unwrap_or("rmm://239.1.1.1:5000?iface=lo".into());
    let mut subscriber = Subscriber::open(&channel, "prices/#")?;

    let mut publisher = Publisher::open(&channel, "prices/eur")?;
    let (euro, pound) = (Topic::FIRST, publisher.add_topic("prices/gbp")?);
    publisher.wait_for_subscribers(1, Duration::from_secs(10))?;
    for (topic, price) in [(euro, "1.0842"), (pound, "1.2710"), (euro, "1.0843")] {
        publisher.send_to(topic, price.as_bytes(), Duration::MAX)?;
    }
    // This succeeds once every subscriber has confirmed every message.
    publisher.close()?;

    let mut topics_left = 2;
    while topics_left > 0 {
        match subscriber.recv()? {
            Event::Message(price) => println!("{} {}", price.source.name, price.escape_ascii()),
            Event::Lost(loss) => eprintln!("{loss}"),
            Event::SourceUp(_) => {}
            Event::SourceEnded(_) | Event::SourceVanished(_) => topics_left -= 1,
        }
    }
    Ok(())
}
