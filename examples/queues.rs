//! A strategy sends orders to a gateway, which answers each with a fill.
//!
//! ```text
//! cargo run --example queues [CHANNEL]
//! ```

use anyhow::{Context, bail};
use tickwire::{Connection, LinkEvent, Listener};

fn main() -> anyhow::Result<()> {
    let channel = std::env::args().nth(1).unwrap_or("rum://127.0.0.1:0".into());
    let gateway = Listener::open(&channel, "orders")?;
    let address = gateway.local_address().context("the listener has no address")?;
    let gateway = std::thread::spawn(|| serve(gateway));

    let options = channel.split_once('?').map_or("", |(_, options)| options);
    let mut strategy = Connection::open(&format!("rum://{address}?{options}"))?;
    let mut orders = strategy.queue("orders")?;
    for order in ["buy 100", "sell 40"] {
        orders.send(order.as_bytes())?;
        loop {
            match strategy.recv()? {
                LinkEvent::Message(_, fill) => break println!("{}", fill.escape_ascii()),
                LinkEvent::Connected(_) => {}
                LinkEvent::Refused(peer, queue) => bail!("{peer} does not serve {queue}"),
                LinkEvent::Disconnected(end) => bail!("{}: {:?}", end.reason, end.in_doubt),
            }
        }
    }
    // This succeeds once the gateway has processed every order.
    strategy.close()?;
    Ok(gateway.join().expect("the gateway does not panic")?)
}

/// Fills orders until the first client leaves.
fn serve(mut gateway: Listener) -> tickwire::Result<()> {
    loop {
        match gateway.recv()? {
            LinkEvent::Message(client, order) => {
                let (client, fill) = (client.clone(), [b"filled: ", order.payload].concat());
                gateway.send(&client, "fills", &fill)?;
            }
            LinkEvent::Disconnected(_) => return gateway.close(),
            LinkEvent::Connected(_) | LinkEvent::Refused(..) => {}
        }
    }
}
