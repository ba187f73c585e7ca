use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

/// Later versions must go on opening this.
const FORMAT_1: &str = r#"{"format": 1, "id": "ID", "name": "QM1", "user": "mq", "objects": [
  {"kind": "QLOCAL", "name": "A", "id": "00000000000000A1", "attributes": {"STREAMQ": "B"}},
  {"kind": "QLOCAL", "name": "B", "id": "00000000000000B1", "attributes": {"MAXDEPTH": "1"}}]}"#;

fn open_with(definitions: &str) -> tickwire_streamq::Result<Scratch> {
    let directory = tempfile::tempdir().unwrap();
    let definitions = definitions.replace("ID", &format!("{:016X}", fastrand::u64(..)));
    fs::write(directory.path().join("definitions.json"), definitions).unwrap();
    Ok(Scratch { manager: QueueManager::open_or_create(&directory)?, _directory: directory })
}

#[test]
fn format_1_opens() {
    let manager = open_with(FORMAT_1).unwrap();
    let (mut session, a) = manager.open("A");
    session.put_batch(a, &["1", "2"]).unwrap();
    assert_eq!(manager.depths(["A", "B"]), [2, 1]);
}

#[test]
fn newer_or_damaged_definitions_are_refused_and_not_replaced() {
    for (definitions, cause) in [
        (r#"{"format": 2, "anything": []}"#.to_owned(), "newer"),
        (FORMAT_1[..100].to_owned(), "damaged"),
        (FORMAT_1.replace(r#""1""#, r#""one""#), "MAXDEPTH(one)"),
        (FORMAT_1.replace("00000000000000A1", "../../../tmp/abc"), "id"),
    ] {
        let refusal = open_with(&definitions).err().unwrap();
        assert!(refusal.code() == 2059 && refusal.to_string().contains(cause), "{refusal}");
    }
}

#[test]
fn shared_memory_of_another_format_is_refused() {
    let manager = Scratch::new("");
    let control = fs::OpenOptions::new().write(true).open(manager.shared_memory().join("control"));
    std::io::Write::write_all(&mut control.unwrap(), &[99]).unwrap();
    let refusal = QueueManager::open(manager.directory()).unwrap_err();
    assert!(refusal.to_string().contains("has format 99"), "{refusal}");
}

#[test]
fn definitions_outlast_shared_memory_and_all_is_private() {
    let manager = Scratch::new("DEF QL(A) MAXDEPTH(7)");
    for path in [
        manager.directory(),
        &manager.directory().join("definitions.json"),
        manager.shared_memory(),
    ] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    fs::remove_dir_all(manager.shared_memory()).unwrap();
    let report = QueueManager::open(manager.directory()).unwrap().mqsc("DIS QL(A)").unwrap();
    assert!(report.responses[0].to_string().contains("MAXDEPTH(7)"));
}

#[test]
fn deleting_waits_for_no_one_and_removes_only_its_own_files() {
    let manager = Scratch::new("DEF QL(A)");
    let notes = manager.directory().join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    let session = manager.session().unwrap();
    assert_eq!(manager.clone().delete().unwrap_err().code(), 2042);
    drop(session);
    manager.clone().delete().unwrap();
    assert!(notes.exists() && !manager.shared_memory().exists());
    assert_eq!(QueueManager::open(manager.directory()).unwrap_err().code(), 2058);
}

#[test]
fn concurrent_editors_lose_no_definition() {
    let manager = Scratch::new("");
    std::thread::scope(|scope| {
        for editor in 0..4 {
            let manager = &manager;
            scope
                .spawn(move || (0..5).for_each(|n| manager.run(&format!("DEF QL(Q{editor}.{n})"))));
        }
    });
    assert!(manager.say("DIS QL(Q*)").contains("20 found"));
}
