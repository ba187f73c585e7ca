//! The `tokio` feature. Each runtime has one thread, so a call that blocked it would hang its test.

use crate::{Scratch, unique_memory_channel};
use std::future::ready;
use std::time::Duration;
use tickwire::streamq::QueueManager;
use tickwire::tokio::{
    Connection, Getter, Listener, OwnedEvent, OwnedLinkEvent, Publisher, Subscriber,
};
use tickwire::{Event, LinkEvent};
use tickwire_hosts::{Host, require_hosts};
use tokio_stream::StreamExt;

/// Runs as a spawned task, which shows that the futures are `Send`.
fn run(test: impl Future<Output = ()> + Send + 'static) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let limited = async { tokio::time::timeout(Duration::from_secs(120), test).await.unwrap() };
    runtime.block_on(runtime.spawn(limited)).unwrap();
}

/// Polls a future once, and cancels it if it is not ready.
async fn or_cancel<T>(future: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        value = future => Some(value),
        () = ready(()) => None,
    }
}

fn numbered(number: u32) -> Vec<u8> {
    number.to_le_bytes().repeat(1000)
}

/// Enough to fill every ring and window on the way, so that sends have to wait.
const COUNT: u32 = 20_000;

async fn cancelled_sends_and_receives_lose_and_repeat_nothing(channel: String) {
    let mut subscriber = Subscriber::open(&channel, "a").await.unwrap();
    let mut publisher = Publisher::open(&channel, "a").await.unwrap();
    assert!(matches!(subscriber.next().await, Some(OwnedEvent::SourceUp(_))));
    publisher.wait_for_subscribers(1).await.unwrap();

    let sending = tokio::spawn(async move {
        let mut cancelled = 0;
        for message in (0..COUNT).map(numbered) {
            if or_cancel(publisher.send(&message)).await.transpose().unwrap().is_none() {
                cancelled += 1;
                publisher.send(&message).await.unwrap();
            }
        }
        publisher.close().await.map(|()| cancelled)
    });
    tokio::time::sleep(Duration::from_millis(200)).await;
    for expected in (0..COUNT).map(numbered) {
        let is_expected = |event: Event<'_>| matches!(event, Event::Message(it) if *it == expected);
        let at_once = or_cancel(subscriber.recv()).await.map(|event| is_expected(event.unwrap()));
        match at_once {
            Some(was_expected) => assert!(was_expected),
            None => assert!(is_expected(subscriber.recv().await.unwrap())),
        }
    }
    assert!(matches!(subscriber.next().await, Some(OwnedEvent::SourceEnded(_))));
    assert!(sending.await.unwrap().unwrap() > 0);
}

#[test]
fn shared_memory_is_cancel_safe() {
    run(cancelled_sends_and_receives_lose_and_repeat_nothing(unique_memory_channel()));
}

#[test]
fn multicast_is_cancel_safe_under_loss() {
    require_hosts!();
    let channel = "rmm://239.1.1.1:5000?iface=lo&loss=1%".to_owned();
    let test = cancelled_sends_and_receives_lose_and_repeat_nothing(channel);
    Host::isolated().unwrap().run(|| run(test));
}

#[test]
fn a_connection_carries_orders_and_a_reply() {
    run(async {
        let mut listener = Listener::open("rum://127.0.0.1:0", "orders").await.unwrap();
        let channel = format!("rum://{}", listener.local_address().unwrap());
        let client = tokio::spawn(async move {
            let mut connection = Connection::open(&channel).await.unwrap();
            let mut orders = connection.queue("orders").unwrap();
            for order in (0..COUNT).map(numbered) {
                orders.send(&order).await.unwrap();
            }
            orders.wait_until_processed().await.unwrap();
            assert!(matches!(connection.recv().await, Ok(LinkEvent::Connected(_))));
            let reply = connection.recv().await;
            assert!(matches!(reply, Ok(LinkEvent::Message(_, it)) if *it == *b"done"));
            connection.close().await.unwrap();
        });

        let Some(OwnedLinkEvent::Connected(peer)) = listener.next().await else { panic!() };
        for order in (0..COUNT).map(numbered) {
            let event = listener.next().await;
            assert!(matches!(event, Some(OwnedLinkEvent::Message(_, it)) if *it == order));
        }
        listener.send(&peer, "fills", b"done").await.unwrap();
        let event = listener.next().await;
        assert!(matches!(event, Some(OwnedLinkEvent::Disconnected(it)) if it.in_doubt.is_empty()));
        client.await.unwrap();
    });
}

#[test]
fn a_get_waits_for_a_put_and_is_cancel_safe() {
    let scratch = Scratch::new();
    let manager = QueueManager::open_or_create(&scratch.0).unwrap();
    manager.mqsc("DEFINE QLOCAL(A)").unwrap().check().unwrap();
    run(async move {
        let [mut session, mut other] = [(); 2].map(|()| manager.session().unwrap());
        let [queue, target] = [&mut session, &mut other].map(|it| it.open("A").unwrap());
        let mut getter = Getter::open(&manager, &session, queue).unwrap();
        for message in (0..100).map(numbered) {
            let mut unit = session.begin();
            assert!(or_cancel(getter.get(&mut unit)).await.is_none());
            let put = async {
                tokio::task::yield_now().await;
                other.put(target, &message).unwrap();
            };
            let (got, ()) = tokio::join!(getter.get(&mut unit), put);
            assert_eq!(got.unwrap().body, message);
            unit.commit().unwrap();
        }
        assert_eq!(manager.depth("A").unwrap(), 0);
    });
}
