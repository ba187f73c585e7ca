//! From a queue's name, through aliases, topics and subscriptions, to local queues.

use tickwire_protocol::{Pattern, check_name};

use super::object::*;
use super::{Catalog, Space};
use crate::error::{Error, Reason, Result};
use crate::message::Id;

/// A local queue that a put reaches.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub queue: Object,
    /// The lowest `CAPEXPRY` on the way, in milliseconds.
    pub longest_life: u64,
    /// Set if it gets a publication, to the correlation id of its subscription.
    pub subscription: Option<Id>,
    /// Whether any object on the way has `DEFPSIST(YES)`.
    pub is_persistent: bool,
    /// The far queue or the topic, if this is a transmission queue.
    pub destination: Option<String>,
}

/// Everything that one put does.
#[derive(Debug)]
pub(crate) struct Plan {
    /// One queue, or the subscribers of a topic.
    pub originals: Vec<Target>,
    /// What the one queue streams to, or why it cannot.
    pub copies: Vec<Result<Target>>,
    pub must_duplicate: bool,
}

fn longest_life(object: &Object) -> u64 {
    object.number(&CAPEXPRY).saturating_mul(100)
}

fn allow(object: &Object, switch: &Attribute, reason: Reason) -> Result<()> {
    if object.text(switch) == "ENABLED" {
        return Ok(());
    }
    let Object { kind, name, .. } = object;
    let switch = switch.keyword;
    let advice = format!("ALTER {kind}('{name}') {switch}(ENABLED) allows it");
    Err(Error::new(reason, format_args!("{name} has {switch}(DISABLED); {advice}")))
}

fn wrong_type(object: &Object, what: &str) -> Error {
    Error::new(Reason::WrongType, format_args!("{} is {what}; name a local queue", object.name))
}

impl Catalog {
    /// Where a put to `queue` goes.
    pub fn plan(&self, queue: &Object) -> Result<Plan> {
        let originals = self.targets(queue, u64::MAX).into_iter().collect::<Result<Vec<_>>>()?;
        let source = originals.first().filter(|target| target.subscription.is_none());
        let source = source.map(|target| &target.queue);
        let copies = match source.and_then(|source| source.given(&STREAMQ)) {
            Some(name) => self.targets_of_name(name, u64::MAX),
            None => Vec::new(),
        };
        let must_duplicate = source.is_some_and(|source| source.text(&STRMQOS) == "MUSTDUP");
        Ok(Plan { originals, copies, must_duplicate })
    }

    /// The local queue that a get from `queue` reads.
    pub fn source<'a>(&'a self, queue: &'a Object) -> Result<&'a Object> {
        let local = self.local(queue)?;
        allow(queue, &GET, Reason::GetInhibited)?;
        allow(local, &GET, Reason::GetInhibited).map(|()| local)
    }

    /// The local queue that `queue` is, or is an alias of.
    pub fn local<'a>(&'a self, queue: &'a Object) -> Result<&'a Object> {
        match queue.kind {
            Kind::Local => Ok(queue),
            Kind::Alias if queue.is_topic_alias() => Err(wrong_type(queue, "an alias of a topic")),
            Kind::Alias => self.local(self.base(queue)?),
            Kind::Remote => Err(wrong_type(queue, "a remote queue")),
            _ => Err(wrong_type(queue, "a model queue")),
        }
    }

    fn base(&self, alias: &Object) -> Result<&Object> {
        let space = if alias.is_topic_alias() { Space::Topic } else { Space::Queue };
        let (name, target) = (&alias.name, alias.text(&TARGET));
        match self.find(space, target) {
            Some(base) if matches!(base.kind, Kind::Alias | Kind::Model) => Err(Error::new(
                Reason::AliasBaseType,
                format_args!("alias {name} names {}({target}); give it a local queue", base.kind),
            )),
            Some(base) => Ok(base),
            None => Err(Error::new(
                Reason::UnknownAliasBase,
                format_args!("alias {name} has TARGET({target}), which is not defined; define it"),
            )),
        }
    }

    fn targets_of_name(&self, name: &str, life: u64) -> Vec<Result<Target>> {
        match self.require(Space::Queue, name) {
            Ok(queue) => self.targets(queue, life),
            Err(unknown) => vec![Err(unknown)],
        }
    }

