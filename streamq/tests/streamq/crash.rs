//! Real processes, stopped and killed. Each is this test program, sent into [`victim`] by a
//! variable of its environment.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tickwire_log::Directory;

use super::*;

const ROLE: &str = "TICKWIRE_TEST_VICTIM";

struct Victim(Child);

impl Victim {
    /// Returns once it has opened its queues, with what it said then.
    fn start(manager: &Scratch, role: &str, number: u64) -> (Self, String) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "crash::a_thousand_kills_lose_and_tear_nothing", "--nocapture"]);
        command.env(ROLE, format!("{role} {number} {}", manager.directory().display()));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let said = lines.find_map(|line| Some(line.split_once("ready:")?.1.to_owned()));
        (Self(child), said.expect("the victim failed"))
    }

    /// Returns once all of its threads have stopped.
    fn stop(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(&self.0)), WaitOptions::UNTRACED).unwrap();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let status = self.0.wait().unwrap();
        assert!(status.code().is_none() || std::thread::panicking(), "the victim failed by itself");
    }
}

/// A body that shows its number, and any tear.
fn body(number: u64) -> Vec<u8> {
    let words = if number.is_multiple_of(997) { 5000 } else { 1 + number as usize % 40 };
    number.to_le_bytes().repeat(words)
}

fn number(bytes: &[u8]) -> u64 {
    let number = u64::from_le_bytes(*bytes.first_chunk().unwrap());
    assert!(bytes == body(number), "message {number} is torn");
    number
}

fn put_for_ever(session: &mut Session, source: Queue, first: u64, mut acknowledged: File) {
    let (mut random, mut next) = (fastrand::Rng::with_seed(first), first);
    loop {
        let numbers = next..next + random.u64(1..6);
        let mut unit = session.begin();
        let bodies = Vec::from_iter(numbers.clone().map(body));
        let put = bodies
            .chunks(3)
            .try_for_each(|part| unit.put_batch(source, &correlated(next % 4), part));
        if put.inspect_err(|refusal| assert_eq!(refusal.code(), 2053)).is_ok() && random.u8(..8) > 0
        {
            unit.commit().unwrap();
            acknowledged
                .write_all(&Vec::from_iter(numbers.clone().flat_map(u64::to_le_bytes)))
                .unwrap();
        }
        next = numbers.end;
    }
}

fn move_for_ever(session: &mut Session, source: Queue, seed: u64) {
    let (mut random, done) = (fastrand::Rng::with_seed(seed), session.open("DONE").unwrap());
    loop {
        let by_id = Select::CorrelationId(random.u8(..4).to_string().parse().unwrap());
        let select = if random.u8(..4) == 0 { by_id } else { Select::Any };
        let (mut unit, mut bodies) = (session.begin(), Vec::new());
        let wait = Duration::from_millis(1);
        unit.get_batch(source, select, random.usize(1..12), wait, |got| {
            bodies.push(got.body().to_vec())
        })
        .unwrap();
        unit.put_batch(done, &Descriptor::default(), &bodies).unwrap();
        if random.u8(..8) > 0 {
            unit.commit().unwrap();
        }
    }
}

fn victim(order: &str) {
    let [role, number, directory] = Vec::from_iter(order.splitn(3, ' '))[..] else {
        panic!("{order}")
    };
    // It must not outlive a test that was itself killed.
    std::thread::spawn(|| std::process::exit(std::io::stdin().read(&mut [0]).map_or(1, |_| 1)));
    // Small segments, so that kills strike compactions too.
    let journal = Arc::new(Directory(Path::new(directory).join("journal")));
    let manager = QueueManager::open_with_journal(directory, journal, 4096).unwrap();
    let number = number.parse::<u64>().unwrap();
    let mut session = manager.session().unwrap();
    let source = session.open("A").unwrap();
    if role == "hold" {
        let temporary = session.temporary_queue().unwrap();
        let name = session.name(temporary).unwrap().to_owned();
        let mut unit = session.begin();
        unit.get(source, NOW).unwrap().unwrap();
        unit.put(source, b"uncommitted").unwrap();
        println!("ready:{name}");
        loop {
            std::thread::park();
        }
    }
    let acknowledged =
        File::options().append(true).create(true).open(format!("{directory}/acknowledged"));
    println!("ready:");
    match role {
        "put" => put_for_ever(&mut session, source, number << 32, acknowledged.unwrap()),
        _ => move_for_ever(&mut session, source, number),
    }
}

/// The depth of B keeps it all within a small `/dev/shm`, however long a victim runs.
const STREAMING: &str = "ALTER QL(SYSTEM.DEFAULT.LOCAL.QUEUE) MAXDEPTH(99999)
    DEF QL(B) MAXDEPTH(15000); DEF QL(DONE); DEF QL(BAD); DEF QL(A) STREAMQ(B) STRMQOS(MUSTDUP) BOTHRESH(3) BOQNAME(BAD)";

/// Empties a queue, and checks that nothing is there twice.
fn drain(manager: &Scratch, queue: &str) -> BTreeSet<u64> {
    let ((mut session, opened), mut numbers) = (manager.open(queue), BTreeSet::new());
    let mut unit = session.begin();
    let add =
        |got: tickwire_streamq::MessageRef| assert!(numbers.insert(number(got.body())), "a repeat");
    unit.get_batch(opened, Select::Any, usize::MAX, NOW, add).unwrap();
    unit.commit().unwrap();
    assert_eq!(manager.depths([queue]), [0], "{queue}");
    numbers
}

