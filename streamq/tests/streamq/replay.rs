use std::time::SystemTime;

use tickwire_streamq::{Replay, Result};

use super::*;

fn at(second: u64) -> Option<SystemTime> {
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second))
}

fn tapped(count: u64) -> Scratch {
    let manager =
        Scratch::new("DEF QL(TAP); DEF QL(TEST); DEF QL(LIVE) STREAMQ(TAP) STRMQOS(MUSTDUP)");
    let (mut session, live) = manager.open("LIVE");
    for n in 0..count {
        let descriptor = Descriptor { put_time: at(n), ..correlated(n % 2) };
        session.put_with(live, &descriptor, n.to_string().as_bytes()).unwrap();
    }
    manager.run("CLEAR QL(LIVE)");
    manager
}

fn replay(manager: &Scratch, to: &str, how: Replay) -> Result<u64> {
    let (mut session, tap) = manager.open("TAP");
    let to = session.open(to)?;
    session.replay(tap, to, &how)
}

#[test]
fn messages_are_chosen_by_time_id_or_count() {
    let manager = tapped(6);
    let third = manager.messages("TAP")[3].descriptor.message_id.unwrap();
    for (how, expected) in [
        (Replay { since: at(2), until: at(4), ..Replay::default() }, "2,3"),
        (Replay { select: Select::MessageId(third), ..Replay::default() }, "3"),
        (
            Replay {
                select: Select::CorrelationId("1".parse().unwrap()),
                count: Some(2),
                ..Replay::default()
            },
            "1,3",
        ),
        (Replay { count: Some(0), ..Replay::default() }, ""),
        (Replay { since: at(4), remove: true, ..Replay::default() }, "4,5"),
    ] {
        manager.run("CLEAR QL(TEST)");
        let count = replay(&manager, "TEST", how).unwrap();
        assert_eq!(
            (manager.bodies("TEST").join(","), manager.depth("TEST").unwrap()),
            (expected.into(), count)
        );
    }
    assert_eq!(manager.bodies("TAP"), ["0", "1", "2", "3"]);
}

#[test]
fn a_replay_does_not_feed_itself() {
    let manager = tapped(600);
    manager.run("ALTER QL(TAP) MAXDEPTH(600)");
    let recorded = manager.messages("TAP");
    assert_eq!(replay(&manager, "LIVE", Replay::default()).unwrap(), 600);
    assert_eq!(replay(&manager, "TAP", Replay { remove: true, ..Replay::default() }).unwrap(), 600);
    assert!(manager.messages("LIVE") == recorded && manager.messages("TAP") == recorded);
}

#[test]
fn a_move_that_runs_out_of_room_loses_nothing() {
    let manager = tapped(400);
    manager.run("ALTER QL(TEST) MAXDEPTH(300)");
    let refusal =
        replay(&manager, "TEST", Replay { remove: true, ..Replay::default() }).unwrap_err();
    assert!(refusal.code() == 2053 && refusal.to_string().contains("replayed 300"), "{refusal}");
    assert_eq!(manager.depths(["TAP", "TEST"]), [100, 300]);
    assert_eq!(manager.messages("TAP")[0].descriptor.backout_count, 0);
}
