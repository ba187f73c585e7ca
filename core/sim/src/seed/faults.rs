//! What goes wrong in a run, until it all stops going wrong.

use super::{Cast, Dice};
use crate::{Endpoint, Host, Link, Subscriber, World, micros, millis};
use std::time::Duration;

const ROUNDS: u32 = 6;

/// Starts the hosts, and runs them through their faults. All are running and healed at the end.
pub(super) fn inflict(world: &mut World, dice: &mut Dice, cast: &Cast, timeout: Duration) {
    let hosts: Vec<Host> = world.hosts().collect();
    let weather = dice.pick(&[0, 1, 3, 3]);
    world.network.links().for_each(|link| spoil(link, dice, weather));
    let mut stopped = cast.latecomers.clone();
    hosts.iter().filter(|host| !stopped.contains(host)).for_each(|&host| world.restart(host));
    let pace = millis(dice.pick(&[1, 10, 100]));
    for _ in 0..ROUNDS {
        world.run_for(dice.up_to(pace));
        if let Some(host) = stopped.pop() {
            world.restart(host);
        }
        if dice.one_in(4) {
            let now = world.now();
            world.network.play_back(now);
        }
        if cast.changes_labels && dice.one_in(3) {
            world.node_mut::<Subscriber>(dice.pick(&cast.subscribers)).labels = dice.labels();
        }
        let host = dice.pick(&hosts);
        let is_harsh = world.ledger.allows_timeouts;
        // Mild outages stay clear of the timeout, even when they all come in a row.
        let outage = dice.up_to(if is_harsh { timeout * 2 } else { timeout / (3 * ROUNDS) });
        match dice.0.u32(..if is_harsh { 9 } else { 6 }) {
            0 => world.pause(host, outage),
            1 => world.partition(host, outage),
            2 => world.network.uplink(host).down_until = world.now() + outage,
            3 => world.network.downlink(host).down_until = world.now() + outage,
            6 => world.restart(host),
            7 => {
                world.kill(host);
                stopped.push(host);
            }
            8 if cast.endpoints.contains(&host) => world.node_mut::<Endpoint>(host).hangs_up = true,
            8 if cast.subscribers.contains(&host) => {
                world.node_mut::<Subscriber>(host).closes = true;
                stopped.push(host);
            }
            _ => {}
        }
        if dice.one_in(3) {
            world.run_for(outage);
        }
    }
    stopped.sort();
    stopped.dedup();
    stopped.into_iter().for_each(|host| world.restart(host));
    world.run_for(dice.up_to(pace * 4));
    world.network.links().for_each(Link::heal);
    if world.ledger.allows_timeouts {
        world.run_for(timeout * 2);
    }
}

/// Gives a link each kind of fault with a chance of `weather` in 8.
fn spoil(link: &mut Link, dice: &mut Dice, weather: u32) {
    let mut strikes = || dice.0.u32(..8) < weather;
    let [loses, bursts, duplicates, reorders, is_far, is_narrow] = [(); 6].map(|()| strikes());
    link.jitter = micros(dice.pick(&[20, 500, 10_000]));
    if loses {
        link.loss = dice.pick(&[0.001, 0.01, 0.05, 0.15]);
    } else if bursts {
        (link.loss, link.burst) = (0.01, micros(dice.pick(&[20, 1000])));
    }
    if duplicates {
        link.duplication = dice.pick(&[0.01, 0.3]);
    }
    if reorders {
        link.reordering = dice.pick(&[0.01, 0.3]);
    }
    if is_far {
        link.delay = micros(dice.pick(&[100, 2000]));
    }
    if is_narrow {
        (link.megabits, link.queue) = (dice.pick(&[100, 1000]), dice.pick(&[16 << 10, 128 << 10]));
    }
}
