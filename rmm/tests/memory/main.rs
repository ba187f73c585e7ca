//! The four public endpoints on `shm://` channels.

mod options;

use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;
use tickwire_protocol::{Event, Quorum, Refusal};
use tickwire_reactor::{Backend, Background, Error, EventLoop, Idle};
use tickwire_rmm::{DEFAULT_CHANNEL, Publisher, Subscriber, Topic, inline};

const PATIENCE: Duration = Duration::from_secs(60);

fn channel(options: &str) -> String {
    format!("shm://test-{:x}?{options}", fastrand::u64(..))
}

fn describe(event: Event<'_>) -> String {
    match event {
        Event::Message(it) => {
            format!("{} {} {}", it.source.name, it.sequence, String::from_utf8_lossy(&it))
        }
        Event::Lost(loss) => format!("lost {:?}", loss.sequences),
        Event::SourceUp(source) => format!("{} up", source.name),
        Event::SourceEnded(source) => format!("{} ended", source.name),
        Event::SourceVanished(source) => format!("{} vanished", source.name),
    }
}

fn drain(subscriber: &mut Subscriber) -> Vec<String> {
    std::iter::from_fn(|| subscriber.try_recv().map(describe)).collect()
}

#[test]
fn one_thread_sends_closes_and_then_reads_on_the_default_channel() {
    let topic = format!("test/{:x}", fastrand::u64(..));
    let mut subscriber = Subscriber::open(DEFAULT_CHANNEL, &topic).unwrap();
    let mut publisher = Publisher::open(DEFAULT_CHANNEL, &topic).unwrap();
    assert_eq!((publisher.backend(), subscriber.backend()), (Backend::Shm, Backend::Shm));
    publisher.send(b"hello").unwrap();
    publisher.wait_until_confirmed(Topic::FIRST, 0..1, Quorum::All, PATIENCE).unwrap();
    publisher.close().unwrap();
    assert_eq!(
        drain(&mut subscriber),
        ["up", "0 hello", "ended"].map(|it| format!("{topic} {it}"))
    );
}

#[test]
fn each_topic_has_its_own_ring_and_claims() {
    let channel = channel("ring-size=4KiB");
    let mut publisher = Publisher::open(&channel, "a").unwrap();
    let other = publisher.add_topic("b").unwrap();
    let _stalled = Subscriber::open(&channel, "a").unwrap();
    let mut subscriber = Subscriber::open(&channel, "b").unwrap();
    assert_eq!((0..100).position(|_| publisher.try_send(&[0; 120]).is_err()), Some(32));
    let waited = publisher.send_to(Topic::FIRST, b"", Duration::from_millis(5));
    assert!(matches!(waited, Err(Error::WouldBlock)));
    assert!(publisher.subscribers(Topic::FIRST)[0].is_holding);

    let mut claim = publisher.claim(other.labelled(1), 2, Duration::ZERO).unwrap();
    claim.bytes().copy_from_slice(b"hi");
    assert_eq!(claim.commit(), 0);
    publisher.end();
    assert!(matches!(publisher.send(b""), Err(Error::Refused(Refusal::Ended))));
    assert_eq!(drain(&mut subscriber), ["b up", "b 0 hi", "b ended"]);
}

#[test]
fn waiting_for_too_many_subscribers_says_how_many_came() {
    let channel = channel("");
    let publisher = Publisher::open(&channel, "a").unwrap();
    let _subscriber = Subscriber::open(&channel, "#").unwrap();
    let error = publisher.wait_for_subscribers(2, Duration::from_millis(5)).unwrap_err();
    assert!(error.to_string().ends_with("1 joined"), "{error}");
}

#[test]
fn a_publisher_that_panics_vanishes() {
    let channel = channel("");
    let mut subscriber = Subscriber::open(&channel, "a").unwrap();
    let panicking = thread::spawn(move || {
        let _publisher = Publisher::open(&channel, "a").unwrap();
        panic!("as planned");
    });
    panicking.join().unwrap_err();
    let events = [(); 2].map(|()| describe(subscriber.recv_timeout(PATIENCE).unwrap()));
    assert_eq!(events, ["a up", "a vanished"]);
}

#[test]
fn handles_and_inline_endpoints_stream_to_each_other_however_they_idle() {
    const COUNT: u64 = 3000;
    let check = |event: Event<'_>, next: &mut u64| {
        if let Event::Message(message) = event {
            assert_eq!((message.sequence, message.payload), (*next, &next.to_le_bytes()[..]));
            *next += 1;
        }
    };
    for idle in [Idle::Block, Idle::Backoff, Idle::Spin] {
        let channel = &channel("ring-size=4KiB");
        thread::scope(|scope| {
            scope.spawn(|| {
                let background = Background::start(idle, None).unwrap();
                let mut back = Subscriber::open_on(&background, channel, "back").unwrap();
                let mut out = Publisher::open_on(&background, channel, "out").unwrap();
                out.wait_for_subscribers(1, PATIENCE).unwrap();
                assert!((0..COUNT).all(|number| out.send(&number.to_le_bytes()).is_ok()));
                let mut next = 0;
                while next < COUNT {
                    check(back.recv_timeout(PATIENCE).unwrap(), &mut next);
                }
            });
            let event_loop = EventLoop::new(idle).unwrap();
            let mut out = inline::Subscriber::open(&event_loop, channel, "out").unwrap();
            let mut back = inline::Publisher::open(&event_loop, channel, "back").unwrap();
            let mut next = 0;
            while next < COUNT {
                event_loop.wait(&mut [&mut out, &mut back], PATIENCE);
                while let Some(event) = out.try_recv() {
                    check(event, &mut next);
                }
            }
            while back.next_sequence(Topic::FIRST) < COUNT {
                let number = back.next_sequence(Topic::FIRST).to_le_bytes();
                let Ok(mut claim) = back.try_claim(Topic::FIRST, 8) else {
                    event_loop.wait(&mut [&mut back], PATIENCE);
                    continue;
                };
                claim.bytes().copy_from_slice(&number);
                claim.commit();
            }
            back.close().unwrap();
        });
    }
}

#[test]
fn tasks_are_woken_by_a_message_and_by_room() {
    struct Notify(mpsc::Sender<()>);
    impl Wake for Notify {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let (notify, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Notify(notify)));
    let context = Context::from_waker(&waker);
    let channel = channel("ring-size=4KiB");
    let mut publisher = Publisher::open(&channel, "a").unwrap();
    let mut subscriber = Subscriber::open(&channel, "a").unwrap();
    drain(&mut subscriber);

    assert!(subscriber.poll_ready(&context).is_pending());
    while publisher.try_send(&[0; 120]).is_ok() {}
    woken.recv_timeout(PATIENCE).unwrap();
    assert!(subscriber.poll_ready(&context).is_ready());

    assert!(publisher.poll_ready(&context, 120).is_pending());
    drain(&mut subscriber);
    woken.recv_timeout(PATIENCE).unwrap();
    assert!(publisher.poll_ready(&context, 120).is_ready());
}
