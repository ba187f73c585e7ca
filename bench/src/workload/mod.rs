//! The loops that every transport runs, and the threads that run them.

mod control;
mod party;
mod ping_pong;
mod schedule;
mod stream;
mod tally;

use std::panic::resume_unwind;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

pub(crate) use self::control::{Abandoned, Control, Cue, Milestone, Relay};
pub(crate) use self::party::PATIENCE;
use self::party::Party;
pub(crate) use self::stream::FellBehind;
pub(crate) use self::tally::Totals;
use crate::stage::Stage;
use crate::{
    End, Latency, Plan, ReceiverReport, RepairCounts, Report, Role, SenderReport, Setting, Testbed,
    Transport, Workload, remote,
};

/// Something that can be measured. Every [`Transport`] is one.
pub trait Contender {
    /// Runs the plan once, on fresh hosts.
    fn measure(&self, plan: &Plan, testbed: &Testbed) -> Result<Report>;
}

impl<T: Transport> Contender for T {
    fn measure(&self, plan: &Plan, testbed: &Testbed) -> Result<Report> {
        plan.check()?;
        let measure = if testbed.responders.is_empty() { measure_here } else { remote::measure };
        measure(self, plan, testbed)
            .with_context(|| format!("cannot measure {} over {}", plan.workload, self.name()))
    }
}

fn measure_here<T: Transport>(transport: &T, plan: &Plan, testbed: &Testbed) -> Result<Report> {
    let (stage, setting) = testbed.stage(plan, transport)?;
    let _bar = testbed.progress.begin_run(&transport.name(), plan, &setting);
    let run = Run { transport, stage, control: Control::default() };
    let (sent, received) = run.play()?;
    Ok(run.report(setting, sent, received))
}

/// What the sender did.
pub(crate) struct Sent {
    messages: u64,
    start: Instant,
    report: SenderReport,
    io: String,
    io_reason: Option<String>,
}

/// What one end received.
pub(crate) struct Received {
    pub(crate) totals: Totals,
    pub(crate) latency: Option<Latency>,
    pub(crate) counts: Option<RepairCounts>,
    pub(crate) last_arrival: Instant,
}

/// The ends of one run that are in this process.
pub(crate) struct Run<'a, T> {
    pub(crate) transport: &'a T,
    pub(crate) stage: Stage<'a>,
    pub(crate) control: Control<'a>,
}

impl<T: Transport> Run<'_, T> {
    fn play(&self) -> Result<(Sent, Vec<Received>)> {
        let (sender, receivers) = thread::scope(|scope| {
            let receivers: Vec<_> = (0..self.stage.plan.workload.receivers())
                .map(|index| scope.spawn(move || self.receive(index)))
                .collect();
            let sender = join(scope.spawn(|| self.send()));
            (sender, receivers.into_iter().map(join).collect::<Vec<_>>())
        });

        // The end that failed first knows why; the others only know that it left.
        let mut received = Vec::new();
        for outcome in receivers {
            match outcome {
                Err(error) if error.is::<Abandoned>() => {}
                outcome => received.extend(outcome?.0),
            }
        }
        let (sent, echoes) = sender?;
        received.extend(echoes);
        Ok((sent, received))
    }

    pub(crate) fn send(&self) -> Result<(Sent, Option<Received>)> {
        self.take_part(Role::Sender, |party| match self.stage.plan.workload {
            Workload::PingPong => ping_pong::ping(party).map(|(sent, echoes)| (sent, Some(echoes))),
            _ => stream::send(party).map(|sent| (sent, None)),
        })
    }

    /// Also gives the back end that ran.
    pub(crate) fn receive(&self, index: usize) -> Result<(Option<Received>, String)> {
        self.take_part(Role::Receiver(index), |party| {
            let received = match self.stage.plan.workload {
                Workload::PingPong => ping_pong::echo(party).map(|()| None),
                _ => stream::receive(party).map(Some),
            };
            Ok((received?, party.end.io()))
        })
    }

    fn take_part<R>(
        &self,
        role: Role,
        part: impl FnOnce(&mut Party<'_, T::End>) -> Result<R>,
    ) -> Result<R> {
        let presence = self.control.attend();
        let end = self.stage.take_seat(role, self.transport)?;
        let mut party = Party::new(end, &self.stage, &self.control, self.transport)?;
        let outcome = part(&mut party)?;
        presence.complete();
        Ok(outcome)
    }

    pub(crate) fn report(&self, setting: Setting, sent: Sent, ends: Vec<Received>) -> Report {
        let received = ends.iter().map(|end| end.totals.received).min().unwrap_or(0);
        let last_arrival = ends.iter().map(|end| end.last_arrival).max().unwrap_or(sent.start);
        let seconds = (last_arrival - sent.start).max(self.stage.plan.duration).as_secs_f64();
        let row = |end: &Received| ReceiverReport {
            received: end.totals.received,
            lost: sent.messages.saturating_sub(end.totals.received),
            counts: end.counts,
            latency_ns: end.latency.clone(),
        };
        Report {
            workload: self.stage.plan.workload,
            transport: self.transport.name(),
            variant: self.transport.variant(),
            reliable: self.transport.is_reliable(),
            size: self.stage.plan.size,
            setting,
            seconds,
            sent: sent.messages,
            received,
            lost: sent.messages.saturating_sub(received),
            invalid: ends.iter().map(|end| end.totals.invalid).sum(),
            msgs_per_sec: (received as f64 / seconds).round() as u64,
            receivers: match self.stage.plan.workload {
                Workload::PingPong => Vec::new(),
                _ => ends.iter().map(row).collect(),
            },
            latency_ns: ends.into_iter().filter_map(|end| end.latency).reduce(Latency::merged),
            io: sent.io,
            io_reason: sent.io_reason,
            sender: sent.report,
        }
    }
}

pub(crate) fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