    fn targets(&self, object: &Object, life: u64) -> Vec<Result<Target>> {
        let life = life.min(longest_life(object));
        let found = allow(object, &PUT, Reason::PutInhibited).and_then(|()| match object.kind {
            Kind::Local => Ok(vec![Ok(Target {
                queue: object.clone(),
                longest_life: life,
                subscription: None,
                is_persistent: false,
                destination: object.is_transmission().then(|| object.name.clone()),
            })]),
            Kind::Alias => self.base(object).map(|base| self.targets(base, life)),
            Kind::Topic => Ok(self.subscribers(object, life)),
            Kind::Remote => self.transmission(object, life),
            Kind::Model | Kind::Subscription => Err(wrong_type(object, "a model queue")),
        });
        let mut targets = found.unwrap_or_else(|refusal| vec![Err(refusal)]);
        for target in targets.iter_mut().flatten() {
            target.is_persistent |= object.text(&DEFPSIST) == "YES";
        }
        targets
    }

    /// A remote queue's messages wait in its `XMITQ`, or else in the queue named like its manager.
    fn transmission(&self, remote: &Object, life: u64) -> Result<Vec<Result<Target>>> {
        let name = &remote.name;
        let refuse = |reason, why: String| Err(Error::new(reason, format_args!("{name} {why}")));
        let way = remote.given(&XMITQ).or(remote.given(&RQMNAME));
        let (Some(destination), Some(way)) = (remote.given(&RNAME), way) else {
            return refuse(
                Reason::UnknownRemoteManager,
                "leads nowhere; give it RNAME and RQMNAME".into(),
            );
        };
        let advice =
            format!("DEFINE QLOCAL('{way}') USAGE(XMITQ) CONNAME('rum://HOST:PORT') makes one");
        let mut targets = match self.find(Space::Queue, way) {
            Some(queue) if queue.is_transmission() => self.targets(queue, life),
            Some(_) => {
                return refuse(
                    Reason::NotTransmissionQueue,
                    format!("leads to {way}, which is no transmission queue; {advice}"),
                );
            }
            None => {
                return refuse(
                    Reason::UnknownRemoteManager,
                    format!("has no transmission queue; {advice}"),
                );
            }
        };
        targets
            .iter_mut()
            .flatten()
            .for_each(|target| target.destination = Some(destination.into()));
        Ok(targets)
    }

    fn subscribers(&self, topic: &Object, life: u64) -> Vec<Result<Target>> {
        let life = life.min(self.inherited_life(topic));
        let mut targets = Vec::new();
        for subscription in self.starting_with(Space::Subscription, "") {
            let Some(destination) = subscription.given(&DEST) else { continue };
            let pattern =
                self.topic_of(subscription).ok().and_then(|text| Pattern::new(&text).ok());
            if !pattern.is_some_and(|pattern| pattern.matches(topic.text(&TOPICSTR))) {
                continue;
            }
            let id = subscription.correlation_id();
            let reached = self.targets_of_name(destination, life).into_iter();
            let is_direct =
                self.find(Space::Queue, destination).is_some_and(Object::is_transmission);
            let name = Some(topic.text(&TOPICSTR)).filter(|name| check_name(name).is_ok());
            let onward = name.filter(|_| is_direct).map(str::to_owned);
            targets.extend(reached.map(|found| {
                found.map(|to| Target {
                    subscription: id,
                    destination: onward.clone().or(to.destination),
                    ..to
                })
            }));
        }
        targets
    }

    /// The `CAPEXPRY` of the topic or, if that says `ASPARENT`, of the nearest above it that has one.
    fn inherited_life(&self, topic: &Object) -> u64 {
        let path = format!("{}/", topic.text(&TOPICSTR));
        (self.starting_with(Space::Topic, ""))
            .filter(|above| above.text(&CAPEXPRY) != "ASPARENT")
            .filter(|above| {
                above.given(&TOPICSTR).is_none_or(|top| path.starts_with(&format!("{top}/")))
            })
            .max_by_key(|above| above.text(&TOPICSTR).len())
            .map_or(u64::MAX, longest_life)
    }

    /// A subscription's whole pattern: its topic object's string, then its own.
    pub fn topic_of(&self, subscription: &Object) -> Result<String> {
        let object = subscription.given(&TOPICOBJ).map(|name| self.require(Space::Topic, name));
        let first = object.transpose()?.and_then(|topic| topic.given(&TOPICSTR));
        Ok(Vec::from_iter(first.into_iter().chain(subscription.given(&TOPICSTR))).join("/"))
    }
}
