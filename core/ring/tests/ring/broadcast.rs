use std::io::ErrorKind;
use std::path::Path;

use tickwire_ring::MappedFile;
use tickwire_ring::broadcast::{MAX_READERS, Plan, Reader, Ring, Sleep, Status, Terms, Writer};

fn join(path: &Path, id: u64) -> Reader {
    let ring = Ring::open(path).unwrap();
    assert!(ring.enrol(id, Terms::LOSSLESS));
    Reader::attach(ring, id).unwrap()
}

#[test]
fn readers_that_come_and_go_get_everything_from_their_enrolment() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("ring");
        let mut writer = Writer::create(&path, Plan::default(), b"").unwrap();
        let mut readers = [1, 2, 3].map(|id| (id, join(&path, id), 0));
        let mut sent = Vec::new();
        for _ in 0..5000 {
            let (id, reader, expected) = &mut readers[random.usize(..3)];
            match random.u16(..1000) {
                0..3 => {
                    *id += 3;
                    (*reader, *expected) = (join(&path, *id), sent.len());
                }
                3..300 => {
                    let bytes = vec![random.u8(..); random.usize(..530)];
                    let is_held = writer.holders(bytes.len()).count() > 0;
                    let room = writer.claim(7, bytes.len()).unwrap();
                    assert_eq!(room.is_none(), is_held, "seed {seed}");
                    if let Some(room) = room {
                        room.copy_from_slice(&bytes);
                        sent.push(bytes);
                    }
                    writer.commit(|_| panic!("nobody sleeps"));
                }
                _ if reader.poll(|| panic!("nobody sleeps")) == Status::Ready => {
                    let record = reader.take();
                    assert_eq!((record.sequence, record.tag), (*expected as u64, 7), "seed {seed}");
                    assert_eq!(record.bytes, sent[*expected], "seed {seed}");
                    *expected += 1;
                }
                _ => assert_eq!(*expected, sent.len(), "seed {seed}"),
            }
        }
        assert!(sent.len() > 500, "seed {seed}");
    }
}

#[test]
fn only_a_stream_makes_a_reader_sleep_lightly_and_one_wake_up_ends_it() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("ring");
    let mut writer = Writer::create(&path, Plan::default(), b"").unwrap();
    let mut reader = join(&path, 9);
    let mut send_and_read = |count, reader: &mut Reader| {
        let mut woken = Vec::new();
        for _ in 0..count {
            writer.claim(0, 0).unwrap().unwrap();
            writer.commit(|id| woken.push(id));
            assert_eq!(reader.poll(|| ()), Status::Ready);
            reader.take();
        }
        woken
    };
    assert_eq!(reader.request_wake(), Sleep::Soundly);
    assert_eq!(send_and_read(100, &mut reader), [9]);
    assert_eq!(reader.request_wake(), Sleep::Briefly);
    assert_eq!(send_and_read(1, &mut reader), [9]);
    assert_eq!(reader.request_wake(), Sleep::Soundly);
}

#[test]
fn a_full_table_takes_a_reader_again_once_one_has_left() {
    let dir = tempfile::tempdir().unwrap();
    let writer = Writer::create(&dir.path().join("ring"), Plan::default(), b"about").unwrap();
    let ring = writer.ring();
    assert_eq!(ring.description(), b"about");
    assert!((1..=MAX_READERS as u64).all(|id| ring.enrol(id, Terms::LOSSLESS)));
    assert!(!ring.enrol(1000, Terms::LOSSLESS));
    ring.remove_reader(17);
    assert!(ring.enrol(1000, Terms::LOSSLESS));
}

#[test]
fn another_kind_of_file_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    for len in [1, 1 << 20] {
        let path = dir.path().join(len.to_string());
        MappedFile::create(&path, len, |_| Ok(())).unwrap();
        assert_eq!(Ring::open(&path).unwrap_err().kind(), ErrorKind::InvalidData);
    }
}
