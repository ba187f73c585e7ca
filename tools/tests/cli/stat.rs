//! `stat` and `top`, watching real processes.

use crate::console::exchange;
use crate::support::{GROUP, LISTENER, Run, eventually, numbered_lines};
use rustix::process::Signal;
use serde_json::Value;
use std::fs;
use std::process::Command;
use tickwire::streamq::QueueManager;
use tickwire_hosts::{Host, Network, require_hosts};

const PROGRAM: &str = env!("CARGO_BIN_EXE_tickwire");

/// The arguments that select these processes, and no queue manager.
fn only(runs: &[&Run]) -> String {
    let pids = String::from_iter(runs.iter().map(|run| format!(" --pid {}", run.pid())));
    format!("--interval 300ms --qmgr /nonexistent{pids}")
}

fn stat(arguments: &str) -> String {
    let output = Command::new(PROGRAM).arg("stat").args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn wait_for_figures(runs: &[&Run], are_right: impl Fn(&Value) -> bool) -> Value {
    let mut figures = Value::Null;
    let look = || {
        figures = serde_json::from_str(&stat(&format!("--json {}", only(runs)))).unwrap();
        are_right(&figures)
    };
    assert!(eventually(look), "{figures:#}");
    figures
}

fn named(run: &Run) -> String {
    format!("tickwire[{}]", run.pid())
}

#[test]
fn both_ends_of_a_lossy_topic_are_counted() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let subscriber = Run::start(&network[1], &format!("sub t --via {GROUP}&loss=10%"));
    let mut publisher = Run::start(&network[0], &format!("pub t --via {GROUP} --wait-for 1"));
    publisher.feed(&numbered_lines(5000));
    let figures = wait_for_figures(&[&publisher, &subscriber], |it| {
        ["topics", "subscribers", "sources"].iter().all(|kind| {
            let row = &it[kind][0];
            row["messages"] == 5000 && row["lag"] == 0 && row["messages_per_sec"] == 0.0
        })
    });
    let [topic, member, source] = ["topics", "subscribers", "sources"].map(|it| &figures[it][0]);
    let count = |row: &Value, name: &str| row[name].as_u64().unwrap();
    assert!(count(source, "repairs") > 0 && count(topic, "repairs") >= count(source, "repairs"));
    assert!(count(member, "nacks") > 0 && count(source, "nacks") >= count(topic, "nacks"));
    assert_eq!(member["peer_process"], named(&subscriber));
    assert_eq!(source["peer_process"], named(&publisher));
    assert!(source["peer"].as_str().unwrap().starts_with("10.0.0.1:"));
    assert!(count(&figures["loops"][0], "longest_turn_ns") > 0);
}

#[test]
fn a_rate_is_measured_and_drops_in_the_socket_and_losses_are_counted() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let via = format!("--via {GROUP}&reliable=off&socket-buffer=64KiB&peer-timeout=60s");
    let subscriber = Run::start(&network[1], &format!("sub t {via}"));
    let arguments = format!("pub t {via} --wait-for 1 --rate 2000 --repeat 100");
    let publisher = Run::start_on(&network[0], &arguments, &numbered_lines(2000));
    let runs = [&publisher, &subscriber];
    wait_for_figures(&runs, |it| {
        let rate = it["sources"][0]["messages_per_sec"].as_f64();
        rate.is_some_and(|rate| (1500.0..2500.0).contains(&rate))
    });
    subscriber.signal(Signal::STOP);
    wait_for_figures(&[&subscriber], |it| it["endpoints"][0]["stalled"] == 1);
    subscriber.signal(Signal::CONT);
    wait_for_figures(&[&subscriber], |it| {
        it["endpoints"][0]["socket_drops"].as_u64() > Some(0)
            && it["sources"][0]["lost"].as_u64() > Some(0)
    });
}

