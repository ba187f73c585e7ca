use std::collections::{HashSet, VecDeque};
use std::thread;
use std::time::SystemTime;

use tickwire_streamq::{Property, Reason};

use super::*;

#[test]
fn a_put_fills_in_the_descriptor_and_keeps_what_is_given() {
    let manager = Scratch::new("DEFINE QLOCAL(A)");
    let (mut session, a) = manager.open("A");
    let before = SystemTime::now();
    let id = session.put(a, b"plain").unwrap();
    let plain = session.take(a, NOW).unwrap().unwrap().descriptor;
    assert_eq!((plain.message_id, plain.correlation_id, plain.expiry), (Some(id), None, None));
    assert!((before..=SystemTime::now()).contains(&plain.put_time.unwrap()));
    assert!(plain.application.unwrap().starts_with("streamq-") && !plain.user.unwrap().is_empty());

    let given = Descriptor {
        message_id: Some("one".parse().unwrap()),
        reply_to: Some("REPLIES".into()),
        priority: 9,
        put_time: Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(1_234_567_890_123)),
        user: Some("zoë".into()),
        application: Some("pricer".into()),
        properties: [("desk".into(), "fx".into()), ("rate".into(), Property::Float(0.1))].into(),
        ..correlated("two")
    };
    session.put_with(a, &given, &[0, 255]).unwrap();
    let message = session.take(a, NOW).unwrap().unwrap();
    assert_eq!(message, Message { descriptor: given, body: vec![0, 255] });
    assert_eq!(Message::from_json(message.clone().into_json().as_bytes()).unwrap(), message);
}

#[test]
fn random_work_agrees_with_a_plain_list() {
    let manager = Scratch::new("DEFINE QLOCAL(A) MAXDEPTH(1000)");
    let (mut session, a) = manager.open("A");
    let (mut random, mut model) = (fastrand::Rng::with_seed(4), VecDeque::<(u8, Vec<u8>)>::new());
    for _ in 0..6000 {
        let (mut unit, mut next) = (session.begin(), model.clone());
        let key = random.u8(..20);
        if random.bool() {
            let longest = [0, 130, 130, 3000, 70_000][random.usize(..5)];
            let count = random.usize(..=if longest > 130 { 2 } else { 40 });
            let bodies =
                Vec::from_iter((0..count).map(|_| vec![random.u8(..); random.usize(..=longest)]));
            let put = unit.put_batch(a, &correlated(key), &bodies);
            assert_eq!(put.is_ok(), model.len() + count <= 1000);
            next.extend(put.iter().flat_map(|()| &bodies).map(|body| (key, body.clone())));
        } else {
            let (any, max) = (random.bool(), random.usize(..30));
            let select = if any {
                Select::Any
            } else {
                Select::CorrelationId(key.to_string().parse().unwrap())
            };
            let oldest =
                |list: &VecDeque<(u8, _)>| list.iter().position(|entry| any || entry.0 == key);
            let count = unit.get_batch(a, select, max, NOW, |message| {
                assert_eq!(message.body(), next.remove(oldest(&next).unwrap()).unwrap().1);
            });
            assert!(count.unwrap() == max || oldest(&next).is_none());
        }
        if random.u8(..5) > 0 {
            unit.commit().unwrap();
            model = next;
        }
    }
    assert_eq!(manager.depths(["A"]), [model.len() as u64]);
    assert!(
        manager.messages("A").iter().map(|got| &got.body).eq(model.iter().map(|entry| &entry.1))
    );
}

#[test]
fn many_putters_and_getters_share_a_queue_in_order() {
    const EACH: u32 = 20_000;
    let manager = Scratch::new("DEFINE QLOCAL(A) MAXDEPTH(100000)");
    let put = |putter: u32| {
        let (mut session, a) = manager.open("A");
        (putter * EACH..(putter + 1) * EACH)
            .for_each(|n| _ = session.put(a, &n.to_le_bytes()).unwrap());
    };
    let get = || {
        let (mut session, a) = manager.open("A");
        let mut next = || session.take(a, PATIENCE).unwrap().unwrap().body.try_into().unwrap();
        Vec::from_iter((0..EACH).map(|_| u32::from_le_bytes(next())))
    };
    let got = thread::scope(|scope| {
        let getters = [(); 3].map(|()| scope.spawn(get));
        (0..3).for_each(|putter| drop(scope.spawn(move || put(putter))));
        getters.map(|getter| getter.join().unwrap())
    });
    for (numbers, putter) in
        got.iter().flat_map(|numbers| (0..3).map(move |putter| (numbers, putter)))
    {
        assert!(numbers.iter().filter(|&n| n / EACH == putter).is_sorted());
    }
    assert_eq!(HashSet::<&u32>::from_iter(got.iter().flatten()).len(), 3 * EACH as usize);
}

#[test]
fn each_message_of_a_batch_has_its_own_id() {
    let manager = Scratch::new("DEFINE QLOCAL(A)");
    let (mut session, a) = manager.open("A");
    session.put_batch(a, &[b"x"; 1000]).unwrap();
    let ids = manager.messages("A").into_iter().map(|message| message.descriptor.message_id);
    assert_eq!(HashSet::<_>::from_iter(ids).len(), 1000);
}

