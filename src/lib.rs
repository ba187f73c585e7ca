//! Low-latency messaging for x86 Linux, with no daemon.
//!
//! From a receiver's starting point on, every message that a sender accepted is delivered once,
//! whole and in order, or is covered by an event that names its sequence numbers.
//!
//! # Topics
//!
//! A [`Publisher`] sends to every [`Subscriber`] on its channel, by reliable multicast. With a
//! channel such as `shm://prices`, the same code runs over shared memory within one host.
//!
//! ```no_run
//! use tickwire::{Event, Publisher, Subscriber};
//!
//! let channel = "rmm://239.1.1.1:5000?iface=eth0";
//! let mut subscriber = Subscriber::open(channel, "prices/#")?;
//! let mut publisher = Publisher::open(channel, "prices/eur")?;
//! publisher.send(b"1.0842")?;
//! publisher.close()?;
//!
//! loop {
//!     match subscriber.recv()? {
//!         Event::Message(message) => assert_eq!(message.payload, b"1.0842"),
//!         Event::Lost(loss) => eprintln!("{loss}"),
//!         Event::SourceUp(_) => {}
//!         Event::SourceEnded(_) | Event::SourceVanished(_) => break,
//!     }
//! }
//! # Ok::<(), tickwire::Error>(())
//! ```
//!
//! # Queues
//!
//! A [`Connection`] dials a [`Listener`], and each sends to the other on named queues, by reliable
//! unicast. When a connection is lost, an event lists exactly which messages are in doubt.
//!
//! ```
//! use tickwire::{Connection, LinkEvent, Listener};
//!
//! let mut gateway = Listener::open("rum://127.0.0.1:0", "orders")?;
//! let address = gateway.local_address().unwrap();
//! let mut strategy = Connection::open(&format!("rum://{address}"))?;
//! strategy.queue("orders")?.send(b"buy 100")?;
//!
//! let client = loop {
//!     if let LinkEvent::Message(peer, order) = gateway.recv()? {
//!         assert_eq!(order.payload, b"buy 100");
//!         break peer.clone();
//!     }
//! };
//! gateway.send(&client, "fills", b"filled")?;
//! # Ok::<(), tickwire::Error>(())
//! ```
//!
//! # Inline, for the lowest latency
//!
//! The handles above talk to a [`Background`] thread, which repairs and answers while the
//! application is busy. Their namesakes in [`inline`] have no thread and no hop: the application
//! polls an [`EventLoop`] itself.
//!
//! ```no_run
//! use tickwire::{Event, EventLoop, Idle, inline};
//!
//! let event_loop = EventLoop::pinned(Idle::Spin, 1)?;
//! let mut ticks = inline::Subscriber::open(&event_loop, "rmm://239.1.1.1:5000?iface=eth0", "#")?;
//! let mut gateway = inline::Connection::open(&event_loop, "rum://10.0.0.2:5001")?;
//! let orders = gateway.queue("orders")?;
//! gateway.wait_until_connected()?;
//! loop {
//!     event_loop.poll(&mut [&mut gateway, &mut ticks]);
//!     while let Some(event) = ticks.try_recv() {
//!         if let Event::Message(tick) = event {
//!             gateway.try_send(orders, tick.payload)?;
//!         }
//!     }
//!     while gateway.try_recv().is_some() {}
//! }
//! # Ok::<(), tickwire::Error>(())
//! ```
//!
//! # Streaming queues
//!
//! [`streamq`] has queues in shared memory that outlive their programs, with units of work, and can
//! stream a copy of every message into a second queue.
//!
//! # Async, and other loops
//!
//! With the `tokio` feature, the module `tickwire::tokio` has the same handles with cancel-safe
//! `async` methods. To run an [`EventLoop`] inside another loop, such as mio's, register its
//! descriptor there and sleep for at most [`EventLoop::timeout`].

pub use tickwire_protocol::{
    Counters, Disconnect, DisconnectReason, Event, InDoubt, Labels, LinkEvent, Loss,
    MAX_MESSAGE_LEN, Message, NameError, Notice, Pattern, Peer, PeerInfo, Progress, Quorum,
    Receipt, Refusal, Source, SourceInfo, SourceStatus, SubscriberStatus, Unconfirmed, check_name,
};
pub use tickwire_reactor::{
    Address, Backend, Background, Channel, Endpoint, Error, EventLoop, Idle, Result,
    create_key_file,
};
pub use tickwire_record as record;
pub use tickwire_rmm::{Claim, DEFAULT_CHANNEL, Publisher, Route, Subscriber, Topic};
pub use tickwire_rum::{Connection, Dialling, Listener, Listening, Queue, QueueClaim, Rum};
pub use tickwire_streamq as streamq;
#[cfg(feature = "tokio")]
pub use tickwire_tokio as tokio;

/// Endpoints that the application drives from its own thread, through an [`EventLoop`].
pub mod inline {
    pub use tickwire_protocol::QueueId;
    pub use tickwire_reactor::Claim as QueueClaim;
    pub use tickwire_rmm::inline::{Claim, Publisher, Subscriber};
    pub use tickwire_rum::inline::{Connection, Listener, Rum};
}
