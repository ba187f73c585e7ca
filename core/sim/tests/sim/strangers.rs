//! Datagrams that no honest peer would send.

use crate::{PATIENCE, pair, peak_memory, reading};
use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use tickwire_protocol::wire::{Body, Heartbeat, Nack, Names, Offer, Packet, Status, Welcome};
use tickwire_protocol::{Links, Origin, Outputs, Pattern, Receiver, Sender, Settings, Time, Wire};
use tickwire_sim::{Endpoint, GROUP, Host, Publisher, Subscriber, Workload, World, micros, millis};

const NAMES: Names = Names { name: "prices", failover_group: "" };

fn stranger(number: u16) -> SocketAddr {
    ([192, 0, 2, 1], number).into()
}

fn encode(packet: Packet<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.encode(&mut bytes);
    bytes
}

/// A connection and a topic, both busy for 100 ms. Returns the two receiving hosts.
fn busy_world() -> (World, [Host; 2]) {
    let workload = Workload::paced(500, 2000, micros(200));
    let (mut world, listener, _) = pair(workload.clone());
    let subscriber =
        world.add(Subscriber::default().with(|it| it.pattern = Pattern::new("prices").unwrap()));
    world.add(Publisher::new(1, workload));
    (world, [listener, subscriber])
}

#[test]
fn rubbish_is_counted_and_real_traffic_is_unharmed() {
    let (mut world, receivers) = busy_world();
    let valid = encode(Packet::about(1, Body::Heartbeat(Heartbeat::default(), NAMES)));
    let mut next_version = valid.clone();
    next_version[2] += 1;
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..1000 {
        let noise = (0..random.usize(..1500)).map(|_| random.u8(..)).collect();
        let truncated = valid[..round % valid.len()].to_vec();
        for bytes in [noise, truncated, b"GET / HTTP/1.1\r\n\r\n".into(), next_version.clone()] {
            for host in world.hosts() {
                world.network.inject(world.now(), stranger(1), host, bytes.clone().into());
            }
        }
        world.run_for(micros(100));
    }
    world.settle(PATIENCE);
    for counters in world.hosts().map(|host| world.counters(host)) {
        assert_eq!((counters.malformed, counters.other_version), (3000, 1000));
    }
    assert_eq!(receivers.map(|host| reading(&world, host).delivered), [500, 500]);
}

#[test]
fn made_up_sources_cost_no_memory() {
    let peak_with = |strangers: u64| {
        peak_memory(|| {
            let (mut world, receivers) = busy_world();
            for session in 0..strangers {
                let welcome = Welcome { frame_size: 1472, ..Welcome::default() };
                for body in [
                    Body::Heartbeat(Heartbeat::default(), NAMES),
                    Body::Welcome(welcome, NAMES),
                    Body::Frame(Default::default(), &[0; 100]),
                    Body::Dial(Offer { cookie: session, frame_size: 1472 }, ""),
                ] {
                    let bytes: Rc<[u8]> = encode(Packet::about(session, body)).into();
                    for host in receivers {
                        world.network.inject(
                            world.now(),
                            stranger(session as u16),
                            host,
                            bytes.clone(),
                        );
                    }
                }
                world.run_for(micros(5));
            }
            world.settle(PATIENCE);
            assert_eq!(receivers.map(|host| reading(&world, host).delivered), [500, 500]);
        })
    };
    assert!(peak_with(20_000) < peak_with(0) + 50_000);
}

/// Keeps what is sent.
#[derive(Default)]
struct Outbox(Vec<(SocketAddr, Vec<u8>)>);

impl Wire for Outbox {
    fn send(&mut self, to: SocketAddr, run: &[u8], frame_size: usize) -> usize {
        self.0.extend(run.chunks(frame_size).map(|bytes| (to, bytes.to_vec())));
        run.len().div_ceil(frame_size)
    }
}

/// One of each kind of engine, wired back to back with no ledger, since lies will be told to them.
struct Engines {
    now: Time,
    sender: Sender,
    receiver: Receiver,
    listener: Links,
    dialler: Links,
    outputs: Outputs,
}

impl Engines {
    fn address(engine: usize) -> SocketAddr {
        ([10, 0, 0, engine as u8], 1).into()
    }

    fn new(random: &mut fastrand::Rng) -> Self {
        let now = Time::ZERO + millis(1000);
        let (all, settings) = (vec![Pattern::new("#").unwrap()], Settings::default());
        let mut sender = Sender::new(random.u64(..), GROUP, settings.clone());
        sender.open(now, "prices", Origin::default()).unwrap();
        Self {
            now,
            sender,
            receiver: Receiver::new(now, random.u128(..), all.clone(), settings.clone()),
            listener: Links::listen(random.u128(..), all.clone(), settings.clone()),
            dialler: Links::dial(now, random.u128(..), Self::address(2), all, settings),
            outputs: Outputs::default(),
        }
    }

    fn offer(&mut self, message: &[u8]) {
        let (topic, _) = self.sender.streams().next().unwrap();
        _ = self.sender.send(topic, None, message);
        let queue = self.dialler.queue(self.now, None, "orders").unwrap();
        _ = self
            .dialler
            .sender(queue)
            .and_then(|(sender, queue)| sender.send(queue, Some(1), message));
    }

