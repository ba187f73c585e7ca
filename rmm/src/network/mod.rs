//! Topics over the network, driven by an event loop.

mod publisher;
mod subscriber;

pub use publisher::Publisher;
pub use subscriber::Subscriber;

use tickwire_reactor::{Address, Channel, EventLoop, Result, Role, Station};

fn open_station(event_loop: &EventLoop, channel: &Channel, role: Role) -> Result<Station> {
    match channel.address {
        Address::Group(_) => Station::open(event_loop, channel, role),
        _ => Err(channel.error("topics need an rmm:// or shm:// channel")),
    }
}
