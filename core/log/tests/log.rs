//! The log, through its public interface.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use tickwire_log::{
    Access, Content, Directory, Error, Log, Reader, Result, Retention, SimulatedDisk, Volume,
};

const NOTES: Content = Content { name: "notebook", tag: *b"NOTE", version: 1 };

fn open(disk: &SimulatedDisk) -> Result<Log> {
    Log::open(Arc::new(disk.clone()), NOTES)
}

fn read_all(volume: &(impl Volume + Clone + 'static)) -> Result<Vec<Vec<u8>>> {
    let (mut reader, mut records) = (Reader::open(Arc::new(volume.clone()), NOTES)?, Vec::new());
    while reader.advance()? {
        records.push(reader.record().to_vec());
    }
    Ok(records)
}

/// Three records in each of `segments` segments, all synced.
fn filled(segments: u8) -> (SimulatedDisk, Log) {
    let disk = SimulatedDisk::default();
    let mut log = open(&disk).unwrap();
    for number in 0..segments * 3 {
        log.roll_at(3 * 18).unwrap();
        log.append(&[number; 10]).unwrap();
    }
    log.sync().unwrap();
    (disk, log)
}

fn segments(disk: &SimulatedDisk) -> Vec<String> {
    disk.list().unwrap().into_iter().filter(|name| name.ends_with(".log")).collect()
}

#[test]
fn power_cuts_leave_all_that_was_synced_and_a_prefix_of_the_rest() {
    let mut torn = 0;
    for seed in 0..500 {
        let (mut random, mut disk) = (fastrand::Rng::with_seed(seed), SimulatedDisk::default());
        let mut written = Vec::new();
        for _ in 0..4 {
            let mut synced = written.len();
            disk.cut_power_after(random.u64(..80));
            let mut work = || -> Result<()> {
                let mut writers = [open(&disk)?, open(&disk)?];
                loop {
                    let log = &mut writers[random.usize(..2)];
                    log.roll_at(600)?;
                    written.push(vec![random.u8(..); random.usize(..200)]);
                    log.append(written.last().unwrap())?;
                    if random.u8(..4) == 0 {
                        log.sync()?;
                        synced = written.len();
                    }
                }
            };
            assert!(work().unwrap_err().to_string().contains("power"));
            disk = disk.after_power_cut(random.u64(..));
            open(&disk).unwrap();
            let found = read_all(&disk).unwrap();
            assert!(found.len() >= synced && written.starts_with(&found), "seed {seed}");
            torn += usize::from(found.len() + 1 < written.len());
            written = found;
        }
    }
    assert!(torn > 100, "only {torn} cuts dropped anything");
}

#[test]
fn any_changed_or_missing_byte_is_reported() {
    let (intact, _) = filled(3);
    for name in segments(&intact) {
        for offset in 0..intact.open(&name, Access::Read).unwrap().size().unwrap() {
            let (disk, _) = filled(3);
            let (file, mut byte) = (disk.open(&name, Access::Write).unwrap(), [0]);
            file.read(offset, &mut byte).unwrap();
            file.write(offset, &[byte[0] ^ 0x10]).unwrap();
            assert!(matches!(read_all(&disk), Err(Error::Damaged { .. } | Error::Newer { .. })));
            file.truncate(offset).unwrap();
            assert!(matches!(read_all(&disk), Err(Error::Damaged { .. })), "{name} {offset}");
        }
    }
}

#[test]
fn a_missing_segment_is_reported() {
    for lost in [1, 2] {
        let (disk, _) = filled(3);
        disk.remove(&segments(&disk)[lost]).unwrap();
        assert!(read_all(&disk).unwrap_err().to_string().contains("missing"));
        assert_eq!(open(&disk).is_err(), lost == 2);
    }
}

#[test]
fn newer_and_foreign_logs_are_refused() {
    let disk = SimulatedDisk::default();
    Log::open(Arc::new(disk.clone()), Content { version: 2, ..NOTES }).unwrap();
    assert!(open(&disk).unwrap_err().to_string().contains("format 2, which is newer than the 1"));
    let other = Log::open(Arc::new(disk.clone()), Content { tag: *b"ELSE", ..NOTES });
    assert!(matches!(other, Err(Error::Missing { .. })));
    disk.open(&segments(&disk)[0], Access::Write).unwrap().write(8, &[7]).unwrap();
    assert!(matches!(read_all(&disk), Err(Error::Newer { found: 7, .. })));
}

#[test]
fn a_full_disk_refuses_a_record_and_takes_a_smaller_one() {
    let (disk, mut log) = filled(1);
    disk.set_capacity(200);
    assert_eq!(log.append(&[9; 500]).unwrap_err().io_kind(), Some(ErrorKind::StorageFull));
    log.append(b"small").and_then(|_| log.sync()).unwrap();
    assert_eq!(read_all(&disk.after_power_cut(0)).unwrap()[2..], [&[2; 10][..], b"small"]);
}

#[test]
fn one_flush_serves_all_who_had_appended() {
    let disk = SimulatedDisk::default();
    let mut writers = [(); 5].map(|()| open(&disk).unwrap());
    writers.iter_mut().for_each(|log| _ = log.append(b"mine").unwrap());
    let before = disk.syncs();
    writers.iter_mut().for_each(|log| log.sync().unwrap());
    assert_eq!(disk.syncs() - before, 1);
    assert_eq!(read_all(&disk.after_power_cut(1)).unwrap().len(), 5);
}

#[test]
fn retention_removes_the_oldest_segments_and_tells_a_reader_that_it_overtakes() {
    let (disk, mut log) = filled(5);
    let mut reader = Reader::open(Arc::new(disk.clone()), NOTES).unwrap();
    log.retain(Retention { size: Some(400), age: Some(Duration::from_secs(3600)) }).unwrap();
    assert_eq!(read_all(&disk).unwrap()[0], [6; 10]);
    (0..3).for_each(|_| assert!(reader.advance().unwrap()));
    assert!(matches!(reader.advance(), Err(Error::Overtaken(_))));
    log.retain(Retention { size: None, age: Some(Duration::ZERO) }).unwrap();
    assert_eq!(read_all(&disk).unwrap()[0], [12; 10]);
}

#[test]
fn a_seek_looks_at_few_segments() {
    let (disk, _) = filled(64);
    let (mut reader, mut looks) = (Reader::open(Arc::new(disk), NOTES).unwrap(), 0);
    let is_early = |reader: &Reader| {
        looks += 1;
        Ok(reader.record()[0] <= 100)
    };
    reader.seek_segment(is_early).unwrap();
    assert!(reader.advance().unwrap());
    assert_eq!((reader.record()[0], looks), (99, 6));
}

#[test]
fn a_seek_is_not_stopped_by_damage_that_lies_behind_its_goal() {
    for offset in [0, 75] {
        let (disk, _) = filled(4);
        let mut names = segments(&disk);
        names.sort();
        disk.open(&names[2], Access::Write).unwrap().write(offset, b"?").unwrap();
        let mut reader = Reader::open(Arc::new(disk), NOTES).unwrap();
        reader.seek_segment(|_| Ok(false)).unwrap();
        (0..6).for_each(|_| assert!(reader.advance().unwrap()));
        assert!(matches!(reader.advance(), Err(Error::Damaged { .. })));
    }
}

#[test]
fn threads_share_a_real_directory() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = &Directory(scratch.path().join("a/b"));
    std::thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                let mut log = Log::open(Arc::new(directory.clone()), NOTES).unwrap();
                for number in 0..30 {
                    log.roll_at(200).and_then(|()| log.append(&[writer, number])).unwrap();
                    log.sync().unwrap();
                }
            });
        }
    });
    let mut records = read_all(directory).unwrap();
    records.sort_by_key(|record| record[0]);
    assert!(records.into_iter().eq((0..4).flat_map(|w| (0..30).map(move |n| vec![w, n]))));
}
