use loom::thread;

use crate::pipe::pipe;

/// Sends records of these lengths through a 64-byte pipe, and then drops the writer.
fn check(lengths: &'static [usize]) {
    crate::check(3, move || {
        let (mut writer, mut reader) = pipe(64);
        thread::spawn(move || {
            for (tag, &len) in (1..).zip(lengths) {
                while !writer.has_room(len) {
                    assert!(!writer.is_abandoned());
                    thread::yield_now();
                }
                writer.claim(tag, len).unwrap().fill(tag);
                writer.commit();
            }
        });
        let mut expected = (1..).zip(lengths);
        while !(reader.is_abandoned() && reader.is_empty()) {
            let Some(record) = reader.peek() else {
                thread::yield_now();
                continue;
            };
            let (tag, &len) = expected.next().unwrap();
            assert_eq!(record, (tag, &vec![tag; len][..]));
            reader.release();
        }
        assert_eq!(expected.next(), None);
    });
}

#[test]
fn records_wrap_through_the_margin() {
    check(&[16, 16, 16, 9]);
}

#[test]
fn the_side_buffer_is_reused_only_after_its_release() {
    check(&[40, 0, 33]);
}
