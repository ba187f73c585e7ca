//! DEFINE, ALTER, DELETE and CLEAR.

use tickwire_protocol::{Pattern, check_name};
use tickwire_reactor::Channel;

use super::Outcome;
use super::command::{Command, Verb, nearest};
use super::script::Word;
use crate::catalog::object::{
    ATTRIBUTES, BOQNAME, CAPEXPRY, CONNAME, DEST, STREAMQ, TARGET, TOPICSTR, Value,
};
use crate::catalog::{Catalog, Kind, Object, Space, new_id};
use crate::error::{Error, Reason};
use crate::session::{Edit, Session};

/// Attributes that cannot be changed, with the values that describe what happens anyway.
const FIXED: &[(&str, &[&str])] = &[
    ("DEFPRESP", &["SYNC", "ASPARENT"]),
    ("DEFPRTY", &["0", "ASPARENT"]),
    ("DEFSOPT", &["SHARED"]),
    ("DEFTYPE", &["PREDEFINED"]),
    ("DESTCLAS", &["PROVIDED"]),
    ("DURABLE", &["YES"]),
    ("EXPIRY", &["UNLIMITED"]),
    ("MSGDLVSQ", &["FIFO"]),
    ("NOTRIGGER", &[]),
    ("PUB", &["ENABLED", "ASPARENT"]),
    ("SHARE", &[]),
    ("SUB", &["ENABLED", "ASPARENT"]),
    ("TYPE", &["LOCAL"]),
    ("WSCHEMA", &["TOPIC"]),
];

pub(super) fn fixed_value(keyword: &str) -> Option<&'static str> {
    FIXED.iter().find(|fixed| fixed.0 == keyword).and_then(|fixed| fixed.1.first().copied())
}

/// Whether a parameter that is not an attribute of ours asks for nothing that we do not do.
fn is_met(word: &Word) -> bool {
    let fixed = FIXED.iter().find(|fixed| fixed.0 == word.keyword).map(|fixed| fixed.1);
    match (fixed, word.value.as_deref().map(|value| value.trim().to_uppercase())) {
        (Some(values), Some(value)) => values.contains(&value.as_str()),
        (Some(values), None) => values.is_empty(),
        (None, _) => false,
    }
}

/// A command that changes one object.
pub(super) struct Change<'a> {
    pub edit: &'a mut Edit,
    pub session: &'a mut Session,
    pub kind: Kind,
    pub command: Command,
    pub not_honoured: Vec<String>,
}

type Step<T = String> = Result<T, String>;

fn refusal(reason: Reason, why: String) -> String {
    Error::new(reason, why).to_string()
}