#[test]
fn the_subscriber_that_holds_a_publisher_up_is_named() {
    require_hosts!();
    let network = Network::pair().unwrap();
    for via in [GROUP.into(), format!("shm://held-{}", std::process::id())] {
        let (slow, _unread) = Run::start_piped(&network[1], &format!("sub t --via {via}"));
        let quick = Run::start(&network[1], &format!("sub t --via {via}"));
        let arguments = format!("pub t --via {via} --wait-for 2 --repeat 1000");
        let publisher = Run::start_on(&network[0], &arguments, &numbered_lines(1000));
        wait_for_figures(&[&publisher], |it| {
            let has = |run, holding| {
                let mut members = it["subscribers"].as_array().unwrap().iter();
                members.any(|it| it["peer_process"] == named(run) && it["holding"] == holding)
            };
            let topic = &it["topics"][0];
            topic["held"] == 1 && topic["lag"].as_u64() > Some(0) && has(&slow, 1) && has(&quick, 0)
        });
        let blame = format!("held up by {}", named(&slow));
        assert!(eventually(|| stat(&only(&[&publisher])).contains(&blame)));
        let doctor = Run::start(&network[1], &format!("doctor --via {via} --wait 300ms")).finish();
        assert!(String::from_utf8(doctor.output).unwrap().contains(&blame));
    }
}

#[test]
fn queues_are_shown_on_connections_and_in_the_manager() {
    require_hosts!();
    let network = Network::pair().unwrap();
    let listener = Run::start(&network[1], &format!("recv orders --via {LISTENER}"));
    let mut sender = Run::start(&network[0], &format!("send orders --via {LISTENER}"));
    sender.feed(&numbered_lines(7));
    let figures = wait_for_figures(&[&sender, &listener], |it| {
        let queue = &it["queues"][0];
        queue["messages"] == 7 && queue["lag"] == 0 && it["sources"][0]["messages"] == 7
    });
    assert_eq!(figures["queues"][0]["peer_process"], named(&listener));

    let directory = tempfile::tempdir().unwrap();
    let manager = QueueManager::open_or_create(&directory).unwrap();
    manager.mqsc("DEFINE QLOCAL(JOBS)").unwrap().check().unwrap();
    let mut session = manager.session().unwrap();
    let jobs = session.open("JOBS").unwrap();
    session.put_batch(jobs, &["a", "b", "c"]).unwrap();
    session.take(jobs, Default::default()).unwrap().unwrap();
    let text = stat(&format!("--prometheus --pid 0 --qmgr {}", directory.path().display()));
    drop(session);
    manager.delete().unwrap();
    assert!(text.contains("\ntickwire_local_queue_messages_total{name=\"JOBS\"} 3\n"), "{text}");
    assert!(text.contains("\ntickwire_local_queue_depth{name=\"JOBS\"} 2\n"), "{text}");
}

#[test]
fn prometheus_is_served_with_names_escaped() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    let mut publisher = Run::start(&host, "pub a\"b\\c --via rum://127.0.0.1:5001");
    publisher.feed(b"one\ntwo\n");
    wait_for_figures(&[&publisher], |it| it["topics"][0]["messages"] == 2);
    let exporter =
        Run::start(&host, &format!("stat --listen 127.0.0.1:9464 {}", only(&[&publisher])));
    exporter.wait_for_log("/metrics");
    let get = |path| exchange(&host, 9464, &format!("GET {path} HTTP/1.1\r\n\r\n"));
    let (status, text) = get("/metrics");
    assert_eq!((status, get("/other").0), (200, 404));
    assert!(text.contains("# TYPE tickwire_endpoint_socket_drops_total counter\n"), "{text}");
    let line = text.lines().find(|line| line.starts_with("tickwire_topic_messages_total{"));
    let line = line.unwrap();
    assert!(line.contains(r#",name="a\"b\\c","#) && line.ends_with("} 2"), "{line}");
}

fn has_file(pid: u32) -> bool {
    let prefix = format!("tickwire-stats-{}-{pid}-", rustix::process::geteuid().as_raw());
    let mut files = fs::read_dir("/dev/shm").unwrap().flatten();
    files.any(|file| file.file_name().to_string_lossy().starts_with(&prefix))
}

#[test]
fn no_file_outlives_its_process_for_long() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    for signal in [Signal::TERM, Signal::KILL] {
        let listener = Run::start(&host, "recv q --via rum://127.0.0.1:5001");
        wait_for_figures(&[&listener], |it| it["endpoints"][0]["role"] == "listener");
        let pid = listener.pid();
        assert!(has_file(pid));
        listener.signal(signal);
        listener.finish();
        if signal == Signal::KILL {
            Run::start(&host, "pub t --via rum://127.0.0.1:5002").finish().expect(0, "");
        }
        assert!(!has_file(pid));
    }
}

