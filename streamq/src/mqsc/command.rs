//! What a command asks for.

use std::collections::HashSet;

use super::Outcome;
use super::script::{Statement, Word, Words};
use crate::catalog::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Define,
    Alter,
    Delete,
    Clear,
    Display,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Noun {
    Object(Kind),
    AnyQueue,
    Status,
    Manager,
}

#[derive(Debug)]
pub(super) struct Command {
    pub verb: Verb,
    pub noun: Noun,
    pub name: String,
    pub parameters: Vec<Word>,
}

const VERBS: &[(&str, Verb)] = &[
    ("DEFINE", Verb::Define),
    ("DEF", Verb::Define),
    ("ALTER", Verb::Alter),
    ("ALT", Verb::Alter),
    ("DELETE", Verb::Delete),
    ("CLEAR", Verb::Clear),
    ("DISPLAY", Verb::Display),
    ("DIS", Verb::Display),
];

const NOUNS: &[(&str, Noun)] = &[
    ("QLOCAL", Noun::Object(Kind::Local)),
    ("QL", Noun::Object(Kind::Local)),
    ("QALIAS", Noun::Object(Kind::Alias)),
    ("QA", Noun::Object(Kind::Alias)),
    ("QREMOTE", Noun::Object(Kind::Remote)),
    ("QR", Noun::Object(Kind::Remote)),
    ("QMODEL", Noun::Object(Kind::Model)),
    ("QM", Noun::Object(Kind::Model)),
    ("TOPIC", Noun::Object(Kind::Topic)),
    ("SUB", Noun::Object(Kind::Subscription)),
    ("QUEUE", Noun::AnyQueue),
    ("Q", Noun::AnyQueue),
    ("QSTATUS", Noun::Status),
    ("QS", Noun::Status),
    ("QMGR", Noun::Manager),
];

/// IBM MQ's other verbs and nouns, so that they can be told from mistakes.
const OTHER_VERBS: &str = "ARCHIVE BACKUP MOVE PING PURGE REC RECOVER REF REFRESH RES RESET RESOLVE \
    RESUME RVERIFY SET STA START STOP SUSPEND";
const OTHER_NOUNS: &str = "APSTATUS ARCHIVE AUTHINFO AUTHREC AUTHSERV BUFFPOOL CFSTATUS CFSTRUCT \
    CHANNEL CHINIT CHL CHLAUTH CHS CHSTATUS CLUSQMGR CMDSERV COMMINFO CONN ENTAUTH GROUP LISTENER \
    LOG LSSTATUS LSTR MAXSMSGS NAMELIST NL POLICY PRO PROCESS PSID PUBSUB QCLUSTER QMSTATUS \
    SBSTATUS SECURITY SERVICE SMDS SMDSCONN STGCLASS SVSTATUS SYSTEM TCLUSTER THREAD TOPICSTR TPS \
    TPSTATUS TRACE USAGE";

fn look_up<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == word).map(|entry| entry.1)
}

pub(super) fn kind_named(word: &str) -> Option<Kind> {
    look_up(NOUNS, word)
        .and_then(|noun| if let Noun::Object(kind) = noun { Some(kind) } else { None })
}

/// The known word that `word` is probably a misspelling of.
pub(super) fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let close = known.filter(|known| known.len() > 3 && known.len().abs_diff(word.len()) <= 2);
    let scored = close.map(|known| (strsim::osa_distance(word, known), known));
    scored.min().filter(|&(distance, known)| distance <= known.len() / 3).map(|(_, known)| known)
}

fn unknown<T>(word: &str, what: &str, table: &[(&str, T)]) -> Outcome {
    let advice = match nearest(word, table.iter().map(|entry| entry.0)) {
        Some(near) => format!("did you mean {near}?"),
        None => {
            let spelt_out =
                table.iter().map(|entry| entry.0).filter(|word| word.len() > 3 || *word == "SUB");
            format!("use {}", Vec::from_iter(spelt_out).join(", "))
        }
    };
    Outcome::Failed(format!("{word} is not {what}; {advice}"))
}

impl Statement {
    pub fn ends_script(&self) -> bool {
        ["END", "EXIT", "QUIT"].iter().any(|word| self.text.trim().eq_ignore_ascii_case(word))
    }

    /// The verb, the noun and the name.
    pub fn title(&self) -> String {
        let words = Words(&self.text).take(2).flatten().map(|word| word.to_string());
        Vec::from_iter(words).join(" ").chars().take(100).collect()
    }

