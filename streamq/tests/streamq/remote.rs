//! Delivery to other queue managers, and onto topics.

use std::fs;

use tickwire_log::SimulatedDisk;
use tickwire_protocol::Event;
use tickwire_streamq::{Listen, Property, Server};

use super::*;

/// Two queue managers, of which only the far one is served yet. FAR leads to its queue IN.
fn pair(far_script: &str) -> (Scratch, Scratch, Server) {
    let far = Scratch::new(far_script);
    let server = Server::start(&far, Listen::On("rum://127.0.0.1:0")).unwrap();
    let address = server.local_address().unwrap();
    let near = Scratch::new(&format!(
        "DEF QL(QM2) USAGE(XMITQ) MAXMSGL(30000000) CONNAME('rum://{address}')
         DEF QR(FAR) RNAME(IN) RQMNAME(QM2); DEF QR(ASTRAY) RNAME(NOWHERE) RQMNAME(X) XMITQ(QM2)"
    ));
    (near, far, server)
}

fn serve(manager: &Scratch) -> Server {
    Server::start(manager, Listen::Nowhere).unwrap()
}

fn put(manager: &Scratch, queue: &str, bodies: &[&str]) {
    let (mut session, queue) = manager.open(queue);
    session.put_batch(queue, bodies).unwrap();
}

#[track_caller]
fn hear(server: &Server, text: &str) {
    eventually(|| server.notice(NOW).unwrap().is_some_and(|notice| notice.contains(text)));
}

#[test]
fn a_message_of_any_size_waits_and_then_arrives_with_its_descriptor() {
    let (near, far, _far_server) = pair("DEF QL(IN) MAXMSGL(30000000)");
    let (mut session, remote) = near.open("FAR");
    let properties = [("ratio".to_owned(), Property::Float(0.1))].into();
    let descriptor = Descriptor { properties, priority: 4, persistent: true, ..correlated("c") };
    session.put_with(remote, &descriptor, &vec![7; 20 << 20]).unwrap();
    session.put_batch(remote, &["", "small"]).unwrap();
    let waiting = near.messages("QM2");
    let _server = serve(&near);
    eventually(|| near.depth("QM2").unwrap() == 0);
    assert!(far.messages("IN") == waiting && waiting.len() == 3);
}

#[test]
fn a_batch_whose_sender_died_before_it_heard_the_answer_is_not_repeated() {
    let (mut near, far, _far_server) = pair("DEF QL(IN)");
    near.run("ALTER QR(FAR) DEFPSIST(YES)");
    put(&near, "FAR", &["only"]);
    let journal =
        near.directory().join("journal").read_dir().unwrap().map(|file| file.unwrap().path());
    let earlier = Vec::from_iter(journal.map(|path| (fs::read(&path).unwrap(), path)));
    let server = serve(&near);
    eventually(|| near.depth("QM2").unwrap() == 0);
    drop(server);

    earlier.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    near.reboot();
    put(&near, "FAR", &["next"]);
    assert_eq!(near.bodies("QM2"), ["only", "next"]);
    let _server = serve(&near);
    eventually(|| near.depth("QM2").unwrap() == 0);
    assert_eq!(far.bodies("IN"), ["only", "next"]);
}

#[test]
fn no_batch_follows_one_whose_removal_is_not_on_the_disk() {
    let ((mut near, far, _far_server), disk) = (pair("DEF QL(IN)"), SimulatedDisk::default());
    near.run("ALTER QR(FAR) DEFPSIST(YES)");
    near.reboot_on(&disk);
    put(&near, "FAR", &["1", "2"]);
    disk.fail_syncs(true);
    let server = serve(&near);
    hear(&server, "may not outlast a power cut");
    hear(&server, "the disk fails");
    assert_eq!(far.bodies("IN"), ["1"]);
    disk.fail_syncs(false);
    eventually(|| near.depth("QM2").unwrap() == 0);
    assert_eq!(far.bodies("IN"), ["1", "2"]);
}

#[test]
fn a_full_queue_makes_messages_wait_in_order() {
    let (near, far, _far_server) =
        pair("DEF QL(IN) MAXDEPTH(2); DEF QL(DEAD); ALTER QMGR DEADQ(DEAD)");
    put(&near, "FAR", &["1", "2", "3", "4"]);
    let server = serve(&near);
    hear(&server, "reason 2053");
    far.run("ALTER QL(IN) MAXDEPTH(9)");
    eventually(|| near.depth("QM2").unwrap() == 0);
    assert_eq!(far.bodies("IN"), ["1", "2", "3", "4"]);
}

