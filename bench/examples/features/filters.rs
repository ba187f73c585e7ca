//! The time that a subscriber spends on a message that has arrived, whether it is wanted or not.

use crate::{Args, GROUP, MESSAGE, accepted, in_turn};
use anyhow::Result;
use std::time::{Duration, Instant};
use tickwire::{Event, EventLoop, Idle, Labels, Topic, inline};
use tickwire_hosts::Network;

const BATCH: u64 = 1000;

pub fn skipping(args: &Args) -> Result<()> {
    let cases = [
        ("delivered", Labels::all()),
        ("skipped by a mask", Labels::any_bit(1 << 40)),
        ("skipped by a list of 100", Labels::only(BATCH..BATCH + 100)),
    ];
    for channel in [GROUP.to_owned(), format!("shm://bench-{}", std::process::id())] {
        println!("{channel}");
        in_turn(args, "ns a message", &cases, |labels| {
            measure(&channel, labels, args.duration / 4)
        })?;
    }
    Ok(())
}

fn measure(channel: &str, labels: &Labels, duration: Duration) -> Result<f64> {
    let (net, event_loop) = (Network::pair()?, EventLoop::new(Idle::Spin)?);
    net[1].enter();
    let mut subscriber = inline::Subscriber::open(&event_loop, channel, "#")?;
    subscriber.set_labels(labels.clone());
    net[0].enter();
    let mut publisher = inline::Publisher::open(&event_loop, channel, "topic")?;
    let (start, mut spent, mut arrived) = (Instant::now(), Duration::ZERO, 0);
    while start.elapsed() < duration || arrived == 0 {
        for label in 0..BATCH {
            accepted(publisher.try_send_to(Topic::FIRST.labelled(label), &MESSAGE))?;
        }
        accepted(publisher.try_send(&MESSAGE))?;
        // Shared memory needs no poll, and would do its skipping there.
        while channel == GROUP && event_loop.poll(&mut [&mut publisher, &mut subscriber]) > 0 {}
        let reading = Instant::now();
        while let Some(event) = subscriber.try_recv() {
            if let Event::Message(message) = event {
                arrived = message.sequence + 1;
            }
        }
        spent += reading.elapsed();
    }
    drop(subscriber);
    let _ = publisher.abort();
    Ok(spent.as_nanos() as f64 / arrived as f64)
}
