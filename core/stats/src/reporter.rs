//! Copying an endpoint's figures into the file.

use crate::board::{Board, Sheet};
use crate::row::{Kind, MAX_VALUES, Row, stamp, values_of};
use std::fmt::Display;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;
use tickwire_protocol::{Counters, Reading, Subject, Survey, Time};

/// How often an endpoint's figures are renewed, unless it has thousands of streams.
pub const PERIOD: Duration = Duration::from_millis(250);
/// An endpoint with many streams renews them less often, which bounds its share of a core.
const TIME_PER_PART: Duration = Duration::from_micros(100);
/// Rows in one turn of a loop that spins, and of one that sleeps and so pays more for each turn.
const ROWS_PER_SPIN: usize = 8;
const ROWS_PER_WAKE: usize = 256;

/// Keeps the rows of one endpoint: its own first, then those of its streams.
#[derive(Debug)]
pub struct Reporter {
    due: Time,
    sheet: Option<Sheet>,
    channel: String,
    backend: String,
    address: Option<SocketAddr>,
    is_spinning: bool,
    pass: Pass,
    messages_sent: u64,
    looks: u64,
    socket_drops: u64,
}

/// One walk over all of an engine's parts, which may take many turns.
#[derive(Debug, Default)]
struct Pass {
    next_part: usize,
    rows: usize,
    omitted: u64,
    messages_sent: u64,
}

impl Reporter {
    /// For an endpoint that has just opened. `address` is that of its own port.
    pub fn new(
        channel: impl Display,
        backend: impl Display,
        address: Option<SocketAddr>,
        is_spinning: bool,
    ) -> Self {
        Self::on(Board::shared().map(Sheet::new), channel, backend, address, is_spinning)
    }

    pub(crate) fn on(
        sheet: Option<Sheet>,
        channel: impl Display,
        backend: impl Display,
        address: Option<SocketAddr>,
        is_spinning: bool,
    ) -> Self {
        let mut reporter = Self {
            due: if sheet.is_some() { Time::ZERO } else { Time::NEVER },
            sheet,
            channel: channel.to_string(),
            backend: backend.to_string(),
            address,
            is_spinning,
            pass: Pass::default(),
            messages_sent: 0,
            looks: 0,
            socket_drops: 0,
        };
        reporter.write_endpoint("unpolled", 0, PERIOD, &Counters::default());
        reporter
    }

    /// When to call [`report`](Self::report) next.
    #[inline]
    pub fn due(&self) -> Time {
        self.due
    }

    /// The kernel's count of drops. Fetching it is a system call, so `fetch` is called only if a
    /// reader has looked since the last time.
    pub fn socket_drops(&self, fetch: impl FnOnce() -> u64) -> u64 {
        let has_been_read = self.sheet.as_ref().is_some_and(|sheet| sheet.looks() != self.looks);
        if has_been_read && self.pass.next_part == 0 { fetch() } else { self.socket_drops }
    }

    /// Writes the next few rows. Messages sent are counted from the engine's streams.
    #[cold]
    pub fn report(&mut self, now: Time, engine: &dyn Survey, counters: &Counters) {
        let Some(sheet) = &mut self.sheet else { return };
        if self.pass.next_part == 0 {
            self.pass.messages_sent = engine.messages_retired();
            (self.looks, self.socket_drops) = (sheet.looks(), counters.socket_drops);
        }
        self.pass.advance(
            sheet,
            engine,
            if self.is_spinning { ROWS_PER_SPIN } else { ROWS_PER_WAKE },
        );
        if self.pass.next_part < engine.parts() {
            return;
        }
        sheet.truncate(1 + self.pass.rows);
        let period = PERIOD.max(TIME_PER_PART * engine.parts() as u32);
        // Sleepers share a wake-up. Spinners are spread out, so that no turn serves them all.
        let phase = if self.is_spinning { sheet.number * 1_000_003 } else { 0 };
        let period_nanos = period.as_nanos() as u64;
        let gone = (now.as_nanos() + phase) % period_nanos;
        self.due = now + Duration::from_nanos(period_nanos - gone);

        // A connection that closes during a pass is missed once, and a total must never fall.
        self.messages_sent = self.messages_sent.max(self.pass.messages_sent);
        let mut counters = *counters;
        counters.messages_sent = self.messages_sent;
        self.write_endpoint(engine.role(), engine.subscriber_id(), period, &counters);
        self.pass = Pass::default();
    }

    fn write_endpoint(&mut self, role: &str, id: u64, period: Duration, counters: &Counters) {
        let Some(sheet) = &mut self.sheet else { return };
        let mut backend = [0; 8];
        backend.iter_mut().zip(self.backend.bytes()).for_each(|(place, byte)| *place = byte);
        let own = [u64::from_ne_bytes(backend), period.as_nanos() as u64, self.pass.omitted];
        let all = own.into_iter().chain(counters.iter().map(|(.., value)| value));
        let mut values = [0; MAX_VALUES];
        values.iter_mut().zip(all).for_each(|(place, value)| *place = value);
        let row = Row::new(Kind::Endpoint, &self.channel, role, &values);
        if !sheet.put(0, &Row { id, address: self.address, ..row }) {
            (self.sheet, self.due) = (None, Time::NEVER);
        }
    }
}

impl Pass {
    /// Takes whole parts until about `budget` rows are written. An empty part counts as one.
    fn advance(&mut self, sheet: &mut Sheet, engine: &dyn Survey, budget: usize) {
        let (stamp, mut spent) = (stamp(), 0);
        while spent < budget && self.next_part < engine.parts() {
            let before = spent;
            engine.survey(self.next_part, &mut |name, reading| {
                self.add(sheet, stamp, name, &reading);
                spent += 1;
            });
            spent = spent.max(before + 1);
            self.next_part += 1;
        }
    }

    fn add(&mut self, sheet: &mut Sheet, stamp: u64, name: &str, reading: &Reading) {
        if matches!(reading.subject, Subject::Topic | Subject::Queue) {
            self.messages_sent += reading.messages;
        }
        let (kind, values) = (Kind::Stream(reading.subject), &values_of(reading));
        let Reading { id, address, .. } = *reading;
        let row = Row { kind, id, stamp, address, name, detail: "", values };
        if self.omitted == 0 && sheet.put(1 + self.rows, &row) {
            self.rows += 1;
        } else {
            self.omitted += 1;
        }
    }
}

/// Tells readers of a publisher in shared memory. Its ring has its figures, so it copies none.
#[derive(Debug)]
pub struct RingNotice(Option<Sheet>);

impl RingNotice {
    /// For the publisher that writes the ring at `path`.
    pub fn new(channel: &str, path: &Path) -> Self {
        Self(Board::shared().map(Sheet::new).take_if(|sheet| {
            sheet.put(0, &Row::new(Kind::Endpoint, channel, "publisher", &[0; MAX_VALUES]))
                && sheet.put(1, &Row::new(Kind::Ring, &path.to_string_lossy(), "", &[u64::MAX]))
        }))
    }

    /// The message with this sequence number has found no room.
    #[inline]
    pub fn note_refusal(&self, sequence: u64) {
        if let Some(slot) = self.0.as_ref().and_then(|sheet| sheet.slot(1)) {
            slot.set_value(0, sequence);
        }
    }
}
