//! An order gateway that replies to each order, and a strategy that learns exactly which orders
//! are in doubt when the gateway fails.
//!
//! ```text
//! cargo run --example order_gateway
//! ```
//!
//! Tickwire never sends an order to a new gateway by itself: one that was received may have been
//! executed. The strategy decides, by how far each order had come.

use anyhow::{Context, Result, bail};
use tickwire::{Connection, Disconnect, LinkEvent, Listener};

const ORDERS: [&str; 5] = ["buy 100 EUR", "sell 40 GBP", "buy 7 JPY", "sell 90 CHF", "buy 5 EUR"];
const FAILS_AT: u64 = 2;

/// Fills orders, and fails with one in hand.
fn serve(mut gateway: Listener) -> Result<()> {
    loop {
        let LinkEvent::Message(client, order) = gateway.recv()? else { continue };
        if order.sequence == FAILS_AT {
            break;
        }
        let (client, receipt) = (client.clone(), order.receipt());
        let fill = [b"filled: ", order.payload].concat();
        let mut fills = gateway.queue(&client, "fills")?;
        fills.send(&fill)?;
        fills.wait_until_received(std::time::Duration::from_secs(10))?;
        // With `ack=manual`, an order counts as processed only when the gateway says so.
        receipt.mark_processed();
    }
    // The strategy hears of it at once. After a crash, it would hear within `peer-timeout`.
    let _ = gateway.abort();
    Ok(())
}

fn reconcile(end: &Disconnect) {
    println!("{}", end.reason);
    for doubt in &end.in_doubt {
        for (sequences, advice) in [
            (&doubt.received, "arrived, and may have been executed: ask the exchange"),
            (&doubt.sent, "may have arrived: ask the exchange"),
            (&doubt.unsent, "never left: it is safe to send again"),
        ] {
            for sequence in sequences.clone() {
                println!("in doubt: {:?} {advice}", ORDERS[sequence as usize]);
            }
        }
    }
}

fn main() -> Result<()> {
    let gateway = Listener::open("rum://127.0.0.1:0?ack=manual", "orders")?;
    let address = gateway.local_address().context("the listener has no address")?;
    let mut strategy = Connection::open(&format!("rum://{address}?name=strategy"))?;
    let mut orders = strategy.queue("orders")?;
    for order in ORDERS {
        orders.send(order.as_bytes())?;
    }

    let gateway = std::thread::spawn(|| serve(gateway));
    loop {
        match strategy.recv()? {
            LinkEvent::Connected(peer) => println!("connected to {peer}"),
            LinkEvent::Message(_, fill) => println!("{}", fill.escape_ascii()),
            LinkEvent::Refused(peer, queue) => bail!("{peer} does not serve {queue}"),
            LinkEvent::Disconnected(end) => break reconcile(&end),
        }
    }
    gateway.join().expect("the gateway does not panic")
}
