//! The sending host's side: it leads the responders through one run.

use std::collections::HashSet;
use std::net::{SocketAddrV4, TcpStream};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::clock::Fix;
use super::line::Line;
use super::{OVERTIME, Order, Reception, Reply, Request, VERSION};
use crate::machine::boot_id;
use crate::stage::{Ground, Stage};
use crate::text::printable;
use crate::workload::{Abandoned, Control, Cue, PATIENCE, Received, Relay, Run, Sent, join};
use crate::{Hosts, Latency, Machine, Plan, Reach, Report, ResponderReport, Testbed, Transport};

/// Time for a responder's thread to wake and answer, on top of the path's own.
const WAKING_TIME: Duration = Duration::from_millis(50);

pub(crate) fn measure<T: Transport>(
    transport: &T,
    plan: &Plan,
    testbed: &Testbed,
) -> Result<Report> {
    ensure!(transport.reach() == Reach::Network, "shared memory does not reach a --responder");
    ensure!(plan.offload.is_none(), "--offload is for test hosts; on real ones, use ethtool");
    ensure!(plan.loss == 0.0 || transport.can_inject_loss(), "its --loss needs test hosts");
    let recipe = transport.recipe().context("a responder cannot open this transport")?;
    let peers = call(&testbed.responders, plan.workload.receivers())?;

    let (here, threads) = (boot_id(), transport.threads_per_end());
    let others = peers.iter().map(|peer| (&peer.boot_id, &peer.cores[..]));
    let shares = share_out([(&here, &testbed.cores[..])].into_iter().chain(others), threads);
    let neighbours = peers.iter().filter(|peer| peer.boot_id == here).count();
    let mut setting =
        testbed.setting(plan, Hosts::Responders, (1 + neighbours) * threads, shares.is_some());
    let mut shares = shares.filter(|_| setting.pinned).unwrap_or_default().into_iter();
    let _bar = testbed.progress.begin_run(&transport.name(), plan, &setting);

    let (idle, salt) = (setting.idle, fastrand::u32(..));
    let cores = Vec::from_iter(shares.next());
    for peer in &peers {
        let cores = shares.next();
        peer.order(Order { recipe: recipe.clone(), plan: plan.clone(), idle, cores, salt })?;
    }
    let crew = Crew(peers.iter().map(|peer| Ok((peer, peer.fix()?))).collect::<Result<_>>()?);
    let Line { near, far, .. } = peers[0].line;
    let ground = Ground::Real { sender: *near.ip(), receiver: *far.ip(), port: far.port() };
    let stage = Stage { plan, ground, idle, cores, salt };
    let run = Run { transport, stage, control: Control::relayed_by(&crew) };

    let (sent, mut received, outcomes) = crew.play(&run)?;
    for ((peer, fix), (io, reception)) in crew.0.iter().zip(outcomes) {
        received.extend(reception.map(|each| peer.translate(each, fix, plan)).transpose()?);
        let (address, machine) = (peer.line.far, peer.machine.clone());
        setting.responders.push(ResponderReport { address, io: printable(&io), machine });
    }
    Ok(run.report(setting, sent, received))
}

/// Gives each end `threads` of the cores that it may use, if there are enough. Ends that share a
/// machine, as containers do, get different ones.
fn share_out<'a>(
    ends: impl Iterator<Item = (&'a Option<String>, &'a [usize])>,
    threads: usize,
) -> Option<Vec<Vec<usize>>> {
    let mut taken = HashSet::new();
    ends.map(|(machine, cores)| {
        let free = cores.iter().copied().filter(|&core| taken.insert((machine, core)));
        Some(free.take(threads).collect::<Vec<_>>()).filter(|share| share.len() == threads)
    })
    .collect()
}

fn call(responders: &[SocketAddrV4], wanted: usize) -> Result<Vec<Peer>> {
    let Some(addresses) = responders.get(..wanted) else {
        bail!("{wanted} receivers need a --responder each, and there are {}", responders.len());
    };
    let connect = |&address| {
        Peer::connect(address).with_context(|| {
            format!("cannot reach a responder at {address}; is `tickwire bench respond` running there, and free?")
        })
    };
    addresses.iter().map(connect).collect()
}

/// A responder that has answered.
struct Peer {
    line: Line,
    machine: Machine,
    boot_id: Option<String>,
    cores: Vec<usize>,
}

/// A responder's back end, and what it received.
type Outcome = (String, Option<Reception>);

impl Peer {
    fn connect(address: SocketAddrV4) -> Result<Self> {
        let line = Line::new(TcpStream::connect_timeout(&address.into(), PATIENCE)?)?;
        let deadline = Instant::now() + PATIENCE;
        let is_compatible = matches!(hear(&line, deadline)?, Reply::Version(VERSION));
        ensure!(is_compatible, "it is of another version of Tickwire");
        match hear(&line, deadline)? {
            Reply::Greeting { machine, boot_id, cores } => {
                Ok(Self { line, machine: *machine, boot_id, cores })
            }
            _ => Err(out_of_turn()),
        }
    }

