//! A market-data feed with snapshots, and a subscriber that joins late and still gets the book.
//!
//! ```text
//! cargo run --example market_data [CHANNEL]
//! ```
//!
//! The feed moves its mark to the start of each snapshot, and labels each price with its
//! instrument. The subscriber starts at the mark, so it gets the latest snapshot, the updates since
//! and then the live ones, with no gap and no request to a snapshot server.

use anyhow::{Result, bail, ensure};
use std::collections::BTreeMap;
use std::time::Duration;
use tickwire::{Event, Labels, Publisher, Subscriber, Topic};

const INSTRUMENTS: [&str; 4] = ["EUR", "GBP", "JPY", "CHF"];
const WANTED: [u64; 2] = [0, 2];
const UPDATES_PER_SNAPSHOT: u64 = 1000;

struct Feed {
    publisher: Publisher,
    prices: [u64; INSTRUMENTS.len()],
    updates: u64,
}

impl Feed {
    fn run(&mut self, updates: u64) -> Result<()> {
        for _ in 0..updates {
            if self.updates.is_multiple_of(UPDATES_PER_SNAPSHOT) {
                self.publisher.mark(Topic::FIRST)?;
                (0..INSTRUMENTS.len()).try_for_each(|instrument| self.publish(instrument))?;
            }
            // The first instrument never trades, so only a snapshot gives its price.
            let instrument = fastrand::usize(1..INSTRUMENTS.len());
            self.prices[instrument] = self.prices[instrument] + fastrand::u64(..=2) - 1;
            self.publish(instrument)?;
            self.updates += 1;
        }
        Ok(())
    }

    fn publish(&mut self, instrument: usize) -> Result<()> {
        let route = Topic::FIRST.labelled(instrument as u64);
        self.publisher.send_to(route, &self.prices[instrument].to_le_bytes(), Duration::MAX)?;
        Ok(())
    }
}

/// Builds the book of the wanted instruments until the feed ends.
fn follow(mut subscriber: Subscriber) -> Result<BTreeMap<usize, u64>> {
    let mut book = BTreeMap::new();
    loop {
        match subscriber.recv()? {
            Event::SourceUp(feed) => println!("joined at message {}", feed.first_sequence),
            Event::Message(price) => {
                let Some(instrument) = price.label else { continue };
                book.insert(instrument as usize, u64::from_le_bytes(price.payload.try_into()?));
            }
            Event::Lost(loss) => bail!("the book is stale until the next snapshot: {loss}"),
            Event::SourceVanished(feed) => bail!("the book is stale: {feed} vanished"),
            Event::SourceEnded(_) => return Ok(book),
        }
    }
}

fn main() -> Result<()> {
    let default = || format!("shm://market-data-{}", std::process::id());
    let channel = std::env::args().nth(1).unwrap_or_else(default);
    let publisher = Publisher::open(&channel, "prices")?;
    let mut feed = Feed { publisher, prices: [100_000; INSTRUMENTS.len()], updates: 0 };
    feed.run(2500)?;

    let separator = if channel.contains('?') { '&' } else { '?' };
    let mut subscriber = Subscriber::open(&format!("{channel}{separator}from=mark"), "prices")?;
    subscriber.set_labels(Labels::only(WANTED));
    let follower = std::thread::spawn(|| follow(subscriber));
    feed.publisher.wait_for_subscribers(1, Duration::from_secs(10))?;
    feed.run(400)?;
    feed.publisher.close()?;

    let book = follower.join().expect("the subscriber does not panic")?;
    ensure!(book.len() == WANTED.len(), "the book has the wrong instruments");
    for (instrument, price) in book {
        ensure!(price == feed.prices[instrument], "the book differs from the feed's");
        println!("{} {price}", INSTRUMENTS[instrument]);
    }
    Ok(())
}
