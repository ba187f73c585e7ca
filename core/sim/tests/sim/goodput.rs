//! Goodput and repairs by loss and bottleneck. A change in the engine shows as a diff of the table.

use crate::{deliver, pair};
use std::fmt::Write;
use tickwire_sim::{Host, Publisher, Subscriber, Workload, World, millis};

const MESSAGES: u64 = 6000;
const LEN: usize = 1200;

/// A flat-out sender, and its receivers. No audience stands for a connection.
fn world_with(audience: Option<usize>) -> (World, Host, Vec<Host>) {
    let workload = Workload::flat_out(MESSAGES, LEN);
    let Some(audience) = audience else {
        let (world, listener, dialler) = pair(workload);
        return (world, dialler, vec![listener]);
    };
    let mut world = World::new(1);
    let subscribers = (0..audience).map(|_| world.add(Subscriber::default())).collect();
    let publisher = world.add(Publisher::new(audience, workload));
    world.run_until(millis(10), |world| world.counters(publisher).messages_sent > 0);
    (world, publisher, subscribers)
}

/// The share of the bottleneck that carried messages, and the repairs for each frame, in percent.
fn measure(audience: Option<usize>, megabits: u64, queue: usize, loss: f64) -> (f64, f64) {
    let (mut world, sender, receivers) = world_with(audience);
    for &host in &receivers {
        let link = world.network.downlink(host);
        (link.megabits, link.queue, link.loss) = (megabits, queue, loss);
        world.network.uplink(host).loss = loss;
    }
    let seconds = receivers.iter().map(|&host| deliver(&mut world, host, MESSAGES).as_secs_f64());
    let rate = (MESSAGES * LEN as u64 * 8) as f64 / seconds.sum::<f64>() / 1e6;
    let counters = world.counters(sender);
    (
        100.0 * rate / megabits as f64,
        100.0 * counters.repairs_sent as f64 / counters.frames_sent as f64,
    )
}

#[test]
fn a_bottleneck_of_100_megabits_is_at_least_80_percent_goodput() {
    for audience in [None, Some(1), Some(4)] {
        for queue in [16 << 10, 64 << 10, 1 << 20] {
            let (goodput, repairs) = measure(audience, 100, queue, 0.0);
            assert!(goodput > 80.0 && repairs < 50.0, "{audience:?} {queue}: {goodput} {repairs}");
        }
    }
}

#[test]
fn the_table_is_current() {
    let mut table = "receivers   Mbit/s  queue KiB  loss %  goodput %  repairs %\n".to_owned();
    for (name, audience) in [("connection", None), ("group of 4", Some(4))] {
        for (megabits, queue) in [(10_000, 512), (1000, 128), (100, 64), (100, 16)] {
            for percent in [0, 1, 5, 20] {
                let (goodput, repairs) =
                    measure(audience, megabits, queue << 10, f64::from(percent) / 100.0);
                writeln!(
                    table,
                    "{name} {megabits:7} {queue:10} {percent:7} {goodput:10.0} {repairs:10.0}"
                )
                .unwrap();
            }
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/goodput.txt");
    if std::env::var_os("UPDATE_TABLE").is_some() {
        std::fs::write(path, &table).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == table;
    assert!(is_current, "the table is now\n{table}run with UPDATE_TABLE=1 to accept it");
}
