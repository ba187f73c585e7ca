//! Publishers and subscribers on one group, or one publisher that its subscribers dial.

use super::{Cast, Dice};
use crate::{Publisher, Subscriber, World, millis};
use tickwire_protocol::{Key, MAX_MESSAGE_LEN, Origin, Pace, Pattern, Settings, Start, Tag};

const TOPICS: [&str; 3] = ["prices/eur", "prices/usd", "trades/eur"];
const PATTERNS: [&str; 6] = ["#", "#", "#", "prices/#", "+/eur", "prices/usd"];

/// The choices that decide who may lose messages.
struct Policy {
    /// What publishers share.
    settings: Settings,
    /// Whether publishers wait for every subscriber before they send.
    waits: bool,
    /// Whether the history holds all that is sent.
    keeps_all: bool,
    /// Confirmations are checked message by message, which a filter would hide.
    confirms: bool,
    origin: Origin,
}

pub(super) fn populate(world: &mut World, dice: &mut Dice, shared: &Settings) -> Cast {
    let audience = match dice.0.u32(..500) {
        0 => dice.0.usize(500..=1000),
        1..15 => dice.0.usize(8..=64),
        _ => dice.0.usize(1..=5),
    };
    let is_huge = audience <= 2 && dice.one_in(150);
    let policy = Policy::choose(dice, shared, is_huge);
    let mut cast = Cast::default();
    let mut patterns = Vec::new();
    for _ in 0..audience {
        let subscriber = policy.subscriber(dice, shared);
        patterns.push(subscriber.pattern.clone());
        cast.subscribers.push(world.add_stopped(subscriber));
    }
    let listens = audience <= 64 && dice.one_in(4);
    let is_alone = audience > 64 || is_huge || listens;
    let publishers = if is_alone { 1 } else { dice.pick(&[1, 1, 2, 3]) };
    let is_redundant = publishers > 1 && dice.one_in(2);
    for _ in 0..publishers {
        let bytes = if is_huge { MAX_MESSAGE_LEN } else { 1_000_000 / audience / publishers };
        let topics = &TOPICS[..if audience > 64 { 1 } else { dice.0.usize(1..=3) }];
        let topics = topics.iter().map(|&topic| {
            let wanting = patterns.iter().filter(|pattern| pattern.matches(topic)).count();
            (topic.into(), if policy.waits { wanting } else { 0 })
        });
        let mut publisher = policy.publisher(dice, topics.collect(), bytes);
        publisher.listens = listens;
        if is_redundant {
            publisher.settings.failover_group = "feed".into();
            if let Some(&first) = cast.publishers.first() {
                publisher.workload = world.node::<Publisher>(first).workload.clone();
            }
        }
        cast.publishers.push(world.add_stopped(publisher));
    }
    if world.key.is_some() {
        world.key = dice.one_in(2).then(|| Key::new([2; 32]));
        let intruder = Subscriber::default().with(|intruder| intruder.is_locked_out = true);
        cast.subscribers.push(world.add_stopped(intruder));
    }
    if listens {
        for &host in &cast.subscribers {
            world.node_mut::<Subscriber>(host).dials = Some(cast.publishers[0]);
        }
        cast.diallers = cast.subscribers.len() as u64;
    }
    cast.changes_labels = !policy.confirms;
    cast.latecomers = world.hosts().filter(|_| dice.one_in(4)).take(8).collect();
    cast
}

impl Policy {
    fn choose(dice: &mut Dice, shared: &Settings, is_huge: bool) -> Self {
        let mut settings = shared.clone();
        match dice.0.u32(..12) {
            0 => settings.pace = Pace::None,
            1 => settings.pace = Pace::Tagged(Tag::new("core")),
            2 => settings.max_lag = Some(millis(dice.pick(&[2, 30]))),
            3 => settings.reliable = false,
            _ => {}
        }
        if dice.one_in(2) {
            settings.history = dice.pick(&[0, 20_000, 200_000]);
        }
        let mut number = || dice.pick(&[0, 0, 1 << 16, 1 << 31, 1_u64 << 32]).saturating_sub(20);
        Self {
            origin: Origin { frame: number(), sequence: number() },
            keeps_all: settings.history == shared.history && !is_huge,
            waits: dice.one_in(2),
            confirms: dice.one_in(4),
            settings,
        }
    }

    fn subscriber(&self, dice: &mut Dice, shared: &Settings) -> Subscriber {
        let sequence = Start::Sequence(self.origin.sequence + dice.pick(&[0, 3, 200]));
        let late = dice.pick(&[Start::Oldest, Start::Mark, sequence]);
        let settings = Settings {
            start: if dice.one_in(3) { late } else { Start::Live },
            passive: dice.one_in(10),
            reliable: !dice.one_in(20),
            tag: dice.one_in(2).then(|| Tag::new("core")),
            ..dice.settings(shared)
        };
        let is_waited_for = !settings.passive
            && self.settings.max_lag.is_none()
            && match self.settings.pace {
                Pace::Slowest => true,
                Pace::Tagged(tag) => settings.tag == Some(tag),
                Pace::None => false,
            };
        let is_safe = is_waited_for && (self.waits || self.keeps_all);
        Subscriber::default().with(|subscriber| {
            subscriber.may_lose = !(is_safe && settings.reliable && self.settings.reliable);
            subscriber.settings = settings;
            subscriber.pattern = Pattern::new(dice.pick(&PATTERNS)).expect("it is valid");
            subscriber.appetite = dice.appetite();
            if !self.confirms && dice.one_in(3) {
                subscriber.labels = dice.labels();
            }
        })
    }

    fn publisher(&self, dice: &mut Dice, topics: Vec<(String, usize)>, bytes: usize) -> Publisher {
        Publisher::new(0, dice.workload(bytes)).with(|publisher| {
            publisher.settings = dice.settings(&self.settings);
            publisher.topics = topics;
            publisher.origin = self.origin;
            publisher.mark_at = dice.one_in(2).then(|| dice.0.u64(..publisher.workload.messages));
            publisher.quorum = self.confirms.then(|| dice.0.usize(1..=2));
            publisher.closes = dice.one_in(2);
            publisher.aborts = dice.one_in(2);
        })
    }
}