    fn named<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.with_context(|| format!("the responder at {}", self.line.far))
    }

    fn ask<T>(&self, request: &Request, pick: impl FnOnce(Reply) -> Option<T>) -> Result<T> {
        let reply =
            self.line.say(request).and_then(|()| hear(&self.line, Instant::now() + PATIENCE));
        self.named(reply.and_then(|reply| pick(reply).ok_or_else(out_of_turn)))
    }

    fn order(&self, order: Order) -> Result<()> {
        self.ask(&Request::Order(order.into()), |reply| {
            matches!(reply, Reply::Accepted).then_some(())
        })
    }

    fn fix(&self) -> Result<Fix> {
        let time = |reply| if let Reply::Time(nanos) = reply { Some(nanos) } else { None };
        Fix::take(|| self.ask(&Request::Time, time))
    }

    /// Notes the responder's progress until it is done.
    fn follow(&self, control: &Control, deadline: Instant) -> Result<Outcome> {
        self.line.say(&Request::Go)?;
        loop {
            match hear(&self.line, deadline)? {
                Reply::Reached(milestone) => control.note(Cue::Reached(milestone)),
                Reply::Done { io, reception } => return Ok((io, reception)),
                _ => return Err(out_of_turn()),
            }
        }
    }

    /// Puts a result on our clock, and states how far off that may be.
    fn translate(&self, reception: Reception, fix: &Fix, plan: &Plan) -> Result<Received> {
        let Reception { totals, samples, counts, last_arrival } = reception;
        let clock_error = fix.error_until(&self.fix()?);
        let latency =
            samples.map(|samples| Latency::from_afar(&samples, plan.duration, clock_error));
        Ok(Received {
            totals,
            latency,
            counts,
            last_arrival: self.named(fix.ours_at(last_arrival))?,
        })
    }
}

fn hear(line: &Line, deadline: Instant) -> Result<Reply> {
    match line.hear(deadline)?.context("it hung up")? {
        Reply::Failed(reason) => bail!(printable(&reason)),
        reply => Ok(reply),
    }
}

fn out_of_turn() -> anyhow::Error {
    anyhow!("it answered out of turn")
}

/// The responders of one run, each with its clock.
struct Crew<'a>(Vec<(&'a Peer, Fix)>);

impl Crew<'_> {
    fn play<T: Transport>(&self, run: &Run<T>) -> Result<(Sent, Vec<Received>, Vec<Outcome>)> {
        let deadline = Instant::now() + run.stage.plan.duration + OVERTIME;
        // Whoever fails first knows why; the others only lose their connection.
        let failure = OnceLock::new();
        let fail = |error: anyhow::Error| {
            if !error.is::<Abandoned>() {
                _ = failure.set(error);
            }
            run.control.abandon();
            self.0.iter().for_each(|(peer, _)| peer.line.hang_up());
        };
        let (sent, outcomes) = thread::scope(|scope| {
            let follow =
                |peer: &Peer| peer.named(peer.follow(&run.control, deadline)).map_err(fail);
            let followers: Vec<_> =
                self.0.iter().map(|(peer, _)| scope.spawn(move || follow(peer))).collect();
            let sent = join(scope.spawn(|| run.send()));
            let sent = sent.and_then(|sent| self.tell(|_| Request::Dismiss).map(|()| sent));
            (sent.map_err(fail), followers.into_iter().map(join).collect::<Result<_, ()>>())
        });
        match (sent, outcomes) {
            (Ok((sent, echoes)), Ok(outcomes)) => Ok((sent, Vec::from_iter(echoes), outcomes)),
            _ => Err(failure.into_inner().unwrap_or_else(|| Abandoned.into())),
        }
    }

    fn tell(&self, request: impl Fn(&Fix) -> Request) -> Result<()> {
        self.0.iter().try_for_each(|(peer, fix)| peer.named(peer.line.say(&request(fix))))
    }
}

impl Relay for Crew<'_> {
    fn pass_on(&self, cue: Cue) -> Result<()> {
        match cue {
            Cue::Start(start) => self.tell(|fix| Request::Start(fix.theirs_at(start))),
            Cue::Total(total) => self.tell(|_| Request::Total(total)),
            Cue::Reached(_) => Ok(()),
        }
    }

    fn lead(&self) -> Duration {
        WAKING_TIME + 2 * self.0.iter().map(|(_, fix)| fix.round_trip).max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ends_on_one_machine_compete_for_cores() {
        let (one, other, both) = (&Some("one".to_owned()), &Some("other".to_owned()), &[1, 0][..]);
        let shares = share_out([(one, both), (other, both), (one, both)].into_iter(), 1);
        assert_eq!(shares.unwrap(), [[1], [1], [0]]);
        assert_eq!(share_out([(one, both), (one, both)].into_iter(), 2), None);
    }
}
