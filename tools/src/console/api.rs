//! What the page asks for. Every change to a definition is an MQSC command.

use crate::http::Response;
use crate::report::{Printable, counted};
use crate::stat::{Kind, Monitor, table};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use tickwire::streamq::mqsc::Outcome;
use tickwire::streamq::{Id, Message, QueueManager, Reason, Replay, Select};

const MESSAGES_PER_PAGE: usize = 25;
/// How much of a body is shown.
const PREVIEW_LEN: usize = 2048;

pub struct Api {
    directory: PathBuf,
    monitor: Mutex<Monitor>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueueChange {
    name: String,
    is_new: bool,
    attributes: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Page {
    queue: String,
    skip: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReplayOrder {
    from: String,
    to: String,
    remove: bool,
    message_id: Option<String>,
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).context("cannot read the request")
}

fn reply(value: Value) -> Result<Response> {
    Ok(Response::ok("application/json", value.to_string()))
}

impl Api {
    pub fn new(directory: PathBuf, pids: Vec<u32>) -> Self {
        Self { directory, monitor: Monitor::new(pids, None).into() }
    }

    pub fn state(&self) -> Result<Response> {
        let mut sample = self.monitor.lock().unwrap_or_else(PoisonError::into_inner).sample()?;
        let queues = self.queues().unwrap_or_else(|error| {
            sample.warnings.push(error.to_string());
            Vec::new()
        });
        let rows = sample.entries.iter().enumerate().filter(|(_, it)| it.kind != Kind::Loop);
        let transport = Vec::from_iter(rows.map(|(index, entry)| {
            let mut row = entry.to_json();
            row["kind"] = entry.kind.name().into();
            row["trouble"] = table::trouble(entry, &sample.entries[index + 1..]).into();
            row
        }));
        let (manager, warnings) = (self.directory.to_string_lossy(), sample.warnings);
        reply(
            json!({"manager": manager, "queues": queues, "transport": transport, "warnings": warnings}),
        )
    }

    /// Each queue's attributes, as DISPLAY shows them. Looking creates no queue manager.
    fn queues(&self) -> Result<Vec<Map<String, Value>>> {
        let manager = match QueueManager::open(&self.directory) {
            Err(error) if error.reason() == Reason::UnknownManager => return Ok(Vec::new()),
            opened => opened?,
        };
        let response = manager.mqsc("DISPLAY QUEUE(*) ALL")?.responses.remove(0);
        if let Outcome::Failed(why) = response.outcome {
            bail!(why);
        }
        let pair = |(keyword, value): (String, String)| (keyword, value.trim().into());
        let shown = response.shown.into_iter().filter(|it| !it[0].1.starts_with("SYSTEM.DEFAULT."));
        Ok(shown.map(|pairs| pairs.into_iter().map(pair).collect()).collect())
    }

    pub fn change_queue(&self, body: &[u8]) -> Result<Response> {
        let QueueChange { name, is_new, attributes } = parse(body)?;
        let verb = if is_new { "DEFINE" } else { "ALTER" };
        let mut command = format!("{verb} QLOCAL({})", quoted(&name)?);
        for (keyword, value) in attributes {
            let is_keyword = keyword.bytes().all(|letter| letter.is_ascii_uppercase());
            ensure!(is_keyword, "{keyword:?} is not an attribute");
            command += &format!(" {keyword}({})", quoted(&value)?);
        }
        let report = QueueManager::open_or_create(&self.directory)?.mqsc(&command)?;
        match report.check().map_err(|response| response.outcome.clone()) {
            Ok(()) => reply(json!({ "done": command })),
            Err(Outcome::Partly(_, left)) => bail!("applied, except for {}", left.join("; ")),
            Err(Outcome::Failed(why) | Outcome::NotApplied(why) | Outcome::Done(why)) => bail!(why),
        }
    }

    pub fn browse(&self, body: &[u8]) -> Result<Response> {
        let Page { queue, skip } = parse(body)?;
        let mut session = QueueManager::open(&self.directory)?.session()?;
        let queue = session.open_existing(&queue)?;
        let mut rest = session.browse(queue, Select::Any)?.skip(skip);
        let page = rest.by_ref().take(MESSAGES_PER_PAGE).map(|message| describe(message?));
        let messages = page.collect::<Result<Vec<_>>>()?;
        let previous = (skip > 0).then(|| skip.saturating_sub(MESSAGES_PER_PAGE));
        let next = rest.next().map(|_| skip + MESSAGES_PER_PAGE);
        reply(json!({"messages": messages, "previous": previous, "next": next}))
    }

    pub fn replay(&self, body: &[u8]) -> Result<Response> {
        let ReplayOrder { from, to, remove, message_id } = parse(body)?;
        let message_id = message_id.map(|id| id.parse::<Id>()).transpose()?;
        let select = message_id.map_or(Select::Any, Select::MessageId);
        let mut session = QueueManager::open(&self.directory)?.session()?;
        let (source, target) = (session.open_existing(&from)?, session.open_existing(&to)?);
        // Copies share their id, and the operator chose one message.
        let replay = Replay { remove, select, count: message_id.map(|_| 1), ..Replay::default() };
        let count = counted(session.replay(source, target, &replay)?, "message");
        let verb = if remove { "Moved" } else { "Copied" };
        reply(json!({"done": format!("{verb} {count} from {from} to {to}")}))
    }
}

/// A value that MQSC reads as exactly this text. Only a new line could end it early.
fn quoted(text: &str) -> Result<String> {
    ensure!(!text.contains(char::is_control), "{text:?} holds a control character: remove it");
    let text = text.trim();
    Ok(format!("'{}'", if text.is_empty() { " ".into() } else { text.replace('\'', "''") }))
}

fn describe(Message { descriptor, body }: Message) -> Result<Value> {
    let mut shown: Value = parse(Message { descriptor, body: Vec::new() }.into_json().as_bytes())?;
    let cut = if body.len() > PREVIEW_LEN { "…" } else { "" };
    shown["body"] = format!("{}{cut}", Printable(&body[..body.len().min(PREVIEW_LEN)])).into();
    shown["size"] = body.len().into();
    Ok(shown)
}
