//! Endpoints that the application drives from its own thread, with no hop in between.

mod publisher;
mod subscriber;

pub use publisher::Publisher;
pub use subscriber::Subscriber;

use tickwire_reactor::{Address, Channel, EventLoop, Result, Role, Station};

fn open_station(event_loop: &EventLoop, channel: &Channel, role: Role) -> Result<Station> {
    match channel.address {
        Address::Group(_) => Station::open(event_loop, channel, role),
        _ => Err(channel.error("topics need an rmm:// channel")),
    }
}
