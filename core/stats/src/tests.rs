use crate::board::{Board, MAX_ROWS_PER_SHEET, Sheet};
use crate::reader::read_in;
use crate::row::{Kind, MAX_VALUES, Row};
use crate::{Endpoint, PERIOD, Process, Reporter, TurnMeter};
use std::cell::Cell;
use std::fs;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tempfile::TempDir;
use tickwire_protocol::{Counters, Reading, Survey, Time};

struct Place {
    board: Arc<Board>,
    root: TempDir,
}

impl Place {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { board: Board::create(root.path()).unwrap(), root }
    }

    fn sheet(&self) -> Sheet {
        Sheet::new(self.board.clone())
    }

    fn spinner(&self) -> Reporter {
        Reporter::on(Some(self.sheet()), "rum://h:1", "sockets", "[fd00::2]:7".parse().ok(), true)
    }

    fn process(&self) -> Process {
        read_in(self.root.path(), |_, _, _| Ok(())).unwrap().remove(0).unwrap()
    }

    fn endpoint(&self) -> Endpoint {
        self.process().endpoints.remove(0)
    }
}

/// So many topics, and a count of the parts that were asked for.
struct Topics(usize, Cell<usize>);

fn topic(number: usize) -> Reading {
    let (stream, address) = (number as u32, "10.0.0.1:5000".parse().ok());
    Reading { stream, address, messages: 2, lag: 3, nacks: 4, repairs: 5, ..Reading::default() }
}

impl Survey for Topics {
    fn role(&self) -> &'static str {
        "publisher"
    }

    fn parts(&self) -> usize {
        self.0
    }

    fn survey(&self, part: usize, visit: &mut dyn FnMut(&str, Reading)) {
        self.1.set(self.1.get() + 1);
        visit(&format!("pr\u{ee}x/{part}"), topic(part));
    }
}

/// Makes one whole pass, and returns the most parts that a turn asked for.
fn report_all(reporter: &mut Reporter, topics: usize) -> usize {
    let (engine, now, mut most) = (Topics(topics, Cell::new(0)), reporter.due(), 0);
    while reporter.due() <= now {
        reporter.report(now, &engine, &Counters::default());
        most = most.max(engine.1.take());
    }
    most
}

fn counter(endpoint: &Endpoint, name: &str) -> u64 {
    endpoint.counters.iter().find(|counter| counter.0 == name).unwrap().2
}

#[test]
fn what_is_reported_is_read_and_no_turn_reports_much() {
    let place = Place::new();
    let mut reporter = place.spinner();
    assert_eq!(place.endpoint().role, "unpolled");
    assert_eq!(report_all(&mut reporter, 100), 8);
    let endpoint = place.endpoint();
    assert_eq!([&endpoint.role, &endpoint.backend], ["publisher", "sockets"]);
    assert_eq!(endpoint.address, "[fd00::2]:7".parse().ok());
    assert_eq!(endpoint.counters.len(), Counters::default().iter().count());
    assert_eq!(counter(&endpoint, "messages_sent"), 200);
    let streams = Vec::from_iter(endpoint.streams.into_iter().map(|it| (it.name, it.reading)));
    assert_eq!(streams, Vec::from_iter((0..100).map(|n| (format!("pr\u{ee}x/{n}"), topic(n)))));

    report_all(&mut reporter, 3);
    assert_eq!(place.endpoint().streams.len(), 3);
    assert_eq!(counter(&place.endpoint(), "messages_sent"), 200);
    drop(reporter);
    assert!(place.process().endpoints.is_empty());
}

#[test]
fn rows_past_the_limit_are_counted_and_leave_room_for_other_endpoints() {
    let place = Place::new();
    let mut large = place.spinner();
    report_all(&mut large, 5000);
    let mut small = place.spinner();
    report_all(&mut small, 1);
    let [large, small] = &place.process().endpoints[..] else { panic!("two endpoints") };
    assert_eq!(large.streams.len(), MAX_ROWS_PER_SHEET - 1);
    assert_eq!(large.streams.len() as u64 + large.omitted, 5000);
    assert_eq!((counter(large, "messages_sent"), small.streams.len()), (10_000, 1));
}

#[test]
fn the_kernel_is_asked_for_drops_only_after_a_reader_has_looked() {
    let place = Place::new();
    let mut reporter = place.spinner();
    assert_eq!(reporter.socket_drops(|| panic!("nobody has looked")), 0);
    place.process();
    let mut counters = Counters::default();
    counters.socket_drops = reporter.socket_drops(|| 7);
    reporter.report(Time::ZERO, &Topics(0, Cell::new(0)), &counters);
    assert_eq!(reporter.socket_drops(|| panic!("nobody has looked again")), 7);
    assert_eq!(counter(&place.endpoint(), "socket_drops"), 7);
}

#[test]
fn a_turn_leaves_out_sleep_and_is_recent_only_for_a_while() {
    let place = Place::new();
    let mut meter = TurnMeter::on(Some(place.sheet()), "block");
    let (at, long) = (|millis| Time::ZERO + Duration::from_millis(millis), PERIOD * 2);
    meter.begin(at(0));
    meter.end(at(1));
    meter.begin(at(2000));
    meter.begin(at(2000) + long);
    let turns = || place.process().loops.remove(0);
    assert_eq!((turns().turns, turns().longest_recent_turn), (3, long));
    meter.end(at(2001) + long);
    for second in 3..12 {
        meter.begin(at(second * 1000));
        meter.end(at(second * 1000 + 2));
    }
    let short = Duration::from_millis(2);
    assert_eq!((turns().longest_recent_turn, turns().longest_turn), (short, long));
}

#[test]
fn a_reader_never_sees_half_a_row() {
    let (place, is_done) = (Place::new(), AtomicBool::new(false));
    let mut sheet = place.sheet();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for turn in (0..).take_while(|_| !is_done.load(Relaxed)) {
                sheet.put(0, &Row::new(Kind::Loop, &turn.to_string(), "", &[turn; MAX_VALUES]));
            }
        });
        let mut seen = std::iter::repeat_with(|| place.process().loops).flatten().take(300);
        let torn = seen.find(|it| {
            it.thread != it.turns.to_string() || it.longest_turn.as_nanos() != it.turns.into()
        });
        is_done.store(true, Relaxed);
        assert!(torn.is_none(), "{torn:?}");
    });
}

#[test]
fn the_file_is_private_and_small_and_goes_with_its_process() {
    let Place { board, root } = Place::new();
    let files = || Vec::from_iter(fs::read_dir(&root).unwrap().map(|it| it.unwrap().path()));
    let own = files().remove(0);
    let metadata = own.metadata().unwrap();
    assert!(metadata.mode() & 0o777 == 0o600 && metadata.blocks() * 512 <= 64 << 10);

    // What a killed process leaves is such a file, with nobody holding its lock.
    let mut left = fs::OpenOptions::new();
    left.write(true)
        .create(true)
        .mode(0o600)
        .open(own.with_extension("dead"))
        .unwrap()
        .set_len(64)
        .unwrap();
    drop(Board::create(root.path()).unwrap());
    assert_eq!(files(), [own]);
    drop(board);
    assert!(files().is_empty());
}
