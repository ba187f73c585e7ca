//! The packets on the wire. A datagram is validated once, here, and is a typed value from then on.

mod layout;
pub(crate) mod record;

pub use layout::{FrameHeader, Gone, Heartbeat, Join, Nack, Offer, Status, Welcome};

use crate::{Counters, check_name};
use layout::Header;
pub(crate) use layout::SealHeader;
use std::ops::RangeInclusive;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const MAGIC: [u8; 2] = *b"TW";
const VERSION: u8 = 1;

/// Bytes in front of a frame's payload.
pub const FRAME_HEADER_LEN: usize = size_of::<Header>() + size_of::<FrameHeader>();
/// Bytes that encryption adds to a packet: a header and a tag.
pub const SEAL_OVERHEAD: usize = size_of::<SealHeader>() + 16;
pub(crate) const SEALED_PREFIX: [u8; 4] = [MAGIC[0], MAGIC[1], VERSION, kind::SEALED];
/// The sizes that a full frame may have. The least of them still holds any control packet.
pub const FRAME_SIZES: RangeInclusive<usize> = 640..=9216;
/// The most ranges in one NACK.
pub const MAX_NACK_RANGES: usize = 45;
/// Frame and sequence numbers stay below this, so that sums of them cannot overflow.
pub const MAX_NUMBER: u64 = 1 << 62;

/// The most frames in a run of `frame_size` that every kernel segments in one send, even
/// once they are encrypted.
pub const fn frames_per_run(frame_size: usize) -> usize {
    let fitting = 65_507 / (frame_size + SEAL_OVERHEAD);
    if fitting < 63 { fitting } else { 63 }
}

/// `bit` if `is_set`, else nothing.
pub(crate) fn flag(bit: u8, is_set: bool) -> u8 {
    if is_set { bit } else { 0 }
}

mod kind {
    pub const FRAME: u8 = 1;
    pub const HEARTBEAT: u8 = 2;
    pub const QUERY: u8 = 3;
    pub const JOIN: u8 = 4;
    pub const WELCOME: u8 = 5;
    pub const STATUS: u8 = 6;
    pub const GONE: u8 = 7;
    pub const REFUSE: u8 = 8;
    pub const SUBSCRIBE: u8 = 9;
    pub const DIAL: u8 = 16;
    pub const CHALLENGE: u8 = 17;
    pub const ACCEPT: u8 = 18;
    pub const PING: u8 = 19;
    pub const PONG: u8 = 20;
    pub const CLOSE: u8 = 21;
    pub const RESET: u8 = 22;
    pub const SEALED: u8 = 32;
}

/// Why a datagram is not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// It is Tickwire's, but of another version.
    OtherVersion,
    /// It is encrypted, and has not been opened.
    Sealed,
    /// It is foreign, truncated or out of range.
    Invalid,
}

impl Malformed {
    pub(crate) fn count(self, counters: &mut Counters) {
        match self {
            Self::OtherVersion => counters.other_version += 1,
            Self::Sealed => counters.no_key += 1,
            Self::Invalid => counters.malformed += 1,
        }
    }
}

/// One valid datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    /// The session of the stream's sender, or of the connection.
    pub session: u64,
    /// The stream within the session; 0 in packets about a connection.
    pub stream: u32,
    /// The rest.
    pub body: Body<'a>,
}

