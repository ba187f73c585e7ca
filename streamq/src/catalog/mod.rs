//! The definitions: what exists, which combinations are refused, and where a put goes.

pub(crate) mod object;
mod resolve;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use object::{DEST, STREAMQ, TARGET, TARGTYPE, TOPICOBJ, TOPICSTR, USAGE};
pub(crate) use object::{Kind, Object, Space, check_queue_name};
pub(crate) use resolve::{Plan, Target};
pub(crate) use store::Store;

use crate::error::{Error, Reason, Result};
use crate::message::random;

type Key = (Space, String);

/// These exist from the start, and are stored only once they have been changed.
static BUILT_IN: LazyLock<Vec<Object>> = LazyLock::new(|| {
    let defaults = Kind::ALL.iter().map(|&kind| (kind, kind.default_name()));
    (defaults.chain([(Kind::Topic, "SYSTEM.BASE.TOPIC")]).enumerate())
        .map(|(id, (kind, name))| Object {
            kind,
            name: name.to_owned(),
            id: format!("{id:016X}"),
            attributes: BTreeMap::new(),
        })
        .collect()
});

pub(crate) fn new_id() -> Result<String> {
    random::<8>().map(hex::encode_upper)
}

/// All that a queue manager has defined.
#[derive(Clone, Debug)]
pub(crate) struct Catalog {
    pub id: String,
    pub name: String,
    pub user: String,
    /// Takes what other queue managers send and no queue will have. It may be blank.
    pub dead_letter_queue: String,
    objects: BTreeMap<Key, Object>,
    /// For each queue's name, the objects that lead messages to it.
    feeders: BTreeMap<String, BTreeSet<Key>>,
}

impl Object {
    fn key(&self) -> Key {
        (self.kind.space(), self.name.clone())
    }

    pub fn is_topic_alias(&self) -> bool {
        self.kind == Kind::Alias && self.text(&TARGTYPE) == "TOPIC"
    }

    pub fn is_transmission(&self) -> bool {
        self.kind == Kind::Local && self.text(&USAGE) == "XMITQ"
    }

    /// The queue that it leads messages to.
    pub fn feeds(&self) -> Option<&str> {
        let next = self.given(&STREAMQ).or(self.given(&DEST)).or(self.given(&TARGET));
        next.filter(|_| !self.is_topic_alias())
    }
}

impl Catalog {
    pub fn new(id: String, name: String, user: String) -> Self {
        let (dead_letter_queue, objects, feeders) = Default::default();
        Self { id, name, user, dead_letter_queue, objects, feeders }
    }

    /// An object that a user has defined or changed.
    pub fn stored(&self, space: Space, name: &str) -> Option<&Object> {
        self.objects.get(&(space, name.to_owned()))
    }

    pub fn find(&self, space: Space, name: &str) -> Option<&Object> {
        let built_in = |object: &&Object| object.kind.space() == space && object.name == name;
        self.stored(space, name).or_else(|| BUILT_IN.iter().find(built_in))
    }

    pub fn require(&self, space: Space, name: &str) -> Result<&Object> {
        self.find(space, name).ok_or_else(|| {
            let what = format!("{space:?}").to_lowercase();
            let advice = match self.find(space, &name.to_uppercase()) {
                Some(near) => format!("names keep their case, and there is {}", near.name),
                None => "define it with MQSC first".to_owned(),
            };
            Error::new(Reason::UnknownObject, format_args!("there is no {what} {name}; {advice}"))
        })
    }

    /// The stored objects whose names begin with `prefix`, in order.
    pub fn starting_with(&self, space: Space, prefix: &str) -> impl Iterator<Item = &Object> {
        (self.objects.range((space, prefix.to_owned())..))
            .take_while(move |((found, name), _)| *found == space && name.starts_with(prefix))
            .map(|(_, object)| object)
    }

    /// The stored and the built-in objects.
    pub fn all(&self, space: Space) -> impl Iterator<Item = &Object> {
        let is_unchanged =
            move |it: &&Object| it.kind.space() == space && self.stored(space, &it.name).is_none();
        self.starting_with(space, "").chain(BUILT_IN.iter().filter(is_unchanged))
    }