impl Change<'_> {
    pub fn run(mut self) -> Outcome {
        let done =
            self.kind.check_name(&self.command.name).and_then(|()| match self.command.verb {
                Verb::Define => self.define(),
                Verb::Alter => self.alter(),
                Verb::Delete => self.delete(),
                _ => self.clear(),
            });
        match done {
            Ok(done) if self.not_honoured.is_empty() => Outcome::Done(done),
            Ok(done) => Outcome::Partly(done, self.not_honoured),
            Err(why) => Outcome::Failed(why),
        }
    }

    /// Removes a parameter that steers the command.
    fn take(&mut self, keyword: &str) -> Option<Word> {
        self.command.parameters.extract_if(.., |word| word.keyword == keyword).next()
    }

    /// Whether the flag is given, rather than its opposite or neither.
    fn flag(&mut self, keyword: &str) -> Step<bool> {
        match (self.take(keyword), self.take(&format!("NO{keyword}"))) {
            (Some(_), Some(_)) => Err(format!("{keyword} and NO{keyword} contradict each other")),
            (Some(Word { value: Some(_), .. }), _) => Err(format!("{keyword} takes no value")),
            (given, _) => Ok(given.is_some()),
        }
    }

    fn existing(&self, name: &str) -> Step<Object> {
        let found =
            self.edit.catalog.require(self.kind.space(), name).map_err(|why| why.to_string())?;
        match found.kind == self.kind {
            true => Ok(found.clone()),
            false => Err(refusal(
                Reason::WrongType,
                format!("{name} is a {}, not a {}", found.kind, self.kind),
            )),
        }
    }

    fn define(&mut self) -> Step {
        let (replace, name) = (self.flag("REPLACE")?, self.command.name.clone());
        let like =
            self.take("LIKE").map(|like| like.value.ok_or("LIKE needs a name")).transpose()?;
        let pattern = self.existing(like.as_deref().map_or(self.kind.default_name(), str::trim))?;
        let (catalog, space) = (&self.edit.catalog, self.kind.space());
        if catalog.stored(space, &name).is_some() && !replace {
            return Err(format!("{name} exists already; add REPLACE to define it anew"));
        }
        let (id, done) = match catalog.find(space, &name) {
            Some(_) => (self.existing(&name)?.id, "replaced"),
            None => (new_id().map_err(|why| why.to_string())?, "created"),
        };
        self.store(Object { name, id, ..pattern }, done)
    }

    fn alter(&mut self) -> Step {
        self.store(self.existing(&self.command.name)?, "changed")
    }

    fn store(&mut self, mut object: Object, done: &str) -> Step {
        // It overrides IBM MQ's objection to changing an open queue, and there is none here.
        self.flag("FORCE")?;
        self.take_blank_custom(&object);
        for word in std::mem::take(&mut self.command.parameters) {
            self.set(&mut object, word)?;
        }
        if object.name != self.kind.default_name() {
            check_topic(&self.edit.catalog, &object)?;
            if self.kind == Kind::Subscription && object.given(&DEST).is_none() {
                return Err("DEST must name the queue that gets the publications".to_owned());
            }
            check_channel(&object)?;
        }
        let missing = undefined(&self.edit.catalog, &object);
        self.edit.define(object)?;
        Ok(missing
            .iter()
            .fold(done.to_owned(), |done, name| format!("{done}; {name} is not defined yet")))
    }

    /// In IBM MQ `CUSTOM(' ')` lifts a cap that `CUSTOM` has set. Here a cap's origin is not kept.
    fn take_blank_custom(&mut self, object: &Object) {
        let parameters = &mut self.command.parameters;
        let sets_cap = parameters.iter().any(|word| word.keyword == CAPEXPRY.keyword);
        let is_blank = |word: &mut Word| word.keyword == "CUSTOM" && word.is_blank();
        let is_given = parameters.extract_if(.., is_blank).next().is_some();
        if is_given && !sets_cap && object.number(&CAPEXPRY) != u64::MAX {
            let cap = object.text(&CAPEXPRY);
            self.not_honoured
                .push(format!("CUSTOM( ), so CAPEXPRY({cap}) stays; CAPEXPRY(NOLIMIT) lifts it"));
        }
    }

    fn set(&mut self, object: &mut Object, word: Word) -> Step<()> {
        let (kind, keyword) = (self.kind, word.keyword.as_str());
        if let Some(attribute) = kind.attributes().find(|attribute| attribute.keyword == keyword) {
            let value = word
                .value
                .as_ref()
                .ok_or_else(|| format!("{keyword} needs a value in brackets"))?;
            let value = attribute
                .value
                .check(value)
                .map_err(|why| format!("{keyword} is not valid: {why}"))?;
            object.attributes.insert(word.keyword, value);
        } else if is_met(&word) {
        } else if ATTRIBUTES.iter().any(|attribute| attribute.keyword == keyword) {
            return Err(format!("{keyword} is not an attribute of a {kind}"));
        } else if let Some(near) =
            nearest(keyword, known_keywords(kind)).filter(|near| *near != keyword)
        {
            return Err(format!("{keyword} is not an attribute; did you mean {near}?"));
        } else {
            self.not_honoured.push(word.to_string());
        }
        Ok(())
    }

    fn refuse_other_parameters(&self) -> Step<()> {
        let extra = self.command.parameters.first();
        extra.map_or(Ok(()), |extra| {
            Err(format!("{} does not belong in this command", extra.keyword))
        })
    }

    fn delete(&mut self) -> Step {
        let purge = self.flag("PURGE")?;
        let lenient =
            self.take("IGNSTATE").and_then(|word| word.value).is_some_and(|value| value == "YES");
        // There are no authority records to keep or to delete.
        self.take("AUTHREC");
        self.refuse_other_parameters()?;
        let name = &self.command.name;
        if self.edit.catalog.stored(self.kind.space(), name).is_none() && lenient {
            return Ok("was not there".to_owned());
        }
        let object = self.existing(name)?;
        if self.edit.catalog.stored(self.kind.space(), name).is_none() {
            return Err(format!("{name} is built in, and stays"));
        }
        if self.kind == Kind::Topic {
            self.edit.catalog.detach_subscriptions(name)?;
        }
        self.refuse_if_in_use(&object)?;
        self.edit.delete(&object, purge).map_err(|why| why.to_string())?;
        Ok("deleted".to_owned())
    }

    fn clear(&mut self) -> Step {
        self.refuse_other_parameters()?;
        if self.kind != Kind::Local {
            return Err("only a QLOCAL has messages to clear".to_owned());
        }
        let queue = self.existing(&self.command.name)?;
        self.refuse_if_in_use(&queue)?;
        let count = self.session.clear(&queue).map_err(|why| why.to_string())?;
        Ok(format!("cleared of {count} message{}", if count == 1 { "" } else { "s" }))
    }

    fn refuse_if_in_use(&mut self, queue: &Object) -> Step<()> {
        if !self.session.has_uncommitted(queue).map_err(|why| why.to_string())? {
            return Ok(());
        }
        let why = format!(
            "{} has messages in an open unit of work; try again when that has ended",
            queue.name
        );
        Err(refusal(Reason::InUse, why))
    }
}

