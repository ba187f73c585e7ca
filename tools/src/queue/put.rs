//! `tickwire put`.

use super::ManagerArgs;
use crate::input::{InputArgs, InputFormat, Next};
use crate::report::{Progress, Tally, say};
use crate::stop;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use std::time::{Duration, Instant};
use tickwire::streamq::{Descriptor, Id, Message, Queue, Reason, Session};

/// How long to sleep before a full queue is tried again.
const RETRY: Duration = Duration::from_millis(1);

#[derive(Debug, clap::Args)]
#[command(mut_arg("format", |format| format.value_parser(formats_with_json())))]
pub struct Put {
    /// The queue, or an alias
    queue: String,
    #[command(flatten)]
    input: InputArgs,
    /// How long each message lives, such as 10s [default: for ever]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expiry: Option<Duration>,
    /// 48 hexadecimal digits, or text of up to 24 bytes
    #[arg(long, value_name = "ID")]
    correlation_id: Option<Id>,
    /// The queue for replies
    #[arg(long, value_name = "QUEUE")]
    reply_to: Option<String>,
    /// From 0 to 9. It is carried, and does not change the order
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=9))]
    priority: Option<u8>,
    /// Set a text property; may be repeated
    #[arg(long = "property", value_name = "NAME=TEXT", value_parser = parse_property)]
    properties: Vec<(String, String)>,
    /// Wait this long for room in a full queue
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "0s")]
    wait: Duration,
    #[command(flatten)]
    manager: ManagerArgs,
}

fn formats_with_json() -> impl TypedValueParser<Value = InputFormat> {
    let shared = InputFormat::value_variants().iter().filter_map(ValueEnum::to_possible_value);
    let json = PossibleValue::new("json")
        .help("A message and its descriptor on each line, as get writes them");
    PossibleValuesParser::new(shared.chain([json]))
        .map(|name| InputFormat::from_str(&name, false).unwrap_or(InputFormat::Json))
}

fn parse_property(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write a name, = and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Put {
    pub fn run(self) -> Result<()> {
        let (mut session, queue) = self.manager.open_queue(&self.queue)?;
        stop::catch_signals()?;
        let mut tally = Tally::default();
        let outcome = self.put_all(&mut session, queue, &mut tally);
        say(format_args!("put {tally} on {}", self.queue));
        outcome
    }

    fn put_all(&self, session: &mut Session, queue: Queue, tally: &mut Tally) -> Result<()> {
        let (mut input, mut progress) = (self.input.open()?, Progress::new("put"));
        let plain = self.with_options(Descriptor::default());
        let is_json = matches!(self.input.format, InputFormat::Json);
        let mut number = 0u64;
        loop {
            let bytes = match input.next()? {
                Next::Message(bytes) => bytes,
                Next::End => return Ok(()),
                Next::Tick if stop::is_requested() => {
                    ensure!(!input.has_more()?, "stopped before the end of the input");
                    return Ok(());
                }
                Next::Tick => {
                    progress.update(*tally);
                    continue;
                }
            };
            number += 1;
            if !is_json {
                self.put(session, queue, &plain, bytes)
                    .with_context(|| format!("message {number}"))?;
                tally.add(bytes);
            } else if !bytes.trim_ascii().is_empty() {
                let line = || format!("line {number}");
                let Message { descriptor, body } = Message::from_json(bytes).with_context(line)?;
                self.put(session, queue, &self.with_options(descriptor), &body)
                    .with_context(line)?;
                tally.add(&body);
            }
        }
    }

    fn with_options(&self, mut descriptor: Descriptor) -> Descriptor {
        descriptor.expiry = self.expiry.or(descriptor.expiry);
        descriptor.correlation_id = self.correlation_id.or(descriptor.correlation_id);
        descriptor.reply_to = self.reply_to.clone().or(descriptor.reply_to);
        descriptor.priority = self.priority.unwrap_or(descriptor.priority);
        let given = self.properties.iter().map(|(name, text)| (name.clone(), text.as_str().into()));
        descriptor.properties.extend(given);
        descriptor
    }

    fn put(
        &self,
        session: &mut Session,
        queue: Queue,
        descriptor: &Descriptor,
        body: &[u8],
    ) -> Result<()> {
        let mut full_since = None;
        loop {
            match session.put_with(queue, descriptor, body) {
                Err(refusal)
                    if refusal.reason() == Reason::Full
                        && full_since.get_or_insert_with(Instant::now).elapsed() < self.wait
                        && !stop::is_requested() =>
                {
                    std::thread::sleep(RETRY);
                }
                put => return Ok(put.map(drop)?),
            }
        }
    }
}
