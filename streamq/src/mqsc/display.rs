//! DISPLAY.

use super::change::fixed_value;
use super::command::{Command, Noun, kind_named, nearest};
use super::script::Word;
use super::{Outcome, Shown};
use crate::catalog::object::{ATTRIBUTES, DESTCORL, Value};
use crate::catalog::{Catalog, Kind, Object, Space};
use crate::manager::Shared;
use crate::session::Session;

/// What a local queue shows beside its attributes. The last one walks the queue.
const LIVE: [&str; 3] = ["CURDEPTH", "STRMMISS", "UNCOM"];

pub(super) struct Display<'a> {
    pub shared: &'a Shared,
    pub catalog: &'a Catalog,
    pub session: &'a mut Session,
}

/// The parameters of a DISPLAY.
#[derive(Default)]
struct Request {
    kind: Option<Kind>,
    keywords: Vec<String>,
    all: bool,
    filter: Option<[String; 3]>,
    not_honoured: Vec<String>,
}

fn is_known(keyword: &str) -> bool {
    known_keywords().any(|known| known == keyword) || fixed_value(keyword).is_some()
}

fn known_keywords() -> impl Iterator<Item = &'static str> {
    ATTRIBUTES.iter().map(|attribute| attribute.keyword).chain(LIVE)
}

impl Request {
    fn add(&mut self, word: Word) -> Result<(), String> {
        match (word.keyword.as_str(), word.value.as_deref()) {
            ("ALL", None) => self.all = true,
            ("TYPE", None | Some("ALL" | "QUEUE")) => {}
            ("TYPE", Some(kind)) if kind_named(kind).is_some() => self.kind = kind_named(kind),
            ("WHERE", Some(condition)) => self.filter = Some(condition_of(condition)?),
            (keyword, None) if is_known(keyword) => self.keywords.push(word.keyword),
            // IBM MQ has it, and it only looks like a misspelt TARGTYPE.
            ("TRIGTYPE", _) => self.not_honoured.push(word.to_string()),
            (keyword, _) => {
                match nearest(keyword, known_keywords()).filter(|near| *near != keyword) {
                    Some(near) => {
                        return Err(format!("{keyword} is not an attribute; did you mean {near}?"));
                    }
                    None => self.not_honoured.push(word.to_string()),
                }
            }
        }
        Ok(())
    }
}

