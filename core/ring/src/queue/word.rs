//! What the ring's 64-bit words mean.
//!
//! Segments are reused, so the words that are compared and swapped carry the low bits of their
//! segment's number. A user that was stopped for a while then fails, instead of doing harm.

const fn bits(word: u64, from: u32, count: u32) -> u64 {
    (word >> from) & ((1 << count) - 1)
}

/// One use of a stretch of memory: `number` never repeats, `index` says where it lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Segment(pub u64);

impl Segment {
    pub const INDEX_BITS: u32 = 17;

    #[inline]
    pub fn new(number: u64, index: usize) -> Self {
        Self(number << Self::INDEX_BITS | index as u64)
    }

    #[inline]
    pub fn number(self) -> u64 {
        self.0 >> Self::INDEX_BITS
    }

    #[inline]
    pub fn index(self) -> usize {
        bits(self.0, 0, Self::INDEX_BITS) as usize
    }

    #[inline]
    pub fn at(self, slot: usize) -> Place {
        Place { segment: self, slot }
    }
}

/// Where a message stands in its ring. Places compare in queue order and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub(super) segment: Segment,
    pub(super) slot: usize,
}

impl Place {
    /// Comes before every message. Its words are zero.
    pub const START: Self = Self { segment: Segment(0), slot: 0 };

    /// The place `count` messages later in the same run.
    #[inline]
    #[must_use]
    pub fn plus(self, count: usize) -> Self {
        self.segment.at(self.slot + count)
    }

    /// The form in which to store it.
    pub fn to_words(self) -> [u64; 2] {
        [self.segment.0, self.slot as u64]
    }

    /// Undoes [`to_words`](Self::to_words).
    pub fn from_words([segment, slot]: [u64; 2]) -> Self {
        Segment(segment).at(slot as usize)
    }
}

/// The state of some messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Inside a range, or else nothing from here on can be seen yet.
    Empty,
    /// The segment was closed here, or is no longer in use.
    End,
    Pending {
        seat: u16,
    },
    Ready {
        backouts: u16,
    },
    Held {
        seat: u16,
        backouts: u16,
    },
    Done,
}

/// Backout counts stop here.
pub const MAX_BACKOUTS: u16 = (1 << 12) - 1;

/// The first slot of a range of messages, which speaks for them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range {
    pub state: State,
    pub count: usize,
    /// How many messages were split off its end. Their first slot may not say so yet.
    pub rest: usize,
}

impl Range {
    pub const EMPTY: Self = Self::of(State::Empty, 1);
    pub const END: Self = Self::of(State::End, 1);

    #[inline]
    pub const fn of(state: State, count: usize) -> Self {
        Self { state, count, rest: 0 }
    }

    #[inline]
    pub fn pack(self, segment: Segment) -> u64 {
        let (kind, seat, backouts) = match self.state {
            State::Empty => (0, 0, 0),
            State::Pending { seat } => (1, seat, 0),
            State::Ready { backouts } => (2, 0, backouts),
            State::Held { seat, backouts } => (3, seat, backouts),
            State::Done => (4, 0, 0),
            State::End => (5, 0, 0),
        };
        let counts = (self.rest << 8 | (self.count - 1)) as u64;
        segment.number() << 42
            | counts << 26
            | u64::from(backouts) << 14
            | u64::from(seat) << 3
            | kind
    }

    #[inline]
    pub fn unpack(word: u64, segment: Segment) -> Self {
        if word >> 42 != bits(segment.number(), 0, 22) {
            return Self::END;
        }
        let (seat, backouts) = (bits(word, 3, 11) as u16, bits(word, 14, 12) as u16);
        let state = match bits(word, 0, 3) {
            0 => State::Empty,
            1 => State::Pending { seat },
            2 => State::Ready { backouts },
            3 => State::Held { seat, backouts },
            4 => State::Done,
            _ => State::End,
        };
        Self { state, count: bits(word, 26, 8) as usize + 1, rest: bits(word, 34, 8) as usize }
    }
}

