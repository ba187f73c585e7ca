//! Running the command and watching what it does.

use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::io::Write;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;
use tickwire_hosts::{Host, Network, Process};

pub const GROUP: &str = "rmm://239.1.1.1:5000?iface=eth0";
/// A listener on a network's second host.
pub const LISTENER: &str = "rum://10.0.0.2:5001";
/// Short, but beyond any pause that an overloaded machine causes by itself.
pub const SHORT_TIMEOUT: &str = "peer-timeout=1500ms";

const PATIENCE: Duration = Duration::from_secs(60);

/// A running command, whose standard input is a pipe.
pub struct Run {
    process: Process,
    output: NamedTempFile,
    log: NamedTempFile,
}

/// A command that has ended.
pub struct Ended {
    pub status: Option<i32>,
    pub output: Vec<u8>,
    pub log: String,
}

impl Run {
    /// Starts the command, with `arguments` split at spaces.
    pub fn start(host: &Host, arguments: &str) -> Self {
        Self::start_with(host, arguments, |_| {})
    }

    /// Starts the command with its output going to a pipe, which blocks it until that is read.
    pub fn start_piped(host: &Host, arguments: &str) -> (Self, ChildStdout) {
        let mut run =
            Self::start_with(host, arguments, |command| _ = command.stdout(Stdio::piped()));
        let pipe = run.process.stdout.take().unwrap();
        (run, pipe)
    }

    /// Starts the command with `input` as the file that is its standard input.
    pub fn start_on(host: &Host, arguments: &str, input: &[u8]) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, input).unwrap();
        Self::start_with(host, arguments, |command| _ = command.stdin(File::open(&file).unwrap()))
    }

    pub fn start_with(host: &Host, arguments: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        let [output, log] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let mut command = Command::new(env!("CARGO_BIN_EXE_tickwire"));
        command.args(arguments.split(' ')).stdin(Stdio::piped());
        command.stdout(output.reopen().unwrap()).stderr(log.reopen().unwrap());
        adjust(&mut command);
        Self { process: host.spawn(&mut command).unwrap(), output, log }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.process.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let mut words = status.split_whitespace().skip_while(|&word| word != "VmHWM:");
        words.nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        assert!(eventually(|| self.log().contains(text)), "no {text:?} in:\n{}", self.log());
    }

    #[track_caller]
    pub fn wait_for_output(&self, len: usize) {
        let is_there = || self.output.as_file().metadata().unwrap().len() >= len as u64;
        assert!(eventually(is_there), "too little output, after:\n{}", self.log());
    }

    /// Closes the standard input, and waits for the command to end.
    #[track_caller]
    pub fn finish(mut self) -> Ended {
        self.process.stdin = None;
        self.wait()
    }

    /// Waits for the command to end while its standard input is still open.
    #[track_caller]
    pub fn wait(mut self) -> Ended {
        assert!(eventually(|| !self.is_running()), "still running, after:\n{}", self.log());
        let status = self.process.wait().unwrap().code();
        Ended { status, output: fs::read(&self.output).unwrap(), log: self.log() }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into()
    }
}

impl Ended {
    /// Checks the exit status, and that standard error holds `text`.
    #[track_caller]
    pub fn expect(self, status: i32, text: &str) -> Self {
        assert_eq!(self.status, Some(status), "after:\n{}", self.log);
        assert!(self.log.contains(text), "no {text:?} in:\n{}", self.log);
        self
    }

    /// The number that follows the last `text` on standard error.
    #[track_caller]
    pub fn number_after(&self, text: &str) -> usize {
        let (_, rest) = self.log.rsplit_once(text).expect(&self.log);
        rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().expect(&self.log)
    }
}

pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

pub const LINE_LEN: usize = 100;

/// Lines of [`LINE_LEN`] bytes, newline included, that hold the numbers below `count`.
pub fn numbered_lines(count: usize) -> Vec<u8> {
    (0..count).flat_map(|number| format!("{number:099}\n").into_bytes()).collect()
}

pub fn framed(messages: &[&[u8]]) -> Vec<u8> {
    let frame = |message: &&[u8]| [&(message.len() as u32).to_le_bytes(), *message].concat();
    messages.iter().map(frame).collect::<Vec<_>>().concat()
}

/// Publishes `input` with `options` to a subscriber that writes frames. Returns how each ended.
pub fn relay(options: &str, input: &[u8]) -> (Ended, Ended) {
    let network = Network::pair().unwrap();
    let via = format!("--via {GROUP}&{SHORT_TIMEOUT}");
    let subscriber = Run::start(&network[1], &format!("sub t {via} --format framed"));
    let publisher =
        Run::start_on(&network[0], &format!("pub t {via} --wait-for 1 {options}"), input);
    (publisher.finish(), subscriber.finish())
}
