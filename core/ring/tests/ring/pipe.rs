use std::collections::VecDeque;
use std::thread;

use tickwire_ring::{MAX_PIPE_RECORD, pipe};

#[test]
fn a_pipe_behaves_like_a_queue() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut writer, mut reader) = pipe(random.usize(..1000));
        let mut expected = VecDeque::new();
        for _ in 0..2000 {
            if random.bool() {
                let longest = random.choice([20, 300]).unwrap();
                let (tag, mut bytes) = (random.u8(..), vec![0; random.usize(..longest)]);
                random.fill(&mut bytes);
                let has_room = writer.has_room(bytes.len());
                assert!(has_room || !expected.is_empty(), "an empty pipe takes anything");
                let claim = writer.claim(tag, bytes.len()).map(|room| room.copy_from_slice(&bytes));
                assert_eq!(claim.is_some(), has_room);
                if random.u8(..4) > 0 {
                    writer.commit();
                    expected.extend(claim.map(|()| (tag, bytes)));
                }
            } else {
                assert_eq!(reader.is_empty(), expected.is_empty());
                let oldest = reader.peek().map(|(tag, bytes)| (tag, bytes.to_vec()));
                assert_eq!(oldest, expected.pop_front(), "seed {seed}");
                reader.release();
            }
        }
    }
}

#[test]
fn the_longest_record_goes_through_the_smallest_pipe() {
    let (mut writer, mut reader) = pipe(0);
    writer.claim(1, MAX_PIPE_RECORD).unwrap().fill(0xab);
    writer.commit();
    assert!(!writer.has_room(MAX_PIPE_RECORD));
    assert!(reader.peek().unwrap().1 == vec![0xab; MAX_PIPE_RECORD]);
    reader.release();
    assert!(writer.has_room(MAX_PIPE_RECORD));
}

#[test]
fn records_cross_threads_in_order_and_outlive_the_writer() {
    let (mut writer, mut reader) = pipe(1 << 16);
    let record = |index: usize| vec![index as u8; index % 200];
    let writing = thread::spawn(move || {
        for bytes in (0..20_000).map(record) {
            while !writer.has_room(bytes.len()) {
                thread::yield_now();
            }
            writer.claim(0, bytes.len()).unwrap().copy_from_slice(&bytes);
            writer.commit();
        }
    });
    let mut count = 0;
    while !(reader.is_abandoned() && reader.is_empty()) {
        let Some((_, bytes)) = reader.peek() else {
            thread::yield_now();
            continue;
        };
        assert_eq!(bytes, record(count));
        reader.release();
        count += 1;
    }
    writing.join().unwrap();
    assert_eq!(count, 20_000);
}

#[test]
fn the_writer_learns_that_the_reader_is_gone() {
    let (writer, reader) = pipe(64);
    assert!(!writer.is_abandoned());
    drop(reader);
    assert!(writer.is_abandoned());
}
