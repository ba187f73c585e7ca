//! Messages that outlast shared memory, a power cut and a full disk.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use tickwire_log::{Access, SimulatedDisk, Volume};
use tickwire_streamq::{Property, Reason, Result};

use super::*;

const PAIR: &str = "DEF QL(B); DEF QL(A) DEFPSIST(YES) STREAMQ(B) STRMQOS(MUSTDUP)";
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/qmgr-1");

impl Scratch {
    /// Loses all shared memory.
    pub fn reboot(&mut self) {
        fs::remove_dir_all(self.shared_memory()).unwrap();
        self.manager = QueueManager::open(self.directory()).unwrap();
    }

    /// The same, and goes on with the journal on `disk`, in segments that are soon compacted.
    pub fn reboot_on(&mut self, disk: &SimulatedDisk) {
        fs::remove_dir_all(self.shared_memory()).unwrap();
        let disk = Arc::new(disk.clone());
        self.manager = QueueManager::open_with_journal(self.directory(), disk, 1500).unwrap();
    }
}

fn persistent() -> Descriptor {
    Descriptor { persistent: true, ..Descriptor::default() }
}

fn size(disk: &SimulatedDisk) -> u64 {
    let size = |name: &String| disk.open(name, Access::Read).unwrap().size().unwrap();
    disk.list().unwrap().iter().map(size).sum()
}

#[test]
fn only_persistent_messages_come_back_and_they_are_unchanged() {
    let mut manager = Scratch::new("DEF QL(A); DEF QL(B) DEFPSIST(YES); DEF QA(TO.B) TARGET(B)");
    let (mut session, a) = manager.open("A");
    let to_b = session.open("TO.B").unwrap();
    let properties = [("desk".to_owned(), Property::from("rates"))].into();
    let rich = Descriptor { persistent: true, priority: 3, properties, ..correlated("x") };
    session.put(a, b"fleeting").unwrap();
    session.put_with(a, &rich, &vec![b'x'; 100_000]).unwrap();
    session.put_with(a, &Descriptor { persistent: true, ..expiring(1) }, b"expired").unwrap();
    session.put_batch(to_b, &["0", "1", "2", "3"]).unwrap();
    let mut unit = session.begin();
    let second = Select::MessageId(manager.messages("B")[2].descriptor.message_id.unwrap());
    unit.get_selected(to_b, second, NOW).unwrap().unwrap();
    unit.commit().unwrap();
    eventually(|| manager.depth("A").unwrap() == 2);
    let before = [manager.messages("A").split_off(1), manager.messages("B")];
    let mut open = session.begin();
    open.get(to_b, NOW).unwrap().unwrap();
    open.put(to_b, b"uncommitted").unwrap();

    manager.reboot();
    assert_eq!(open.commit().unwrap_err().reason(), Reason::ConnectionBroken);
    assert!([manager.messages("A"), manager.messages("B")] == before);
    assert_eq!(manager.bodies("B"), ["0", "1", "3"]);
    assert!(before.concat().iter().all(|message| message.descriptor.persistent));
}

#[test]
fn clearing_purging_publishing_and_backing_out_last() {
    let mut manager = Scratch::new(
        "ALTER QL(SYSTEM.DEFAULT.LOCAL.QUEUE) DEFPSIST(YES); DEF QL(CLEARED); DEF QL(PURGED)
         DEF QL(BAD); DEF QL(JOBS) BOTHRESH(1) BOQNAME(BAD); DEF QL(TWICE)
         DEF TOPIC(T) TOPICSTR('t'); DEF QA(TO.T) TARGTYPE(TOPIC) TARGET(T)
         DEF SUB(S1) TOPICSTR('t') DEST(TWICE); DEF SUB(S2) TOPICSTR('t') DEST(TWICE)",
    );
    for name in ["CLEARED", "PURGED", "JOBS", "TO.T"] {
        let (mut session, queue) = manager.open(name);
        session.put(queue, name.as_bytes()).unwrap();
    }
    let (mut session, jobs) = manager.open("JOBS");
    session.begin().get(jobs, NOW).unwrap().unwrap();
    let twice = session.open("TWICE").unwrap();
    session.take(twice, NOW).unwrap().unwrap();
    let temporary = session.temporary_queue().unwrap();
    assert_eq!(session.put_with(temporary, &persistent(), b"").unwrap_err().code(), 2048);
    manager.run("CLEAR QL(CLEARED); DELETE QL(PURGED) PURGE; DEF QL(PURGED)");
    drop(session);
    manager.reboot();
    assert_eq!(manager.depths(["CLEARED", "PURGED", "JOBS", "BAD", "TWICE"]), [0, 0, 0, 1, 1]);
    let directory = manager.directory().to_owned();
    manager.manager.clone().delete().unwrap();
    assert!(!directory.exists());
}