#[test]
fn what_no_queue_will_have_waits_until_there_is_a_dead_letter_queue() {
    let (near, far, _far_server) = pair("DEF QL(IN) MAXMSGL(5); DEF QL(DEAD)");
    put(&near, "ASTRAY", &["lost"]);
    put(&near, "FAR", &["too long", "fits"]);
    let server = serve(&near);
    hear(&server, "no dead-letter queue");
    assert_eq!(near.depth("QM2").unwrap(), 3);
    far.run("ALTER QMGR DEADQ(DEAD)");
    eventually(|| near.depth("QM2").unwrap() == 0);
    assert_eq!(far.bodies("IN"), ["fits"]);
    let why = |letter: Message| {
        let properties = &letter.descriptor.properties;
        (properties["dead_letter_queue"].clone(), properties["dead_letter_reason"].clone())
    };
    let reasons = Vec::from_iter(far.messages("DEAD").into_iter().map(why));
    assert_eq!(reasons, [("NOWHERE".into(), 2085.into()), ("IN".into(), 2030.into())]);
}

#[test]
fn a_streamed_copy_is_published_to_subscribers() {
    let channel = format!("shm://streamq-{:x}", fastrand::u64(..));
    let manager = Scratch::new(&format!(
        "DEF QL(OUT) USAGE(XMITQ) CONNAME('{channel}'); DEF SUB(ALL) TOPICSTR('orders/#') DEST(OUT)
         DEF TOPIC(T) TOPICSTR('orders/eur'); DEF QA(TO.T) TARGTYPE(TOPIC) TARGET(T)
         DEF QL(ORDERS) STREAMQ(TO.T)"
    ));
    let subscribers =
        [(); 2].map(|()| tickwire_rmm::Subscriber::open(&channel, "orders/eur").unwrap());
    let _server = serve(&manager);
    put(&manager, "ORDERS", &["buy"]);
    for mut subscriber in subscribers {
        assert!(matches!(subscriber.recv_timeout(PATIENCE), Some(Event::SourceUp(_))));
        assert!(
            matches!(subscriber.recv_timeout(PATIENCE), Some(Event::Message(it)) if it.payload == b"buy")
        );
    }
    eventually(|| manager.depths(["ORDERS", "OUT"]) == [1, 0]);
}

#[test]
fn messages_for_a_topic_wait_until_a_subscriber_has_confirmed_them() {
    let channel = format!("shm://streamq-{:x}", fastrand::u64(..));
    let manager = Scratch::new(&format!(
        "DEF QL(OUT) USAGE(XMITQ) CONNAME('{channel}'); DEF QR(NEWS) RNAME(NEWS) RQMNAME(OUT)"
    ));
    put(&manager, "NEWS", &["1", "2", "3"]);
    let server = serve(&manager);
    hear(&server, "wait for a subscriber of NEWS");
    assert_eq!(manager.depth("OUT").unwrap(), 3);
    let (mut subscriber, mut heard) =
        (tickwire_rmm::Subscriber::open(&channel, "NEWS").unwrap(), Vec::<u8>::new());
    eventually(|| {
        if let Some(Event::Message(message)) = subscriber.recv_timeout(NOW) {
            heard.extend(message.payload);
        }
        heard.len() >= 3 && manager.depth("OUT").unwrap() == 0
    });
    assert_eq!(heard, b"123");
}

#[test]
fn definitions_that_lead_nowhere_are_refused_with_advice() {
    let manager = Scratch::new(
        "DEF QL(PLAIN); DEF QR(A) RNAME(Q) RQMNAME(QM9); DEF QR(B) RNAME(Q) RQMNAME(PLAIN)",
    );
    for (name, code) in [("A", 2087), ("B", 2092)] {
        let (mut session, queue) = manager.open(name);
        let refusal = session.put(queue, b"").unwrap_err();
        assert!(refusal.code() == code && refusal.to_string().contains("CONNAME"), "{refusal}");
    }
    assert!(manager.say("DEF QL(X) CONNAME('rum://127.0.0.1:1')").contains("add USAGE(XMITQ)"));
    assert!(manager.say("DEF QL(X) USAGE(XMITQ) CONNAME('host(1414)')").contains("write it like"));
    let refusal = Server::start(&manager, Listen::On("rum://0.0.0.0:5001")).unwrap_err();
    assert!(refusal.to_string().contains("key-file"), "{refusal}");
}
