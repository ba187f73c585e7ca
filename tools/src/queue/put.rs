//! `tickwire put`.

use super::ManagerArgs;
use crate::input::{Input, InputArgs, InputFormat, Next};
use crate::report::{Progress, Tally, say};
use crate::stop;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use std::time::{Duration, Instant};
use tickwire::streamq::{Descriptor, Id, Message, Queue, Reason, Session};

/// How long to sleep before a full queue is tried again.
const RETRY: Duration = Duration::from_millis(1);
/// The most messages, and about the most bytes, that are committed together.
const BATCH: usize = 1024;
const BATCH_LEN: usize = 1 << 20;

/// A message, and its place in the input.
struct Numbered {
    number: u64,
    /// Only JSON gives each message its own.
    descriptor: Option<Box<Descriptor>>,
    body: Vec<u8>,
}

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
    /// Keep the messages on disk, even if the queue has DEFPSIST(NO)
    #[arg(long)]
    persistent: bool,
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
        let (mut batch, mut number) = (Vec::new(), 0);
        loop {
            // What came before bad input is put all the same.
            let goes_on = self.gather(&mut input, &mut number, &mut batch);
            self.put_together(session, queue, &plain, &batch, tally)?;
            batch.clear();
            if !goes_on? {
                return Ok(());
            }
            progress.update(*tally);
        }
    }

    /// Waits for a message, and adds those that are at hand behind it. False at the end.
    fn gather(
        &self,
        input: &mut Input,
        number: &mut u64,
        batch: &mut Vec<Numbered>,
    ) -> Result<bool> {
        let mut len = 0;
        while batch.is_empty() || batch.len() < BATCH && len < BATCH_LEN && input.is_ready()? {
            let bytes = match input.next()? {
                Next::Message(bytes) => bytes,
                Next::End => return Ok(false),
                Next::Tick if stop::is_requested() => {
                    ensure!(!input.has_more()?, "stopped before the end of the input");
                    return Ok(false);
                }
                Next::Tick => break,
            };
            (*number, len) = (*number + 1, len + bytes.len());
            if !matches!(self.input.format, InputFormat::Json) {
                batch.push(Numbered { number: *number, descriptor: None, body: bytes.into() });
            } else if !bytes.trim_ascii().is_empty() {
                let Message { descriptor, body } =
                    Message::from_json(bytes).with_context(|| format!("line {number}"))?;
                let descriptor = Some(self.with_options(descriptor).into());
                batch.push(Numbered { number: *number, descriptor, body });
            }
        }
        Ok(true)
    }

    /// Commits as many at once as the queue takes, so that persistent ones share a sync.
    fn put_together(
        &self,
        session: &mut Session,
        queue: Queue,
        plain: &Descriptor,
        mut batch: &[Numbered],
        tally: &mut Tally,
    ) -> Result<()> {
        let (mut most, mut full_since) = (BATCH, None);
        while let Some(first) = batch.first() {
            let (mut unit, mut count) = (session.begin(), 0);
            let staged = batch.iter().take(most).try_for_each(|it| {
                let descriptor = it.descriptor.as_deref().unwrap_or(plain);
                unit.put_with(queue, descriptor, &it.body).map(|_| count += 1)
            });
            let noun = if first.descriptor.is_some() { "line" } else { "message" };
            match unit.commit().and(if count == 0 { staged } else { Ok(()) }) {
                Ok(()) => {
                    batch[..count].iter().for_each(|it| tally.add(&it.body));
                    (batch, full_since) = (&batch[count..], None);
                }
                Err(refusal) if refusal.reason() == Reason::NoSpace && count > 1 => {
                    most = count / 2
                }
                Err(refusal)
                    if refusal.reason() == Reason::Full
                        && full_since.get_or_insert_with(Instant::now).elapsed() < self.wait
                        && !stop::is_requested() =>
                {
                    std::thread::sleep(RETRY);
                }
                Err(refusal) => return Err(refusal).context(format!("{noun} {}", first.number)),
            }
        }
        Ok(())
    }

    fn with_options(&self, mut descriptor: Descriptor) -> Descriptor {
        descriptor.expiry = self.expiry.or(descriptor.expiry);
        descriptor.correlation_id = self.correlation_id.or(descriptor.correlation_id);
        descriptor.reply_to = self.reply_to.clone().or(descriptor.reply_to);
        descriptor.priority = self.priority.unwrap_or(descriptor.priority);
        descriptor.persistent |= self.persistent;
        let given = self.properties.iter().map(|(name, text)| (name.clone(), text.as_str().into()));
        descriptor.properties.extend(given);
        descriptor
    }
}