/// What queues A and B hold.
type Model = [VecDeque<String>; 2];

/// One unit of random puts and gets, which `model` follows.
fn random_unit(session: &mut Session, model: &mut Model, random: &mut fastrand::Rng) -> Result<()> {
    let queues = [session.open("A")?, session.open("B")?];
    let mut unit = session.begin();
    for (queue, held) in queues.into_iter().zip(&mut *model) {
        unit.get_batch(queue, Select::Any, random.usize(..6), NOW, |message| {
            assert_eq!(held.pop_front().unwrap().as_bytes(), message.body());
        })?;
    }
    let bodies = Vec::from_iter((0..random.usize(..5)).map(|_| random.u64(..).to_string()));
    unit.put_batch(queues[0], &Descriptor::default(), &bodies)?;
    model.iter_mut().for_each(|held| held.extend(bodies.clone()));
    unit.commit()
}

#[test]
fn power_cuts_keep_every_commit_and_the_last_whole_or_not_at_all() {
    let (mut manager, mut disk) = (Scratch::new(PAIR), SimulatedDisk::default());
    let (mut model, mut random) = (Model::default(), fastrand::Rng::with_seed(1));
    let mut undone = 0;
    manager.reboot_on(&disk);
    for cut in 0..500 {
        let (mut session, mut in_doubt) = (manager.session().unwrap(), model.clone());
        disk.cut_power_after(random.u64(..100));
        while random_unit(&mut session, &mut in_doubt, &mut random).is_ok() {
            model.clone_from(&in_doubt);
        }
        drop(session);
        disk = disk.after_power_cut(cut);
        manager.reboot_on(&disk);
        let found = ["A", "B"].map(|queue| VecDeque::from(manager.bodies(queue)));
        assert!(found == model || found == in_doubt, "cut {cut}: {found:?} is not {model:?}");
        undone += u32::from(found != in_doubt);
        model = found;
    }
    assert!((100..500).contains(&undone), "{undone} cuts undid a commit");
    assert!(size(&disk) < 30_000, "the journal was not compacted: {}", size(&disk));
}

#[test]
fn a_full_disk_refuses_puts_loses_nothing_and_lets_the_queues_drain() {
    let (mut manager, disk) = (Scratch::new(PAIR), SimulatedDisk::default());
    disk.set_capacity(1 << 20);
    manager.reboot_on(&disk);
    for _ in 0..2 {
        let ((mut session, a), mut accepted) = (manager.open("A"), 0);
        let refusal = loop {
            match session.put(a, format!("{accepted:01000}").as_bytes()) {
                Ok(_) => accepted += 1,
                Err(refusal) => break refusal,
            }
        };
        assert_eq!((refusal.code(), manager.depths(["A", "B"])), (2056, [accepted; 2]));
        assert!(accepted > 200, "{accepted}");

        // Somebody else takes the reserve too.
        disk.set_capacity(size(&disk) + 5);
        assert_eq!(session.take(a, NOW).unwrap_err().code(), 2056);
        disk.set_capacity(1 << 20);
        drop(session);
        manager.reboot_on(&disk);
        for name in ["A", "B"] {
            let (mut session, queue) = manager.open(name);
            let taken = std::iter::from_fn(|| session.take(queue, NOW).unwrap());
            assert!(taken.map(text).eq((0..accepted).map(|number| format!("{number:01000}"))));
        }
    }
}

