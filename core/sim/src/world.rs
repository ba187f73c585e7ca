//! The clock, and the loop that gives each host's process its turns.

use crate::cipher::{Cipher, nonce_of};
use crate::network::Datagram;
use crate::{Host, Ledger, Network, micros, millis};
use rustc_hash::FxHashSet;
use std::any::Any;
use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;
use tickwire_protocol::wire::Packet;
use tickwire_protocol::{Counters, Key, Notice, Outputs, Sealer, Settings, Time, Wire};

/// A process takes this long between turns, so what arrives meanwhile is read as a batch.
const TURN: Duration = micros(2);
/// Turns in a row that may find no work although a deadline is past. Streams are served a few
/// dozen at a time, so one more is allowed for each few dozen.
const IDLE_TURNS: usize = 8;
const STREAMS_PER_IDLE_TURN: usize = 32;

/// The program that a host runs.
pub trait Node: Any {
    /// Opens the engine, as a new process would.
    fn start(&mut self, turn: &mut Turn<'_>);
    /// The process dies. What its engine had taken in is still entered in the ledger.
    fn stop(&mut self, turn: &mut Turn<'_>);
    /// Takes in a packet.
    fn handle_packet(&mut self, turn: &mut Turn<'_>, from: SocketAddr, packet: &Packet<'_>);
    /// Sends, reads and polls. Returns when to call again.
    fn poll(&mut self, turn: &mut Turn<'_>) -> Time;
    /// What it still waits for, if anything.
    fn outstanding(&self, ledger: &Ledger) -> Option<String>;
    /// The settings of its engine.
    fn settings(&self) -> &Settings;
}

/// What a node can reach during its turn.
pub struct Turn<'a> {
    pub(crate) now: Time,
    pub(crate) wire: Port<'a>,
    pub(crate) outputs: &'a mut Outputs,
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) random: &'a mut fastrand::Rng,
}

pub(crate) struct Port<'a> {
    now: Time,
    pub host: Host,
    pub network: &'a mut Network,
    /// The process's sealer, and the nonces that the whole world has used.
    seal: Option<(&'a mut Sealer, &'a mut FxHashSet<u64>)>,
}

impl Wire for Port<'_> {
    fn send(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        let mut send = |bytes: &[u8]| self.network.send(self.now, self.host, to, bytes);
        let Some((sealer, nonces)) = &mut self.seal else {
            return EachDatagram(send).send(to, run, frame_size);
        };
        let mut checked = EachDatagram(|bytes: &[u8]| {
            assert!(nonces.insert(nonce_of(bytes)), "a nonce was used twice");
            send(bytes)
        });
        sealer.around(&mut checked).send(to, run, frame_size)
    }
}

struct EachDatagram<F>(F);

impl<F: FnMut(&[u8]) -> bool> Wire for EachDatagram<F> {
    fn send(&mut self, _: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        run.chunks(frame_size).take_while(|bytes| self.0(bytes)).count()
    }
}

struct Process {
    node: Box<dyn Node>,
    key: Option<Key>,
    cipher: Option<Cipher>,
    outputs: Outputs,
    notices: Vec<Notice>,
    socket: VecDeque<Datagram>,
    socket_bytes: usize,
    is_alive: bool,
    /// It is paused, or busy with its last turn.
    runs_from: Time,
    wake: Time,
    idle_turns: usize,
}

/// Hosts, their network and the time.
pub struct World {
    /// The links between the hosts.
    pub network: Network,
    /// What was really sent and delivered.
    pub ledger: Ledger,
    /// Turns that processes have taken.
    pub turns: u64,
    /// Whether to print every packet that is read.
    pub is_traced: bool,
    /// The key of the hosts that are added from now on.
    pub key: Option<Key>,
    nonces: FxHashSet<u64>,
    now: Time,
    random: fastrand::Rng,
    processes: Vec<Process>,
    wakes: BTreeSet<(Time, Host)>,
}

