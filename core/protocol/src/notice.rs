//! Things an operator would want to know, which do not change what is delivered.

use std::fmt;
use std::net::SocketAddr;

/// News about an endpoint's peers or its network. Its text says what to do, where something can be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A subscriber fell silent, and the publisher no longer waits for it.
    SubscriberDropped {
        /// The topic.
        topic: String,
        /// The subscriber.
        address: SocketAddr,
    },
    /// A subscriber held the publisher up for longer than `max-lag`.
    SubscriberCutLoose {
        /// The topic.
        topic: String,
        /// The subscriber.
        address: SocketAddr,
    },
    /// A subscriber that had been dropped or cut loose came back too late for some messages.
    SubscriberMissed {
        /// The topic.
        topic: String,
        /// The subscriber.
        address: SocketAddr,
        /// The message at which it resumes. Its own loss events name those that it missed.
        resumes_at: u64,
    },
    /// Heartbeats get through between us and a peer, but frames do not.
    FramesBlocked {
        /// The other end.
        peer: SocketAddr,
        /// Bytes in the sender's full frames.
        frame_size: usize,
    },
    /// A publisher of a wanted topic was heard, but has not answered for the peer timeout.
    JoinUnanswered {
        /// The topic.
        topic: String,
        /// The publisher.
        address: SocketAddr,
    },
    /// The kernel refused a segmented send, so frames now leave one by one.
    OffloadDisabled {
        /// The kernel's error.
        cause: String,
    },
    /// The kernel refuses to send. What it refuses is repaired once it stops.
    SendsFailing {
        /// The kernel's error.
        cause: String,
    },
    /// Sends work again.
    SendsRecovered,
    /// A subscriber in shared memory cannot open a new source. It keeps trying, and loses nothing.
    SourceUnreadable {
        /// The kernel's error.
        cause: String,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SubscriberDropped { topic, address } => {
                write!(f, "subscriber {address} of {topic} fell silent and was dropped")
            }
            Self::SubscriberCutLoose { topic, address } => {
                write!(f, "subscriber {address} of {topic} lagged too long and was cut loose")
            }
            Self::SubscriberMissed { topic, address, resumes_at } => {
                write!(f, "subscriber {address} of {topic} missed messages before {resumes_at}")
            }
            Self::FramesBlocked { peer, frame_size } => write!(
                f,
                "heartbeats arrive between here and {peer} but data does not: the path's MTU is \
                 probably too small for frames of {frame_size} bytes; set mtu= on the sender's \
                 channel to the smallest MTU on the path"
            ),
            Self::JoinUnanswered { topic, address } => write!(
                f,
                "{address} published {topic}, but none of it was received: either it closed before \
                 this subscriber could join, or a firewall or route stops unicast between the two"
            ),
            Self::OffloadDisabled { cause } => {
                write!(f, "segmentation offload failed ({cause}); frames now leave one by one")
            }
            Self::SendsFailing { cause } => {
                write!(f, "sends are failing ({cause}); check the link, routes and firewall")
            }
            Self::SendsRecovered => write!(f, "sends work again"),
            Self::SourceUnreadable { cause } => {
                write!(f, "a new source has to wait ({cause}); check `ulimit -n` and `ulimit -v`")
            }
        }
    }
}