/// What a packet says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// A piece of a stream, new or repaired.
    Frame(FrameHeader, &'a [u8]),
    /// Sender to receivers: what the stream is, and how far it has come.
    Heartbeat(Heartbeat, Names<'a>),
    /// Receiver to sender: a frame of an unknown stream arrived, so please send a heartbeat.
    Query,
    /// Receiver to sender. Repeating the names keeps the welcome no larger than the join.
    Join(Join, Names<'a>),
    /// Sender to one receiver.
    Welcome(Welcome, Names<'a>),
    /// Receiver to sender, with the frames that it lacks.
    Status(Status, &'a [Nack]),
    /// Sender to one receiver.
    Gone(Gone),
    /// Receiver to sender, on a connection: this queue is not served here.
    Refuse,
    /// Receiver to a sender that has no group: send me your heartbeats. It carries the token of
    /// the latest challenge, or 0.
    Subscribe(u64),
    /// Opens a connection, with the dialler's name.
    Dial(Offer, &'a str),
    /// Dial again with this cookie, or report again with this token.
    Challenge(u64),
    /// The connection is open, with the listener's name.
    Accept(Offer, &'a str),
    /// Are you there?
    Ping,
    /// Yes.
    Pong,
    /// This end has closed the connection.
    Close,
    /// This end does not know the connection, or no longer does.
    Reset,
}

/// What a stream is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Names<'a> {
    /// The topic or queue.
    pub name: &'a str,
    /// The publisher's failover group; empty for none.
    pub failover_group: &'a str,
}

impl<'a> Packet<'a> {
    /// A packet about a whole connection.
    pub fn about(session: u64, body: Body<'a>) -> Self {
        Self { session, stream: 0, body }
    }

    /// Another packet about the same stream or connection.
    pub fn answer<'b>(&self, body: Body<'b>) -> Packet<'b> {
        Packet { session: self.session, stream: self.stream, body }
    }

    /// Validates a datagram.
    #[inline]
    pub fn decode(datagram: &'a [u8]) -> Result<Self, Malformed> {
        let (header, rest) = split::<Header>(datagram).ok_or(Malformed::Invalid)?;
        if header.magic != MAGIC {
            return Err(Malformed::Invalid);
        }
        if header.version != VERSION {
            return Err(Malformed::OtherVersion);
        }
        let body = match header.kind {
            kind::FRAME => decode_frame(rest),
            kind::SEALED => return Err(Malformed::Sealed),
            other => decode_control(other, rest),
        };
        let (session, stream) = (header.session, header.stream);
        Ok(Self { session, stream, body: body.ok_or(Malformed::Invalid)? })
    }

    /// Appends the packet's bytes to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut put = |kind: u8, fixed: &[u8], tail: &[&[u8]]| {
            out.extend_from_slice(header(kind, self.session, self.stream).as_bytes());
            out.extend_from_slice(fixed);
            tail.iter().for_each(|part| out.extend_from_slice(part));
        };
        let mut put_named = |kind: u8, fixed: &[u8], names: &Names<'_>| {
            let Names { name, failover_group } = names;
            put(kind, fixed, &[&[name.len() as u8], name.as_bytes(), failover_group.as_bytes()]);
        };
        match &self.body {
            Body::Heartbeat(fixed, names) => put_named(kind::HEARTBEAT, fixed.as_bytes(), names),
            Body::Join(fixed, names) => put_named(kind::JOIN, fixed.as_bytes(), names),
            Body::Welcome(fixed, names) => put_named(kind::WELCOME, fixed.as_bytes(), names),
            Body::Frame(fixed, payload) => put(kind::FRAME, fixed.as_bytes(), &[payload]),
            Body::Status(fixed, nacks) => put(kind::STATUS, fixed.as_bytes(), &[nacks.as_bytes()]),
            Body::Gone(fixed) => put(kind::GONE, fixed.as_bytes(), &[]),
            Body::Dial(fixed, name) => put(kind::DIAL, fixed.as_bytes(), &[name.as_bytes()]),
            Body::Accept(fixed, name) => put(kind::ACCEPT, fixed.as_bytes(), &[name.as_bytes()]),
            Body::Challenge(cookie) => put(kind::CHALLENGE, cookie.as_bytes(), &[]),
            Body::Subscribe(token) => put(kind::SUBSCRIBE, token.as_bytes(), &[]),
            Body::Query => put(kind::QUERY, &[], &[]),
            Body::Refuse => put(kind::REFUSE, &[], &[]),
            Body::Ping => put(kind::PING, &[], &[]),
            Body::Pong => put(kind::PONG, &[], &[]),
            Body::Close => put(kind::CLOSE, &[], &[]),
            Body::Reset => put(kind::RESET, &[], &[]),
        }
    }
}

#[inline]
fn header(kind: u8, session: u64, stream: u32) -> Header {
    Header { magic: MAGIC, version: VERSION, kind, stream, session }
}

/// Starts a frame in place, in the send log.
#[inline]
pub(crate) fn write_frame_header(out: &mut [u8], session: u64, stream: u32, frame: FrameHeader) {
    let (common, rest) = out[..FRAME_HEADER_LEN].split_at_mut(size_of::<Header>());
    common.copy_from_slice(header(kind::FRAME, session, stream).as_bytes());
    rest.copy_from_slice(frame.as_bytes());
}

