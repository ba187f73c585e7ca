use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use tickwire_ring::{MappedFile, create_private_dir};

#[test]
fn a_file_has_no_name_until_it_is_prepared() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    let entries = || fs::read_dir(&dir).unwrap().count();
    MappedFile::create(&path, 4096, |_| Err(io::Error::other("given up"))).unwrap_err();
    assert_eq!(entries(), 0);

    let made = MappedFile::create(&path, 4096, |file| {
        assert_eq!(entries(), 0);
        file.write(8, b"eleven byte");
        Ok(())
    })
    .unwrap();
    let mut text = [0; 11];
    MappedFile::open(&path).unwrap().read(8, &mut text);
    assert_eq!(&text, b"eleven byte");

    assert!(!made.is_removed().unwrap());
    fs::remove_file(&path).unwrap();
    assert!(made.is_removed().unwrap());
}

#[test]
fn racing_creators_share_one_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    let open = || MappedFile::open_or_create(&path, 4096, |_| Ok(())).unwrap();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| open().u64(0).fetch_add(1, Relaxed));
        }
    });
    assert_eq!(open().u64(0).load(Relaxed), 8);
}

#[test]
fn what_others_could_open_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let (inner, path) = (dir.path().join("inner"), dir.path().join("inner/file"));
    create_private_dir(&inner).unwrap();
    create_private_dir(&inner).unwrap();
    MappedFile::create(&path, 4096, |_| Ok(())).unwrap();

    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    fs::set_permissions(&inner, Permissions::from_mode(0o755)).unwrap();
    assert_eq!(MappedFile::open(&path).unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!(create_private_dir(&inner).unwrap_err().kind(), ErrorKind::PermissionDenied);
}

#[test]
fn a_lock_shows_to_other_holders_until_it_is_released() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    let first = MappedFile::create(&path, 4096, |_| Ok(())).unwrap();
    let second = MappedFile::open(&path).unwrap();

    let guard = first.lock(7).unwrap();
    assert!(second.is_locked_elsewhere(7).unwrap());
    assert!(!first.is_locked_elsewhere(7).unwrap());
    assert!(!second.try_lock(7).unwrap());
    assert!(second.try_lock(8).unwrap());
    drop(guard);
    assert!(second.try_lock(7).unwrap());

    first.lock_shared(9).unwrap();
    second.lock_shared(9).unwrap();
    assert!(!first.try_lock(9).unwrap());
    drop(second);
    assert!(first.try_lock(9).unwrap());
}
