//! Which messages a journal still holds: those that were put, less those that were removed.

use std::collections::HashMap;
use std::ops::Range;

use tickwire_log::Reader;

use super::item::{Item, queue_number};
use crate::catalog::{Catalog, Object, Space};
use crate::clock;
use crate::error::Result;
use crate::message::Header;

/// Where a run lies in the journal.
#[derive(Debug)]
struct Stored {
    unit: u64,
    queue: u64,
    serials: Range<u64>,
    deadline: u64,
    position: u64,
    bytes: Range<usize>,
}

/// Messages that are still in their queue, in the form that a ring takes.
pub(super) struct Survivors<'a> {
    pub unit: u64,
    pub queue: &'a Object,
    pub deadline: u64,
    pub header: &'a [u8],
    pub bodies: &'a [&'a [u8]],
}

#[derive(Debug, Default)]
struct Findings {
    runs: Vec<Stored>,
    /// The runs that the latest compaction has copied, and the start of its checkpoint.
    copies: (u64, Vec<Stored>),
    removed: HashMap<u64, Vec<Range<u64>>>,
    /// That of the latest checkpoint.
    start: u64,
    next_serial: u64,
}

#[derive(Debug)]
pub(super) struct Survey<'a> {
    reader: Reader,
    findings: Findings,
    queues: HashMap<u64, &'a Object>,
}

impl<'a> Survey<'a> {
    /// Reads the records before `end`. Messages of queues that `catalog` lacks were purged.
    pub fn take(mut reader: Reader, end: u64, catalog: &'a Catalog) -> Result<Self> {
        let mut findings = Findings::default();
        let mut oldest = None;
        while reader.advance()? && reader.position() < end {
            oldest.get_or_insert(reader.segment_start());
            findings.add(reader.position(), reader.record()).ok_or_else(|| reader.nonsense())?;
        }
        if oldest > Some(findings.start) {
            return Err(reader.missing(findings.start).into());
        }
        let numbered = |queue: &'a Object| Some((queue_number(&queue.id)?, queue));
        let queues = HashMap::from_iter(catalog.all(Space::Queue).filter_map(numbered));
        findings.removed.values_mut().for_each(|ranges| ranges.sort_by_key(|range| range.start));
        // The coarse clock lags, and would bring back a message that has just been dropped.
        let now = clock::nanos() / clock::NANOS_PER_MILLI;
        let mut runs = std::mem::take(&mut findings.runs);
        runs.retain(|run| {
            run.deadline > now
                && queues.contains_key(&run.queue)
                && run.serials.clone().any(|serial| findings.holds(run.queue, serial))
        });
        runs.sort_by_key(|run| run.unit);
        Ok(Self { reader, findings: Findings { runs, ..findings }, queues })
    }

    /// Higher than every serial number in the journal.
    pub fn next_serial(&self) -> u64 {
        self.findings.next_serial
    }

    /// Where the records that still matter begin.
    pub fn start(&self) -> u64 {
        self.findings.start
    }

    /// The bytes of the runs that have any survivors.
    pub fn live_bytes(&self) -> u64 {
        self.findings.runs.iter().map(|run| run.bytes.len() as u64).sum()
    }

    /// How many survivors there are.
    pub fn messages(&self) -> u64 {
        let held = |run: &Stored| {
            run.serials.clone().filter(|&serial| self.findings.holds(run.queue, serial)).count()
        };
        self.findings.runs.iter().map(held).sum::<usize>() as u64
    }

    /// Shows the survivors in the order of their commits.
    pub fn visit(&mut self, mut visit: impl FnMut(Survivors) -> Result<()>) -> Result<()> {
        let (mut loaded, mut single) = (None, Vec::new());
        for run in &self.findings.runs {
            if loaded.replace(run.position) != Some(run.position) {
                self.reader.seek(run.position)?;
                self.reader.advance()?;
            }
            let stored = self.reader.record().get(run.bytes.clone()).and_then(decode_run);
            let (header, bodies) = stored.ok_or_else(|| self.reader.nonsense())?;
            let Stored { unit, deadline, .. } = *run;
            let whole = Survivors {
                unit,
                queue: self.queues[&run.queue],
                deadline,
                header,
                bodies: &bodies,
            };
            let is_held = |serial| self.findings.holds(run.queue, serial);
            if run.serials.clone().all(is_held) {
                visit(whole)?;
                continue;
            }
            for (ordinal, _) in
                run.serials.clone().enumerate().filter(|&(_, serial)| is_held(serial))
            {
                Header::decode(header).only(ordinal as u8).encode(&mut single);
                visit(Survivors { header: &single, bodies: &bodies[ordinal..=ordinal], ..whole })?;
            }
        }
        Ok(())
    }
}

fn decode_run(bytes: &[u8]) -> Option<(&[u8], Vec<&[u8]>)> {
    let (Item::Run { header, .. }, mut rest) = postcard::take_from_bytes(bytes).ok()? else {
        return None;
    };
    let mut bodies = Vec::new();
    while let Ok((Item::Body(body), after)) = postcard::take_from_bytes(rest) {
        bodies.push(body);
        rest = after;
    }
    Some((header, bodies))
}

impl Findings {
    /// `None` if the record makes no sense.
    fn add(&mut self, position: u64, record: &[u8]) -> Option<()> {
        let (mut rest, mut unit, mut is_copy) = (record, 0, false);
        while !rest.is_empty() {
            let (item, after) = postcard::take_from_bytes(rest).ok()?;
            let bytes = record.len() - rest.len()..record.len() - after.len();
            rest = after;
            let runs = if is_copy { &mut self.copies.1 } else { &mut self.runs };
            match item {
                Item::Unit(number) => unit = number,
                Item::Run { queue, deadline, header } => {
                    let serial = Header::try_decode(header)?.serial;
                    runs.push(Stored {
                        unit,
                        queue,
                        serials: serial..serial,
                        deadline,
                        position,
                        bytes,
                    });
                }
                Item::Body(_) => {
                    let run = runs.last_mut()?;
                    (run.serials.end, run.bytes.end) = (run.serials.end + 1, bytes.end);
                }
                Item::Removed { queue, first, count } => self.remove(queue, first..first + count),
                Item::Copies { start } => {
                    is_copy = true;
                    self.expect_checkpoint(start);
                }
                Item::Checkpoint { start } => {
                    self.expect_checkpoint(start);
                    self.runs.retain(|run| run.position >= start);
                    self.runs.append(&mut self.copies.1);
                    self.start = start;
                }
            }
            // A unit takes its number after its messages have taken theirs.
            self.next_serial = self.next_serial.max(unit + 1);
        }
        Some(())
    }

    /// Forgets the copies of a compaction that never finished.
    fn expect_checkpoint(&mut self, start: u64) {
        if self.copies.0 != start {
            self.copies = (start, Vec::new());
        }
    }

    fn remove(&mut self, queue: u64, serials: Range<u64>) {
        let ranges = self.removed.entry(queue).or_default();
        match ranges.last_mut() {
            Some(last) if last.end == serials.start => last.end = serials.end,
            _ => ranges.push(serials),
        }
    }

    /// Whether a message that was put has not been removed. The removals must be sorted.
    fn holds(&self, queue: u64, serial: u64) -> bool {
        let ranges = self.removed.get(&queue).map_or(&[][..], Vec::as_slice);
        let after = ranges.partition_point(|range| range.start <= serial);
        ranges[..after].last().is_none_or(|range| range.end <= serial)
    }
}