impl World {
    /// An empty world, all of whose chance comes from `seed`.
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            network: Network::new(random.fork()),
            ledger: Ledger::default(),
            turns: 0,
            is_traced: false,
            key: None,
            nonces: FxHashSet::default(),
            now: Time::ZERO + millis(1000),
            random,
            processes: Vec::new(),
            wakes: BTreeSet::new(),
        }
    }

    /// The time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// Adds a host, and starts `node` on it.
    pub fn add(&mut self, node: impl Node) -> Host {
        let host = self.add_stopped(node);
        self.restart(host);
        host
    }

    /// Adds a host on which [`Self::restart`] will start `node`.
    pub fn add_stopped(&mut self, node: impl Node) -> Host {
        self.processes.push(Process {
            node: Box::new(node),
            key: self.key.clone(),
            cipher: None,
            outputs: Outputs::default(),
            notices: Vec::new(),
            socket: VecDeque::new(),
            socket_bytes: 0,
            is_alive: false,
            runs_from: self.now,
            wake: Time::NEVER,
            idle_turns: 0,
        });
        self.network.add_host()
    }

    /// Every host.
    pub fn hosts(&self) -> impl Iterator<Item = Host> + use<> {
        (0..self.processes.len()).map(Host)
    }

    /// The node on `host`.
    pub fn node<N: Node>(&self, host: Host) -> &N {
        let node: &dyn Any = self.processes[host.0].node.as_ref();
        node.downcast_ref().expect("the host runs that kind of node")
    }

    /// The node on `host`, which gets a turn to act on any change.
    pub fn node_mut<N: Node>(&mut self, host: Host) -> &mut N {
        self.wake_by(host, self.now);
        let node: &mut dyn Any = self.processes[host.0].node.as_mut();
        node.downcast_mut().expect("the host runs that kind of node")
    }

    /// The host's totals, over all its restarts.
    pub fn counters(&self, host: Host) -> Counters {
        self.processes[host.0].outputs.counters
    }

    /// The notices that the host's engine has given.
    pub fn notices(&self, host: Host) -> &[Notice] {
        &self.processes[host.0].notices
    }

    /// Stops the process for a while. Its socket goes on filling.
    pub fn pause(&mut self, host: Host, duration: Duration) {
        let process = &mut self.processes[host.0];
        process.runs_from = process.runs_from.max(self.now + duration);
        self.set_wake(host, Time::ZERO);
    }

    /// Cuts the host off, both ways, for a while.
    pub fn partition(&mut self, host: Host, duration: Duration) {
        self.network.uplink(host).down_until = self.now + duration;
        self.network.downlink(host).down_until = self.now + duration;
    }

    /// Ends the process without a word to its peers.
    pub fn kill(&mut self, host: Host) {
        if std::mem::take(&mut self.processes[host.0].is_alive) {
            self.with_turn(host, |node, turn| node.stop(turn));
            let process = &mut self.processes[host.0];
            (process.socket, process.socket_bytes) = Default::default();
            self.set_wake(host, Time::NEVER);
        }
    }

    /// Kills the process if it runs, and starts it afresh at the same address.
    pub fn restart(&mut self, host: Host) {
        self.kill(host);
        let process = &mut self.processes[host.0];
        (process.is_alive, process.runs_from) = (true, self.now);
        process.cipher = process.key.clone().map(|key| Cipher::new(key, self.random.u128(..)));
        self.with_turn(host, |node, turn| node.start(turn));
        self.wake_by(host, self.now);
    }

    /// Lets `duration` pass.
    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.step(end) {}
        self.now = end;
    }

    /// Runs until `condition` holds, and says how long that took. Panics after `limit`.
    #[track_caller]
    pub fn run_until(&mut self, limit: Duration, condition: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        while !condition(self) {
            assert!(self.step(start + limit), "not within {limit:?}: {:?}", self.outstanding());
        }
        self.now - start
    }

    /// Runs until no node waits for anything, then checks what senders were told. Panics after
    /// `limit`.
    #[track_caller]
    pub fn settle(&mut self, limit: Duration) {
        let start = self.now;
        while let Some(outstanding) = self.outstanding() {
            assert!(self.now < start + limit, "no convergence in {limit:?}: {outstanding}");
            self.run_for(((self.now - start) / 8).max(micros(100)));
        }
        self.ledger.check_claims();
    }

    fn outstanding(&self) -> Option<String> {
        let mut alive = self.processes.iter().enumerate().filter(|(_, process)| process.is_alive);
        alive.find_map(|(host, process)| {
            Some(format!("host {host} {}", process.node.outstanding(&self.ledger)?))
        })
    }

    /// Does the next thing, unless that comes after `end`.
    fn step(&mut self, end: Time) -> bool {
        let arrival = self.network.next_arrival();
        let (wake, host) = self.wakes.first().copied().unwrap_or((Time::NEVER, Host(0)));
        if arrival.min(wake) > end {
            return false;
        }
        self.now = self.now.max(arrival.min(wake));
        if wake < arrival {
            self.take_turn(host);
        } else if let Some(datagram) = self.network.pop_arrival() {
            self.arrive(datagram);
        }
        true
    }

    fn arrive(&mut self, datagram: Datagram) {
        let (host, process) = (datagram.to, &mut self.processes[datagram.to.0]);
        // What Linux charges a socket for a datagram.
        let charge = (datagram.bytes.len() + 384).next_power_of_two() + 256;
        if process.socket_bytes + charge > process.node.settings().socket_buffer {
            process.outputs.counters.socket_drops += 1;
        } else if process.is_alive {
            process.socket_bytes += charge;
            process.socket.push_back(datagram);
            self.wake_by(host, self.now);
        }
    }

    fn take_turn(&mut self, host: Host) {
        let (now, is_traced, sent) = (self.now, self.is_traced, self.network.datagrams);
        let process = &mut self.processes[host.0];
        let (mut socket, before) = (std::mem::take(&mut process.socket), process.outputs.counters);
        let was_fed = !socket.is_empty();
        if let Some(Cipher { gate, .. }) = &mut process.cipher {
            socket.retain_mut(|datagram| {
                let plain = gate.open(&datagram.bytes, &mut process.outputs.counters);
                plain.map(|plain| datagram.bytes = plain.into()).is_some()
            });
        }
        let deadline = self.with_turn(host, |node, turn| {
            for Datagram { from, bytes, .. } in socket.drain(..) {
                let Some(packet) = turn.outputs.decode(&bytes) else { continue };
                if is_traced {
                    trace(now, from, host, &packet);
                }
                node.handle_packet(turn, from, &packet);
            }
            let deadline = node.poll(turn);
            turn.outputs.poll_control(&mut turn.wire);
            deadline
        });
        let process = &mut self.processes[host.0];
        (process.socket, process.socket_bytes, process.runs_from) = (socket, 0, now + TURN);
        process.notices.extend(std::iter::from_fn(|| process.outputs.poll_notice()));
        let has_worked =
            was_fed || self.network.datagrams > sent || process.outputs.counters != before;
        process.idle_turns = if has_worked || deadline > now { 0 } else { process.idle_turns + 1 };
        let allowed = IDLE_TURNS + self.ledger.records.len() / STREAMS_PER_IDLE_TURN;
        assert!(process.idle_turns < allowed, "{host:?} spins on a deadline that is past");
        self.turns += 1;
        self.set_wake(host, deadline);
    }

    fn with_turn<T>(&mut self, host: Host, act: impl FnOnce(&mut dyn Node, &mut Turn) -> T) -> T {
        let Self { now, network, ledger, random, nonces, .. } = self;
        let Process { node, outputs, cipher, .. } = &mut self.processes[host.0];
        let seal = cipher.as_mut().map(|cipher| (&mut cipher.sealer, nonces));
        let wire = Port { now: *now, host, network, seal };
        act(node.as_mut(), &mut Turn { now: *now, wire, outputs, ledger, random })
    }

    fn wake_by(&mut self, host: Host, time: Time) {
        let process = &self.processes[host.0];
        if time.max(process.runs_from) < process.wake {
            self.set_wake(host, time);
        }
    }

    fn set_wake(&mut self, host: Host, time: Time) {
        let process = &mut self.processes[host.0];
        self.wakes.remove(&(process.wake, host));
        process.wake = if process.is_alive { time.max(process.runs_from) } else { Time::NEVER };
        if process.wake < Time::NEVER {
            self.wakes.insert((process.wake, host));
        }
    }
}

fn trace(now: Time, from: SocketAddr, to: Host, packet: &Packet<'_>) {
    use tickwire_protocol::wire::Body;
    let body = match packet.body {
        Body::Frame(header, payload) => format!("{header:?} with {} bytes", payload.len()),
        body => format!("{body:?}"),
    };
    let (time, to) = ((now - Time::ZERO).as_secs_f64(), to.address().ip());
    println!(
        "{time:.6} {} > {to} {:04x}/{} {body}",
        from.ip(),
        packet.session as u16,
        packet.stream
    );
}
