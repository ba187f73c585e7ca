//! Topics over the network, driven by an event loop.

mod publisher;
mod subscriber;

pub use publisher::Publisher;
pub use subscriber::Subscriber;

use tickwire_reactor::{Channel, EventLoop, Result, Role, Station, Use};

fn open_station(event_loop: &EventLoop, channel: &Channel, role: Role) -> Result<Station> {
    channel.check_use(Use::Topics)?;
    Station::open(event_loop, channel, role)
}