fn known_keywords(kind: Kind) -> impl Iterator<Item = &'static str> {
    kind.attributes().map(|attribute| attribute.keyword).chain(["REPLACE"])
}

fn check_channel(queue: &Object) -> Step<()> {
    let Some(channel) = queue.given(&CONNAME) else { return Ok(()) };
    if !queue.is_transmission() {
        return Err("CONNAME belongs to a transmission queue; add USAGE(XMITQ)".to_owned());
    }
    let checked = channel.parse::<Channel>().map(drop);
    checked.map_err(|why| format!("CONNAME is not valid: {why}; keep it in single quotes"))
}

/// ALTER QMGR.
pub(super) fn alter_manager(edit: &mut Edit, mut parameters: Vec<Word>) -> Outcome {
    let Some(word) = parameters.extract_if(.., |word| word.keyword == "DEADQ").next() else {
        return Outcome::NotApplied("the queue manager has no attribute here but DEADQ".to_owned());
    };
    let given = word.value.ok_or("give a name in brackets".to_owned());
    match given.and_then(|name| Value::Name.check(&name)) {
        Ok(name) => edit.set_dead_letter_queue(name),
        Err(why) => return Outcome::Failed(format!("DEADQ is not valid: {why}")),
    }
    parameters.retain(|word| word.keyword != "FORCE");
    match parameters.is_empty() {
        true => Outcome::Done("changed".to_owned()),
        false => {
            Outcome::Partly("changed".to_owned(), parameters.iter().map(Word::to_string).collect())
        }
    }
}

fn check_topic(catalog: &Catalog, object: &Object) -> Step<()> {
    let checked = match object.kind {
        Kind::Topic if object.name.starts_with("SYSTEM.") && object.given(&TOPICSTR).is_none() => {
            Ok(())
        }
        Kind::Topic => check_name(object.text(&TOPICSTR)),
        Kind::Subscription => {
            Pattern::new(&catalog.topic_of(object).map_err(|why| why.to_string())?).map(drop)
        }
        _ => Ok(()),
    };
    checked.map_err(|why| format!("TOPICSTR is not valid: {why}"))
}

/// The names that an object gives and that lead nowhere. Scripts may define them later.
fn undefined(catalog: &Catalog, object: &Object) -> Vec<String> {
    let space = if object.is_topic_alias() { Space::Topic } else { Space::Queue };
    ([STREAMQ, TARGET, DEST, BOQNAME].iter())
        .filter_map(|attribute| object.given(attribute))
        .filter(|name| *name != object.name && catalog.find(space, name).is_none())
        .map(str::to_owned)
        .collect()
}