#[test]
fn a_disk_that_is_full_of_small_messages_can_be_drained_one_by_one() {
    let (mut manager, disk) =
        (Scratch::new("DEF QL(A) DEFPSIST(YES) MAXDEPTH(999999)"), SimulatedDisk::default());
    disk.set_capacity(800_000);
    let mut accepted = 0;
    // The second round finds the disk full only if the count of messages is restored.
    for _ in 0..2 {
        manager.reboot_on(&disk);
        let (mut session, a) = manager.open("A");
        while session.put_batch(a, &["x"; 100]).is_ok() {
            accepted += 100;
        }
    }
    assert!((9000..12_000).contains(&accepted), "{accepted}");
    let (mut session, a) = manager.open("A");
    assert_eq!(std::iter::from_fn(|| session.take(a, NOW).unwrap()).count(), accepted);
    session.put_batch(a, &["x"; 5000]).unwrap();
}

#[test]
fn puts_that_are_retried_on_a_full_disk_take_none_of_the_room_for_gets() {
    let (mut manager, disk) = (Scratch::new(PAIR), SimulatedDisk::default());
    disk.set_capacity(1 << 20);
    manager.reboot_on(&disk);
    let (mut session, a) = manager.open("A");
    while session.put(a, &[b'x'; 1000]).is_ok() {}
    for _ in 0..10 {
        session.take(a, NOW).unwrap().unwrap();
        let before = size(&disk);
        assert_eq!(session.put(a, &[b'x'; 1000]).unwrap_err().code(), 2056);
        assert_eq!(size(&disk), before);
    }
}

#[test]
fn units_without_persistent_messages_never_touch_the_disk() {
    let (mut manager, disk) = (Scratch::new("DEF QL(A)"), SimulatedDisk::default());
    manager.reboot_on(&disk);
    let (mut session, a) = manager.open("A");
    session.put(a, b"first").and_then(|_| session.take(a, NOW)).unwrap();
    assert_eq!(disk.list().unwrap(), [""; 0]);
    session.put_with(a, &persistent(), b"kept").and_then(|_| session.take(a, NOW)).unwrap();
    disk.cut_power_after(0);
    session.put(a, b"second").and_then(|_| session.take(a, NOW)).unwrap().unwrap();
}

fn copy_of_sample() -> Scratch {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("journal")).unwrap();
    let journal = Path::new(SAMPLE).join("journal").read_dir().unwrap();
    let names = journal.map(|file| Path::new("journal").join(file.unwrap().file_name()));
    for name in names.chain(["definitions.json".into()]) {
        fs::copy(Path::new(SAMPLE).join(&name), directory.path().join(&name)).unwrap();
    }
    Scratch { manager: QueueManager::open(&directory).unwrap(), _directory: directory }
}

#[test]
fn the_sample_of_format_1_opens() {
    let manager = copy_of_sample();
    assert_eq!(manager.bodies("ORDERS"), ["three", "four"]);
    assert_eq!(manager.bodies("QM2"), ["one", "two", "three", "four"]);
    let Descriptor { correlation_id, properties, priority, reply_to, persistent, .. } =
        manager.messages("ORDERS").remove(1).descriptor;
    assert_eq!(
        (correlation_id, priority, persistent),
        (correlated("sample").correlation_id, 7, true)
    );
    assert_eq!((&properties["desk"], reply_to.as_deref()), (&"rates".into(), Some("FILLS")));
    assert!(manager.say("DISPLAY QMGR").contains("DEADQ(DEAD)"));
}

#[test]
fn a_damaged_or_newer_journal_is_refused_and_left_as_it_is() {
    for (offset, complaint) in [(8, "newer"), (100, "damaged at byte 64")] {
        let manager = copy_of_sample();
        let files = manager.directory().join("journal").read_dir().unwrap();
        let segment = files.map(|file| file.unwrap().path()).min().unwrap();
        let mut bytes = fs::read(&segment).unwrap();
        bytes[offset] ^= 2;
        fs::write(&segment, &bytes).unwrap();
        let refusal = manager.session().unwrap_err();
        assert!(refusal.code() == 2059 && refusal.to_string().contains(complaint), "{refusal}");
        assert_eq!(fs::read(&segment).unwrap(), bytes);
    }
}