    /// Gives one engine a datagram and a turn. Returns what it sends.
    fn turn(&mut self, engine: usize, from: SocketAddr, datagram: &[u8]) -> Outbox {
        let Self { now, sender, receiver, listener, dialler, outputs } = self;
        let (now, packet, mut wire) = (*now, outputs.decode(datagram), Outbox::default());
        let links = if engine == 2 { listener } else { dialler };
        if engine == 0 {
            packet.inspect(|packet| sender.handle_packet(now, from, packet, outputs));
            sender.poll_transmit(now, outputs, &mut wire);
        } else if engine == 1 {
            packet.inspect(|packet| receiver.handle_packet(now, from, packet, outputs));
            receiver.poll_timers(now, outputs);
            while receiver.poll_event(&mut outputs.counters).is_some() {}
        } else {
            packet.inspect(|packet| links.handle_packet(now, from, packet, outputs));
            links.poll_transmit(now, outputs, &mut wire);
            while links.poll_event(now, &mut outputs.counters).is_some() {}
        }
        outputs.poll_control(&mut wire);
        wire
    }

    /// Runs them for a while. `meddle` sees each datagram, with its engine, before it arrives.
    fn run(&mut self, steps: usize, mut meddle: impl FnMut(&mut Self, usize, &mut Vec<u8>)) {
        let mut in_flight = Vec::new();
        for step in 0..steps {
            self.now = self.now + micros(if step % 50 == 49 { 900_000 } else { 100 });
            self.offer(&[7; 4000][..step * 397 % 4000]);
            in_flight.extend((0..4).map(|engine| (engine, Vec::new())));
            for (engine, mut datagram) in std::mem::take(&mut in_flight) {
                meddle(self, engine, &mut datagram);
                let peer = engine ^ 1;
                let sent = self.turn(engine, Self::address(peer), &datagram).0.into_iter();
                let sent = sent.filter(|&(to, _)| to == GROUP || to == Self::address(peer));
                in_flight.extend(sent.map(|(_, bytes)| (peer, bytes)).take(8));
            }
        }
    }
}

/// Changes a few of the first bytes to values that tend to matter, or the length.
fn mutate(datagram: &mut Vec<u8>, random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..3) {
        let at = random.usize(..=datagram.len().min(110));
        let extreme =
            [0, 1, 1 << 32, (1 << 62) - 1, u64::MAX, random.u64(..5000)][random.usize(..6)];
        match (random.u8(..6), datagram.get_mut(at..)) {
            (0, _) => datagram.resize(at + random.usize(..30), 0),
            (1, Some([byte, ..])) => *byte = random.u8(..),
            (2, Some([byte, ..])) => *byte ^= 1 << random.u8(..8),
            (3, _) => datagram.iter_mut().skip(3).take(1).for_each(|kind| *kind = random.u8(..23)),
            _ => {
                let field = datagram.iter_mut().skip((at & !7).max(16));
                field.zip(extreme.to_le_bytes()).for_each(|(byte, new)| *byte = new);
            }
        }
    }
}

#[test]
fn mutated_packets_from_a_peer_cause_no_panic() {
    let mut delivered = 0;
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut engines = Engines::new(&mut random);
        engines.run(120, |_, _, datagram| {
            if random.u8(..12) == 0 {
                mutate(datagram, &mut random);
            }
        });
        delivered += engines.outputs.counters.messages_received;
    }
    assert!(delivered > 10_000, "the lies must meet engines that are at work: {delivered}");
}

#[test]
fn an_unproven_address_never_gets_more_bytes_than_it_sent() {
    let mut answers = 0;
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        Engines::new(&mut random).run(60, |engines, engine, datagram| {
            let mut copy = datagram.clone();
            if random.bool() {
                mutate(&mut copy, &mut random);
            }
            // An accept proves its address by the session, which only the dialled host was told.
            if datagram.is_empty()
                || matches!(Packet::decode(&copy), Ok(Packet { body: Body::Accept(..), .. }))
            {
                return;
            }
            let sent = engines.turn(engine, stranger(1), &copy).0;
            let answer = sent.iter().filter(|(to, _)| *to == stranger(1));
            let answer: usize = answer.map(|(_, bytes)| bytes.len()).sum();
            assert!(answer <= copy.len(), "{answer} bytes for {:?}", Packet::decode(&copy));
            answers += usize::from(answer > 0);
        });
    }
    assert!(answers > 1000, "{answers}");
}

#[test]
fn a_nack_with_a_forged_address_draws_no_repair() {
    let (mut world, publisher, _) =
        crate::group(1, Publisher::new(1, Workload::flat_out(99, 1400)));
    world.settle(PATIENCE);
    let victim = world.add_stopped(Endpoint::listener(Workload::none()));
    let sent = Rc::new(RefCell::new(0));
    let tally = sent.clone();
    world.network.drop_packets(move |body| {
        *tally.borrow_mut() += u32::from(matches!(body, Body::Challenge(_)));
        false
    });
    let status = Status { receiver: 1, flags: Status::PASSIVE, ..Status::default() };
    let session = world.node::<Publisher>(publisher).engine().0.session();
    let nack =
        encode(Packet::about(session, Body::Status(status, &[Nack { first: 0, count: 99 }])));
    world.network.inject(world.now(), victim.address(), publisher, nack.into());
    world.run_for(millis(100));
    assert_eq!((world.counters(publisher).repairs_sent, sent.take()), (0, 1));
}
