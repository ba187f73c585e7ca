//! The memory and the rate of one publisher and one subscriber with many topics.

use crate::{Args, GROUP, MESSAGE, accepted};
use anyhow::{Context, Result, bail};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};
use tickwire::{Event, EventLoop, Idle, Topic, inline};
use tickwire_hosts::Network;

const TOPICS: usize = 10_000;

pub fn many(args: &Args) -> Result<()> {
    let net = Network::pair()?;
    net.set_segmentation_offload(false)?;
    let (received, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let subscriber = scope.spawn(|| {
            net[1].enter();
            subscribe(&received, &is_over)
        });
        let published = net[0].run(|| publish(args, &received));
        is_over.store(true, Relaxed);
        subscriber.join().expect("the subscriber does not panic").and(published)
    })
}

fn publish(args: &Args, received: &AtomicU64) -> Result<()> {
    let (event_loop, before) = (EventLoop::pinned(Idle::Spin, 1)?, resident_mib()?);
    let (start, mut topics) = (Instant::now(), vec![Topic::FIRST]);
    let mut publisher = inline::Publisher::open(&event_loop, GROUP, "0")?;
    for name in 1..TOPICS {
        topics.push(publisher.add_topic(&name.to_string())?);
    }
    publisher.wait_for_subscribers(1, Duration::from_secs(20))?;
    let (took, memory) = (start.elapsed(), resident_mib()? - before);
    println!("{TOPICS} topics joined in {took:.2?}: {memory} MiB for both ends");
    for busy in [1, 100, TOPICS, TOPICS, TOPICS] {
        let (start, earlier) = (Instant::now(), received.load(Relaxed));
        let mut turns = topics[..busy].iter().cycle();
        while start.elapsed() < args.duration * 3 {
            for &topic in turns.by_ref().take(1000) {
                accepted(publisher.try_send_to(topic, &MESSAGE))?;
            }
            event_loop.poll(&mut [&mut publisher]);
        }
        let rate = (received.load(Relaxed) - earlier) as f64 / start.elapsed().as_secs_f64() / 1e6;
        println!("{busy} of them busy: {rate:.2} M msg/s, {} MiB", resident_mib()? - before);
    }
    Ok(publisher.close()?)
}

fn subscribe(received: &AtomicU64, is_over: &AtomicBool) -> Result<()> {
    let event_loop = EventLoop::pinned(Idle::Spin, 0)?;
    let (mut subscriber, mut count) = (inline::Subscriber::open(&event_loop, GROUP, "#")?, 0);
    while !is_over.load(Relaxed) {
        event_loop.poll(&mut [&mut subscriber]);
        while let Some(event) = subscriber.try_recv() {
            match event {
                Event::Message(_) => count += 1,
                Event::Lost(loss) => bail!("the subscriber {loss}"),
                _ => {}
            }
        }
        received.store(count, Relaxed);
    }
    Ok(())
}

fn resident_mib() -> Result<i64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let mut words = status.split_whitespace().skip_while(|&word| word != "VmRSS:");
    Ok(words.nth(1).context("the kernel gives no VmRSS")?.parse::<i64>()? >> 10)
}
