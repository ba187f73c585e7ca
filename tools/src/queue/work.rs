//! `tickwire work`.

use super::ManagerArgs;
use crate::report::{say, status};
use crate::stop;
use anyhow::{Context, Result, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tickwire::streamq::{Ending, Finished, Id, Job, JobResult, MAX_MESSAGE_LEN, Message, Workers};

#[derive(Debug, clap::Args)]
pub struct Work {
    /// The queue of jobs
    queue: String,
    /// The program and its arguments. It gets each message on standard input; no shell is used
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// How many jobs run at once
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Exit once no job has come for this long [default: never]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    manager: ManagerArgs,
}

struct Runner {
    command: Vec<OsString>,
    manager: PathBuf,
    /// Why the program could not be started. No later job would fare better, so work stops.
    failure: OnceLock<String>,
    /// Whether a job left the queue with a failure or a reply that no requester will see.
    has_unheard_result: AtomicBool,
}

impl Work {
    pub fn run(self) -> Result<ExitCode> {
        let manager = self.manager.open()?;
        stop::catch_signals()?;
        let directory = manager.directory().to_owned();
        let runner = Arc::new(Runner {
            command: self.command,
            manager: directory,
            failure: OnceLock::new(),
            has_unheard_result: AtomicBool::new(false),
        });
        let (shared, observer) = (Arc::clone(&runner), Arc::clone(&runner));
        let workers = Workers::new(&manager, &self.queue)
            .otherwise(move |job| shared.run(job))
            .after_each(move |finished| observer.note(finished))
            .threads(self.jobs.get())
            .end_when_idle_for(self.wait.unwrap_or(Duration::MAX))
            .end_when_set(stop::flag())
            .start()?;
        say(format_args!("waiting for jobs on {}", self.queue));
        workers.wait()?;
        if let Some(failure) = runner.failure.get() {
            bail!("{failure}");
        }
        Ok(status(!runner.has_unheard_result.load(Relaxed)))
    }
}

impl Runner {
    fn note(&self, finished: &Finished) {
        let is_unheard = match finished.ending {
            Ending::Done(code) => code != 0 && finished.descriptor.reply_to.is_none(),
            Ending::Unanswered(..) => true,
            Ending::Continued | Ending::BackedOut(_) => false,
        };
        self.has_unheard_result.fetch_or(is_unheard, Relaxed);
        report(finished);
    }

    fn run(&self, job: &mut Job) -> JobResult {
        let mut child = self.start(job.message()).inspect_err(|why| {
            self.failure.get_or_init(|| format!("{why:#}"));
            stop::flag().store(true, Relaxed);
        })?;
        let reply = child.stdout.take().map(read_reply);
        let status = child.wait()?;
        job.reply(reply.transpose()?.unwrap_or_default());
        Ok(status.code().ok_or_else(|| format!("the command ended with {status}"))?)
    }

    fn start(&self, Message { descriptor, body }: &Message) -> Result<Child> {
        // Unlike a pipe, a file cannot be cut short by our death and then pass for the whole message.
        let mut input = File::from(memfd_create("message", MemfdFlags::CLOEXEC)?);
        input.write_all(body).and_then(|()| input.rewind())?;
        let text = |id: Option<Id>| id.map(|id| id.to_string()).unwrap_or_default();
        let program = &self.command[0];
        Command::new(program)
            .args(&self.command[1..])
            .env("TICKWIRE_QMGR", &self.manager)
            .env("TICKWIRE_MESSAGE_ID", text(descriptor.message_id))
            .env("TICKWIRE_CORRELATION_ID", text(descriptor.correlation_id))
            .env("TICKWIRE_BACKOUT_COUNT", descriptor.backout_count.to_string())
            .stdin(input)
            .stdout(if descriptor.reply_to.is_some() { Stdio::piped() } else { Stdio::inherit() })
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))
    }
}

/// Keeps one byte more than any queue takes, so that the put of a longer reply is refused.
fn read_reply(mut output: impl Read) -> io::Result<Vec<u8>> {
    let mut reply = Vec::new();
    output.by_ref().take(MAX_MESSAGE_LEN as u64 + 1).read_to_end(&mut reply)?;
    io::copy(&mut output, &mut io::sink()).map(|_| reply)
}

fn report(Finished { descriptor, ending }: &Finished) {
    let job = descriptor.message_id.expect("a message that was put has an id");
    match ending {
        Ending::Done(0) | Ending::Continued => {}
        Ending::Done(code) => say(format_args!("job {job} returned {code}")),
        Ending::Unanswered(code, why) => say(format_args!("job {job} returned {code}, but {why}")),
        Ending::BackedOut(why) => say(format_args!("job {job} was backed out: {why}")),
    }
}
