//! MQSC, IBM MQ's language for defining queues. [`QueueManager::mqsc`] runs it.

mod change;
mod command;
mod display;
mod script;

use std::fmt::{self, Write};

use change::Change;
use command::{Command, Noun, Verb};

use crate::error::{Error, Reason, Result, printable};
use crate::manager::QueueManager;
use crate::session::{Edit, Session};

/// The longest script, in bytes.
pub const MAX_SCRIPT: usize = 256 << 20;

/// What DISPLAY shows of one object: pairs such as `CURDEPTH` and `5`.
pub type Shown = Vec<(String, String)>;

/// What became of a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was applied in full, with this result.
    Done(String),
    /// It was applied with this result, except for the listed attributes, which are not honoured.
    Partly(String, Vec<String>),
    /// It is valid in IBM MQ, and was left out for this reason.
    NotApplied(String),
    /// It is wrong or was refused, for this reason, and changed nothing.
    Failed(String),
}

/// The answer to one command. It prints as `tickwire mqsc` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The line of the script on which the command begins, counted from 1.
    pub line: usize,
    /// Its verb, noun and name.
    pub command: String,
    /// What became of it.
    pub outcome: Outcome,
    /// The objects that it displays.
    pub shown: Vec<Shown>,
}

/// The answers to a script's commands, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a command may have failed: look at the responses, or call `check`"]
pub struct Report {
    /// One for each command.
    pub responses: Vec<Response>,
    /// Whether the script said `END`.
    pub ended: bool,
}

impl Report {
    /// Fails with the first response that is not [`Outcome::Done`].
    pub fn check(self) -> Result<(), Box<Response>> {
        let faulty = self
            .responses
            .into_iter()
            .find(|response| !matches!(response.outcome, Outcome::Done(_)));
        faulty.map_or(Ok(()), |response| Err(Box::new(response)))
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match &self.outcome {
            Outcome::Done(done) => done.clone(),
            Outcome::Partly(done, left) => {
                format!("{done}; not applied, as not honoured: {}", left.join("; "))
            }
            Outcome::NotApplied(why) => format!("not applied: {why}"),
            Outcome::Failed(why) => format!("failed: {why}"),
        };
        let gap = if self.command.is_empty() { "" } else { ": " };
        f.write_str(&printable(format!("line {}: {}{gap}{outcome}", self.line, self.command)))?;
        for object in &self.shown {
            for (row, pairs) in object.chunks(2).enumerate() {
                let cells = pairs
                    .iter()
                    .map(|(name, value)| format!("{:<39} ", printable(format!("{name}({value})"))));
                f.write_char('\n')?;
                write!(
                    f,
                    "{}{}",
                    if row == 0 { "  " } else { "    " },
                    String::from_iter(cells).trim_end()
                )?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Box<Response> {}

/// Whether the text stops in the middle of a command, so that a prompt should read on.
pub fn is_unfinished(script: &str) -> bool {
    script::statements(script).last().is_some_and(|statement| !statement.is_whole)
}

impl QueueManager {
    /// Runs an MQSC script, in UTF-8 or, with a byte-order mark, UTF-16.
    ///
    /// A command that fails does not stop the others. Running programs see all of the changed
    /// definitions together, from their first put or get after this returns.
    ///
    /// # Errors
    /// Only if the script could not be run or its changes could not be saved.
    pub fn mqsc(&self, script: impl AsRef<[u8]>) -> Result<Report> {
        if script.as_ref().len() > MAX_SCRIPT {
            return Err(Error::new(
                Reason::TooBig,
                format_args!("a script has at most {MAX_SCRIPT} bytes; split it"),
            ));
        }
        let mut statements = script::statements(&encoding_rs::UTF_8.decode(script.as_ref()).0);
        let end = statements.iter().position(|statement| statement.ends_script());
        statements.truncate(end.unwrap_or(usize::MAX));

        let (mut session, mut edit) = (self.session()?, None);
        let mut responses = Vec::new();
        for statement in statements {
            let (outcome, shown) = match statement.parse() {
                Ok(command) => self.run(command, &mut session, &mut edit)?,
                Err(outcome) => (outcome, Vec::new()),
            };
            responses.push(Response {
                line: statement.line,
                command: statement.title(),
                outcome,
                shown,
            });
        }
        edit.map_or(Ok(()), Edit::save)?;
        Ok(Report { responses, ended: end.is_some() })
    }

    /// The edit begins with the first change, so that a DISPLAY waits for nobody.
    fn edit<'a>(&self, edit: &'a mut Option<Edit>) -> Result<&'a mut Edit> {
        match edit {
            Some(edit) => Ok(edit),
            None => Ok(edit.insert(Edit::begin(&self.0)?)),
        }
    }

    fn run(
        &self,
        command: Command,
        session: &mut Session,
        edit: &mut Option<Edit>,
    ) -> Result<(Outcome, Vec<Shown>)> {
        let outcome = match (command.verb, command.noun) {
            (Verb::Display, _) => {
                let saved = self.0.catalog()?.1;
                let catalog = edit.as_ref().map_or(&*saved, |edit| &edit.catalog);
                return Ok(display::Display { shared: &self.0, catalog, session }.run(command));
            }
            (_, Noun::Object(kind)) => {
                let edit = self.edit(edit)?;
                Change { edit, session, kind, command, not_honoured: Vec::new() }.run()
            }
            (Verb::Alter, Noun::Manager) => {
                change::alter_manager(self.edit(edit)?, command.parameters)
            }
            _ => Outcome::Failed("name a QLOCAL, QALIAS, QREMOTE, QMODEL, TOPIC or SUB".to_owned()),
        };
        Ok((outcome, Vec::new()))
    }
}