    /// The command, or the outcome of one that is not to be run.
    pub fn parse(&self) -> Result<Command, Outcome> {
        let fail = |why: &str| Err(Outcome::Failed(why.to_owned()));
        if !self.is_whole {
            return fail("the script ends after a + or -, so it may have been cut short");
        }
        if self.text.contains('\0') {
            return fail("it holds zero bytes, as UTF-16 does; save the script as UTF-8");
        }
        let mut words = Words(&self.text);
        let Some(first) = words.next().transpose().map_err(Outcome::Failed)? else {
            return fail("there is no command");
        };
        let is_verb = |word: &Word| word.value.is_none() && look_up(VERBS, &word.keyword).is_some();
        if let Some(second) = Words(words.0).flatten().find(is_verb) {
            return fail(&format!(
                "another command, {second}, begins inside this one; is there a + too many?"
            ));
        }
        let foreign = || Outcome::NotApplied("it has no meaning here".to_owned());
        let is_among = |list: &str, word: &Word| list.split(' ').any(|known| known == word.keyword);
        let verb = match look_up(VERBS, &first.keyword) {
            Some(verb) if first.value.is_none() => verb,
            _ if is_among(OTHER_VERBS, &first) => return Err(foreign()),
            _ if first.value.is_some() => {
                return fail(&format!(
                    "{} is not a command; does the line before lack a final +?",
                    first.keyword
                ));
            }
            _ => return Err(unknown(&first.keyword, "a command", VERBS)),
        };
        let Some(second) = words.next().transpose().map_err(Outcome::Failed)? else {
            return fail("an object must follow, as in QLOCAL(NAME)");
        };
        let noun = match look_up(NOUNS, &second.keyword) {
            Some(noun) => noun,
            None if is_among(OTHER_NOUNS, &second) => return Err(foreign()),
            None => return Err(unknown(&second.keyword, "a kind of object", NOUNS)),
        };
        let name = match second.value {
            Some(name) => name.trim().to_owned(),
            None if noun == Noun::Manager => String::new(),
            None => return fail(&format!("a name must follow, as in {}(NAME)", second.keyword)),
        };
        Ok(Command { verb, noun, name, parameters: parameters(words).map_err(Outcome::Failed)? })
    }
}

/// The parameters, each under its usual keyword.
fn parameters(words: Words) -> Result<Vec<Word>, String> {
    let mut parameters = Vec::new();
    for word in words {
        let mut word = word?;
        if word.keyword == "TARGQ" {
            word.keyword = "TARGET".to_owned();
        }
        let custom = word.value.as_deref().filter(|_| word.keyword == "CUSTOM" && !word.is_blank());
        match custom.and_then(|custom| Words(custom).collect::<Result<Vec<_>, _>>().ok()) {
            Some(inner) => parameters.extend(inner.into_iter().map(|word| match &*word.keyword {
                "CAPEXPRY" => Word { keyword: CUSTOM_CAP.to_owned(), ..word },
                _ => Word { keyword: format!("CUSTOM {}", word.keyword), ..word },
            })),
            None => parameters.push(word),
        }
    }
    let mut seen = HashSet::new();
    match parameters.iter().find(|word| !seen.insert(&word.keyword)) {
        Some(again) => Err(format!("{} is given twice", again.keyword)),
        None => adopt_custom_cap(parameters),
    }
}

const CUSTOM_CAP: &str = "CUSTOM CAPEXPRY";

/// Older scripts set `CAPEXPRY` inside `CUSTOM`, and a dump then shows `CAPEXPRY(NOLIMIT)` too.
fn adopt_custom_cap(mut parameters: Vec<Word>) -> Result<Vec<Word>, String> {
    if let Some(at) = parameters.iter().position(|word| word.keyword == CUSTOM_CAP) {
        let cap = Word { keyword: "CAPEXPRY".to_owned(), ..parameters.remove(at) };
        let plain = parameters.extract_if(.., |word| word.keyword == cap.keyword).next();
        let unset = |word: &Word| matches!(word.value.as_deref(), Some("NOLIMIT" | "ASPARENT"));
        if plain.is_some_and(|plain| plain != cap && !unset(&plain)) {
            return Err("CAPEXPRY is given twice, once inside CUSTOM".to_owned());
        }
        parameters.push(cap);
    }
    Ok(parameters)
}