#[test]
fn refusals_have_ibms_reason_codes_and_change_nothing() {
    let manager = Scratch::new(
        "DEF QL(SMALL) MAXMSGL(3) MAXDEPTH(2); DEF QL(SHUT) PUT(DISABLED) GET(DISABLED)
         DEF QA(DANGLING) TARGET(NOWHERE); DEF QL(DOOMED)",
    );
    manager.run("DEF QR(FAR) RNAME(Q) RQMNAME(QM2)");
    let mut session = manager.session().unwrap();
    let mut put = |name, bodies: &[&str]| {
        session.open(name).and_then(|queue| session.put_batch(queue, bodies)).unwrap_err().code()
    };
    assert_eq!(put("SMALL", &["ok", "long"]), 2030);
    assert_eq!(put("SMALL", &["1", "2", "3"]), 2053);
    assert_eq!(
        [put("SHUT", &["x"]), put("DANGLING", &["x"]), put("FAR", &["x"])],
        [2051, 2082, 2087]
    );
    assert_eq!(put("MISSING", &["x"]), 2085);
    assert_eq!(manager.depths(["SMALL"]), [0]);

    let [small, shut, doomed] = ["SMALL", "SHUT", "DOOMED"].map(|name| session.open(name).unwrap());
    assert_eq!(session.take(shut, NOW).unwrap_err().code(), 2016);
    let urgent = Descriptor { priority: 10, ..Descriptor::default() };
    assert_eq!(session.put_with(small, &urgent, b"").unwrap_err().reason(), Reason::BadDescriptor);
    assert_eq!(session.put_with(small, &expiring(0), b"").unwrap_err().code(), 2026);
    assert_eq!(manager.session().unwrap().put(small, b"").unwrap_err().code(), 2019);
    assert!(session.open("small").unwrap_err().to_string().contains("there is SMALL"));

    session.put(doomed, b"x").unwrap();
    assert!(manager.say("DELETE QL(DOOMED)").contains("2055"));
    manager.run("DELETE QL(DOOMED) PURGE");
    assert_eq!(session.put(doomed, b"x").unwrap_err().code(), 2052);
    manager.run("DEFINE QL(DOOMED)");
    assert_eq!(session.take(doomed, NOW).unwrap(), None);
}

#[test]
fn the_largest_message_goes_through_and_gives_its_memory_back() {
    let manager = Scratch::new("DEFINE QLOCAL(B); DEFINE QLOCAL(A) STREAMQ(B)");
    let (mut session, a) = manager.open("A");
    let body = Vec::from_iter((0..4 << 20).map(|at: u32| (at % 251) as u8));
    session.put(a, &body).unwrap();
    assert!(
        manager.messages("B")[0].body == body
            && session.take(a, NOW).unwrap().unwrap().body == body
    );
    session.begin().put(a, &body).unwrap();
    manager.run("CLEAR QLOCAL(B)");
    assert!(manager.memory() < 1 << 20, "{}", manager.memory());
}

#[test]
fn memory_is_taken_only_when_needed_and_given_back() {
    let script =
        String::from_iter((0..2000).map(|n| format!("DEFINE QLOCAL(Q{n}) MAXDEPTH(999999999)\n")));
    let manager = Scratch::new("");
    let bare = manager.memory();
    manager.run(&script);
    manager.run("DISPLAY QLOCAL(*) ALL");
    assert_eq!(manager.memory(), bare);

    let (mut session, queue) = manager.open("Q7");
    session.put_batch(queue, &vec![[0; 1000]; 10_000]).unwrap();
    assert!(manager.memory() > 10_000_000);
    let mut unit = session.begin();
    unit.get_batch(queue, Select::Any, usize::MAX, NOW, |_| {}).unwrap();
    unit.commit().unwrap();
    eventually(|| session.take(queue, NOW).unwrap().is_none() && manager.memory() < 3_000_000);
}

#[test]
fn expired_messages_give_their_room_back_though_nobody_gets() {
    let manager = Scratch::new("DEFINE QLOCAL(A) MAXDEPTH(1501)");
    let (mut session, a) = manager.open("A");
    session.put(a, b"stays").unwrap();
    let mut unit = session.begin();
    unit.put_batch(a, &expiring(20), &[b"goes"; 1500]).unwrap();
    unit.commit().unwrap();
    eventually(|| session.put_batch(a, &[b"later"; 1500]).is_ok());
    assert_eq!(manager.bodies("A")[..2], ["stays", "later"]);
}

#[test]
fn an_expired_message_is_never_got() {
    let manager = Scratch::new("DEFINE QLOCAL(A)");
    let (mut session, a) = manager.open("A");
    session.put_with(a, &expiring(1), b"short").unwrap();
    session.put_with(a, &expiring(600_000), b"long").unwrap();
    eventually(|| manager.bodies("A") == ["long"]);
    let message = session.take(a, NOW).unwrap().unwrap();
    assert!((500..=600).contains(&message.descriptor.expiry.unwrap().as_secs()));
}

#[test]
fn model_queues_make_queues_that_last_as_they_say() {
    let manager =
        Scratch::new("DEF QMODEL(BRIEF) MAXDEPTH(1); DEF QMODEL(LASTING) DEFTYPE(PERMDYN)");
    let (mut owner, brief) = manager.open("BRIEF");
    let lasting = owner.open("LASTING").unwrap();
    let [brief, lasting] = [brief, lasting].map(|queue| owner.name(queue).unwrap().to_owned());
    let (mut other, theirs) = manager.open(&brief);
    other.put(theirs, b"1").unwrap();
    assert_eq!(other.put(theirs, b"2").unwrap_err().code(), 2053);
    assert!(manager.say("DISPLAY QLOCAL(TMP.*) CURDEPTH").contains("CURDEPTH(1)"));
    assert_eq!(other.open_existing("BRIEF").unwrap_err().code(), 2057);

    drop(owner);
    assert_eq!(other.put(theirs, b"3").unwrap_err().code(), 2052);
    assert_eq!(manager.depth(&brief).unwrap_err().code(), 2085);
    assert_eq!(manager.depth(&lasting).unwrap(), 0);
}
