//! One-way traffic, flat out or on a schedule, to any number of receivers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::control::{Cue, Milestone};
use super::party::{PATIENCE, Party};
use super::schedule::Schedule;
use super::tally::{Tally, mark};
use super::{Received, Sent};
use crate::{End, Latency, LatencyKind};

/// The most that a sender writes before it gives its transport a turn.
const BURST_BYTES: usize = 250_000;
/// How long to wait for stragglers from a transport that repairs nothing.
const UNRELIABLE_TAIL: Duration = Duration::from_millis(100);

/// The rate is beyond the transport.
#[derive(Debug, thiserror::Error)]
#[error("the sender fell {PATIENCE:?} behind; lower --rate")]
pub(crate) struct FellBehind;

pub(super) fn send<E: End>(party: &mut Party<'_, E>) -> Result<Sent> {
    party.probe(mark::HELLO, |party| party.all_reached(Milestone::Connected))?;
    send_for(party, Instant::now(), party.plan.warm_up(), |_| mark::WARM_UP)?;
    party.probe(mark::SETTLED, |party| party.all_reached(Milestone::Settled))?;

    let opening = party.open()?;
    let sent = send_for(party, opening.start, party.plan.duration, |sequence| sequence)?;
    party.control.announce(Cue::Total(sent))?;
    while !party.all_reached(Milestone::Finished)? {}
    party.close(opening, sent)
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
    let Some(schedule) = Schedule::of(party.plan) else {
        while start.elapsed() < duration {
            (sent..sent + burst).try_for_each(|sequence| party.send(number(sequence)))?;
            sent += burst;
            party.tend()?;
        }
        party.end.flush()?;
        return Ok(sent);
    };

    let total = schedule.messages_within(duration);
    while sent < total {
        let (now, due) = (Instant::now(), start + schedule.due(sent));
        if now < due {
            party.idle_towards(now, due)?;
            continue;
        }
        ensure!(now - due < PATIENCE, FellBehind);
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
    let schedule = Schedule::of(party.plan);
    let mut tally = Tally::new(party.plan);
    let mut latency = schedule.map(|_| Latency::over(LatencyKind::OneWay, party.plan.duration));
    await_measurement(party, &mut tally)?;
    let counts = party.end.repair_counts();
    control.announce(Cue::Reached(Milestone::Settled))?;

    let mut turn = |party: &mut Party<'_, E>| {
        match schedule.zip(latency.as_mut()) {
            None => party.poll(|message| _ = tally.admit(message))?,
            Some((schedule, latency)) => party.poll(|message| {
                if let Some((sequence, &start)) = tally.admit(message).zip(control.start.get()) {
                    let (arrival, due) = (start.elapsed(), schedule.due(sequence));
                    latency.record_at(due, arrival.saturating_sub(due));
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
    control.announce(Cue::Reached(Milestone::Finished))?;
    // Leaving early would change the group under the receivers that are still being measured.
    while !party.all_reached(Milestone::Finished)? {}
    Ok(Received { totals: tally.totals(), latency, counts, last_arrival })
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
    party.control.announce(Cue::Reached(Milestone::Connected))?;
    while next_mark(party)? != mark::SETTLED {}
    Ok(())
}
