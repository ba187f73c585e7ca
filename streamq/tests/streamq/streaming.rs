use super::*;

#[test]
fn best_effort_misses_copies_and_must_duplicate_refuses() {
    let manager = Scratch::new("DEFINE QLOCAL(B)\nDEFINE QLOCAL(A) STREAMQ(B)");
    let (mut session, a) = manager.open("A");
    (0..5).for_each(|_| _ = session.put(a, b"x").unwrap());
    assert_eq!(manager.depths(["A", "B"]), [5, 5]);

    manager.run("ALTER QLOCAL(B) MAXDEPTH(8)");
    (0..5).for_each(|_| _ = session.put(a, b"x").unwrap());
    assert_eq!(manager.depths(["A", "B"]), [10, 8]);
    assert_eq!(manager.status("A").unwrap().missed_copies, 2);

    manager.run("ALTER QLOCAL(A) STRMQOS(MUSTDUP)");
    let refusal = session.put(a, b"x").unwrap_err();
    assert_eq!(refusal.code(), 2053);
    assert!(refusal.to_string().contains("B is full"), "{refusal}");
    assert_eq!(manager.depths(["A", "B"]), [10, 8]);

    manager.run("ALTER QLOCAL(A) STREAMQ(' '); CLEAR QLOCAL(B)");
    session.put(a, b"x").unwrap();
    assert_eq!(manager.depths(["A", "B"]), [11, 0]);
}

#[test]
fn whatever_stops_a_copy_is_counted_or_refused() {
    for (target, code) in [
        ("DEF QL(B) PUT(DISABLED)", 2051),
        ("DEF QL(B) MAXMSGL(1)", 2030),
        ("DEF QL(OTHER)", 2085),
        ("DEF QA(B) TARGET(OTHER)", 2082),
        ("DEF QR(B) RNAME(Q) RQMNAME(FAR)", 2087),
    ] {
        let manager = Scratch::new("DEF QL(A) STREAMQ(B)");
        drop(manager.mqsc(target).unwrap());
        let (mut session, a) = manager.open("A");
        session.put_batch(a, &["one", "two"]).unwrap();
        session.begin().put(a, b"backed out").unwrap();
        manager.run("ALTER QL(A) STRMQOS(MUSTDUP)");
        assert_eq!(session.put(a, b"three").unwrap_err().code(), code, "{target}");
        let status = manager.status("A").unwrap();
        assert_eq!((status.depth, status.missed_copies), (2, 2), "{target}");
    }
}

#[test]
fn best_effort_copies_as_much_of_a_batch_as_fits() {
    let manager = Scratch::new("DEF QL(B) MAXDEPTH(3) MAXMSGL(3); DEF QL(A) STREAMQ(B)");
    let (mut session, a) = manager.open("A");
    session.put_batch(a, &["long", "1"]).unwrap();
    session.put_batch(a, &["2", "3", "4"]).unwrap();
    assert_eq!(manager.messages("B"), manager.messages("A")[1..4]);
    assert!(manager.say("DISPLAY QSTATUS(A)").contains("STRMMISS(2)"));
}

#[test]
fn no_copy_exists_without_its_original() {
    let manager = Scratch::new("DEF QL(B); DEF QL(A) STREAMQ(B) MAXDEPTH(0)");
    let (mut session, a) = manager.open("A");
    assert_eq!(session.put(a, b"x").unwrap_err().code(), 2053);
    assert_eq!(manager.depths(["A", "B"]), [0, 0]);
}

#[test]
fn a_copy_differs_only_in_expiry_which_the_lowest_cap_sets() {
    let manager = Scratch::new(
        "DEF QL(B); DEF QA(TO.B) TARGET(B); DEF QL(A) STREAMQ(TO.B) CAPEXPRY(9000); DEF QA(TO.A) TARGET(A)",
    );
    let (mut session, alias) = manager.open("TO.A");
    let properties = [("desk".to_owned(), "fx".into())].into();
    let descriptor =
        Descriptor { properties, expiry: Some(Duration::from_secs(600)), ..correlated("c") };
    session.put_with(alias, &descriptor, b"1").unwrap();
    manager.run("ALTER QL(B) CAPEXPRY(30000); ALTER QA(TO.B) CUSTOM('CAPEXPRY(12000)')");
    session.put(alias, b"2").unwrap();
    manager.run("ALTER QA(TO.A) CAPEXPRY(3000)");
    session.put_with(alias, &descriptor, b"3").unwrap();

    let [mut originals, mut copies] = ["A", "B"].map(|queue| manager.messages(queue));
    let minutes = |messages: &mut Vec<Message>| {
        let lives = messages.iter_mut().map(|message| message.descriptor.expiry.take());
        Vec::from_iter(lives.map(|life| life.map(|life| life.as_secs().div_ceil(60))))
    };
    assert_eq!(minutes(&mut originals), [Some(10), Some(15), Some(5)]);
    assert_eq!(minutes(&mut copies), [None, Some(20), Some(20)]);
    assert_eq!(originals, copies);
}

#[test]
fn a_capped_tap_that_nobody_reads_makes_room_by_itself() {
    let manager =
        Scratch::new("DEF QL(B) MAXDEPTH(2) CAPEXPRY(1); DEF QL(A) STREAMQ(B) STRMQOS(MUSTDUP)");
    let (mut session, a) = manager.open("A");
    (0..3).for_each(|_| eventually(|| session.put_batch(a, &["1", "2"]).is_ok()));
    eventually(|| manager.depths(["A", "B"]) == [6, 0]);
}

