use loom::thread;

use crate::broadcast::reader::{Reader, Sleep, Status};
use crate::broadcast::ring::{RECORDS, Ring, Terms};
use crate::broadcast::writer::{COMMITS_BEFORE_STREAMING, Plan, Writer};
use crate::records::Layout;
use crate::{MappedFile, check};

/// Two records of this length fill the ring.
const HALF: usize = 8;
/// A record of this length goes through the side buffer.
const LARGE: usize = 20;

fn view(file: &MappedFile) -> Ring {
    Ring { file: file.clone(), layout: Layout { start: RECORDS, capacity: 32, margin: 8 } }
}

fn join(file: &MappedFile, id: u64) -> Reader {
    join_on(Terms::LOSSLESS, file, id)
}

fn join_on(terms: Terms, file: &MappedFile, id: u64) -> Reader {
    assert!(view(file).enrol(id, terms));
    Reader::attach(view(file), id).unwrap()
}

/// Sends a record that is filled with its sequence number, and says whether anyone was woken.
fn send(writer: &mut Writer, len: usize) -> bool {
    while !writer.has_room(len) {
        thread::yield_now();
    }
    let sequence = writer.next_sequence();
    writer.claim(0, len).unwrap().unwrap().fill(sequence as u8);
    let mut woke = false;
    writer.commit(|_| woke = true);
    woke
}

/// Checks every record up to the end, which must come after `lengths.len()` of them.
fn read_to_end(mut reader: Reader, lengths: &[usize]) {
    loop {
        match reader.poll(|| ()) {
            Status::Ready => {
                let record = reader.take();
                let expected = vec![record.sequence as u8; lengths[record.sequence as usize]];
                assert_eq!(record.bytes, expected);
            }
            Status::Empty | Status::Overrun => thread::yield_now(),
            Status::Ended => return assert_eq!(reader.next_sequence(), lengths.len() as u64),
        }
    }
}

fn write_to_end(mut writer: Writer, lengths: &[usize]) {
    for &len in lengths {
        send(&mut writer, len);
    }
    writer.end(|_| ());
}

#[test]
fn a_reader_that_joins_at_any_moment_gets_every_later_record() {
    for lengths in [&[HALF, HALF, HALF][..], &[LARGE, LARGE]] {
        check(2, move || {
            let file = MappedFile::new();
            let writer = Writer::new(view(&file), Plan::default());
            thread::spawn(move || read_to_end(join(&file, 1), lengths));
            write_to_end(writer, lengths);
        });
    }
}

#[test]
fn a_reader_that_starts_at_the_oldest_record_or_holds_nobody_sees_nothing_torn() {
    for lengths in [&[HALF, HALF, HALF][..], &[LARGE, LARGE]] {
        for paces in [true, false] {
            check(2, move || {
                let file = MappedFile::new();
                let writer = Writer::new(view(&file), Plan::default());
                let terms = Terms { from_oldest: true, paces };
                thread::spawn(move || read_to_end(join_on(terms, &file, 1), lengths));
                write_to_end(writer, lengths);
            });
        }
    }
}

#[test]
fn joining_is_safe_while_the_writer_streams_without_fences() {
    const LENGTHS: [usize; COMMITS_BEFORE_STREAMING as usize + 2] = [LARGE; _];
    check(2, || {
        let file = MappedFile::new();
        let mut writer = Writer::new(view(&file), Plan::default());
        for &len in &LENGTHS[2..] {
            send(&mut writer, len);
        }
        thread::spawn(move || read_to_end(join(&file, 1), &LENGTHS));
        write_to_end(writer, &LENGTHS[..2]);
    });
}

#[test]
fn the_writer_waits_for_the_slower_of_two_readers() {
    check(2, || {
        let file = MappedFile::new();
        let mut writer = Writer::new(view(&file), Plan::default());
        let readers = [join(&file, 1), join(&file, 2)];
        send(&mut writer, LARGE);
        for mut reader in readers {
            thread::spawn(move || {
                assert_eq!(reader.poll(|| ()), Status::Ready);
                assert_eq!(reader.take().bytes, [0; LARGE]);
                reader.poll(|| ());
            });
        }
        send(&mut writer, LARGE);
    });
}

#[test]
fn a_cursor_passes_safely_to_a_new_reader() {
    check(2, || {
        let file = MappedFile::new();
        let mut writer = Writer::new(view(&file), Plan::default());
        let mut first = join(&file, 1);
        send(&mut writer, LARGE);
        thread::spawn(move || {
            assert_eq!(first.poll(|| ()), Status::Ready);
            assert_eq!(first.take().bytes, [0; LARGE]);
            drop(first);
            read_to_end(join(&file, 2), &[LARGE, LARGE]);
        });
        write_to_end(writer, &[LARGE]);
    });
}

#[test]
fn a_reader_that_sleeps_soundly_is_woken_by_a_commit_and_by_the_end() {
    let commit = |writer: &mut Writer| send(writer, HALF);
    let end = |writer: &mut Writer| {
        let mut woke = false;
        writer.end(|_| woke = true);
        woke
    };
    for act in [commit as fn(&mut Writer) -> bool, end] {
        check(4, move || {
            let file = MappedFile::new();
            let (mut writer, reader) = (Writer::new(view(&file), Plan::default()), join(&file, 1));
            let sleeper = thread::spawn(move || (reader.request_wake(), reader));
            let woke = act(&mut writer);
            assert!(woke || sleeper.join().unwrap().0 == Sleep::No);
        });
    }
}

#[test]
fn a_writer_that_sleeps_is_woken_by_a_release() {
    check(4, || {
        let file = MappedFile::new();
        let (mut writer, mut reader) = (Writer::new(view(&file), Plan::default()), join(&file, 1));
        send(&mut writer, LARGE);
        let waker = thread::spawn(move || {
            let mut woke = false;
            assert_eq!(reader.poll(|| woke = true), Status::Ready);
            (woke, reader)
        });
        writer.request_wake();
        assert!(writer.has_room(LARGE) || waker.join().unwrap().0);
    });
}
