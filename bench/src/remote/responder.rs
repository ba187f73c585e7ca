//! The receiving host's side. It may be left running, so it trusts nothing in an order.

use std::net::{SocketAddrV4, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use humantime::format_duration;

use super::line::Line;
use super::{OVERTIME, Order, Reception, Recipe, Reply, Request, VERSION};
use crate::machine::boot_id;
use crate::stage::{Ground, Stage};
use crate::text::printable;
use crate::workload::{Control, Cue, Milestone, PATIENCE, Relay, Run, join};
use crate::{Latency, Reach, Testbed, Transport, Workload};

/// Options that reach no file, no interface and no great amount of memory.
const HARMLESS_OPTIONS: [&str; 3] = ["io=sockets", "io=uring", "io=auto"];
const MAX_IDLE_GROUPS: u16 = 256;
/// Keeps a stream of bad connections from filling a core or a log.
const REST_AFTER_FAILURE: Duration = Duration::from_millis(200);

/// Takes part in one run at a time, as a receiver.
pub(crate) struct Responder<'a> {
    pub(crate) testbed: &'a Testbed,
    pub(crate) max_duration: Duration,
    /// The channel options that an order may use, besides the harmless ones.
    pub(crate) options: Vec<String>,
}

impl Responder<'_> {
    /// Returns only if it cannot listen.
    pub(crate) fn serve(&self, address: SocketAddrV4) -> Result<()> {
        let listener =
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        eprintln!("listening on {address}");
        loop {
            let outcome = listener.accept().map_err(Into::into).and_then(|(stream, _)| {
                let line = Line::new(stream)?;
                let outcome = self.attend(&line).inspect_err(|error| refuse(&line, error));
                outcome.with_context(|| line.far.ip().to_string())
            });
            if let Err(error) = outcome {
                eprintln!("{}", printable(&format!("{error:#}")));
                thread::sleep(REST_AFTER_FAILURE);
            }
        }
    }

    fn attend(&self, line: &Line) -> Result<()> {
        line.say(&Reply::Version(VERSION))?;
        let machine = self.testbed.machine.clone().into();
        line.say(&Reply::Greeting {
            machine,
            boot_id: boot_id(),
            cores: self.testbed.cores.clone(),
        })?;
        let Some(Request::Order(mut order)) = line.hear(Instant::now() + PATIENCE)? else {
            bail!("it gave no order");
        };
        // Only the sender deals with the other receivers.
        if let Workload::Fanout { receivers, .. } = &mut order.plan.workload {
            *receivers = 1;
        }
        self.vet(&order)?;
        match &order.recipe {
            Recipe::Udp(transport) => self.take_part(transport, &order, line),
            Recipe::Tickwire(transport) => self.take_part(transport, &order, line),
        }
    }

    fn vet(&self, order: &Order) -> Result<()> {
        order.plan.check()?;
        ensure!(
            order.plan.duration <= self.max_duration,
            "it takes runs of at most {}; start it with a longer --max-duration",
            format_duration(self.max_duration)
        );
        let is_ours = |core| self.testbed.cores.contains(core);
        ensure!(order.cores.iter().flatten().all(is_ours), "it may not use those cores");
        let Recipe::Tickwire(library) = &order.recipe else { return Ok(()) };
        for option in &library.options {
            ensure!(
                HARMLESS_OPTIONS.contains(&option.as_str()) || self.options.contains(option),
                "it allows {option:.100} only if it is itself started with that --option"
            );
        }
        ensure!(library.reach() == Reach::Network, "shared memory does not reach it");
        ensure!(
            library.idle_groups <= MAX_IDLE_GROUPS,
            "it joins at most {MAX_IDLE_GROUPS} --idle-groups"
        );
        Ok(())
    }

    fn take_part<T: Transport>(&self, transport: &T, order: &Order, line: &Line) -> Result<()> {
        let Order { ref plan, idle, salt, .. } = *order;
        let cores = Vec::from_iter(order.cores.clone());
        let (near, far) = (line.near, line.far);
        let ground = Ground::Real { sender: *far.ip(), receiver: *near.ip(), port: near.port() };
        let stage = Stage { plan, ground, idle, cores, salt };
        let session = Session { line, epoch: Instant::now() };
        let run = Run { transport, stage, control: Control::relayed_by(&session) };
        eprintln!("{}: {} over {}", far.ip(), plan.workload, transport.name());
        line.say(&Reply::Accepted)?;

        thread::scope(|scope| {
            let mut receiver = None;
            let obeyed = session.obey(&run.control, plan.duration, || {
                receiver.get_or_insert_with(|| scope.spawn(|| session.receive(&run)));
            });
            run.control.abandon();
            obeyed.and(receiver.map_or(Ok(()), join))
        })
    }
}

/// The sender may have gone, and then there is nobody to tell.
fn refuse(line: &Line, error: &anyhow::Error) {
    _ = line.say(&Reply::Failed(format!("{error:#}")));
}

struct Session<'a> {
    line: &'a Line,
    /// Zero on the clock that the sender is told of.
    epoch: Instant,
}

impl Session<'_> {
    /// Does as the sender says, until it hangs up or the run's time is over.
    fn obey(&self, control: &Control, duration: Duration, mut go: impl FnMut()) -> Result<()> {
        while let Some(request) = self.line.hear(self.epoch + duration + OVERTIME)? {
            match request {
                Request::Time => self.line.say(&Reply::Time(self.clock_at(Instant::now())))?,
                Request::Go => go(),
                Request::Start(nanos) => {
                    control.note(Cue::Start(self.epoch + Duration::from_nanos(nanos)));
                    self.line.say(&Reply::Reached(Milestone::Informed))?;
                }
                Request::Total(total) => control.note(Cue::Total(total)),
                Request::Dismiss => control.note(Cue::Reached(Milestone::Finished)),
                Request::Order(_) => bail!("it gave a second order"),
            }
        }
        Ok(())
    }

    fn receive<T: Transport>(&self, run: &Run<T>) -> Result<()> {
        let (received, io) = run.receive(0).inspect_err(|error| refuse(self.line, error))?;
        let reception = received.map(|received| Reception {
            totals: received.totals,
            samples: received.latency.map(Latency::into_samples),
            counts: received.counts,
            last_arrival: self.clock_at(received.last_arrival),
        });
        self.line.say(&Reply::Done { io, reception })
    }

    fn clock_at(&self, instant: Instant) -> u64 {
        (instant - self.epoch).as_nanos() as u64
    }
}

impl Relay for Session<'_> {
    fn pass_on(&self, cue: Cue) -> Result<()> {
        match cue {
            Cue::Reached(milestone) => self.line.say(&Reply::Reached(milestone)),
            Cue::Start(_) | Cue::Total(_) => Ok(()),
        }
    }
}