/// Runs a transfer in a shell, after `restriction` has taken away the room for statistics.
fn expect_delivery_after(shell: &[&str], restriction: &str) {
    let host = Host::isolated().unwrap();
    let via = "--via rum://127.0.0.1:5001";
    let script = format!(
        "set -e; {restriction}; (echo hello | \"$0\" send q {via}) & timeout 50 \"$0\" recv q {via}; wait $!"
    );
    let arguments = [&shell[1..], &["-c", &script, PROGRAM]].concat();
    assert!(host.execute(shell[0], &arguments).unwrap().contains("hello"));
}

#[test]
fn a_limit_on_file_sizes_does_no_harm() {
    require_hosts!();
    expect_delivery_after(&["sh"], "ulimit -f 8");
    let script =
        format!("ulimit -f 8; exec \"$0\" pub t --via shm://limited-{}", std::process::id());
    let refused = Command::new("sh").args(["-c", &script, PROGRAM]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("`ulimit -f`"), "{refused:?}");
}

#[test]
#[ignore = "needs root, to mount in a namespace of its own"]
fn a_full_dev_shm_does_no_harm() {
    for room in ["0", "4096"] {
        let fill = format!("head -c $((8192 - {room})) /dev/zero >/dev/shm/full");
        let restriction = format!("mount -t tmpfs -o size=8k tmpfs /dev/shm; {fill}");
        expect_delivery_after(&["unshare", "--mount", "--propagation=private", "sh"], &restriction);
    }
}

#[test]
fn top_needs_a_terminal() {
    require_hosts!();
    Run::start(&Host::isolated().unwrap(), "top").finish().expect(1, "`tickwire stat` prints once");
}

#[test]
#[ignore = "needs tmux"]
fn top_follows_a_topic_and_gives_the_terminal_back() {
    let (host, directory) = (Host::isolated().unwrap(), tempfile::tempdir().unwrap());
    let mut publisher = Run::start(&host, "pub prices --via rum://127.0.0.1:5001");
    let tmux = |arguments: &[&str]| {
        let mut command = Command::new("tmux");
        command.arg("-S").arg(directory.path().join("socket")).args(arguments);
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let shows = |words: &[&str]| {
        let has_words = |line: &str| Vec::from_iter(line.split_whitespace()).starts_with(words);
        eventually(|| tmux(&["capture-pane", "-p"]).lines().any(has_words))
    };
    let top = format!("timeout --foreground 100 {PROGRAM} top {}", only(&[&publisher]));
    let script =
        format!("a=$(stty -g); {top}; [ $? = 0 -a $a = $(stty -g) ] && echo as it was; sleep 60");
    tmux(&["new-session", "-d", "-x", "100", "-y", "20", "sh", "-c", &script]);
    let is_shown = shows(&["topic", "prices", "0"]);
    publisher.feed(&numbered_lines(42));
    let is_renewed = shows(&["topic", "prices", "42"]);
    tmux(&["send-keys", "q"]);
    let is_restored = shows(&["as", "it", "was"]);
    tmux(&["kill-server"]);
    assert_eq!([is_shown, is_renewed, is_restored], [true; 3]);
}
