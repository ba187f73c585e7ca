//! What a second subscriber, the bystander, does to a live one.
//!
//! The publisher has a core to itself. The live subscriber blocks on the other, where the
//! bystander runs at idle priority: it stands for a host of its own, so it must not take the live
//! subscriber's time.

use crate::{Args, GROUP, MESSAGE, accepted, in_turn};
use anyhow::{Context, Result, bail, ensure};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};
use tickwire::{Event, EventLoop, Idle, inline};
use tickwire_bench::{Latency, LatencyKind};
use tickwire_hosts::Network;

const RATE: u32 = 20_000;
const HISTORY: u64 = 2_000_000;
const TICK: Duration = Duration::from_millis(1);

struct Case {
    /// The bystander's channel options.
    options: &'static str,
    stops: bool,
}

pub fn catch_up(args: &Args) -> Result<()> {
    let case = |options| Case { options, stops: false };
    let cases =
        [("beside a live subscriber", case("")), ("beside a late one", case("from=oldest"))];
    in_turn(args, "us at p99", &cases, |case| {
        let p99 = Run::new(case, true, args.duration)?.measure()?.0.exceeded_by_one_in(100);
        Ok(p99.context("too few samples")? as f64 / 1e3)
    })
}

pub fn isolation(args: &Args) -> Result<()> {
    let cases = [
        ("beside a healthy subscriber", Case { options: "passive=on", stops: false }),
        ("beside a stopped one", Case { options: "passive=on", stops: true }),
        ("beside one that loses 30%", Case { options: "passive=on&loss=30%", stops: false }),
    ];
    in_turn(args, "M msg/s", &cases, |case| {
        let messages = Run::new(case, false, args.duration)?.measure()?.1;
        Ok(messages as f64 / args.duration.as_secs_f64() / 1e6)
    })
}

struct Run<'a> {
    case: &'a Case,
    /// Whether the publisher makes a history and then keeps to [`RATE`], or runs flat out.
    is_paced: bool,
    duration: Duration,
    net: Network,
    epoch: Instant,
    bystander_may_join: AtomicBool,
    bystander_received: AtomicU64,
    is_over: AtomicBool,
}

impl<'a> Run<'a> {
    fn new(case: &'a Case, is_paced: bool, duration: Duration) -> Result<Self> {
        let net = Network::bridged(3)?;
        net.set_segmentation_offload(false)?;
        let (bystander_may_join, bystander_received, is_over) = Default::default();
        let epoch = Instant::now();
        Ok(Self {
            case,
            is_paced,
            duration,
            net,
            epoch,
            bystander_may_join,
            bystander_received,
            is_over,
        })
    }

    /// The live subscriber's latencies, and how many timed messages it got.
    fn measure(&self) -> Result<(Latency, u64)> {
        const PANICKED: &str = "a thread has panicked";
        thread::scope(|scope| {
            let (live, bystander) = (scope.spawn(|| self.live()), scope.spawn(|| self.stand_by()));
            let published = scope.spawn(|| self.publish()).join();
            self.is_over.store(true, Relaxed);
            bystander.join().expect(PANICKED)?;
            let figures = live.join().expect(PANICKED)?;
            published.expect(PANICKED).map(|()| figures)
        })
    }

    fn publish(&self) -> Result<()> {
        self.net[0].enter();
        let event_loop = EventLoop::pinned(Idle::Spin, 1)?;
        let history = if self.is_paced { "&history=512MiB" } else { "" };
        let channel = format!("{GROUP}&close-timeout=0s{history}");
        let mut publisher = inline::Publisher::open(&event_loop, &channel, "topic")?;
        publisher.wait_for_subscribers(1, Duration::from_secs(10))?;
        let send = |publisher: &mut inline::Publisher, message: &[u8]| {
            while !accepted(publisher.try_send(message))? {
                event_loop.poll(&mut [publisher]);
            }
            anyhow::Ok(())
        };
        (0..if self.is_paced { HISTORY } else { 0 })
            .try_for_each(|_| send(&mut publisher, &MESSAGE))?;
        event_loop.run_until(&mut publisher, Duration::from_millis(120), |_| None::<()>);
        self.bystander_may_join.store(true, Relaxed);
        publisher.wait_for_subscribers(2, Duration::from_secs(10))?;

        let (mut due, mut message) = (self.epoch.elapsed(), MESSAGE);
        let end = due + self.duration;
        while self.epoch.elapsed() < end {
            message[..8].copy_from_slice(&(due.as_nanos() as u64).to_le_bytes());
            if !self.is_paced {
                (0..500).try_for_each(|_| send(&mut publisher, &message))?;
            } else if self.epoch.elapsed() >= due {
                send(&mut publisher, &message)?;
                due += Duration::from_secs(1) / RATE;
            }
            event_loop.poll(&mut [&mut publisher]);
        }
        let received = self.bystander_received.load(Relaxed);
        if self.case.options == "from=oldest" {
            ensure!(
                (1..HISTORY).contains(&received),
                "it was not catching up: use less --duration"
            );
            let rate = received as f64 / self.duration.as_secs_f64() / 1e6;
            eprintln!("the late subscriber fetched {rate:.2} M msg/s");
        }
        publisher.end();
        event_loop.run_until(&mut publisher, 10 * TICK, |_| None::<()>);
        Ok(())
    }

    fn live(&self) -> Result<(Latency, u64)> {
        self.net[1].enter();
        let event_loop = EventLoop::pinned(Idle::Block, 0)?;
        let mut subscriber = inline::Subscriber::open(&event_loop, GROUP, "#")?;
        let (mut latency, mut count) = (Latency::new(LatencyKind::OneWay), 0);
        while !self.is_over.load(Relaxed) {
            event_loop.wait(&mut [&mut subscriber], TICK);
            while let Some(event) = subscriber.try_recv() {
                match event {
                    Event::Message(message) if message[..8] != [0; 8] => {
                        count += 1;
                        if self.is_paced {
                            let due = u64::from_le_bytes(message[..8].try_into()?);
                            latency.record(self.epoch.elapsed() - Duration::from_nanos(due));
                        }
                    }
                    Event::Lost(loss) => bail!("the live subscriber {loss}"),
                    _ => {}
                }
            }
        }
        Ok((latency, count))
    }

    fn stand_by(&self) -> Result<()> {
        self.net[2].enter();
        let event_loop = EventLoop::pinned(Idle::Spin, 0)?;
        let thread = rustix::thread::gettid().as_raw_nonzero().to_string();
        let demoted = Command::new("chrt").args(["--idle", "--pid", "0", &thread]).status();
        ensure!(demoted.context("cannot run chrt")?.success(), "chrt failed");
        while !self.bystander_may_join.load(Relaxed) && !self.is_over.load(Relaxed) {
            thread::sleep(TICK);
        }
        let channel = format!("{GROUP}&{}", self.case.options);
        let (mut subscriber, mut count) =
            (inline::Subscriber::open(&event_loop, &channel, "#")?, 0);
        while !self.is_over.load(Relaxed) {
            // One that has stopped still spins, so that the core idles no more than in other cases.
            if self.case.stops && count > 0 {
                continue;
            }
            event_loop.poll(&mut [&mut subscriber]);
            while let Some(event) = subscriber.try_recv() {
                count += u64::from(matches!(event, Event::Message(_)));
            }
            self.bystander_received.store(count, Relaxed);
        }
        Ok(())
    }
}
