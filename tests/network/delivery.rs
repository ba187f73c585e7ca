use std::time::Duration;
use tickwire::*;
use tickwire_hosts::{Network, require_hosts};

const PATIENCE: Duration = Duration::from_secs(60);

fn message(index: u64) -> Vec<u8> {
    let len = if index == 700 { MAX_MESSAGE_LEN } else { (index as usize * 37) % 4000 };
    (0..len).map(|at| (at as u64 ^ index) as u8).collect()
}

#[test]
fn a_topic_arrives_whole_under_loss() {
    require_hosts!();
    for group in ["239.1.1.1", "[ff15::1]"] {
        let net = Network::bridged(2).unwrap();
        let channel = format!("rmm://{group}:5000?iface=eth0&loss=3%");
        let mut subscribers =
            [0, 1].map(|host| net[host].run(|| Subscriber::open(&channel, "a/#").unwrap()));
        let mut publisher = net[0].run(|| Publisher::open(&channel, "a/b").unwrap());
        std::thread::scope(|scope| {
            for subscriber in &mut subscribers {
                scope.spawn(|| {
                    let mut next = 0;
                    loop {
                        match subscriber.recv_timeout(PATIENCE).unwrap() {
                            Event::Message(got) => {
                                assert!(got.sequence == next && got.payload == message(next));
                                next += 1;
                            }
                            Event::SourceUp(_) => {}
                            Event::SourceEnded(_) => break assert_eq!(next, 5000),
                            other => panic!("{other:?}"),
                        }
                    }
                });
            }
            publisher.wait_for_subscribers(2, PATIENCE).unwrap();
            for index in 0..5000 {
                assert_eq!(publisher.send(&message(index)).unwrap(), index);
            }
            assert!(publisher.wait_until_finished(PATIENCE));
            publisher.close().unwrap();
        });
    }
}

#[test]
fn a_queue_arrives_whole_under_loss() {
    require_hosts!();
    for host in ["10.0.0.1", "[fd00::1]"] {
        let net = Network::pair().unwrap();
        let channel = format!("rum://{host}:5001?loss=3%&close-timeout=60s");
        let mut listener = net[0].run(|| Listener::open(&channel, "q").unwrap());
        let mut connection = net[1].run(|| Connection::open(&channel).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut queue = connection.queue("q").unwrap();
                for index in 0..5000 {
                    assert_eq!(queue.send(&message(index)).unwrap(), index);
                }
                connection.close().unwrap();
            });
            let mut next = 0;
            loop {
                match listener.recv_timeout(PATIENCE).unwrap() {
                    LinkEvent::Message(_, got) => {
                        assert!(got.sequence == next && got.payload == message(next));
                        next += 1;
                    }
                    LinkEvent::Connected(_) => {}
                    LinkEvent::Disconnected(over) => {
                        break assert_eq!((over.reason, next), (DisconnectReason::Closed, 5000));
                    }
                    other => panic!("{other:?}"),
                }
            }
        });
    }
}