    /// The local queue that keeps its messages in the ring of that id.
    pub fn queue_with_id(&self, id: &str) -> Option<&Object> {
        self.objects.values().chain(BUILT_IN.iter()).find(|object| object.id == id)
    }

    fn insert(&mut self, object: Object) -> Option<Object> {
        let old = self.remove(object.kind.space(), &object.name);
        if let Some(next) = object.feeds() {
            self.feeders.entry(next.to_owned()).or_default().insert(object.key());
        }
        self.objects.insert(object.key(), object);
        old
    }

    pub fn remove(&mut self, space: Space, name: &str) -> Option<Object> {
        let object = self.objects.remove(&(space, name.to_owned()))?;
        if let Some(feeders) = object.feeds().and_then(|next| self.feeders.get_mut(next)) {
            feeders.remove(&object.key());
        }
        Some(object)
    }

    /// Gives the subscriptions that build on a topic object their whole patterns, so that they
    /// match as before once it has gone.
    pub fn detach_subscriptions(&mut self, topic: &str) -> Result<(), String> {
        let attached = self.starting_with(Space::Subscription, "");
        let attached = attached.filter(|object| object.given(&TOPICOBJ) == Some(topic));
        let detach = |object: &Object| {
            let mut object = object.clone();
            let pattern = self.topic_of(&object).map_err(|why| why.to_string())?;
            object.attributes.insert(TOPICSTR.keyword.to_owned(), pattern);
            object.attributes.remove(TOPICOBJ.keyword);
            object.check().map(|()| object)
        };
        for object in attached.map(detach).collect::<Result<Vec<_>, _>>()? {
            self.insert(object);
        }
        Ok(())
    }

    /// Adds or replaces an object, unless that would break a rule for it or for another.
    pub fn define(&mut self, object: Object) -> Result<(), String> {
        let key = object.key();
        let old = self.insert(object);
        let checked = self.check_with_feeders(&key);
        if checked.is_err() {
            self.remove(key.0, &key.1);
            old.and_then(|old| self.insert(old));
        }
        checked
    }

    fn check_with_feeders(&self, key: &Key) -> Result<(), String> {
        let feeders = |key: &Key| {
            self.feeders.get(&key.1).filter(|_| key.0 == Space::Queue).into_iter().flatten()
        };
        // A stream or a subscription reaches a queue directly, or through one alias.
        ([key].into_iter().chain(feeders(key)).chain(feeders(key).flat_map(feeders)))
            .try_for_each(|key| self.check(&self.objects[key]))
    }

    fn check(&self, object: &Object) -> Result<(), String> {
        let name = &object.name;
        if object.given(&STREAMQ).is_some() && object.text(&USAGE) == "XMITQ" {
            return Err(format!("{name} is a transmission queue, and those cannot stream"));
        }
        let next = |object: &Object| self.find(Space::Queue, object.feeds()?);
        let Some(first) = next(object) else { return Ok(()) };
        if object.kind == Kind::Alias {
            return match first.kind {
                Kind::Alias => Err(format!(
                    "alias {name} would name {}, which is an alias too; name the queue itself",
                    first.name
                )),
                _ => Ok(()),
            };
        }
        let last = next(first).filter(|_| first.kind == Kind::Alias).unwrap_or(first);
        let (verb, to) =
            (if object.kind == Kind::Subscription { "deliver" } else { "stream" }, &last.name);
        let fault = match last.given(&STREAMQ) {
            _ if last.kind == Kind::Model => "is a model queue and holds no messages".to_owned(),
            _ if last.is_topic_alias() && object.kind == Kind::Subscription => {
                "is an alias of a topic, not of a queue".to_owned()
            }
            Some(_) if last == object => "is itself; loops are not allowed".to_owned(),
            Some(onward) => format!("streams to {onward}; chains and loops are not allowed"),
            None => return Ok(()),
        };
        Err(format!("{name} would {verb} to {to}, which {fault}"))
    }
}
