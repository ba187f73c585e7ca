use super::*;

#[test]
fn puts_and_gets_commit_or_back_out_together() {
    let manager = Scratch::new("DEF QL(IN); DEF QL(COPY); DEF QL(OUT) STREAMQ(COPY)");
    let (mut session, input) = manager.open("IN");
    let output = session.open("OUT").unwrap();
    session.put_batch(input, &["1", "2"]).unwrap();
    let visible = || ["IN", "OUT", "COPY"].map(|queue| manager.bodies(queue).join(","));
    for commit in [false, true] {
        let mut unit = session.begin();
        let message = unit.get(input, NOW).unwrap().unwrap();
        assert_eq!(message.descriptor.backout_count, u16::from(commit));
        unit.put(output, &message.body).unwrap();
        assert_eq!(
            (visible(), manager.depths(["IN", "OUT"])),
            (["2", "", ""].map(String::from), [2, 1])
        );
        if commit {
            unit.commit().unwrap();
            assert_eq!(visible(), ["2", "1", "1"]);
        } else {
            unit.back_out();
            assert_eq!(
                (visible(), manager.depths(["OUT", "COPY"])),
                (["1,2", "", ""].map(String::from), [0, 0])
            );
        }
    }
}

#[test]
fn a_refused_put_leaves_the_rest_of_its_unit_alone() {
    // Both subscriptions lead to ONE, so the second publication fails after the first was reserved.
    let manager = Scratch::new(
        "DEF QL(A); DEF QL(ONE) MAXDEPTH(1); DEF TOPIC(T) TOPICSTR(t); DEF QA(PUB) TARGET(T) TARGTYPE(TOPIC)
         DEF SUB(S1) TOPICOBJ(T) DEST(ONE); DEF SUB(S2) TOPICOBJ(T) DEST(ONE); DEF SUB(S0) TOPICOBJ(T) DEST(A)",
    );
    let (mut session, a) = manager.open("A");
    let topic = session.open("PUB").unwrap();
    let mut unit = session.begin();
    unit.put(a, b"before").unwrap();
    assert_eq!(unit.put(topic, b"refused").unwrap_err().code(), 2053);
    assert_eq!(manager.depths(["A", "ONE"]), [1, 0]);
    unit.put(a, b"after").unwrap();
    unit.commit().unwrap();
    assert_eq!(manager.bodies("A"), ["before", "after"]);
}

#[test]
fn a_message_that_keeps_failing_goes_to_the_backout_queue() {
    let manager = Scratch::new("DEF QL(BAD); DEF QL(A) BOTHRESH(3) BOQNAME(BAD)");
    let (mut session, a) = manager.open("A");
    let id = session.put(a, b"poison").unwrap();
    for count in 0..3 {
        assert_eq!(session.begin().get(a, NOW).unwrap().unwrap().descriptor.backout_count, count);
    }
    assert_eq!(manager.depths(["A", "BAD"]), [0, 1]);
    assert_eq!(manager.messages("BAD")[0].descriptor.message_id, Some(id));
}

#[test]
fn a_message_stays_while_the_backout_queue_has_no_room() {
    let manager = Scratch::new("DEF QL(BAD) MAXDEPTH(0); DEF QL(A) BOTHRESH(1) BOQNAME(BAD)");
    let (mut session, a) = manager.open("A");
    session.put_batch(a, &["poison", "good"]).unwrap();
    for _ in 0..3 {
        assert_eq!(text(session.begin().get(a, NOW).unwrap().unwrap()), "poison");
    }
    manager.run("ALTER QL(BAD) MAXDEPTH(1)");
    assert_eq!(text(session.take(a, NOW).unwrap().unwrap()), "good");
    assert_eq!(manager.bodies("BAD"), ["poison"]);
}

#[test]
fn open_units_hold_up_neither_messages_nor_memory() {
    let manager = Scratch::new("DEF QL(A)");
    let [(mut getter, got), (mut putter, put), (mut busy, a)] =
        ["A"; 3].map(|name| manager.open(name));
    busy.put(a, b"held").unwrap();
    let (mut holding, mut putting) = (getter.begin(), putter.begin());
    holding.get(got, NOW).unwrap().unwrap();
    putting.put(put, b"pending").unwrap();
    for _ in 0..2000 {
        busy.put_batch(a, &[[0; 200]; 100]).unwrap();
        let mut unit = busy.begin();
        assert_eq!(unit.get_batch(a, Select::Any, 1000, NOW, |_| {}).unwrap(), 100);
        unit.commit().unwrap();
    }
    assert!(manager.memory() < 1 << 20, "{}", manager.memory());
    assert!(
        manager.say("CLEAR QL(A)").contains("2042")
            && manager.say("DIS QS(A)").contains("UNCOM(YES)")
    );
    putting.commit().unwrap();
    holding.back_out();
    assert_eq!([(); 2].map(|()| text(busy.take(a, NOW).unwrap().unwrap())), ["held", "pending"]);
}

#[test]
fn the_unread_part_of_a_batch_goes_back_untouched() {
    let manager = Scratch::new("DEF QL(A)");
    let (mut session, a) = manager.open("A");
    session.put_batch(a, &["1", "2", "3"]).unwrap();
    session.put(a, b"4").unwrap();
    let mut unit = session.begin();
    assert_eq!(unit.get_batch(a, Select::Any, 9, NOW, |_| {}).unwrap(), 4);
    unit.put_back(3);
    unit.commit().unwrap();
    assert_eq!(manager.bodies("A"), ["2", "3", "4"]);
    assert!(manager.messages("A").iter().all(|message| message.descriptor.backout_count == 0));
}
