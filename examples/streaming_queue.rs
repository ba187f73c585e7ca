//! Taps a live queue with one MQSC command, while the application goes on putting.

use std::time::Duration;
use tickwire::streamq::QueueManager;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = std::env::temp_dir().join(format!("tickwire-example-{}", std::process::id()));
    let manager = QueueManager::open_or_create(directory)?;
    manager.mqsc("DEFINE QLOCAL(ORDERS)")?.check()?;

    let mut session = manager.session()?;
    let orders = session.open("ORDERS")?;
    session.put(orders, b"buy 100")?;

    // An operator would do this from outside, with `tickwire mqsc`.
    manager
        .mqsc("DEFINE QLOCAL(AUDIT); ALTER QLOCAL(ORDERS) STREAMQ(AUDIT) STRMQOS(MUSTDUP)")?
        .check()?;
    session.put_batch(orders, &["sell 50", "buy 25"])?;

    for name in ["ORDERS", "AUDIT"] {
        let queue = session.open(name)?;
        let mut unit = session.begin();
        while let Some(message) = unit.get(queue, Duration::ZERO)? {
            println!("{name}: {}", message.body.escape_ascii());
        }
        // Until here, a crash would leave the messages in their queue.
        unit.commit()?;
    }

    drop(session);
    Ok(manager.delete()?)
}
