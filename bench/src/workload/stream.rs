//! One-way traffic, flat out or on a schedule, to any number of receivers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::control::Milestone;
use super::party::{PATIENCE, Party};
use super::schedule::Schedule;
use super::tally::{Tally, mark};
use super::{Received, Sent};
use crate::{End, Latency, LatencyKind};

/// The most that a sender writes before it gives its transport a turn.
const BURST_BYTES: usize = 250_000;
/// How long to wait for stragglers from a transport that repairs nothing.
const UNRELIABLE_TAIL: Duration = Duration::from_millis(100);

pub(super) fn send<E: End>(party: &mut Party<'_, E>) -> Result<Sent> {
    party.probe(mark::HELLO, |party| all_reached(party, Milestone::Connected))?;
    send_for(party, Instant::now(), party.plan.warm_up(), |_| mark::WARM_UP)?;
    party.probe(mark::SETTLED, |party| all_reached(party, Milestone::Settled))?;

    let opening = party.open()?;
    let sent = send_for(party, opening.start, party.plan.duration, |sequence| sequence)?;
    party.control.total.get_or_init(|| sent);
    while !all_reached(party, Milestone::Finished)? {}
    party.close(opening, sent)
}

fn all_reached<E: End>(party: &mut Party<'_, E>, milestone: Milestone) -> Result<bool> {
    party.poll(|_| {})?;
    Ok(party.control.receivers_at(milestone) == party.plan.workload.receivers())
}

/// Returns how many messages it sent.
fn send_for<E: End>(
    party: &mut Party<'_, E>,
    start: Instant,
    duration: Duration,
    number: impl Fn(u64) -> u64,
) -> Result<u64> {
    let burst = (BURST_BYTES / party.plan.size).max(1) as u64;
    let mut sent = 0;
    let Some(rate) = party.plan.workload.rate() else {
        while start.elapsed() < duration {
            (sent..sent + burst).try_for_each(|sequence| party.send(number(sequence)))?;
            sent += burst;
            party.tend()?;
        }
        party.end.flush()?;
        return Ok(sent);
    };

    let schedule = Schedule { start, rate };
    let total = schedule.messages_within(duration);
    while sent < total {
        let (now, due) = (Instant::now(), schedule.due(sent));
        if now < due {
            party.idle_towards(now, due)?;
            continue;
        }
        ensure!(now - due < PATIENCE, "the sender fell {PATIENCE:?} behind; lower --rate");
        let overdue = schedule.messages_within(now - start).clamp(sent + 1, sent + burst);
        (sent..overdue.min(total)).try_for_each(|sequence| party.send(number(sequence)))?;
        sent = overdue.min(total);
        party.end.flush()?;
        party.tend()?;
    }
    Ok(sent)
}

pub(super) fn receive<E: End>(party: &mut Party<'_, E>) -> Result<Received> {
    let control = party.control;
    let rate = party.plan.workload.rate();
    let mut tally = Tally::new(party.plan.size);
    let mut latency = rate.map(|_| Latency::new(LatencyKind::OneWay));
    await_measurement(party, &mut tally)?;
    let counts = party.end.repair_counts();
    control.reach(Milestone::Settled);

    let mut turn = |party: &mut Party<'_, E>| {
        match rate.zip(latency.as_mut()) {
            None => party.poll(|message| _ = tally.admit(message))?,
            Some((rate, latency)) => party.poll(|message| {
                if let Some((sequence, &start)) = tally.admit(message).zip(control.start.get()) {
                    latency.record(Schedule { start, rate }.due(sequence).elapsed());
                }
            })?,
        }
        anyhow::Ok(tally.next())
    };
    let mut next = 0;
    let total = loop {
        match control.total.get() {
            Some(&total) => break total,
            None => next = turn(party)?,
        }
    };

    let patience = if party.reliable { PATIENCE } else { UNRELIABLE_TAIL };
    let mut last_arrival = Instant::now();
    while next < total {
        let (before, silence) = (next, last_arrival.elapsed());
        next = turn(party)?;
        if next > before {
            last_arrival = Instant::now();
        } else if silence > patience {
            break;
        }
    }
    let counts = party.counts_since(counts);
    control.reach(Milestone::Finished);
    // Leaving early would change the group under the receivers that are still being measured.
    while !all_reached(party, Milestone::Finished)? {}
    Ok(Received { tally, latency, counts, last_arrival })
}

/// Reads through the probes and the warm-up.
fn await_measurement<E: End>(party: &mut Party<'_, E>, tally: &mut Tally) -> Result<()> {
    let mut next_mark = |party: &mut Party<'_, E>| loop {
        party.poll(|message| _ = tally.admit(message))?;
        if let Some(mark) = tally.take_mark() {
            return anyhow::Ok(mark);
        }
    };
    next_mark(party)?;
    party.control.reach(Milestone::Connected);
    while next_mark(party)? != mark::SETTLED {}
    Ok(())
}
