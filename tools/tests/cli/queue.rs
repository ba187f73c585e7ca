//! The commands of a queue manager.

use crate::support::{Ended, LINE_LEN, Run, framed, numbered_lines};
use rustix::process::Signal;
use std::fs::{self, File};
use std::io::Read;
use std::process::{Command, Stdio};
use tempfile::TempDir;
use tickwire::streamq::QueueManager;
use tickwire_hosts::{Host, require_hosts};

/// A queue manager's directory, and a host to run commands on.
struct Site {
    directory: TempDir,
    host: Host,
}

impl Site {
    fn new(script: &str) -> Self {
        let site =
            Self { directory: tempfile::tempdir().unwrap(), host: Host::isolated().unwrap() };
        site.run("mqsc", script).expect(0, "applied");
        site
    }

    fn start(&self, arguments: &str, adjust: impl FnOnce(&mut Command)) -> Run {
        Run::start_with(&self.host, arguments, |command| {
            adjust(command.env("TICKWIRE_QMGR", self.directory.path()))
        })
    }

    fn run(&self, arguments: &str, input: impl AsRef<[u8]>) -> Ended {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, input).unwrap();
        self.start(arguments, |command| _ = command.stdin(File::open(&file).unwrap())).wait()
    }

    /// The output of a command that succeeds.
    #[track_caller]
    fn output(&self, arguments: &str) -> String {
        String::from_utf8(self.run(arguments, "").expect(0, "").output).unwrap()
    }

    fn depths<const N: usize>(&self, queues: [&str; N]) -> [u64; N] {
        let manager = QueueManager::open(&self.directory).unwrap();
        queues.map(|queue| manager.depth(queue).unwrap())
    }

    /// Starts `work` with a shell script as its command.
    fn work(&self, options: &str, script: &str) -> Run {
        self.start(&format!("work {options} -- sh -c"), |command| _ = command.arg(script))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = QueueManager::open(&self.directory)
            .map(|manager| fs::remove_dir_all(manager.shared_memory()));
    }
}

#[test]
fn a_stream_is_best_effort_until_it_must_duplicate() {
    require_hosts!();
    let site = Site::new("DEFINE QLOCAL(B)\nDEFINE QLOCAL(A) STREAMQ(B)");
    site.run("put A", "1\n2\n3\n4\n5\n").expect(0, "put 5 messages");
    assert_eq!(site.depths(["A", "B"]), [5, 5]);
    site.run("mqsc", "ALTER QLOCAL(B) MAXDEPTH(8)").expect(0, "");
    site.run("put A", "6\n7\n8\n9\n10").expect(0, "put 5 messages");
    site.run("mqsc", "ALTER QLOCAL(A) STRMQOS(MUSTDUP)").expect(0, "");
    site.run("put A", "11").expect(1, "(reason 2053)");
    assert_eq!(site.depths(["A", "B"]), [10, 8]);
    assert_eq!(site.output("get B --count 3") + &site.output("get B"), "1\n2\n3\n4\n5\n6\n7\n8\n");
    site.run("get B", "").expect(0, "2033");
}

#[test]
fn mqsc_has_its_own_exit_statuses() {
    require_hosts!();
    let site = Site::new("");
    for script in
        ["DEFINE QLOCAL(A) CLUSTER(SALES)", "START CHANNEL(X)", "DEFINE NONSENSE\nDEFINE QLOCAL(B)"]
    {
        assert!(site.run("mqsc", script).expect(10, "").output.starts_with(b"line 1: "));
    }
    assert_eq!(site.depths(["A", "B"]), [0, 0]);
    site.run("mqsc no-such-file", "").expect(20, "cannot read no-such-file");
    site.run("--qmgr /dev/null/qmgr mqsc", "").expect(20, "/dev/null/qmgr");
}