/// How much of a segment is taken, and by whom the last run was.
///
/// Naming the last run lets the next putter mark it as pending. So a putter touches the cache
/// line that getters watch only when it commits, and still cannot hide later messages by dying.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tail {
    pub slots: usize,
    pub lines: usize,
    pub last_seat: u16,
    pub last_count: u16,
    pub closed: bool,
}

impl Tail {
    const TAG_SHIFT: u32 = 41;

    #[inline]
    pub fn pack(self, segment: Segment) -> u64 {
        segment.number() << Self::TAG_SHIFT
            | u64::from(self.closed) << 40
            | u64::from(self.last_count.saturating_sub(1)) << 32
            | u64::from(self.last_seat) << 21
            | (self.lines as u64) << 10
            | self.slots as u64
    }

    /// `None` if the segment has been reused.
    #[inline]
    pub fn unpack(word: u64, segment: Segment) -> Option<Self> {
        let tag = bits(segment.number(), 0, 64 - Self::TAG_SHIFT);
        (word >> Self::TAG_SHIFT == tag).then(|| Self {
            slots: bits(word, 0, 10) as usize,
            lines: bits(word, 10, 11) as usize,
            last_seat: bits(word, 21, 11) as u16,
            last_count: bits(word, 32, 8) as u16 + 1,
            closed: bits(word, 40, 1) == 1,
        })
    }
}

/// Where a message's bytes lie in its segment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Locator(pub u64);

impl Locator {
    #[inline]
    pub fn new(run_line: usize, offset: usize, len: usize, ordinal: usize, spilled: bool) -> Self {
        Self(
            (usize::from(spilled) << 56 | ordinal << 48 | len << 32 | offset << 12 | run_line)
                as u64,
        )
    }

    /// The line on which its run begins, with the run's deadline and header.
    #[inline]
    pub fn run_line(self) -> usize {
        bits(self.0, 0, 12) as usize
    }

    #[inline]
    pub fn offset(self) -> usize {
        bits(self.0, 12, 20) as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        bits(self.0, 32, 16) as usize
    }

    /// Its position in its run.
    #[inline]
    pub fn ordinal(self) -> u8 {
        bits(self.0, 48, 8) as u8
    }

    /// Whether the body is in a file of its own.
    #[inline]
    pub fn spilled(self) -> bool {
        bits(self.0, 56, 1) == 1
    }
}

/// The first word of a run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prefix {
    pub deadline: u64,
    pub header_len: usize,
}

impl Prefix {
    const NEVER: u64 = (1 << 48) - 1;

    #[inline]
    pub fn pack(self) -> u64 {
        self.deadline.min(Self::NEVER) << 16 | self.header_len as u64
    }

    #[inline]
    pub fn unpack(word: u64) -> Self {
        let deadline = if word >> 16 == Self::NEVER { u64::MAX } else { word >> 16 };
        Self { deadline, header_len: bits(word, 0, 16) as usize }
    }
}

/// What a stretch of memory is being used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    /// Free, and without memory behind it.
    Vacant,
    /// Free, and ready.
    Spare,
    /// One seat is working on it, to make it segment `number` or to give its memory back.
    Taken {
        seat: u16,
        number: u64,
    },
    Live {
        number: u64,
    },
}

impl Use {
    pub fn pack(self) -> u64 {
        match self {
            Self::Vacant => 0,
            Self::Spare => 1,
            Self::Taken { seat, number } => number << 16 | u64::from(seat) << 2 | 2,
            Self::Live { number } => number << 16 | 3,
        }
    }

    /// Whether `word` says that the stretch holds `segment`.
    #[inline]
    pub fn holds(word: u64, segment: Segment) -> bool {
        word >> 16 == segment.number()
    }

    pub fn unpack(word: u64) -> Self {
        match bits(word, 0, 2) {
            0 => Self::Vacant,
            1 => Self::Spare,
            2 => Self::Taken { seat: bits(word, 2, 14) as u16, number: word >> 16 },
            _ => Self::Live { number: word >> 16 },
        }
    }
}
