//! The fixed part of each packet, field by field. docs/protocol.md gives the rules.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[cfg(not(target_endian = "little"))]
compile_error!("these structs are the wire format only on a little-endian machine");

macro_rules! layouts {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
        #[repr(C, packed)]
        $item
    )*};
}

layouts! {
    /// Starts every packet.
    pub(crate) struct Header {
        pub magic: [u8; 2],
        pub version: u8,
        pub kind: u8,
        pub stream: u32,
        pub session: u64,
    }

    /// Stands in front of an encrypted packet.
    pub(crate) struct SealHeader {
        pub prefix: [u8; 4],
        pub salt: [u8; 16],
        pub counter: u64,
    }

    /// Places a frame's bytes in its stream.
    pub struct FrameHeader {
        /// The frame's number.
        pub number: u64,
        /// The first message that starts in this frame or a later one.
        pub sequence: u64,
        /// How many leading bytes continue an earlier message.
        pub offset: u16,
    }

    /// How far a stream has come.
    pub struct Heartbeat {
        /// The sender's clock, in nanoseconds.
        pub time: u64,
        /// The first frame not yet sent.
        pub next_frame: u64,
        /// The first message that starts in that frame or a later one.
        pub next_sequence: u64,
        /// The sender's estimate of the round trip, in nanoseconds.
        pub round_trip: u32,
        /// How many receivers the sender knows.
        pub audience: u32,
        /// The constants of [`Heartbeat`].
        pub flags: u8,
    }

    /// A receiver's answer to the heartbeat of a stream that it wants.
    pub struct Join {
        /// The receiver's random number.
        pub receiver: u64,
        /// To be returned in the welcome.
        pub cookie: u64,
        /// The time in the heartbeat.
        pub echo: u64,
        /// A time on the sender's clock for a live start, or a sequence number.
        pub start_at: u64,
        /// 0 live, 1 oldest, 2 mark, 3 sequence.
        pub start: u8,
    }

    /// Where a receiver starts.
    pub struct Welcome {
        /// From the join.
        pub cookie: u64,
        /// To be shown in every status, as proof of the receiver's address.
        pub token: u32,
        /// The first frame to take.
        pub frame: u64,
        /// The first message to deliver.
        pub sequence: u64,
        /// Bytes in a full frame.
        pub frame_size: u16,
        /// [`Welcome::UNRELIABLE`].
        pub flags: u8,
    }

    /// How far a receiver has come, and how much more it can take.
    pub struct Status {
        /// The receiver's random number.
        pub receiver: u64,
        /// From the welcome, or from a later challenge.
        pub token: u32,
        /// The receiver's tag, or 0.
        pub tag: u64,
        /// The time in the latest heartbeat, or 0.
        pub echo: u64,
        /// No frame before this one is still wanted.
        pub received: u64,
        /// The first frame that must not be sent yet.
        pub limit: u64,
        /// One past the highest frame that has arrived.
        pub seen: u64,
        /// The receiver has missed nothing from this message on.
        pub intact_from: u64,
        /// The first message that the application has not processed.
        pub processed: u64,
        /// Nanoseconds since the latest heartbeat arrived, saturating.
        pub held: u32,
        /// The constants of [`Status`].
        pub flags: u8,
    }

    /// A run of frames that a receiver lacks.
    pub struct Nack {
        /// The first of them.
        pub first: u64,
        /// How many.
        pub count: u32,
    }

    /// The answer to a NACK for frames that are no longer kept.
    pub struct Gone {
        /// No earlier frame will be repaired.
        pub frame: u64,
        /// The first message that starts in that frame or a later one.
        pub sequence: u64,
    }

    /// One end's terms for a connection.
    pub struct Offer {
        /// In a dial, the cookie of the latest challenge, or 0.
        pub cookie: u64,
        /// The most bytes in a frame that this end can carry.
        pub frame_size: u16,
    }
}

impl Heartbeat {
    /// The sender wants a status soon.
    pub const ASK: u8 = 1;
    /// Nothing follows `next_frame`.
    pub const ENDED: u8 = 2;
    /// The sender is going: it will send and repair nothing more.
    pub const LEAVING: u8 = 4;
}

impl Welcome {
    /// The sender repairs nothing.
    pub const UNRELIABLE: u8 = 1;
}

impl Status {
    /// The receiver wants a heartbeat soon.
    pub const ASK: u8 = 1;
    /// The receiver has closed, or has all of a stream that ended.
    pub const DONE: u8 = 2;
    /// The sender must never wait for this receiver.
    pub const PASSIVE: u8 = 4;
    /// The receiver is fetching history: keep its frames, but do not hold new ones back.
    pub const CATCHING_UP: u8 = 8;
    /// Heartbeats reach the receiver and frames do not.
    pub const STARVED: u8 = 16;
}