#[test]
fn mqsc_on_a_terminal_answers_each_command_as_it_is_typed() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    use std::io::Write;
    require_hosts!();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut keyboard = File::from(openpt(flags).unwrap());
    unlockpt(&keyboard).unwrap();
    let site = Site::new("");
    let prompt = site
        .start("mqsc", |command| _ = command.stdin(ioctl_tiocgptpeer(&keyboard, flags).unwrap()));
    keyboard.write_all(b"define ql(a) +\n").unwrap();
    prompt.wait_for_log("mqsc>     > ");
    keyboard.write_all(b"maxdepth(0)\n").unwrap();
    prompt.wait_for_output(1);
    site.run("put A", "x").expect(1, "2053");
    keyboard.write_all(b"oops\nend\n").unwrap();
    let said = String::from_utf8(prompt.wait().expect(10, "1 failed").output).unwrap();
    assert!(said.starts_with("line 1: DEFINE QL(A): created\nline 3: OOPS: failed"), "{said}");
}

#[test]
fn get_removes_only_what_it_has_written() {
    require_hosts!();
    let site = Site::new("DEFINE QLOCAL(BAD); DEFINE QLOCAL(A) BOTHRESH(1) BOQNAME(BAD)");
    let lines = numbered_lines(3000);
    site.run("put A", &lines).expect(0, "");
    let full = File::options().write(true).open("/dev/full").unwrap();
    site.start("get A", |command| _ = command.stdout(full)).wait().expect(1, "cannot write");
    assert_eq!(site.depths(["A", "BAD"]), [3000, 0]);

    let (mut pipe, writer) = std::io::pipe().unwrap();
    let getter = site.start("get A", |command| _ = command.stdout(writer));
    let mut written = vec![0; 1];
    pipe.read_exact(&mut written).unwrap();
    getter.signal(Signal::TERM);
    getter.wait().expect(0, "");
    pipe.read_to_end(&mut written).unwrap();
    written.truncate(written.len() / LINE_LEN * LINE_LEN);
    assert!(
        written.len() < lines.len() && [written, site.output("get A").into()].concat() == lines
    );
}

#[test]
fn get_waits_for_the_message_that_it_selects() {
    require_hosts!();
    let site = Site::new("DEFINE QLOCAL(A)");
    let getter = site.start("get A --correlation-id mine --count 1 --wait 1min", |_| {});
    site.run("put A --correlation-id theirs", "no").expect(0, "");
    site.run("put A --correlation-id mine", "yes").expect(0, "");
    assert_eq!(getter.wait().expect(0, "got 1 message").output, b"yes\n");
}

#[test]
fn an_export_reads_back_the_same() {
    require_hosts!();
    let site = Site::new("DEFINE QLOCAL(A); DEFINE QLOCAL(B); DEFINE QLOCAL(C)");
    let bodies = framed(&[b"two\nlines", b"", b"\xff\x00", "café".as_bytes()]);
    site.run("put A --format framed --priority 3 --reply-to C --property desk=fx", &bodies)
        .expect(0, "");
    let export = site.output("browse A --format json");
    site.run("put B --format json", format!("\u{feff}{}\r\n", export.replace('\n', "\r\n")))
        .expect(0, "put 4 ");
    assert_eq!(site.output("get B --format json"), export);
    assert_eq!(site.run("get A --format framed", "").output, bodies);

    let typed = "{\"body\": \"ok\", \"expiry_ms\": 60000}\n\n{\"bdy\": \"typo\"}";
    site.run("put C --format json", typed)
        .expect(1, "line 3: not a message in JSON: unknown field `bdy`");
    assert_eq!(site.output("get C"), "ok\n");
}

#[test]
fn replay_copies_unless_it_is_told_to_move() {
    require_hosts!();
    let site = Site::new("DEFINE QLOCAL(TAP); DEFINE QLOCAL(A) STREAMQ(TAP)");
    site.run(
        "put A --format json",
        "{\"body\": \"old\", \"put_time\": \"2020-01-01T00:00:00Z\"}\n{\"body\": \"new\"}",
    )
    .expect(0, "");
    site.run("replay TAP A --since 1h", "").expect(0, "copied 1 message");
    site.run("replay TAP A --until 2021-01-01T00:00:00Z --move", "").expect(0, "moved 1 message");
    site.run("replay TAP A --since 2021-01-01T00:00:00", "").expect(2, "write UTC");
    assert_eq!([site.output("get A"), site.output("get TAP")], ["old\nnew\nnew\nold\n", "new\n"]);
}

