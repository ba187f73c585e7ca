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

use self::control::{Abandoned, Control};
use self::party::Party;
use self::tally::Tally;
use crate::testbed::Stage;
use crate::{
    Latency, Plan, ReceiverReport, RepairCounts, Report, Role, SenderReport, Testbed, Transport,
    Workload,
};

/// Something that can be measured. Every [`Transport`] is one.
pub trait Contender {
    /// Runs the plan once, on fresh hosts.
    fn measure(&self, plan: &Plan, testbed: &Testbed) -> Result<Report>;
}

impl<T: Transport> Contender for T {
    fn measure(&self, plan: &Plan, testbed: &Testbed) -> Result<Report> {
        plan.check()?;
        let stage = testbed.stage(plan, self)?;
        let run = Run { transport: self, plan, stage, control: Control::default() };
        run.play().with_context(|| format!("cannot measure {} over {}", plan.workload, self.name()))
    }
}

/// What the sender did.
struct Sent {
    messages: u64,
    start: Instant,
    report: SenderReport,
    io: String,
    io_reason: Option<String>,
}

/// What one end received.
struct Received {
    tally: Tally,
    latency: Option<Latency>,
    counts: Option<RepairCounts>,
    last_arrival: Instant,
}

struct Run<'a, T> {
    transport: &'a T,
    plan: &'a Plan,
    stage: Stage<'a>,
    control: Control,
}

impl<T: Transport> Run<'_, T> {
    fn play(&self) -> Result<Report> {
        let (sender, receivers) = thread::scope(|scope| {
            let receivers: Vec<_> = (0..self.plan.workload.receivers())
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
                outcome => received.extend(outcome?),
            }
        }
        let (sent, echoes) = sender?;
        received.extend(echoes);
        Ok(self.report(sent, received))
    }

    fn send(&self) -> Result<(Sent, Option<Received>)> {
        self.take_part(Role::Sender, |party| match self.plan.workload {
            Workload::PingPong => ping_pong::ping(party).map(|(sent, echoes)| (sent, Some(echoes))),
            _ => stream::send(party).map(|sent| (sent, None)),
        })
    }

    fn receive(&self, index: usize) -> Result<Option<Received>> {
        self.take_part(Role::Receiver(index), |party| match self.plan.workload {
            Workload::PingPong => ping_pong::echo(party).map(|()| None),
            _ => stream::receive(party).map(Some),
        })
    }

    fn take_part<R>(
        &self,
        role: Role,
        part: impl FnOnce(&mut Party<'_, T::End>) -> Result<R>,
    ) -> Result<R> {
        let presence = self.control.attend();
        let end = self.stage.take_seat(role, self.transport)?;
        let reliable = self.transport.is_reliable();
        let mut party = Party::new(end, self.plan, &self.stage, &self.control, reliable)?;
        let outcome = part(&mut party)?;
        presence.complete();
        Ok(outcome)
    }

    fn report(&self, sent: Sent, ends: Vec<Received>) -> Report {
        let received = ends.iter().map(|end| end.tally.received()).min().unwrap_or(0);
        let last_arrival = ends.iter().map(|end| end.last_arrival).max().unwrap_or(sent.start);
        let seconds = (last_arrival - sent.start).max(self.plan.duration).as_secs_f64();
        let row = |end: &Received| ReceiverReport {
            received: end.tally.received(),
            lost: sent.messages.saturating_sub(end.tally.received()),
            counts: end.counts,
            latency_ns: end.latency.clone(),
        };
        Report {
            workload: self.plan.workload,
            transport: self.transport.name(),
            variant: self.transport.variant(),
            reliable: self.transport.is_reliable(),
            size: self.plan.size,
            setting: self.stage.setting.clone(),
            seconds,
            sent: sent.messages,
            received,
            lost: sent.messages.saturating_sub(received),
            invalid: ends.iter().map(|end| end.tally.invalid()).sum(),
            msgs_per_sec: (received as f64 / seconds).round() as u64,
            receivers: match self.plan.workload {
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

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