fn condition_of(text: &str) -> Result<[String; 3], String> {
    let split = |text: &str| {
        let (first, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        (first.to_owned(), rest.trim().to_owned())
    };
    let (keyword, rest) = split(text);
    let (operator, value) = split(&rest);
    if !is_known(&keyword) || compare("", &operator, "").is_none() {
        return Err(
            "WHERE takes an attribute, one of EQ NE LT LE GT GE LK NL, and a value".to_owned()
        );
    }
    if is_number(&keyword) && value.parse::<u64>().is_err() {
        return Err(format!("WHERE compares {keyword} with a whole number from 0 up"));
    }
    Ok([keyword, operator, value])
}

fn is_number(keyword: &str) -> bool {
    let mut numbers = ATTRIBUTES.iter().filter(|known| matches!(known.value, Value::Number { .. }));
    matches!(keyword, "CURDEPTH" | "STRMMISS") || numbers.any(|known| known.keyword == keyword)
}

fn compare(actual: &str, operator: &str, wanted: &str) -> Option<bool> {
    let order = match (actual.parse::<u64>(), wanted.parse::<u64>()) {
        (Ok(actual), Ok(wanted)) => actual.cmp(&wanted),
        _ => actual.cmp(wanted),
    };
    Some(match operator {
        "EQ" => order.is_eq(),
        "NE" => order.is_ne(),
        "LT" => order.is_lt(),
        "LE" => order.is_le(),
        "GT" => order.is_gt(),
        "GE" => order.is_ge(),
        "LK" => is_like(actual, wanted),
        "NL" => !is_like(actual, wanted),
        _ => return None,
    })
}

fn is_like(name: &str, pattern: &str) -> bool {
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}

fn pair(keyword: &str, value: impl ToString) -> (String, String) {
    (keyword.to_owned(), value.to_string())
}

impl Display<'_> {
    pub fn run(&mut self, command: Command) -> (Outcome, Vec<Shown>) {
        self.show(command).unwrap_or_else(|why| (Outcome::Failed(why), Vec::new()))
    }

    fn show(&mut self, command: Command) -> Result<(Outcome, Vec<Shown>), String> {
        let mut request = Request::default();
        let mut shown = Vec::new();
        if command.noun == Noun::Manager {
            let others = command
                .parameters
                .iter()
                .filter(|word| !matches!(&*word.keyword, "ALL" | "QMNAME" | "DEADQ"));
            request.not_honoured.extend(others.map(Word::to_string));
            shown.push(vec![
                pair("QMNAME", &self.catalog.name),
                pair("DEADQ", &self.catalog.dead_letter_queue),
            ]);
        } else {
            command.parameters.into_iter().try_for_each(|word| request.add(word))?;
            // As in IBM MQ, a pattern alone lists names, and one name alone shows everything.
            request.all |= request.keywords.is_empty()
                && (!command.name.ends_with('*') || command.noun == Noun::Status);
            for object in self.objects(command.noun, &command.name)? {
                shown.extend(self.describe(&object, command.noun, &request)?);
            }
        }
        let done = format!("{} found", shown.len());
        match request.not_honoured.is_empty() {
            true => Ok((Outcome::Done(done), shown)),
            false => Ok((Outcome::Partly(done, request.not_honoured), shown)),
        }
    }

    fn objects(&self, noun: Noun, name: &str) -> Result<Vec<Object>, String> {
        let kind = match noun {
            Noun::Object(kind) => Some(kind),
            Noun::Status => Some(Kind::Local),
            _ => None,
        };
        let space = kind.map_or(Space::Queue, Kind::space);
        let is_of_kind = |object: &Object| kind.is_none_or(|kind| kind == object.kind);
        let Some(start) = name.strip_suffix('*') else {
            let found = match space {
                Space::Queue => self.shared.queue(self.catalog, name),
                _ => self.catalog.require(space, name).cloned(),
            };
            return match found.map_err(|why| why.to_string())? {
                object if is_of_kind(&object) => Ok(vec![object]),
                other => Err(format!("{name} is a {}", other.kind)),
            };
        };
        let mut found = Vec::from_iter(self.catalog.starting_with(space, start).cloned());
        if space == Space::Queue {
            let ids = self.shared.area.ids().map_err(|why| why.to_string())?;
            found.extend(
                ids.iter()
                    .filter(|id| id.starts_with(start))
                    .filter_map(|id| self.shared.area.temporary(id)),
            );
        }
        found.retain(is_of_kind);
        Ok(found)
    }

    /// What to show of an object, unless the request leaves it out.
    fn describe(
        &mut self,
        object: &Object,
        noun: Noun,
        request: &Request,
    ) -> Result<Option<Shown>, String> {
        if request.kind.is_some_and(|kind| kind != object.kind) {
            return Ok(None);
        }
        let mut keywords = Vec::from_iter(request.keywords.iter().map(String::as_str));
        if request.all && noun == Noun::Status {
            keywords.extend(LIVE);
        } else if request.all {
            keywords.extend(object.kind.attributes().map(|attribute| attribute.keyword));
            keywords.extend(["CURDEPTH", "DEFPSIST", "STRMMISS"]);
        }
        if let Some([keyword, operator, wanted]) = &request.filter {
            let actual = self.value(object, keyword)?;
            if actual.and_then(|actual| compare(actual.trim(), operator, wanted)) != Some(true) {
                return Ok(None);
            }
            keywords.push(keyword);
        }
        keywords.sort_unstable();
        keywords.dedup();
        let mut shown = match object.kind.space() {
            Space::Queue if noun == Noun::Status => {
                vec![pair("QUEUE", &object.name), pair("TYPE", "QUEUE")]
            }
            Space::Queue => vec![pair("QUEUE", &object.name), pair("TYPE", object.kind)],
            _ => vec![pair(&object.kind.to_string(), &object.name)],
        };
        for keyword in keywords {
            shown.extend(self.value(object, keyword)?.map(|value| pair(keyword, value)));
        }
        Ok(Some(shown))
    }

    /// `None` if objects of its kind have no such value.
    fn value(&mut self, object: &Object, keyword: &str) -> Result<Option<String>, String> {
        if object.kind == Kind::Subscription && keyword == DESTCORL.keyword {
            return Ok(object.correlation_id().map(|id| id.to_string().to_uppercase()));
        }
        if let Some(attribute) =
            object.kind.attributes().find(|attribute| attribute.keyword == keyword)
        {
            return Ok(Some(object.given(attribute).unwrap_or(" ").to_owned()));
        }
        let value = match (keyword, object.kind) {
            ("CURDEPTH", Kind::Local) => {
                self.session.status_of(object).map(|status| status.depth.to_string())
            }
            ("STRMMISS", Kind::Local) => {
                self.session.status_of(object).map(|status| status.missed_copies.to_string())
            }
            ("UNCOM", Kind::Local) => self
                .session
                .has_uncommitted(object)
                .map(|any| if any { "YES" } else { "NO" }.to_owned()),
            (_, Kind::Subscription) => return Ok(None),
            _ => return Ok(fixed_value(keyword).map(str::to_owned)),
        };
        value.map(Some).map_err(|why| why.to_string())
    }
}