/// Checks what the victims left, and returns how many messages they were told had been put.
fn audit(manager: &Scratch) -> usize {
    // In this order, since a get from A may still move a message to BAD.
    let queues = ["A", "DONE", "BAD", "B"];
    let depths = manager.depths(queues);
    let [waiting, done, bad, copies] = queues.map(|queue| drain(manager, queue));
    let mut originals = Vec::from_iter(waiting.into_iter().chain(done).chain(bad));
    originals.sort_unstable();
    assert!(
        originals.iter().eq(&copies),
        "{} originals and {} copies",
        originals.len(),
        copies.len()
    );
    assert_eq!([depths[..3].iter().sum(), depths[3]], [copies.len() as u64; 2], "a depth is wrong");
    let path = manager.directory().join("acknowledged");
    let log = fs::read(&path).unwrap();
    fs::remove_file(path).unwrap();
    let acknowledged =
        HashSet::<_>::from_iter(log.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
    assert!(
        acknowledged.iter().all(|number| copies.contains(number)),
        "an acknowledged put is lost"
    );
    acknowledged.len()
}

/// Keeps about three victims running, and starts the next within `pause` microseconds.
fn kill_four(manager: &Scratch, started: &mut usize, random: &mut fastrand::Rng, pause: u64) {
    let mut victims = Vec::new();
    for _ in 0..4 {
        *started += 1;
        victims.push(Victim::start(manager, ["put", "move"][*started % 2], *started as u64).0);
        std::thread::sleep(Duration::from_micros(random.u64(..pause)));
        if victims.len() > 2 {
            victims.swap_remove(random.usize(..victims.len()));
        }
    }
}

#[test]
fn five_hundred_kills_and_the_loss_of_shared_memory_lose_nothing_persistent() {
    let mut manager = Scratch::new(&format!(
        "{STREAMING}; ALTER QL(A) DEFPSIST(YES); ALTER QL(DONE) DEFPSIST(YES)"
    ));
    let (mut started, mut acknowledged, mut random) = (0, 0, fastrand::Rng::with_seed(500));
    let contents = |manager: &Scratch| {
        let numbers = |queue| manager.messages(queue).into_iter().map(|it| number(&it.body));
        ["A", "B", "DONE", "BAD"].map(|queue| BTreeSet::from_iter(numbers(queue)))
    };
    while started < 500 {
        kill_four(&manager, &mut started, &mut random, 5000);
        // Every other time, a rescuer first settles the victims' units, as the journal must too.
        let rescued = (started % 8 == 0).then(|| contents(&manager));
        manager.reboot();
        assert!(rescued.is_none_or(|rescued| rescued == contents(&manager)), "the journal differs");
        acknowledged += audit(&manager);
    }
    assert!(acknowledged > 100, "only {acknowledged} messages were put");
}

#[test]
fn a_thousand_kills_lose_and_tear_nothing() {
    if let Ok(order) = std::env::var(ROLE) {
        victim(&order);
    }
    let (manager, mut random) = (Scratch::new(STREAMING), fastrand::Rng::with_seed(1000));
    let (mut started, mut acknowledged) = (0, 0);
    while started < 1000 {
        kill_four(&manager, &mut started, &mut random, 1000);
        acknowledged += audit(&manager);
    }
    assert!(acknowledged > 10_000, "only {acknowledged} messages were put");
    let left = fs::read_dir(manager.shared_memory())
        .unwrap()
        .flat_map(|entry| fs::read_dir(entry.unwrap().path()));
    let spilled = left.flatten().filter(|file| file.as_ref().unwrap().path().extension().is_some());
    assert_eq!(spilled.count(), 0, "the files of large messages pile up");
}

#[test]
fn stopped_processes_hold_nobody_up_and_are_never_taken_for_dead() {
    let (manager, mut random) = (Scratch::new(STREAMING), fastrand::Rng::with_seed(7));
    let victims =
        [("put", 1), ("move", 2)].map(|(role, number)| Victim::start(&manager, role, number).0);
    let (mut session, a) = manager.open("A");
    let done = session.open("DONE").unwrap();
    for round in 0..40 {
        victims.iter().for_each(|victim| victim.signal(Signal::CONT));
        std::thread::sleep(Duration::from_micros(random.u64(..1000)));
        victims.iter().for_each(Victim::stop);
        manager.run(&format!("ALTER QL(B) MAXDEPTH({})", 15_050 + 50 * round));
        let id = session.put_with(a, &correlated("mine"), &body(round)).unwrap();
        let mut unit = session.begin();
        let got = unit.get_selected(a, Select::MessageId(id), NOW).unwrap().unwrap();
        unit.put(done, &got.body).and_then(|_| unit.commit()).unwrap();
    }
    drop(victims);
    audit(&manager);
}

#[test]
fn what_a_killed_process_held_comes_back_and_its_temporary_queue_goes() {
    let manager = Scratch::new("DEF QL(BAD); DEF QL(A) BOTHRESH(3) BOQNAME(BAD)");
    let (mut session, a) = manager.open("A");
    session.put(a, b"job").unwrap();
    let (victim, temporary) = Victim::start(&manager, "hold", 0);
    victim.stop();
    assert_eq!((manager.depths(["A", &temporary]), session.take(a, NOW).unwrap()), ([2, 0], None));

    drop(victim);
    // This session was open before the kill, so the get itself has to notice.
    let back = session.begin().get(a, PATIENCE).unwrap().unwrap();
    assert_eq!((back.descriptor.backout_count, text(back)), (1, "job".into()));
    assert_eq!(manager.depth(&temporary).unwrap_err().code(), 2085);

    drop(Victim::start(&manager, "hold", 0));
    assert_eq!(manager.depths(["A", "BAD"]), [0, 1]);
}