#[test]
fn work_passes_the_message_as_input_and_replies_with_output_and_code() {
    require_hosts!();
    let site = Site::new("DEFINE QLOCAL(JOBS); DEFINE QLOCAL(REPLIES)");
    site.run("put JOBS --reply-to REPLIES --correlation-id one", "$(exit 9); `x`").expect(0, "");
    site.work("JOBS --wait 0s", "tr a-z A-Z; exit 4").wait().expect(0, "returned 4");
    let reply = site.output("get REPLIES --format json --correlation-id one");
    assert!(
        reply.ends_with("\"properties\":{\"return_code\":4},\"body\":\"$(EXIT 9); `X`\"}\n"),
        "{reply}"
    );

    site.run("put JOBS", "kept").expect(0, "");
    site.run("work JOBS -- no-such-program", "").expect(1, "cannot run no-such-program");
    assert_eq!(site.output("work JOBS --wait 0s -- cat"), "kept");

    site.run("put JOBS", "nobody hears of my failure").expect(0, "");
    site.work("JOBS --wait 0s", "exit 4").wait().expect(3, "returned 4");
}

#[test]
fn a_job_that_kills_its_worker_ends_in_the_backout_queue() {
    require_hosts!();
    let site = Site::new("DEFINE QLOCAL(BAD); DEFINE QLOCAL(JOBS) BOTHRESH(2) BOQNAME(BAD)");
    site.run("put JOBS", "poison").expect(0, "");
    for attempt in ["0\n", "1\n"] {
        let ended = site.work("JOBS", "echo $TICKWIRE_BACKOUT_COUNT; kill -9 $PPID").wait();
        assert_eq!((ended.status, &ended.output[..]), (None, attempt.as_bytes()));
    }
    assert_eq!(site.depths(["JOBS", "BAD"]), [0, 1]);
}

#[test]
fn deleting_a_manager_needs_a_yes_and_nobody_using_it() {
    require_hosts!();
    let site = Site::new("DEFINE QLOCAL(A)");
    site.run("qmgr delete", "").expect(1, "add --yes");
    let worker = site.work("A", "true");
    worker.wait_for_log("waiting for jobs");
    site.run("qmgr delete --yes", "").expect(1, "2042");
    worker.signal(Signal::INT);
    worker.wait().expect(0, "");
    site.run("qmgr delete --yes", "").expect(0, "deleted");
    site.run("put A", "x").expect(1, "2058");
}

#[test]
fn the_benchmark_runs_between_processes_and_loses_nothing() {
    require_hosts!();
    let site = Site::new("");
    let bench = site
        .start("bench queue --duration 350ms --json", |command| _ = command.stdin(Stdio::null()));
    let report = String::from_utf8(bench.wait().expect(0, "").output).unwrap();
    assert!(report.contains("\"lost\":0,") && report.contains("\"depth\":5000,"), "{report}");
}

#[test]
#[ignore = "needs root and unshare"]
fn full_shared_memory_is_a_refusal_and_loses_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let script = "mount -t tmpfs -o size=2m tmpfs /dev/shm || exit
        echo 'DEF QL(B); DEF QL(A) STREAMQ(B) STRMQOS(MUSTDUP)' | $0 mqsc >&2
        seq -f %01000g 4000 | $0 put A
        $0 get A | wc -l; $0 get B | wc -l; echo again | $0 put A";
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_tickwire")]);
    let ended = command.env("TICKWIRE_QMGR", directory.path()).output().unwrap();
    let [counts, log] = [ended.stdout, ended.stderr].map(|text| String::from_utf8(text).unwrap());
    let [originals, copies] = Vec::from_iter(counts.lines())[..] else { panic!("{log}") };
    assert!(ended.status.success() && log.contains("(reason 2056)"), "{log}");
    assert!(
        originals == copies && log.contains(&format!("put {originals} messages")),
        "{counts}{log}"
    );
}
