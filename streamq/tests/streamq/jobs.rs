use std::sync::{Mutex, mpsc};

use tickwire_streamq::{Ending, Workers};

use super::*;

fn workers(manager: &Scratch) -> (Workers, mpsc::Receiver<Ending>) {
    let (sender, endings) = mpsc::channel();
    let workers = Workers::new(manager, "JOBS")
        .after_each(move |finished| _ = sender.send(finished.ending.clone()))
        .on("count", |job| {
            match job.message().body[0] {
                0 => job.follow_up("report", b"counted")?,
                left => job.continue_with([left - 1]),
            }
            Ok(0)
        })
        .on("report", |job| {
            job.reply(job.message().body.clone());
            Ok(4)
        })
        .on("break", |job| {
            job.follow_up("report", b"never")?;
            Err("broken".into())
        });
    (workers, endings)
}

#[test]
fn a_job_goes_on_in_chunks_and_follow_ups_even_in_a_full_queue() {
    let manager = Scratch::new("DEF QL(JOBS) MAXDEPTH(1)");
    let (workers, endings) = workers(&manager);
    let (mut session, jobs) = manager.open("JOBS");
    let replies = session.temporary_queue().unwrap();
    let id = session.request(jobs, replies, Descriptor::for_command("count"), &[2]).unwrap();
    let running = workers.start().unwrap();
    let answers = [(); 2].map(|()| session.take_reply(replies, id, PATIENCE).unwrap().unwrap());
    assert_eq!(
        answers.map(|reply| (reply.descriptor.return_code(), text(reply))),
        [(Some(0), "".into()), (Some(4), "counted".into())]
    );

    eventually(|| manager.depths(["JOBS"]) == [0]);
    let id = session.request(jobs, replies, Descriptor::for_command("dance"), b"");
    let reply = session.take_reply(replies, id.unwrap(), PATIENCE).unwrap().unwrap();
    assert_eq!(reply.descriptor.return_code(), Some(127));
    running.stop().unwrap();
    let expected =
        [Ending::Continued, Ending::Continued, Ending::Done(0), Ending::Done(4), Ending::Done(127)];
    assert_eq!(Vec::from_iter(endings), expected);
}

#[test]
fn failures_that_nobody_hears_of_end_in_the_backout_queue() {
    let manager = Scratch::new("DEF QL(BAD); DEF QL(JOBS) BOTHRESH(2) BOQNAME(BAD)");
    let (mut session, jobs) = manager.open("JOBS");
    let commands = ["break", "report", "dance", "panic"];
    for command in commands {
        session.put_with(jobs, &Descriptor::for_command(command), command.as_bytes()).unwrap();
    }
    let (workers, endings) = workers(&manager);
    let workers = workers.on("panic", |_| std::panic::resume_unwind(Box::new(())));
    workers.end_when_idle_for(NOW).start().unwrap().wait().unwrap();
    assert_eq!(manager.bodies("BAD"), commands);
    assert_eq!(endings.iter().filter(|ending| matches!(ending, Ending::BackedOut(_))).count(), 8);
}

#[test]
fn a_long_job_holds_up_no_other_and_outlives_its_requester() {
    let manager = Scratch::new("DEF QL(JOBS)");
    let (workers, endings) = workers(&manager);
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let workers =
        workers.threads(2).on("wait", move |_| Ok(released.lock().unwrap().recv().map(|()| 0)?));
    let (_running, release) = (workers.start().unwrap(), release);

    let (mut session, jobs) = manager.open("JOBS");
    let replies = session.temporary_queue().unwrap();
    session.request(jobs, replies, Descriptor::for_command("wait"), b"").unwrap();
    session.request(jobs, replies, Descriptor::for_command("report"), b"").unwrap();
    assert_eq!(endings.recv_timeout(PATIENCE), Ok(Ending::Done(4)));
    drop(session);
    release.send(()).unwrap();
    assert!(matches!(endings.recv_timeout(PATIENCE), Ok(Ending::Unanswered(0, _))));
    assert_eq!(manager.depths(["JOBS"]), [0]);
}

#[test]
fn a_finished_job_waits_for_room_for_its_reply() {
    let manager = Scratch::new("DEF QL(JOBS); DEF QL(REPLIES) MAXDEPTH(0)");
    let (workers, endings) = workers(&manager);
    let (mut session, jobs) = manager.open("JOBS");
    let replies = session.open("REPLIES").unwrap();
    session.request(jobs, replies, Descriptor::for_command("report"), b"kept").unwrap();
    let _running = workers.start().unwrap();
    eventually(|| manager.bodies("JOBS").is_empty());
    manager.run("ALTER QL(REPLIES) MAXDEPTH(1)");
    assert_eq!(endings.recv_timeout(PATIENCE), Ok(Ending::Done(4)));
    assert_eq!(manager.bodies("REPLIES"), ["kept"]);
}
