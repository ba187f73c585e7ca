//! Runs two kinds of command from one queue. A long one goes in chunks, and queues a follow-up.

use std::time::Duration;
use tickwire::streamq::{Descriptor, Job, JobResult, QueueManager, Workers};

/// The body is the number of accounts that are left.
fn revalue(job: &mut Job) -> JobResult {
    let accounts: u32 = str::from_utf8(&job.message().body)?.parse()?;
    println!("revaluing {} of {accounts} accounts", accounts.min(100));
    if accounts > 100 {
        // If this worker dies, only the current chunk is run again.
        job.continue_with((accounts - 100).to_string());
    } else {
        job.follow_up("report", b"end of day")?;
        job.reply("all accounts are revalued");
    }
    Ok(0)
}

fn report(job: &mut Job) -> JobResult {
    job.reply(format!("the {} report has warnings", job.message().body.escape_ascii()));
    Ok(4)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = std::env::temp_dir().join(format!("tickwire-example-{}", std::process::id()));
    let manager = QueueManager::open_or_create(directory)?;
    manager
        .mqsc("DEFINE QLOCAL(FAILED); DEFINE QLOCAL(JOBS) BOTHRESH(3) BOQNAME(FAILED)")?
        .check()?;
    let workers = Workers::new(&manager, "JOBS")
        .on("revalue", revalue)
        .on("report", report)
        .threads(2)
        .start()?;

    let mut session = manager.session()?;
    let (jobs, replies) = (session.open("JOBS")?, session.temporary_queue()?);
    let request = session.request(jobs, replies, Descriptor::for_command("revalue"), b"250")?;
    for _ in ["revalue", "report"] {
        let reply =
            session.take_reply(replies, request, Duration::from_secs(10))?.ok_or("no reply")?;
        let code = reply.descriptor.return_code().ok_or("no return code")?;
        println!("return code {code}: {}", reply.body.escape_ascii());
    }

    workers.stop()?;
    drop(session);
    Ok(manager.delete()?)
}
