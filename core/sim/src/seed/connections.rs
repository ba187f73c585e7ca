//! A listener and its diallers, with queues both ways.

use super::{Cast, Dice};
use crate::{Endpoint, World};
use tickwire_protocol::{MAX_MESSAGE_LEN, Settings};

pub(super) fn populate(world: &mut World, dice: &mut Dice, shared: &Settings) -> Cast {
    let diallers = if dice.one_in(40) { dice.0.usize(5..60) } else { dice.0.usize(1..=4) };
    let mut cast = Cast::default();
    for _ in 0..=diallers {
        let is_huge = diallers == 1 && dice.one_in(300);
        let workload = dice.workload(if is_huge { MAX_MESSAGE_LEN } else { 400_000 / diallers });
        let mut endpoint = match cast.endpoints.first() {
            Some(&listener) => Endpoint::dialler(listener, workload),
            None => Endpoint::listener(workload),
        };
        (endpoint.settings, endpoint.appetite) = (dice.settings(shared), dice.appetite());
        endpoint.queues = (0..dice.0.usize(1..=3)).map(|n| format!("orders/{n}")).collect();
        endpoint.queues.extend(dice.one_in(8).then(|| "unserved".into()));
        let host = world.add_stopped(endpoint);
        cast.endpoints.push(host);
        if dice.one_in(4) {
            cast.latecomers.push(host);
        }
    }
    cast
}
