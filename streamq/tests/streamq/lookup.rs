use std::thread;

use super::*;

fn reply(session: &mut Session, queue: Queue, id: impl ToString) -> Option<String> {
    session.take_reply(queue, id.to_string().parse().unwrap(), NOW).unwrap().map(text)
}

#[test]
fn a_deep_queue_is_emptied_in_any_order_by_either_id() {
    let manager = Scratch::new("DEF QL(A) MAXDEPTH(30000)");
    let (mut putter, a) = manager.open("A");
    let put = |n: u32| (n, putter.put_with(a, &correlated(n), n.to_string().as_bytes()).unwrap());
    let mut waiting = Vec::from_iter((0..30_000).map(put));
    fastrand::Rng::with_seed(1).shuffle(&mut waiting);
    let (mut session, a) = manager.open("A");
    for (n, id) in waiting {
        if n % 2 == 0 {
            assert_eq!(reply(&mut session, a, n), Some(n.to_string()));
        } else {
            let mut unit = session.begin();
            assert_eq!(
                unit.get_selected(a, Select::MessageId(id), NOW).unwrap().map(text),
                Some(n.to_string())
            );
            unit.commit().unwrap();
        }
        assert_eq!(reply(&mut session, a, n), None);
    }
    assert_eq!(manager.depths(["A"]), [0]);
}

#[test]
fn the_index_outlives_any_number_of_plain_gets() {
    let manager = Scratch::new("DEF QL(A)");
    let (mut session, a) = manager.open("A");
    for n in 0..20_000 {
        session.put_with(a, &correlated(n), b"").unwrap();
        assert_eq!(reply(&mut session, a, "absent"), None);
        session.take(a, NOW).unwrap().unwrap();
    }
    session.put_with(a, &correlated("last"), b"found").unwrap();
    assert_eq!(reply(&mut session, a, "last").unwrap(), "found");
}

#[test]
fn a_message_committed_late_is_found_in_its_place() {
    let manager = Scratch::new("DEF QL(A)");
    let [(mut slow, slows), (mut session, a)] = ["A"; 2].map(|name| manager.open(name));
    let mut unit = slow.begin();
    unit.put_batch(slows, &correlated("k"), &["1", "2"]).unwrap();
    ["3", "4"]
        .iter()
        .for_each(|body| _ = session.put_with(a, &correlated("k"), body.as_bytes()).unwrap());
    assert_eq!(reply(&mut session, a, "k").unwrap(), "3");
    unit.commit().unwrap();
    assert_eq!([(); 3].map(|()| reply(&mut session, a, "k").unwrap()), ["1", "2", "4"]);
}

#[test]
fn requesters_that_share_a_reply_queue_each_get_their_own() {
    let manager = Scratch::new("DEF QL(REQUESTS); DEF QL(REPLIES)");
    let echo = tickwire_streamq::Workers::new(&manager, "REQUESTS").threads(2).otherwise(|job| {
        job.reply(job.message().body.clone());
        Ok(0)
    });
    let _running = echo.start().unwrap();
    thread::scope(|scope| {
        for requester in 0..4 {
            let (mut session, requests) = manager.open("REQUESTS");
            scope.spawn(move || {
                let replies = session.open("REPLIES").unwrap();
                for body in (0..200).map(|n| format!("{requester}/{n}")) {
                    let id =
                        session.request(requests, replies, Descriptor::default(), body.as_bytes());
                    assert_eq!(
                        session.take_reply(replies, id.unwrap(), PATIENCE).unwrap().map(text),
                        Some(body)
                    );
                }
            });
        }
    });
}
