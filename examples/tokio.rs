//! One task publishes prices. Another waits for the next one or for a timer, whichever comes first.
//!
//! ```text
//! cargo run --features tokio --example tokio [CHANNEL]
//! ```

use std::time::Duration;
use tickwire::Event;
use tickwire::tokio::{Publisher, Subscriber};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let channel = std::env::args().nth(1).unwrap_or(tickwire::DEFAULT_CHANNEL.into());
    let mut subscriber = Subscriber::open(&channel, "prices/#").await?;
    let mut publisher = Publisher::open(&channel, "prices/eur").await?;

    let publishing = tokio::spawn(async move {
        publisher.wait_for_subscribers(1).await?;
        for price in ["1.0842", "1.0843", "1.0841"] {
            publisher.send(price.as_bytes()).await?;
            tokio::time::sleep(Duration::from_millis(150)).await;
        }
        publisher.close().await
    });

    loop {
        // When the timer wins, the receive is cancelled and has taken nothing.
        tokio::select! {
            event = subscriber.recv() => match event? {
                Event::Message(price) => println!("{}", price.escape_ascii()),
                Event::Lost(loss) => eprintln!("{loss}"),
                Event::SourceUp(_) => {}
                Event::SourceEnded(_) | Event::SourceVanished(_) => break,
            },
            () = tokio::time::sleep(Duration::from_millis(100)) => eprintln!("the price is stale"),
        }
    }
    Ok(publishing.await??)
}
