//! One message at a time, there and back.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::control::Cue;
use super::party::{PATIENCE, Party};
use super::tally::{Tally, mark};
use super::{Received, Sent};
use crate::{End, Latency, LatencyKind};

/// How long to wait for an echo that injected loss may have taken for good.
const LOSS_TIMEOUT: Duration = Duration::from_millis(10);
/// Reading the clock on every empty turn would delay the turn that finds the echo.
const TURNS_PER_CLOCK_READING: u32 = 64;

pub(super) fn ping<E: End>(party: &mut Party<'_, E>) -> Result<(Sent, Received)> {
    let mut tally = Tally::new(party.plan);
    let mut latency = Latency::over(LatencyKind::RoundTrip, party.plan.duration);
    warm_up(party, &mut tally)?;

    let opening = party.open()?;
    let finish = opening.start + party.plan.duration;
    let (mut sent, mut now) = (0, opening.start);
    while now < finish {
        let departure = Instant::now();
        let echoed = round_trip(party, &mut tally, sent, |tally| tally.next() > sent)?;
        now = Instant::now();
        if echoed {
            latency.record_at(departure - opening.start, now - departure);
        }
        sent += 1;
    }
    party.control.announce(Cue::Total(sent))?;
    let echoes = Received {
        totals: tally.totals(),
        latency: Some(latency),
        counts: None,
        last_arrival: now,
    };
    Ok((party.close(opening, sent)?, echoes))
}

fn warm_up<E: End>(party: &mut Party<'_, E>, tally: &mut Tally) -> Result<()> {
    probe_until_echoed(party, tally, mark::HELLO)?;
    let warm = Instant::now() + party.plan.warm_up();
    while Instant::now() < warm {
        round_trip(party, tally, mark::WARM_UP, |tally| tally.take_mark() == Some(mark::WARM_UP))?;
    }
    probe_until_echoed(party, tally, mark::SETTLED)
}

fn probe_until_echoed<E: End>(
    party: &mut Party<'_, E>,
    tally: &mut Tally,
    mark: u64,
) -> Result<()> {
    party.probe(mark, |party| {
        party.poll(|message| _ = tally.admit(message))?;
        Ok(tally.take_mark() == Some(mark))
    })
}

/// Returns whether the echo came.
#[inline]
fn round_trip<E: End>(
    party: &mut Party<'_, E>,
    tally: &mut Tally,
    number: u64,
    mut is_back: impl FnMut(&mut Tally) -> bool,
) -> Result<bool> {
    party.send(number)?;
    party.end.flush()?;
    let timeout = if party.reliable || party.plan.loss == 0.0 { PATIENCE } else { LOSS_TIMEOUT };
    let turns = if party.spins() { TURNS_PER_CLOCK_READING } else { 1 };
    let mut deadline = None;
    loop {
        for _ in 0..turns {
            party.poll(|message| _ = tally.admit(message))?;
            if is_back(tally) {
                return Ok(true);
            }
        }
        let now = Instant::now();
        if now > *deadline.get_or_insert(now + timeout) {
            return Ok(false);
        }
    }
}

/// Sends back each message. Only probes can arrive several at a time, and the latest will do.
pub(super) fn echo<E: End>(party: &mut Party<'_, E>) -> Result<()> {
    let mut reply = Vec::with_capacity(party.plan.size);
    let mut owed = false;
    while party.control.total.get().is_none() {
        party.poll(|message| {
            message.clone_into(&mut reply);
            owed = true;
        })?;
        if owed && party.end.send(&reply)? {
            party.end.flush()?;
            owed = false;
        }
    }
    Ok(())
}