#[test]
fn a_new_putter_finds_the_room_of_expired_messages() {
    for (queue, depths) in [("B", [0, 1]), ("BEST", [0, 1]), ("MUST", [1, 1])] {
        let manager = Scratch::new(
            "DEF QL(B) MAXDEPTH(1); DEF QL(BEST) STREAMQ(B)
            DEF QL(MUST) STREAMQ(B) STRMQOS(MUSTDUP)",
        );
        let (mut session, b) = manager.open("B");
        session.put_with(b, &expiring(1), b"old").unwrap();
        drop(session);
        std::thread::sleep(Duration::from_millis(3));
        let (mut session, queue) = manager.open(queue);
        session.put(queue, b"new").unwrap();
        assert_eq!(manager.depths(["MUST", "B"]), depths);
    }
}

const FAN_OUT: &str =
    "DEF TOPIC(TRADES) TOPICSTR('trades/fx/eur'); DEF TOPIC(ROOT) TOPICSTR('trades')
    DEF QA(TAP) TARGET(TRADES) TARGTYPE(TOPIC); DEF QL(A) STREAMQ(TAP)
    DEF QL(RISK); DEF QL(FRAUD); DEF QL(BONDS)
    DEF SUB(RISK) TOPICOBJ(ROOT) TOPICSTR('+/eur') DEST(RISK)
    DEF SUB(FRAUD) TOPICSTR('#/eur') DEST(FRAUD)
    DEF SUB(BONDS) TOPICSTR('trades/bonds/#') DEST(BONDS)";

#[test]
fn each_subscriber_gets_its_own_publication() {
    let manager = Scratch::new(FAN_OUT);
    let (mut session, a) = manager.open("A");
    session.put(a, b"by the queue manager's user").unwrap();
    let given = Descriptor { user: Some("trader".into()), priority: 4, ..correlated("mine") };
    session.put_with(a, &given, b"trade").unwrap();
    assert_eq!(manager.depths(["A", "RISK", "FRAUD", "BONDS"]), [2, 2, 2, 0]);

    let [originals, risk, fraud] = ["A", "RISK", "FRAUD"].map(|queue| manager.messages(queue));
    let ids = |messages: &[Message]| {
        (messages[1].descriptor.message_id, messages[1].descriptor.correlation_id)
    };
    for (one, other) in [(&originals, &risk), (&originals, &fraud), (&risk, &fraud)] {
        assert!(ids(one).0 != ids(other).0 && ids(one).1 != ids(other).1);
    }
    let expected = Descriptor {
        message_id: ids(&risk).0,
        correlation_id: risk[0].descriptor.correlation_id,
        user: originals[0].descriptor.user.clone(),
        application: Some("QM1".into()),
        ..originals[1].descriptor.clone()
    };
    assert_eq!(risk[1], Message { descriptor: expected, body: b"trade".to_vec() });
}

#[test]
fn a_subscription_outlives_its_topic_object_and_displays_its_correlation_id() {
    let manager = Scratch::new(FAN_OUT);
    manager.run("DELETE TOPIC(ROOT)");
    let (mut session, a) = manager.open("A");
    session.put(a, b"trade").unwrap();
    let id = manager.messages("RISK")[0].descriptor.correlation_id.unwrap();
    let shown = manager.say("DISPLAY SUB(RISK)");
    assert!(shown.contains("TOPICSTR(trades/+/eur)"), "{shown}");
    assert!(shown.contains(&format!("DESTCORL({id})").to_uppercase()), "{shown}");
}

#[test]
fn one_full_subscriber_misses_its_copy_or_stops_them_all() {
    let manager = Scratch::new(FAN_OUT);
    manager.run("ALTER QL(RISK) MAXDEPTH(0); ALTER TOPIC(ROOT) CAPEXPRY(6000)");
    let (mut session, a) = manager.open("A");
    session.put(a, b"x").unwrap();
    manager.run("ALTER QL(A) STRMQOS(MUSTDUP)");
    assert_eq!(session.put(a, b"y").unwrap_err().code(), 2053);
    assert_eq!(manager.depths(["A", "RISK", "FRAUD"]), [1, 0, 1]);
    assert!(manager.messages("FRAUD")[0].descriptor.expiry.is_some());
}

#[test]
fn chains_and_loops_are_refused_in_whatever_order_they_are_made() {
    for commands in [
        &["DEF QL(A) STREAMQ(A)"][..],
        &["DEF QL(A) STREAMQ(B)", "DEF QL(B) STREAMQ(C)"],
        &["DEF QL(A) STREAMQ(B)", "DEF QL(B) STREAMQ(A)"],
        &["DEF QL(A) STREAMQ(X)", "DEF QA(X) TARGET(A)"],
        &["DEF QL(A) STREAMQ(X)", "DEF QA(X) TARGET(B)", "DEF QL(B) STREAMQ(C)"],
        &["DEF SUB(S) TOPICSTR(t) DEST(A)", "DEF QL(A) STREAMQ(B)"],
        &["DEF SUB(S) TOPICSTR(t) DEST(X)", "DEF QA(X) TARGET(A)", "DEF QL(A) STREAMQ(B)"],
        &["DEF QL(A) USAGE(XMITQ) STREAMQ(B)"],
        &["DEF QL(A) STREAMQ(M)", "DEF QMODEL(M)"],
        &["DEF QA(X) TARGET(Y)", "DEF QA(Y) TARGET(A)"],
    ] {
        for first in 0..commands.len() {
            let mut script = commands.to_vec();
            script.rotate_left(first);
            let (last, manager) = (script.pop().unwrap(), Scratch::new(&script.join("\n")));
            assert!(manager.say(last).contains("failed"), "{script:?} then {last}");
            let name = last.split(' ').nth(1).unwrap();
            assert!(manager.say(&format!("DISPLAY {name}")).contains("2085"), "{name} was kept");
        }
    }
}