/// Reads back what [`write_frame_header`] wrote.
pub(crate) fn read_frame_header(frame: &[u8]) -> FrameHeader {
    split(&frame[size_of::<Header>()..]).expect("a frame in the log has a header").0
}

#[inline]
fn split<T: FromBytes + Immutable>(bytes: &[u8]) -> Option<(T, &[u8])> {
    T::read_from_prefix(bytes).ok()
}

#[inline]
fn in_range<const N: usize>(numbers: [u64; N]) -> bool {
    numbers.iter().all(|&number| number < MAX_NUMBER)
}

#[inline]
fn decode_frame(bytes: &[u8]) -> Option<Body<'_>> {
    let (frame, payload) = split::<FrameHeader>(bytes)?;
    let valid = in_range([frame.number, frame.sequence])
        && !payload.is_empty()
        && usize::from(frame.offset) <= payload.len();
    valid.then_some(Body::Frame(frame, payload))
}

fn decode_control(kind: u8, bytes: &[u8]) -> Option<Body<'_>> {
    let bare = |body| bytes.is_empty().then_some(body);
    match kind {
        kind::HEARTBEAT => decode_named::<Heartbeat>(bytes)
            .filter(|(fixed, _)| in_range([fixed.next_frame, fixed.next_sequence]))
            .map(|(fixed, names)| Body::Heartbeat(fixed, names)),
        kind::JOIN => decode_named::<Join>(bytes)
            .filter(|(fixed, _)| in_range([fixed.start_at]) && fixed.start <= 3)
            .map(|(fixed, names)| Body::Join(fixed, names)),
        kind::WELCOME => decode_named::<Welcome>(bytes)
            .filter(|(fixed, _)| in_range([fixed.frame, fixed.sequence]))
            .filter(|(fixed, _)| FRAME_SIZES.contains(&fixed.frame_size.into()))
            .map(|(fixed, names)| Body::Welcome(fixed, names)),
        kind::STATUS => decode_status(bytes),
        kind::GONE => Gone::read_from_bytes(bytes)
            .ok()
            .filter(|gone| in_range([gone.frame, gone.sequence]))
            .map(Body::Gone),
        kind::DIAL => decode_offer(bytes).map(|(offer, name)| Body::Dial(offer, name)),
        kind::ACCEPT => decode_offer(bytes).map(|(offer, name)| Body::Accept(offer, name)),
        kind::CHALLENGE => u64::read_from_bytes(bytes).ok().map(Body::Challenge),
        kind::SUBSCRIBE => u64::read_from_bytes(bytes).ok().map(Body::Subscribe),
        kind::QUERY => bare(Body::Query),
        kind::REFUSE => bare(Body::Refuse),
        kind::PING => bare(Body::Ping),
        kind::PONG => bare(Body::Pong),
        kind::CLOSE => bare(Body::Close),
        kind::RESET => bare(Body::Reset),
        _ => None,
    }
}

fn decode_status(bytes: &[u8]) -> Option<Body<'_>> {
    let (status, rest) = split::<Status>(bytes)?;
    let nacks = <[Nack]>::ref_from_bytes(rest).ok()?;
    let valid = in_range([status.received, status.limit, status.seen, status.processed])
        && nacks.len() <= MAX_NACK_RANGES
        && nacks.iter().all(|nack| in_range([nack.first]));
    valid.then_some(Body::Status(status, nacks))
}

fn decode_named<T: FromBytes + Immutable>(bytes: &[u8]) -> Option<(T, Names<'_>)> {
    let (fixed, rest) = split::<T>(bytes)?;
    let (&name_len, rest) = rest.split_first()?;
    let (name, failover_group) = rest.split_at_checked(name_len.into())?;
    let name = decode_name(name).filter(|name| !name.is_empty())?;
    Some((fixed, Names { name, failover_group: decode_name(failover_group)? }))
}

fn decode_offer(bytes: &[u8]) -> Option<(Offer, &str)> {
    let (offer, name) = split::<Offer>(bytes)?;
    FRAME_SIZES.contains(&offer.frame_size.into()).then_some((offer, decode_name(name)?))
}

/// Names reach terminals and logs, so a peer's are held to the same rules as ours.
fn decode_name(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|name| name.is_empty() || check_name(name).is_ok())
}
